"""Where a run's figures go: CSV files, and TensorBoard against both steps and episodes."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from mappo_tf.core.state import State
from mappo_tf.runs.events import Events
from mappo_tf.runs.files import make_durable
from mappo_tf.runs.tables import Table
from mappo_tf.runs.tracking import Mirror

Figures = Mapping[str, float]

COUNTERS = ("step", "episodes", "updates", "restarts", "seconds")
TABLES = ("train", "eval")

_TAGS = {"return": "Reward", "win_rate": "Won_rate", "episode_length": "Episode_len"}
_FAMILIES = {
    "train": ("Perf", "Perf_Step"),
    "eval": ("Perf_evaluate_episode", "Perf_evaluate_step"),
    "loss": ("loss", "loss_step"),
    "grad": ("grad", "grad_step"),
}
"""By episode and by step. Existing dashboards expect these names, irregular as they are."""


def average(rows: Sequence[Figures]) -> dict[str, float]:
    """The mean of each figure over the rows that have it. But an episode that reports no win is not a win."""
    if any("win_rate" in row for row in rows):
        rows = [{**row, "win_rate": row.get("win_rate", 0.0)} for row in rows]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: fmean(row[name] for row in rows if name in row) for name in names}


class Metrics:
    def __init__(self, folder: Path, statistics: Iterable[str], episode_log: bool = False) -> None:
        columns = ("return", "episode_length", *statistics)
        self._tables = {name: Table(folder / f"{name}.csv", (*COUNTERS, *columns)) for name in TABLES}
        if episode_log:
            self._tables["episodes"] = Table(folder / "episodes.csv", ("episode", "step", *columns))
        self._events = Events(folder)
        self._last_episode = dict.fromkeys(_FAMILIES, -1)
        self._folder = folder
        self.mirror: Mirror | None = None

    def begin(self, settings: str) -> None:
        """Also forgets a launch that was killed before its first checkpoint."""
        self._events.rewind({})
        self._events.code("config", settings, step=0)

    def training(self, counters: Figures, episodes: Figures, learner: Figures) -> None:
        """One rollout: the means over the episodes that ended in it, if any did, and the learner's figures."""
        self._append("train", {**counters, **episodes, **learner})
        self._plot("train", counters, _tagged(episodes))
        self._plot("grad", counters, {name: x for name, x in learner.items() if name.endswith("grad_norm")})
        self._plot("loss", counters, {name: x for name, x in learner.items() if not name.endswith("grad_norm")})

    def episodes(self, before: int, steps: Iterable[int], episodes: Sequence[Figures]) -> None:
        """Training episodes, which ended at these steps after `before` others."""
        if "episodes" in self._tables:
            ends = enumerate(zip(steps, episodes, strict=True), start=before + 1)
            self._tables["episodes"].append(*({"episode": k, "step": step, **x} for k, (step, x) in ends))

    def evaluation(self, counters: Figures, episodes: Figures) -> None:
        self._append("eval", {**counters, **episodes})
        self._plot("eval", counters, _tagged(episodes))

    def get_state(self) -> State:
        make_durable(*self._folder.glob("*.csv"))  # a checkpoint is of no use without the rows that it counts
        return {
            "rows": {name: table.rows for name, table in self._tables.items()},
            "event_sizes": dict(self._events.sizes),
            "last_episode": dict(self._last_episode),
        }

    def set_state(self, state: State) -> None:
        """Forget what was written since. Nothing is changed unless all tables are in order."""
        kept = {name: table.read(state["rows"][name]) for name, table in self._tables.items()}
        for name, table in self._tables.items():
            table.rewind(kept[name])
        self._events.rewind(state["event_sizes"])
        self._last_episode = dict(state["last_episode"])

    def _append(self, table: str, row: Figures) -> None:
        self._tables[table].append(row)
        if self.mirror:
            self.mirror.log(table, row)

    def _plot(self, family: str, counters: Figures, values: Figures) -> None:
        if not values:
            return
        by_episode, by_step = _FAMILIES[family]
        step, episodes = int(counters["step"]), int(counters["episodes"])
        tags = {f"{by_step}/{name}": value for name, value in values.items()}
        if "Perf_Step/Reward" in tags:
            tags["Perf_Step/Reward_Step"] = tags.pop("Perf_Step/Reward")
        self._events.scalars(tags, step)
        if episodes > self._last_episode[family]:  # this axis stands still while no episode ends
            self._events.scalars({f"{by_episode}/{name}": value for name, value in values.items()}, episodes)
            self._last_episode[family] = episodes


def _tagged(episodes: Figures) -> Figures:
    return {_TAGS.get(name, name[:1].upper() + name[1:]): value for name, value in episodes.items()}
