"""Measure transfer with the general network.

marine-hard, stalker-zealot: train on the set's three source maps, and play its other maps without training.
unseen: pretrained:general on even line-ups of the families that it never saw, beside SMAC's heuristic.
smac: the same on SMAC's maps, and on SMACv2.
head-start: the steps to 90% wins on hard maps, from pretrained:general and from new weights.
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from experiments import results
from experiments.trials import trained, win_percent
from mappo_tf import Trainer
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.maps import built_in_maps, find_map
from mappo_tf.envs.battle.range_draws import TeamDraw
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.runtime.callbacks import EvaluationEvent

SHIPPED = "pretrained:general"
SEED = 10

TASK_SETS = {
    "marine-hard": (
        "3m 5m_vs_6m 9m_vs_10m",
        "4m 5m 10m 12m 7m_vs_8m 8m_vs_9m 10m_vs_11m 10m_vs_12m 13m_vs_15m",
    ),
    "stalker-zealot": ("2s3z 2s4z 3s5z", "1s3z 1s4z 1s5z 2s5z 3s3z 3s4z 4s3z 4s4z 4s5z 4s6z"),
}
"""ODIS's (Zhang et al., 2023): the maps to train on, and those to test on."""

SIZES = ((2, 5), (6, 10), (11, 20), (21, 30), (31, 40))
LINE_UPS = 200
EPISODES_EACH = 10

HARD_MAPS = ("MMM2", "8m_vs_9m")
STARTS: dict[str, dict[str, str]] = {"new weights": {}, SHIPPED: {"init_from": SHIPPED}}
"""Each takes its default preset: the map's own, and `general`."""


def zero_shot(name: str, folder: Path) -> Iterator[results.Row]:
    sources, others = map(str.split, TASK_SETS[name])
    run = trained(folder / name, map=sources, seed=SEED, eval={"interval": 0})
    for each in sources + others:
        yield {"map": each, "trained_on": each in sources, "win_percent": win_percent(run, map=each)}


def unseen_line_ups() -> Iterator[tuple[int, str]]:
    """The size and the name of each. They have a pair of types that training kept apart, and any size alike."""
    _, seen = find_map(str(Path(__file__).with_name("even.yaml")))
    assert isinstance(seen, LineUpRange)
    draw, random = TeamDraw(LineUpRange((2, 40))), np.random.default_rng(SEED)
    while True:
        team, _ = draw(random)
        if any(set(pair) <= team.keys() for pair in seen.never_together):
            yield team.total(), "".join(f"{count}{unit_types()[unit].letter}" for unit, count in team.items())


def unseen(folder: Path) -> Iterator[results.Row]:
    rates = [
        (size, *(win_percent(run, EPISODES_EACH, map=name) for run in (SHIPPED, None)))
        for size, name in itertools.islice(unseen_line_ups(), LINE_UPS)
    ]
    for fewest, most in (*SIZES, (2, 40)):
        _, shipped, heuristic = zip(*(row for row in rates if fewest <= row[0] <= most), strict=True)
        means = {"win_percent": fmean(shipped), "heuristic_percent": fmean(heuristic)}
        yield {"units": f"{fewest} to {most}", "line_ups": len(shipped), **means}


def smac(folder: Path) -> Iterator[results.Row]:
    for name in (*built_in_maps(), "protoss_5_vs_5", "zerg_5_vs_5", "terran_5_vs_5"):
        yield {
            "map": name,
            "win_percent": win_percent(SHIPPED, map=name),
            "heuristic_percent": win_percent(None, map=name),
        }


class StopAt90:
    """Ends a run at its first evaluation with 90% wins."""

    step: int | None = None

    def on_evaluation(self, event: EvaluationEvent) -> None:
        if event.metrics["win_rate"] >= 0.9 and self.step is None:
            self.step = event.step
            event.run.stop()


def head_start(folder: Path) -> Iterator[results.Row]:
    for name, (start, settings), seed in itertools.product(HARD_MAPS, STARTS.items(), range(SEED, SEED + 3)):
        stop = StopAt90()
        with tempfile.TemporaryDirectory() as run:
            evaluation = {"interval": "25k", "episodes": 128}
            common = {"map": name, "seed": seed, "out": run, "threads": 1, "eval": evaluation}
            Trainer({**common, **settings}).run([stop], quiet=True)
        yield {"map": name, "start": start, "seed": seed, "steps_to_90_percent": stop.step}


BENCHMARKS: dict[str, Callable[[Path], Iterator[results.Row]]] = {
    **{name: partial(zero_shot, name) for name in TASK_SETS},
    "unseen": unseen,
    "smac": smac,
    "head-start": head_start,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.general", description=__doc__)
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the task sets' runs here.")
    results.add_save_flag(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.benchmarks:
            rows = list(BENCHMARKS[name](arguments.keep or Path(scratch)))
            results.report(f"general_{name}", rows, arguments.save)


if __name__ == "__main__":
    main()
