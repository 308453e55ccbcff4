"""Steps per second of the simulator, with observations, under random legal actions; beside SMAX if a peer is given.

Trials alternate between our simulator on one thread, ours on all cores, and SMAX on all cores. Medians are reported.
"""

import argparse
import contextlib
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from experiments import results
from mappo_tf.core.machine import available_cores
from mappo_tf.envs.battle.maps import find_map
from mappo_tf.envs.battle.vec_env import BattleVecEnv

STEPS = 60
TRIALS = 5

Trial = Callable[[], float]


def simulator_trial(map_name: str, battles: int, threads: int) -> Trial:
    """Only `step` is timed: drawing actions in NumPy is no part of the simulator."""
    env = BattleVecEnv(find_map(map_name)[1], size=battles, threads=threads)

    def trial() -> float:
        random = np.random.default_rng(0)
        observation = env.reset(0)
        seconds = 0.0
        for _ in range(STEPS):
            actions = (observation.action_mask + random.random(observation.action_mask.shape)).argmax(axis=-1)
            began = time.perf_counter()
            observation = env.step(actions).observation
            seconds += time.perf_counter() - began
        return battles * STEPS / seconds

    trial()
    return trial


@contextlib.contextmanager
def peer_trial(python: str, map_name: str, battles: int) -> Iterator[Trial]:
    command = [python, str(Path(__file__).with_name("smax_steps.py")), map_name, str(battles), str(STEPS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        assert peer.stdin and peer.stdout
        requests = peer.stdin
        replies = peer.stdout
        if "ready\n" not in replies:
            raise SystemExit(f"{python} could not run SMAX on {map_name}. Give an interpreter that has jaxmarl.")

        def trial() -> float:
            print(file=requests, flush=True)
            return float(replies.readline())

        yield trial


def measure(map_name: str, battles: int, peer: str | None) -> results.Row:
    trials = {
        "one_core": simulator_trial(map_name, battles, 1),
        "all_cores": simulator_trial(map_name, battles, available_cores()),
    }
    with contextlib.ExitStack() as stack:
        if peer:
            trials["smax"] = stack.enter_context(peer_trial(peer, map_name, battles))
        rounds = [{name: trial() for name, trial in trials.items()} for _ in range(TRIALS)]
    speeds = {name: statistics.median(each[name] for each in rounds) for name in trials}
    ratio = {"one_core_over_smax": speeds["one_core"] / speeds["smax"]} if peer else {}
    return {"map": map_name, "battles": battles, **speeds, **ratio}


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.simulator_speed", description=__doc__)
    parser.add_argument("maps", nargs="*", metavar="MAP", default=["3m", "5m_vs_6m", "27m_vs_30m"])
    parser.add_argument("--battles", type=int, default=128)
    parser.add_argument("--peer", metavar="PYTHON", help="An interpreter in which jaxmarl is installed.")
    results.add_save_flag(parser)
    arguments = parser.parse_args()
    rows = [measure(name, arguments.battles, arguments.peer) for name in arguments.maps]
    results.report("simulator_speed_smax" if arguments.peer else "simulator_speed", rows, arguments.save)


if __name__ == "__main__":
    main()
