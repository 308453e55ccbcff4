"""A run's `progress.png`, which shows its learning curve while it trains."""

import gc
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mappo_tf.reports import references
from mappo_tf.reports.curves import METRICS, Curve, read_curve
from mappo_tf.reports.plots import Series, draw
from mappo_tf.reports.results import ConfigReader, read_evaluations, read_summary, settings_of
from mappo_tf.reports.styles import PALETTE, LineStyle
from mappo_tf.reports.tasks import Task, algorithm_of
from mappo_tf.reports.words import counted
from mappo_tf.runs.config_files import CONFIG
from mappo_tf.runs.files import write_atomically

PICTURE = "progress.png"
TRAINING = "train.csv"
_MOST_POINTS = 100
_OWN = LineStyle(PALETTE[0])
_GREY = LineStyle("#4d4d4d")


def render_run(folder: Path) -> bytes:
    """A run's learning curve as a PNG, from the files in its folder."""
    try:
        return _render(folder)
    finally:
        gc.collect()  # a figure takes megabytes, and reference cycles keep it alive


def draw_run(folder: Path, render: Callable[[Path], bytes] = render_run) -> None:
    """Write or refresh a run's `progress.png`. Any error becomes a warning, so that training goes on."""
    try:
        write_atomically(folder / PICTURE, render(folder))
    except Exception as error:
        warnings.warn(f"{PICTURE} was not refreshed. {error}", stacklevel=2)


def _render(folder: Path) -> bytes:
    config = ConfigReader().read(folder / CONFIG)
    settings = settings_of(config)
    task = Task.of(settings, read_summary(folder).versions)
    algorithm = algorithm_of(settings)

    evaluations, _ = read_evaluations(folder, config)
    series = [Series([evaluations], "result", _OWN, "greedy evaluation")]
    if (folder / TRAINING).exists():
        rollouts, _ = read_curve(folder / TRAINING, gaps=METRICS)
        series.append(Series([smoothed(rollouts)], "detail", _OWN, "training episodes"))
    if reference := references.find(task, algorithm):
        source = "other settings" if reference.departures(settings) else "these settings"
        label = f"reference: {source}, {counted(len(reference.curves), 'seed')}"
        series.append(Series(reference.aligned, "reference", _GREY, label))
    return draw(f"{algorithm} on {task.name}, seed {config.seed}", task, evaluations.metrics, series)


def smoothed(rollouts: Curve) -> Curve:
    """Means over stretches of rollouts, in which each episode counts once."""
    counts = np.diff(rollouts["episodes"], prepend=0) if "episodes" in rollouts.columns else np.ones(len(rollouts))
    ended = (counts > 0) & ~np.isnan(rollouts["return"])
    rollouts = rollouts.take(ended)
    counts = counts[ended]
    stretches = np.arange(len(rollouts)) // (len(rollouts) // _MOST_POINTS + 1)
    sums = {name: np.bincount(stretches, counts * np.nan_to_num(x)) for name, x in rollouts.columns.items()}
    return Curve({name: total / np.bincount(stretches, counts) for name, total in sums.items()})
