"""End runs at random moments, and check that each still ends as the uninterrupted run does.

The endings are SIGKILL, every signal that a run catches, and a closed pipe with Ctrl-C, as when `tee` dies of it.
Most fall in training, in which every other rollout is saved. Every fifth falls in the start-up.
"""

import argparse
import csv
import itertools
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from experiments import results
from mappo_tf.core.state import digest_of, unnest
from mappo_tf.runs.config_files import CONFIG
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.tables import Table
from mappo_tf.runtime.signals import ENDING_SIGNALS

FLAGS = "--map 3m --threads 1 --envs 16 --rollout 16 --checkpoint.interval 512 --eval.interval 2048 --eval.episodes 8"
STEPS = {"mappo": "200k", "qmix": "130k"}

CLOSED_PIPE = 0
ENDINGS = (*[signal.SIGKILL, CLOSED_PIPE] * 10, *ENDING_SIGNALS)
"""The first two have the most to break, and so come more often."""


def launch(run: Path, algo: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "mappo_tf.train"]
    if (run / CONFIG).exists():
        command += ["--resume", str(run)]
    else:
        command += [*FLAGS.split(), "--algo", algo, "--steps", STEPS[algo], "--out", str(run)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def end(process: subprocess.Popen[bytes], ending: int) -> int:
    """Returns the signal that it was sent."""
    if ending == CLOSED_PIPE:
        assert process.stdout
        process.stdout.close()
    process.send_signal(number := ending or signal.SIGINT)
    process.wait()
    return number


def trained_steps(run: Path) -> int:
    rows = Table(run / "train.csv", []).read().rows
    return int(rows[-1]["step"]) if rows else 0


def lost_steps(run: Path) -> int:
    """Those that were trained and logged, and are in no checkpoint."""
    return trained_steps(run) - RunFolder(run).checkpoints.steps()[-1]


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


def stress(algo: str, endings: int, folder: Path, chance: random.Random) -> results.Row:
    straight, tried = folder / f"{algo}-straight", folder / f"{algo}-ended"
    began = time.monotonic()
    with launch(straight, algo) as process:
        await_progress(process, straight)
        start_up = time.monotonic() - began
        process.communicate()
    training = time.monotonic() - began - start_up
    ended = unsaved = in_saves = 0
    kinds = itertools.cycle(chance.sample(ENDINGS, len(ENDINGS)))
    for k in range(endings):
        in_training = bool(k % 5)
        with launch(tried, algo) as process:
            if in_training:
                await_progress(process, tried)
                # What is left is spread over the endings to come, so the run lasts even if the machine gets faster.
                share_left = 1 - trained_steps(tried) / trained_steps(straight)
                time.sleep(chance.uniform(0, share_left * training / (endings - k + 10)))
            else:
                time.sleep(chance.uniform(0, start_up))
            number = end(process, next(kinds) if in_training else chance.choice(ENDINGS))
        if process.returncode not in (0, -number, 128 + number):
            raise SystemExit(f"{algo} exited with {process.returncode} on signal {number}, after {ended} endings.")
        ended += process.returncode != 0
        unsaved += in_training and number != signal.SIGKILL and lost_steps(tried) > 0
        in_saves += any(tried.glob("**/*.partial")) or any(tried.glob("checkpoints/.discarded"))
    with launch(tried, algo) as process:
        process.communicate()
    return {
        "algo": algo,
        "endings": ended,
        "caught_but_not_saved": unsaved,
        "left_a_half_written_file": in_saves,
        "same_as_uninterrupted": process.returncode == 0 and outcome(tried) == outcome(straight),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.stress", description=__doc__)
    parser.add_argument("--endings", type=int, default=100, help="For each algorithm.")
    parser.add_argument("--seed", type=int, default=0)
    results.add_save_flag(parser)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # some signals dump core if they come before their handler
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) == signal.SIG_IGN:  # as under nohup; the runs would inherit that, and not end
            signal.signal(number, lambda *_: None)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        chances = {algo: random.Random(f"{algo} {arguments.seed}") for algo in STEPS}
        rows = list(pool.map(lambda algo: stress(algo, arguments.endings, Path(folder), chances[algo]), STEPS))
    results.report("stress", rows, arguments.save)
    is_complete = all(row["endings"] == arguments.endings for row in rows)
    lost_work = any(row["caught_but_not_saved"] or not row["same_as_uninterrupted"] for row in rows)
    sys.exit(lost_work or not is_complete)


if __name__ == "__main__":
    main()
