"""Where a run's metrics go: CSV files, and TensorBoard against both steps and episodes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from mappo_tf.core.state import State
from mappo_tf.runs.aside import set_aside
from mappo_tf.runs.dashboard import HParams, hparams_summary, layout_summary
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
"""Tag prefixes for the plots by episode and by step. Existing dashboards expect these names, irregular as they are."""

_HEADLINES = {
    "win_rate": "Win rate",
    "dead_allies": "Dead allies",
    "dead_enemies": "Dead enemies",
    "return": "Return",
    "episode_length": "Episode length",
}
"""The figures to show first, with their titles.

TensorBoard sorts its charts, and the columns of HParams, by their tags. So these are logged a second time, numbered,
in a family that comes before all others.
"""


def average(rows: Sequence[Scalars]) -> dict[str, float]:
    """The mean of each metric over the rows in which it is finite. A missing `win_rate` counts as a loss."""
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
        self._headlines = {name: title for name, title in _HEADLINES.items() if name in columns}

    def begin(self, settings: str, hparams: HParams) -> None:
        """Start a new run's logs. Any from a launch that was killed before its first checkpoint are set aside."""
        self.rewind({"rows": {}, "event_sizes": {}, "last_episode": {}}, trained=-1, evaluated=-1)
        self._events.code("config", settings, step=0)
        self._events.summary(hparams_summary(self._folder.absolute().name, hparams))
        categories = {
            heading: {title: _tag_by_step(family, _tag_of(name)) for name, title in self._headlines.items()}
            for family, heading in (("eval", "Evaluation"), ("train", "Training episodes"))
        }
        self._events.summary(layout_summary(categories))

    def training(self, counters: Scalars, episodes: Scalars, learner: Scalars, own: Scalars) -> Scalars:
        """Log one rollout, and return its row.

        `episodes` has the means over those that ended in it, if any did. `own` has the figures of users' callbacks.
        """
        episodes = _as_columns(episodes)
        learner = _as_columns(learner)
        row = {**counters, **episodes, **learner, **_as_columns(own)}
        self._tables["train"].append(row)
        self._plot("train", counters, _tagged(episodes))
        self._plot("grad", counters, {name: x for name, x in learner.items() if name.endswith("grad_norm")})
        self._plot("loss", counters, {name: x for name, x in learner.items() if not name.endswith("grad_norm")})
        self._plot_by_step(counters, {f"Own/{name}": value for name, value in _as_columns(own).items()})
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

    def evaluation(self, counters: Scalars, episodes: Scalars, own: Scalars) -> Scalars:
        """Log the means over one evaluation's episodes, and return its row."""
        episodes = _as_columns(episodes)
        row = {**counters, **episodes, **_as_columns(own)}
        self._tables["eval"].append(row)
        self._plot("eval", counters, _tagged(episodes))
        numbered = {name: f"Evaluation/{number}_{name}" for number, name in enumerate(_HEADLINES, start=1)}
        self._plot_by_step(counters, {tag: episodes[name] for name, tag in numbered.items() if name in episodes})
        self._plot_by_step(counters, {f"Own_evaluate/{name}": value for name, value in _as_columns(own).items()})
        return row

    def image(self, name: str, png: bytes, step: int) -> None:
        """Show a picture from a user's callback in TensorBoard."""
        self._events.image(f"Own/{_column(name)}", png, step)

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
        by_episode, _ = _FAMILIES[family]
        episodes = int(counters["episodes"])
        self._plot_by_step(counters, {_tag_by_step(family, name): value for name, value in values.items()})
        if episodes > self._last_episode[family]:  # this axis stands still while no episode ends
            self._events.scalars({f"{by_episode}/{name}": value for name, value in values.items()}, episodes)
            self._last_episode[family] = episodes

    def _plot_by_step(self, counters: Scalars, tags: Scalars) -> None:
        if tags:
            self._events.scalars(tags, int(counters["step"]))


def _as_columns(metrics: Scalars) -> Scalars:
    return {_column(name): value for name, value in metrics.items()}


def _column(name: str) -> str:
    """A user's metric must not pass for one of our counters, or for a spreadsheet's formula."""
    name = str(name).encode(errors="backslashreplace").decode()
    is_taken = name.strip().lower() in (*COUNTERS, "episode")
    return f"own/{name}" if is_taken or name.lstrip().startswith(("=", "+", "-", "@")) else name


def _tagged(episodes: Scalars) -> Scalars:
    return {_tag_of(name): value for name, value in episodes.items()}


def _tag_of(name: str) -> str:
    return _TAGS.get(name, name[:1].upper() + name[1:])


def _tag_by_step(family: str, name: str) -> str:
    tag = f"{_FAMILIES[family][1]}/{name}"
    return "Perf_Step/Reward_Step" if tag == "Perf_Step/Reward" else tag
