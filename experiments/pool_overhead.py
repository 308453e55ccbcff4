"""What the worker pool adds to an environment that takes 5 ms a step, with arrays of the size of SMAC's 3m.

The baseline is one environment stepped by the trainer in its own process; `bare` is that without the adapter.
One kind waits, as a client of the game does, and the other computes. Trials alternate, and medians are reported.
"""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments import results
from mappo_tf import load_config
from mappo_tf.core.machine import available_cores
from mappo_tf.envs.registry import make_env

SECONDS = 0.005
STEPS = 100
TRIALS = 5


class Slow:
    """An environment with PyMARL's interface, whose step computes or waits for `SECONDS`."""

    def __init__(self, computes: bool) -> None:
        self._computes = computes

    def get_env_info(self) -> dict[str, int]:
        return {"n_agents": 3, "n_actions": 9, "obs_shape": 30, "state_shape": 48, "episode_limit": 60}

    def reset(self) -> None:
        pass

    def step(self, actions: np.ndarray) -> tuple[float, bool, dict[str, Any]]:
        end = time.process_time() + SECONDS
        while self._computes and time.process_time() < end:
            pass
        time.sleep(0 if self._computes else SECONDS)
        return 0.0, False, {}

    def get_obs(self) -> np.ndarray:
        return np.zeros((3, 30))

    def get_state(self) -> np.ndarray:
        return np.zeros(48)

    def get_avail_actions(self) -> np.ndarray:
        return np.ones((3, 9))


def milliseconds(step: Callable[[np.ndarray], object], actions: np.ndarray) -> float:
    began = time.perf_counter()
    for _ in range(STEPS):
        step(actions)
    return 1000 * (time.perf_counter() - began) / STEPS


def measure(computes: bool, processes: int) -> results.Row:
    settings: dict[str, Any] = {"env": "experiments.pool_overhead:Slow", "env_args": {"computes": computes}}
    here = make_env(load_config(**settings).environment, 1)
    actions = np.zeros((processes, 3), np.int32)
    pooled_config = load_config(**settings, pool={"processes": processes})
    with contextlib.closing(make_env(pooled_config.environment, processes)) as pool:
        here.reset(0)
        pool.reset(0)
        steps = (Slow(computes).step, actions[0]), (here.step, actions[:1]), (pool.step, actions)
        trials = [[milliseconds(*step) for step in steps] for _ in range(TRIALS)]
    bare, inside, pooled = map(statistics.median, zip(*trials, strict=True))
    row = {"env": "computes" if computes else "waits", "processes": processes, "cores": available_cores()}
    times = {"bare_ms": bare, "in_process_ms": inside, "pool_ms": pooled}
    return {**row, **times, "pool_adds_percent": 100 * (pooled / inside - 1)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.pool_overhead", description=__doc__)
    results.add_save_flag(parser)
    save = parser.parse_args().save
    cases = [(True, 1), (True, min(available_cores(), 8)), (False, 1), (False, 2), (False, 8)]
    results.report("pool_overhead", [measure(*case) for case in cases], save, simulated=False)


if __name__ == "__main__":
    main()
