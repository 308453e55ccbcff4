"""From the sweeps' saved results, write their tables in docs/results.md."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from experiments import pages
from experiments.fidelity import agreement
from experiments.pages import Table
from experiments.results import Record, saved
from experiments.sweeps.published import ON_THE_GAME
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.reports.statistics import interquartile_mean

DOCS = Path(__file__).parents[2] / "docs"
PAGE = DOCS / "results.md"
FIGURES = {"methods": DOCS / "methods.png"}
"""Where the manual shows a sweep's interquartile means."""


def by_map(*sweeps: str) -> Table:
    maps = _grouped(_records(*sweeps), "map")
    has_seeds = any(len(seeds) > 1 for seeds in maps.values())
    for name, seeds in maps.items():
        row = {"Map": f"`{name}`", "Wins": f"**{_median(seeds, 'win_percent')}**"}
        if has_seeds:
            row["Each seed"] = ", ".join(f"{rate:.1f}" for rate in _column(seeds, "win_percent"))
        if "against_hunt_percent" in seeds[0]:
            row["Against SMAC's enemy"] = _median(seeds, "against_hunt_percent")
        row |= {"Steps": _steps(int(seeds[0]["steps"])), "Minutes": _median(seeds, "minutes")}
        if published := ON_THE_GAME.get(name):
            row |= {"MAPPO on the game": f"{published.mappo:.1f}", "Best on the game": f"{published.best:.1f}"}
        if name in built_in_maps():
            row["Fidelity"] = agreement.verdict(name)
        yield row


def by_method(sweep: str) -> Table:
    for algo, runs in _grouped(_records(sweep), "algo").items():
        maps = _grouped(runs, "map")
        row = {"Method": algo.upper(), **{f"`{name}`": _median(seeds, "win_percent") for name, seeds in maps.items()}}
        # The bootstrap's draws depend on the order of the maps, which is alphabetical in the report's figure.
        iqm = interquartile_mean([np.array(_column(maps[name], "win_percent")) / 100 for name in sorted(maps)])
        if iqm.has_interval:
            row["IQM"] = f"**{100 * iqm.value:.1f}** ({100 * iqm.lower:.1f} to {100 * iqm.upper:.1f})"
        yield row | {"Minutes": _median(runs, "minutes")}


TABLES: dict[str, Callable[[], Table]] = {
    "smac-easy": partial(by_map, "smac-easy"),
    "smac-hard": partial(by_map, "smac-hard", "smac-long"),
    "line-ups": partial(by_map, "line-ups"),
    "smacv2": partial(by_map, "smacv2"),
    "methods": partial(by_method, "methods"),
    "more-methods": partial(by_method, "more-methods"),
}


def write_page() -> None:
    PAGE.write_text(pages.with_tables(PAGE.read_text(encoding="utf-8"), TABLES), encoding="utf-8")


def _records(*sweeps: str) -> list[Record]:
    return [record for sweep in sweeps for record in saved(f"sweep_{sweep}")]


def _grouped(records: list[Record], column: str) -> dict[str, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record[column]].append(record)
    return groups


def _column(records: list[Record], column: str) -> list[float]:
    return [float(record[column]) for record in records]


def _median(records: list[Record], column: str) -> str:
    return f"{median(_column(records, column)):.1f}"


def _steps(steps: int) -> str:
    """To two digits, which hides the rounding up to a whole rollout."""
    rounded = float(f"{steps:.2g}")
    return f"{rounded / 1e6:g}M" if rounded >= 1e6 else f"{rounded / 1e3:g}k"
