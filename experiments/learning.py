"""Train maps with their presets through the command line, and measure each last checkpoint on 500 new episodes.

Other flags go to the training command. Time and memory cover that whole command, from launch to exit.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from experiments import results

EPISODES = 500
EVALUATION_SEED = 1000


def measure(map_name: str, seed: int, flags: Sequence[str], run: Path) -> results.Row:
    command = [sys.executable, "-m", "mappo_tf.train", "--map", map_name, "--seed", str(seed), "--out", str(run)]
    began = time.perf_counter()
    _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, [*command, *flags]), 0)
    seconds = time.perf_counter() - began
    if status:
        raise SystemExit(f"Training on {map_name} failed.")

    command = [sys.executable, "-m", "mappo_tf.evaluate", str(run), "--checkpoint", "last", "--json"]
    command += ["--episodes", str(EPISODES), "--seed", str(EVALUATION_SEED)]
    final = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    with (run / "eval.csv").open() as file:
        reached = [int(row["step"]) for row in csv.DictReader(file) if float(row["win_rate"]) >= 0.9]
    return {
        "map": map_name,
        "seed": seed,
        "steps": final["step"],
        "win_percent": 100 * final["win_rate"],
        "first_step_at_90_percent": min(reached, default=None),
        "seconds": seconds,
        "peak_gb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "flags": " ".join(flags),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.learning", description=__doc__, allow_abbrev=False)
    parser.add_argument("maps", nargs="+", metavar="MAP")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the runs here.")
    results.add_save_flag(parser)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        for name in arguments.maps:
            rows = [measure(name, seed, flags, folder / f"{name}-{seed}") for seed in arguments.seeds]
            results.report(f"learning_{name}", rows, arguments.save)


if __name__ == "__main__":
    main()
