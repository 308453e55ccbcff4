"""Kill runs at random moments, and check that each still ends as the uninterrupted run does.

Most kills fall in training, in which every other rollout is saved and evaluated. Every fifth falls in the start-up.
"""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from experiments import results
from mappo_tf.core.state import digest_of, unnest
from mappo_tf.runs.config_files import CONFIG
from mappo_tf.runs.folder import RunFolder

FLAGS = "--map 3m --threads 1 --envs 16 --rollout 16 --checkpoint.interval 512 --eval.interval 2048 --eval.episodes 8"
STEPS = {"mappo": "80k", "qmix": "50k"}


def launch(run: Path, algo: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "mappo_tf.train"]
    if (run / CONFIG).exists():
        command += ["--resume", str(run)]
    else:
        command += [*FLAGS.split(), "--algo", algo, "--steps", STEPS[algo], "--out", str(run)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def await_progress(process: subprocess.Popen[bytes], run: Path) -> None:
    """Until it has logged a rollout: the table may first shrink, as it is wound back."""
    table, before = run / "train.csv", None
    while process.poll() is None:
        size = table.stat().st_size if table.exists() else 0
        if before is not None and size > before:
            return
        before = size
        time.sleep(0.01)


def outcome(run: Path) -> tuple[object, ...]:
    folder, tables = RunFolder(run), []
    for name in ("train.csv", "eval.csv"):
        with (run / name).open() as file:
            tables.append([row | {"seconds": ""} for row in csv.DictReader(file)])
    return *(digest_of(unnest("weights", folder.read(which).checkpoint)) for which in ("last", "best")), tables


def stress(algo: str, kills: int, folder: Path, chance: random.Random) -> results.Row:
    straight, tried = folder / f"{algo}-straight", folder / f"{algo}-killed"
    began = time.monotonic()
    with launch(straight, algo) as process:
        await_progress(process, straight)
        start_up = time.monotonic() - began
    training, killed, in_saves = time.monotonic() - began - start_up, 0, 0
    for k in range(kills):
        with launch(tried, algo) as process:
            if k % 5:
                await_progress(process, tried)
            time.sleep(chance.uniform(0, 1.5 * training / kills if k % 5 else start_up))
            process.kill()
        if process.returncode not in (0, -9):
            raise SystemExit(f"{algo} could not resume after {killed} kills.")
        killed += process.returncode == -9
        in_saves += any(tried.glob("**/*.partial")) or any(tried.glob("checkpoints/.discarded"))
    same = launch(tried, algo).wait() == 0 and outcome(tried) == outcome(straight)
    return {"algo": algo, "kills": killed, "left_a_half_written_file": in_saves, "same_as_uninterrupted": same}


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.stress", description=__doc__)
    parser.add_argument("--kills", type=int, default=30, help="For each algorithm.")
    parser.add_argument("--seed", type=int, default=0)
    results.add_save_flag(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [stress(algo, arguments.kills, Path(folder), random.Random(arguments.seed)) for algo in STEPS]
    results.report("stress", rows, arguments.save)
    sys.exit(not all(row["same_as_uninterrupted"] for row in rows))


if __name__ == "__main__":
    main()
