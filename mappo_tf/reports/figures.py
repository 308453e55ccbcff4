"""Figures for a paper: as wide as a column, with type that needs no scaling, and without titles or reference curves."""

import contextlib
import io
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mappo_tf.reports import plots
from mappo_tf.reports.aggregates import MEASURES, SHARES, THRESHOLDS, AcrossMaps
from mappo_tf.reports.budgets import TaskResults
from mappo_tf.reports.curves import METRICS
from mappo_tf.reports.statistics import Estimate
from mappo_tf.reports.styles import LineStyle
from mappo_tf.reports.tasks import Environment

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

COLUMN_WIDTH = 3.25
TEXT_WIDTH = 6.75
"""In inches, as on a page of two columns."""

_PAPER = {
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 3,  # long enough to show its dashes
    "legend.handletextpad": 0.5,
    "legend.borderaxespad": 0.1,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "axes.linewidth": 0.6,
    "grid.linewidth": 0.5,
    "savefig.dpi": 300,
}
_PLOT_HEIGHT = 2.0
_PANEL_ROW_HEIGHT = 1.3
_LINE_HEIGHT = 0.12
_MOST_MAPS_IN_A_COLUMN = 4
_CHARACTERS_PER_INCH = 22
"""An upper bound for a legend's text. Layouts that would need more are not tried."""
_HANDLE_CHARACTERS = 6


