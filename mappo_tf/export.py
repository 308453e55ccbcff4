"""Write a run's actor as a SavedModel and as ONNX, to be used without this package."""

import sys
from collections.abc import Sequence
from pathlib import Path

from mappo_tf.command import Parser, run_command

FORMATS = ("savedmodel", "onnx")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _export(argv))


def _export(argv: Sequence[str] | None) -> int:
    parser = Parser("export", __doc__, "RUN [--map MAP] [--checkpoint last|best|STEP] [--format FORMAT] [--out FOLDER]")
    parser.add_argument("run", metavar="RUN", help="The run's folder, or pretrained:general.")
    parser.add_argument("--map", help="The map to play, for a run whose network fits any; by default its own.")
    parser.add_argument("--checkpoint", default="last", help="last, best or a step; by default last.")
    parser.add_argument("--format", type=str.lower, choices=FORMATS, help="Write only this one.")
    parser.add_argument("--out", metavar="FOLDER", help="Where to write; by default RUN/export.")
    parser.add_trust_flag()
    given = parser.parse(argv)

    from mappo_tf.inference.export import export  # after parsing, so that --help answers at once
    from mappo_tf.runs.folder import RunFolder
    from mappo_tf.runs.pretrained import is_pretrained
    from mappo_tf.runs.trust import code_of, require_trust

    folder = RunFolder.existing(given["run"])
    require_trust(given["run"], code_of(folder.read_config(), "algo"), given["trust"])
    run = folder.read(given["checkpoint"])
    default_out = Path("export") if is_pretrained(given["run"]) else folder.path / "export"
    out = Path(given["out"] or default_out).expanduser()
    written = export(run, out, [given["format"]] if given["format"] else FORMATS, given["map"])
    which = given["checkpoint"].strip().lower()
    print(f"Exported the {'chosen' if which.isdecimal() else which} checkpoint, at step {run.step:,}:")
    for path in written:
        print(f"  {path}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
