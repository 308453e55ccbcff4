"""Write a run's actor as a SavedModel and as ONNX, to be used without this package."""

import sys
from collections.abc import Sequence
from pathlib import Path

from mappo_tf.command import Parser, run_command

FORMATS = ("savedmodel", "onnx")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _export(argv))


def _export(argv: Sequence[str] | None) -> int:
    parser = Parser("export", __doc__, "RUN [--checkpoint best|last|STEP] [--format FORMAT] [--out FOLDER]")
    parser.add_argument("run", metavar="RUN", help="The run's folder.")
    parser.add_argument("--checkpoint", default="best", help="best, last or a step; by default best.")
    parser.add_argument("--format", type=str.lower, choices=FORMATS, help="Write only this one.")
    parser.add_argument("--out", metavar="FOLDER", help="Where to write; by default RUN/export.")
    given = parser.parse(argv)

    from mappo_tf.runs.folder import RunFolder  # after parsing, so that --help answers at once
    from mappo_tf.runtime.exporting import export

    folder = RunFolder.existing(given["run"])
    run, out = folder.read(given["checkpoint"]), Path(given["out"] or folder.path / "export").expanduser()
    written = export(run, out, [given["format"]] if given["format"] else FORMATS)
    print(f"Exported the checkpoint at step {run.step:,}:", *written, sep="\n  ")
    return 0


if __name__ == "__main__":
    sys.exit(main())
