"""Where a run's metrics go: CSV files, and TensorBoard against both steps and episodes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from mappo_tf.core.state import State
from mappo_tf.runs.aside import set_aside
from mappo_tf.runs.events import Events
from mappo_tf.runs.files import make_durable
from mappo_tf.runs.tables import Table, to_csv

Scalars = Mapping[str, float]
"""Metrics by name."""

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


def average(rows: Sequence[Scalars]) -> dict[str, float]:
    """The mean of each metric over the rows in which it is finite. But an episode that reports no win is not a win."""
    rows = [{name: value for name, value in row.items() if math.isfinite(value)} for row in rows]
    if any("win_rate" in row for row in rows):
        rows = [{**row, "win_rate": row.get("win_rate", 0.0)} for row in rows]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: fmean(row[name] for row in rows if name in row) for name in names}


class Metrics:
    """Writes a run's tables and TensorBoard events, and can wind them back to a checkpoint."""

    def __init__(self, folder: Path, statistics: Iterable[str], episode_log: bool = False) -> None:
        columns = ("return", "episode_length", *map(_column, statistics))
        self._tables = {name: Table(folder / f"{name}.csv", (*COUNTERS, *columns)) for name in TABLES}
        if episode_log:
            self._tables["episodes"] = Table(folder / "episodes.csv", ("episode", "step", *columns))
        self._events = Events(folder)
        self._last_episode = dict.fromkeys(_FAMILIES, -1)
        self._folder = folder

    def begin(self, settings: str) -> None:
        """Also sets aside the files of a launch that was killed before its first checkpoint."""
        self.rewind({"rows": {}, "event_sizes": {}, "last_episode": {}}, trained=-1, evaluated=-1)
        self._events.code("config", settings, step=0)

    def training(self, counters: Scalars, episodes: Scalars, learner: Scalars) -> Scalars:
        """Log one rollout, and return its row. `episodes` has the means over those that ended in it, if any did."""
        episodes = _as_columns(episodes)
        learner = _as_columns(learner)
        row = {**counters, **episodes, **learner}
        self._tables["train"].append(row)
        self._plot("train", counters, _tagged(episodes))
        self._plot("grad", counters, {name: x for name, x in learner.items() if name.endswith("grad_norm")})
        self._plot("loss", counters, {name: x for name, x in learner.items() if not name.endswith("grad_norm")})
        return row

    def episodes(self, before: int, steps: Iterable[int], episodes: Sequence[Scalars]) -> None:
        """Log training episodes, which ended at these steps after `before` others."""
        if "episodes" not in self._tables:
            return
        rows = [
            {"episode": number, "step": step, **_as_columns(episode)}
            for number, (step, episode) in enumerate(zip(steps, episodes, strict=True), start=before + 1)
        ]
        self._tables["episodes"].append(*rows)

    def evaluation(self, counters: Scalars, episodes: Scalars) -> Scalars:
        """Log the means over one evaluation's episodes, and return its row."""
        episodes = _as_columns(episodes)
        row = {**counters, **episodes}
        self._tables["eval"].append(row)
        self._plot("eval", counters, _tagged(episodes))
        return row

    def get_state(self) -> State:
        make_durable(*self._folder.glob("*.csv"))  # the rows must last as long as the checkpoint does
        return {
            "rows": {name: table.rows for name, table in self._tables.items()},
            "event_sizes": dict(self._events.sizes),
            "last_episode": dict(self._last_episode),
        }

    def rewind(self, state: State, trained: int, evaluated: int) -> Path | None:
        """Go back to `get_state`'s moment, at which training and evaluation had got to these steps.

        What was logged since is set aside, and that folder returned. Nothing is changed unless all tables can be read.
        """
        contents = {name: table.read() for name, table in self._tables.items()}
        kept = {}
        later = self._events.beyond(state["event_sizes"])
        for name, found in contents.items():
            kept[name], dropped = found.split(evaluated if name == "eval" else trained)
            if dropped:
                later[f"{name}.csv"] = to_csv(found.columns, dropped)
        folder = set_aside(self._folder, later) if later else None
        for name, table in self._tables.items():
            table.warn_of_missing_rows(len(kept[name]), state["rows"].get(name, 0))
            if table.path.exists():
                table.replace(contents[name].columns, kept[name])
        self._events.rewind(state["event_sizes"])
        self._last_episode |= state["last_episode"]
        return folder

    def _plot(self, family: str, counters: Scalars, values: Scalars) -> None:
        if not values:
            return
        by_episode, by_step = _FAMILIES[family]
        step = int(counters["step"])
        episodes = int(counters["episodes"])
        tags = {f"{by_step}/{name}": value for name, value in values.items()}
        if "Perf_Step/Reward" in tags:
            tags["Perf_Step/Reward_Step"] = tags.pop("Perf_Step/Reward")
        self._events.scalars(tags, step)
        if episodes > self._last_episode[family]:  # this axis stands still while no episode ends
            self._events.scalars({f"{by_episode}/{name}": value for name, value in values.items()}, episodes)
            self._last_episode[family] = episodes


def _as_columns(metrics: Scalars) -> Scalars:
    return {_column(name): value for name, value in metrics.items()}


def _column(name: str) -> str:
    """A user's metric must not pass for one of our counters, or for a spreadsheet's formula."""
    name = str(name).encode(errors="backslashreplace").decode()
    is_taken = name.strip().lower() in (*COUNTERS, "episode")
    return f"own/{name}" if is_taken or name.lstrip().startswith(("=", "+", "-", "@")) else name


def _tagged(episodes: Scalars) -> Scalars:
    return {_TAGS.get(name, name[:1].upper() + name[1:]): value for name, value in episodes.items()}
