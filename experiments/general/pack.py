"""Make a finished run the package's `pretrained:general`."""

import argparse
import shutil

from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.pretrained import FOLDER


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.general.pack", description=__doc__)
    parser.add_argument("run", metavar="RUN")
    run = RunFolder.existing(parser.parse_args().run).read("last")
    shutil.rmtree(FOLDER / "general", ignore_errors=True)
    run.for_acting().write(FOLDER / "general")


if __name__ == "__main__":
    main()
