"""Compare runs by map and algorithm: learning curves, tables, an HTML page and marl-eval's JSON."""

import sys
from collections.abc import Sequence
from pathlib import Path

from mappo_tf.command import Parser, run_command

OUT = "summaries/report"


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _report(argv))


def _report(argv: Sequence[str] | None) -> int:
    parser = Parser("report", __doc__, "RUN... [--out FOLDER]")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="A run's folder, or a folder with runs in it.")
    parser.add_argument("--out", default=OUT, metavar="FOLDER", help=f"Where to write the report; by default {OUT}.")
    given = parser.parse(argv)

    from mappo_tf.reports import files, marl_eval  # after parsing, so that --help answers at once
    from mappo_tf.reports.comparison import compare
    from mappo_tf.reports.folder import write_folder

    comparison = compare(given["runs"])
    comparison.notes.extend(marl_eval.notes(comparison))
    report = files.render(comparison)
    out = Path(given["out"]).expanduser()
    write_folder(out, report)
    print(f"{report[files.TABLE].decode()}\nReport: {out / files.PAGE}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
