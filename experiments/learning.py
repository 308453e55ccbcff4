"""Train tasks with their presets through the command line, and measure each last checkpoint on 500 new episodes.

A task is a map of the simulator, or one of: spread, spread-continuous, speaker-listener, hanabi, cartpole,
gold-miner, lever, doors, catch, pistonball (needs pymunk), foraging (lbforaging), warehouse (rware) and
cheetah (gymnasium-robotics). An algorithm may name its communication, as in central-v+commnet.
Other flags go to the training command. Time and memory cover that whole command, from launch to exit.
With --save, runs of an unchanged preset also become its reference curve in the package.
"""

import argparse
import csv
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments import results
from experiments.gauges import peak_gb
from mappo_tf import load_config
from mappo_tf.reports import references
from mappo_tf.reports.naming import differing
from mappo_tf.reports.results import read_run, settings_of

EPISODES = 500
EVALUATION_SEED = 1000

OTHER_TASKS = {
    "spread": "--env mpe2.simple_spread_v4:parallel_env",
    "spread-continuous": "--env mpe2.simple_spread_v4:parallel_env --env-args continuous_actions=true",
    "speaker-listener": "--env mpe2.simple_speaker_listener_v4:parallel_env",
    "hanabi": "--env hanabi --map Very-Small",
    "cartpole": "--env CartPole-v1 --steps 100k",
    "gold-miner": "--env gold-miner",
    "lever": "--env lever",
    "doors": "--env experiments.games:Doors --steps 100k",
    "catch": "--env experiments.games:Catch --steps 40k",
    "pistonball": "--env experiments.games:SmallPistonball --env-state false --steps 30k",
    "foraging": "--env lbforaging:Foraging-2s-8x8-2p-2f-coop-v3 --steps 600k",
    "warehouse": (
        "--env rware:rware-tiny-4ag-v2 --steps 700k --rollout 64 "
        "--network.cell none --network.width 128 --ppo.minibatches 4 --eval.interval 700k"
    ),
    "cheetah": (
        "--env gymnasium_robotics.mamujoco_v1:parallel_env --env-args scenario=HalfCheetah agent_conf=2x3 "
        "--steps 700k --rollout 64 --network.cell none --network.width 128 --ppo.epochs 8 --ppo.minibatches 8 "
        "--ppo.lr 5e-4 --ppo.gamma 0.98 --ppo.entropy 0 --eval.interval 700k"
    ),
}
SUMMED = ("foraging", "warehouse")
"""The tasks whose published returns are sums over the agents."""


def measure(task: str, algo: str, seed: int, flags: Sequence[str], run: Path) -> results.Row:
    algo, _, comm = algo.partition("+")
    command = [sys.executable, "-m", "mappo_tf.train", "--algo", algo, "--comm", comm or "none"]
    command += ["--seed", str(seed), "--out", str(run)]
    command += OTHER_TASKS[task].split() if task in OTHER_TASKS else ["--map", task]
    began = time.perf_counter()
    _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, [*command, *flags]), 0)
    seconds = time.perf_counter() - began
    if status:
        raise SystemExit(f"Training on {task} failed.")

    command = [sys.executable, "-m", "mappo_tf.evaluate", str(run), "--checkpoint", "last", "--json"]
    command += ["--episodes", str(EPISODES), "--seed", str(EVALUATION_SEED)]
    final = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    score = {"return": final["return"]}
    if task in SUMMED:
        score["team_return"] = final["team_return"]
    if "win_rate" in final:
        with (run / "eval.csv").open() as file:
            reached = [int(row["step"]) for row in csv.DictReader(file) if float(row["win_rate"]) >= 0.9]
        score = {"win_percent": 100 * final["win_rate"], "first_step_at_90_percent": min(reached, default=None)}
    return {
        "task": task,
        "seed": seed,
        "steps": final["step"],
        **score,
        "seconds": seconds,
        "core_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": peak_gb(usage),
        "flags": " ".join(flags),
    }


def save_reference(folders: Sequence[Path]) -> None:
    """Make these seeds the reference curve of their preset, unless they differ from it, be it only in their length."""
    runs = [read_run(folder, folder.name, notes=[]) for folder in folders]
    settings = runs[0].settings
    if changes := differing([settings, preset_of(settings)]):
        print(f"\nNo reference curve is saved, since {changes[0]} is not the preset's.")
    else:
        print(f"\nReference curve: {references.save(runs)}")


def preset_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the default preset for the same task and algorithm, on a CPU."""
    names = ("env", "map", "algo", "comm", "hanabi.players")
    given = {name: value for name, value in settings.items() if name in names or name.startswith("env_args.")}
    return settings_of(load_config(**given, device="cpu"))


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.learning", description=__doc__, allow_abbrev=False)
    parser.add_argument("tasks", nargs="+", metavar="TASK")
    parser.add_argument("--algo", nargs="+", default=["mappo"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the runs here.")
    results.add_save_flag(parser)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        for task, algo in itertools.product(arguments.tasks, arguments.algo):
            name = task if algo == "mappo" else f"{task}_{algo.rpartition(':')[2]}"
            runs = {seed: folder / f"{name}-{seed}" for seed in arguments.seeds}
            rows = [measure(task, algo, seed, flags, run) for seed, run in runs.items()]
            results.report(f"learning_{name}", rows, arguments.save, simulated=task not in OTHER_TASKS)
            if arguments.save:
                save_reference(list(runs.values()))


if __name__ == "__main__":
    main()