class PaperFigures:
    """Draws the figures of one environment. Each method returns a figure's file in each of `formats`."""

    def __init__(self, environment: Environment, styles: Mapping[str, LineStyle], formats: Sequence[str]) -> None:
        self._environment = environment
        self._styles = styles
        self._formats = formats

    def curves(self, tasks: Sequence[TaskResults], metric: str) -> dict[str, bytes]:
        """A panel for each task, up to its budget, and one legend. More than four panels span both columns."""
        is_narrow = len(tasks) <= _MOST_MAPS_IN_A_COLUMN
        rows = math.ceil(len(tasks) / (2 if is_narrow else 4))
        columns = math.ceil(len(tasks) / rows)
        height = _PLOT_HEIGHT if len(tasks) == 1 else rows * _PANEL_ROW_HEIGHT + 0.2
        with self._figure(COLUMN_WIDTH if is_narrow else TEXT_WIDTH, height, tasks) as figure:
            panels = figure.subplots(rows, columns, squeeze=False, sharey=metric == "win_rate").ravel()
            for axes, results in zip(panels, tasks, strict=False):
                series = [plots.Series(each.aligned, "result", self._styles[each.label]) for each in results.compared]
                plots.draw_curves(axes, metric, series, ticks=6 if len(tasks) == 1 else 3)
                axes.set_title(textwrap.fill(results.task.name, 48 if len(tasks) == 1 else 20))
            for axes in panels[len(tasks) :]:
                axes.remove()
            for axes in panels[(rows - 1) * columns : len(tasks)]:
                axes.set_xlabel("environment steps")
            for axes in panels[::columns]:
                axes.set_ylabel(METRICS[metric])
            self._add_legend(figure, [group.label for results in tasks for group in results.compared])
            return self._saved(figure)

    def interquartile_means(self, across: AcrossMaps, metric: str) -> dict[str, bytes]:
        rows = [(across.interquartile_mean(name, metric), self._styles[name]) for name in across.shown]
        labels = [textwrap.fill(name, 24) for name in across.shown]
        with self._figure(COLUMN_WIDTH, _height_of(labels), across.tasks) as figure:
            axes = figure.subplots()
            _draw_intervals(axes, labels, rows)
            axes.set_xlabel(f"IQM of {MEASURES[metric]}")
            _format_scores(axes.xaxis, metric)
            return self._saved(figure)

    def improvements(self, across: AcrossMaps, metric: str) -> dict[str, bytes]:
        """A row for each pair, with X on the left and in its colour, and Y on the right."""
        left, right = ([textwrap.fill(name, 15) for name in names] for names in zip(*across.pairs, strict=True))
        rows = [(across.improvement(x, y, metric), self._styles[x]) for x, y in across.pairs]
        with self._figure(COLUMN_WIDTH, _height_of(left, right), across.tasks) as figure:
            axes = figure.subplots()
            _draw_intervals(axes, left, rows)
            axes.axvline(0.5, color="0.5", linewidth=0.6, zorder=1)
            axes.set(xlabel=f"P(X > Y), by {METRICS[metric]}", xticks=[0, 0.5, 1])
            others = axes.secondary_yaxis("right")
            others.set_ticks(range(len(right)), right)
            others.tick_params(length=0)
            others.spines["right"].set_visible(False)
            axes.annotate("X", (0, 1), (-4, 1), "axes fraction", "offset points", ha="right")
            axes.annotate("Y", (1, 1), (4, 1), "axes fraction", "offset points", ha="left")
            return self._saved(figure)

    def profiles(self, across: AcrossMaps, metric: str) -> dict[str, bytes]:
        with self._figure(COLUMN_WIDTH, _PLOT_HEIGHT, across.tasks) as figure:
            axes = figure.subplots()
            self._draw_estimates(axes, THRESHOLDS, {name: across.profile(name, metric) for name in across.shown})
            axes.set(xlabel=f"{MEASURES[metric]}, τ", ylabel="share of runs above τ")
            _format_scores(axes.xaxis, metric)
            self._add_legend(figure, list(across.shown))
            return self._saved(figure)

    def efficiency(self, across: AcrossMaps, metric: str) -> dict[str, bytes]:
        """Against steps if all maps have the same budget, and otherwise against the share of each one's."""
        from matplotlib import ticker

        (budget, unit), *others = {(results.budget, results.unit) for results in across.tasks}
        with self._figure(COLUMN_WIDTH, _PLOT_HEIGHT, across.tasks) as figure:
            axes = figure.subplots()
            estimates = {name: across.efficiency(name, metric) for name in across.shown}
            self._draw_estimates(axes, SHARES if others else SHARES * budget, estimates)
            axes.set_xlabel("share of each map's budget" if others else f"environment {unit}")
            axes.set_ylabel(f"IQM of {MEASURES[metric]}")
            axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
            axes.xaxis.set_major_formatter(ticker.PercentFormatter(1) if others else ticker.EngFormatter(sep=""))
            _format_scores(axes.yaxis, metric)
            self._add_legend(figure, list(across.shown))
            return self._saved(figure)

    @contextlib.contextmanager
    def _figure(self, width: float, height: float, tasks: Sequence[TaskResults]) -> Iterator["Figure"]:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        with plots.styled([*self._styles, *(results.task.name for results in tasks)], _PAPER):
            yield FigureCanvasAgg(Figure((width, height), layout="constrained")).figure

    def _draw_estimates(self, axes: "Axes", x: np.ndarray, estimates: Mapping[str, Estimate]) -> None:
        for name, estimate in estimates.items():
            plots.draw_line(axes, x, estimate.value, self._styles[name])
            if estimate.has_interval:
                plots.draw_band(axes, x, estimate.lower, estimate.upper, self._styles[name])
        axes.set(xlim=(0, 1.02 * x[-1]), ylim=(-0.03, 1.03))

    def _add_legend(self, figure: "Figure", shown: Sequence[str]) -> None:
        """Put the legend below the plots, in as few rows as fit. The figure grows to make room."""
        names = [name for name in self._styles if name in shown]
        handles = [plots.legend_handle(self._styles[name]) for name in names]
        labels = [textwrap.fill(name, 48) for name in names]
        characters = sum(len(label) + _HANDLE_CHARACTERS for label in labels)
        fewest_rows = min(math.ceil(characters / _CHARACTERS_PER_INCH / figure.get_figwidth()), len(names))
        for columns in sorted({math.ceil(len(names) / n) for n in range(fewest_rows, len(names) + 1)}, reverse=True):
            legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns)
            extent = legend.get_window_extent()
            if columns == 1 or extent.width <= figure.bbox.width:
                break
            legend.remove()
        figure.set_figheight(figure.get_figheight() + extent.height / figure.dpi)

    def _saved(self, figure: "Figure") -> dict[str, bytes]:
        """The figure in each format. Its metadata names the environment, and holds no date."""
        files = {}
        for format in self._formats:
            file = io.BytesIO()
            figure.savefig(file, format=format, metadata={"Title": str(self._environment), "CreationDate": None})
            files[format] = file.getvalue()
        return files


def _draw_intervals(axes: "Axes", labels: Sequence[str], rows: Sequence[tuple[Estimate, LineStyle]]) -> None:
    for row, (estimate, style) in enumerate(rows):
        if estimate.has_interval:
            axes.barh(row, estimate.upper - estimate.lower, 0.55, estimate.lower, color=style.colour, alpha=0.35)
        axes.plot(estimate.value, row, color=style.colour, marker=style.marker, markersize=5)
    axes.set_yticks(range(len(rows)), labels)
    axes.set(xlim=(-0.03, 1.03), ylim=(len(rows) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    axes.spines["left"].set_visible(False)


def _height_of(*columns: Sequence[str]) -> float:
    """The height of a plot of intervals that has these columns of labels beside it."""
    lines = max(label.count("\n") for labels in columns for label in labels) + 1
    return 0.6 + len(columns[0]) * (lines + 0.5) * _LINE_HEIGHT


def _format_scores(axis: "Axis", metric: str) -> None:
    from matplotlib import ticker

    if metric == "win_rate":
        axis.set_major_formatter(ticker.PercentFormatter(1))
