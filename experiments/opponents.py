"""Train MAPPO against different opponents at one budget, and test each team against all of them.

Each figure is the median over the seeds. `speed` times the simulator against each script instead.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from experiments import results
from experiments.trials import trained, win_percent
from mappo_tf.envs import make_battles
from mappo_tf.envs.opponents import SCRIPTS

STEPS = {"3m": "500k", "2s3z": "500k", "5m_vs_6m": "1.5M"}
EVEN = ("3m", "2s3z")
WITHOUT_RETREAT = "default+focus+persistent"
SEEDS = (10, 11, 12)
MIRROR_EPISODES = 2200


def teams(name: str, opponent: str, folder: Path) -> list[Path]:
    settings = {"map": name, "opponent": opponent, "steps": STEPS[name], "eval": {"interval": 0}}
    return [trained(folder / f"{name}-{opponent}-{seed}", seed=seed, **settings) for seed in SEEDS]


def robustness(name: str, folder: Path) -> Iterator[results.Row]:
    for opponent in ("default", "mixed", WITHOUT_RETREAT, *["self"] * (name in EVEN)):
        rates = [[win_percent(run, opponent=script) for script in SCRIPTS] for run in teams(name, opponent, folder)]
        medians = dict(zip(SCRIPTS, np.median(rates, axis=0).tolist(), strict=True))
        yield {"map": name, "trained_against": opponent, **medians, "worst": median(map(min, rates))}


def cross_play(name: str, folder: Path) -> Iterator[results.Row]:
    """Each seed's team plays the team of the same seed. Against itself, it plays enough for 2,000 decided battles."""
    runs = {opponent: teams(name, opponent, folder) for opponent in ("default", "self")}
    for allies in runs:
        for enemies in runs:
            episodes = MIRROR_EPISODES if allies == enemies else 500
            pairs = zip(runs[allies], runs[enemies], strict=True)
            rates = [win_percent(run, episodes, opponent=str(other)) for run, other in pairs]
            each = " ".join(f"{rate:.1f}" for rate in rates)
            yield {"map": name, "allies": allies, "enemies": enemies, "win_percent": median(rates), "each_seed": each}


def script_costs(name: str, steps: int = 600) -> Iterator[results.Row]:
    """In 128 battles of random play. The opponents take turns, step by step.

    A script's battles take another course than the default's, so the time for its orders is also given alone.
    """
    envs = [make_battles(name, 128, opponent=script, seed=0) for script in SCRIPTS]
    masks = [env.reset().action_mask for env in envs]
    random = np.random.default_rng(0)
    seconds = np.zeros((steps, len(envs), 2))
    for step, (k, env) in itertools.product(range(steps), enumerate(envs)):
        actions = (random.random(masks[k].shape) + masks[k]).argmax(axis=-1)
        began = time.perf_counter()
        masks[k] = env.step(actions).observation.action_mask
        stepped = time.perf_counter()
        if env.opponent:
            env.opponent.orders()
        seconds[step, k] = stepped - began, time.perf_counter() - stepped
    (default, _), *others = seconds[1:].sum(axis=0)  # the first step may compile
    for script, (whole, orders) in zip(SCRIPTS[1:], others, strict=True):
        yield {
            "map": name,
            "script": script,
            "time_over_default": whole / default,
            "orders_percent": 100 * orders / whole,
        }


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.opponents", description=__doc__)
    parser.add_argument("what", nargs="*", metavar="MAP|speed", default=[*STEPS, "speed"])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the runs here, and reuse any that are.")
    results.add_save_flag(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        for name in arguments.what:
            if name == "speed":
                rows = [row for each in ("3m", "2s3z", "MMM2", "27m_vs_30m") for row in script_costs(each)]
                results.report("opponents_speed", rows, arguments.save)
                continue
            results.report(f"opponents_{name}", list(robustness(name, folder)), arguments.save)
            if name in EVEN:
                results.report(f"cross_play_{name}", list(cross_play(name, folder)), arguments.save)


if __name__ == "__main__":
    main()
