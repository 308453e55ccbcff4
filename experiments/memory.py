"""Resident memory at each tenth of a run that is ten times as long as the preset's."""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from experiments import results
from mappo_tf import load_config


def measure(algo: str, run: Path) -> results.Row:
    length = load_config(map="3m", algo=algo).total_steps or 0
    command = [sys.executable, "-m", "mappo_tf.train", "--map", "3m", "--algo", algo, "--threads", "1"]
    peaks = [0.0] * 10
    with psutil.Popen([*command, "--steps", str(10 * length), "--out", run], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            tenth = min(_step(run) // length, 9)
            peaks[tenth] = max(peaks[tenth], process.memory_info().rss / 1e6)
            time.sleep(1)
    if process.returncode:
        raise SystemExit(f"Training {algo} failed.")
    return {"algo": algo, "steps": _step(run), **{f"mb_in_tenth_{k}": peak for k, peak in enumerate(peaks, 1)}}


def _step(run: Path) -> int:
    try:
        with (run / "eval.csv").open() as file:
            return max(int(row["step"]) for row in csv.DictReader(file))
    except (OSError, ValueError):
        return 0


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.memory", description=__doc__)
    parser.add_argument("--algo", nargs="+", default=["mappo"])
    results.add_save_flag(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results.report("memory", [measure(algo, Path(folder, algo)) for algo in arguments.algo], arguments.save)


if __name__ == "__main__":
    main()
