"""Learning curves, without pyplot and so without a display. matplotlib is loaded by the first drawing."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mappo_tf.reports.curves import METRICS, Curve
from mappo_tf.reports.fonts import fonts_for
from mappo_tf.reports.styles import LineStyle
from mappo_tf.reports.tasks import Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_STYLE = {
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 10,
    "lines.linewidth": 2,
    "lines.markersize": 5,
    "lines.markeredgewidth": 0,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "axes.axisbelow": True,
}
_KINDS: dict[str, dict[str, Any]] = {
    "result": {"zorder": 4},
    "reference": {"linewidth": 1.5, "linestyle": "dotted", "marker": "", "zorder": 3},
    "detail": {"linewidth": 0.8, "alpha": 0.45, "marker": "", "zorder": 2},
}
_MOST_MARKERS = 8
_LEGEND_CHARACTERS = 140
"""How many characters of the legend fit across the plot."""

# Sizes in inches. They are fixed, because a layout engine would draw everything twice.
_WIDTH = 10
_TITLES_HEIGHT = 0.7
_PANEL_HEIGHT = 3.2
_AXIS_HEIGHT = 0.65
_LEGEND_ROW_HEIGHT = 0.22


@dataclass(frozen=True)
class Series:
    """One line of a plot: the median of curves that have equally many rows, and a band between their quartiles."""

    curves: Sequence[Curve]
    kind: Literal["result", "reference", "detail"]
    style: LineStyle
    label: str | None = None


@contextlib.contextmanager
def styled(texts: Iterable[str], changes: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Draw in our style, whatever the user's matplotlibrc says, and with fonts that can write `texts`."""
    import matplotlib.style

    families, _ = fonts_for(texts)
    style: list[Any] = ["default", _STYLE, {"font.family": families, **(changes or {})}]
    with matplotlib.style.context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the report has a note for it
        yield


def draw(title: str, task: Task, metrics: Sequence[str], series: Sequence[Series], dpi: int = 110) -> bytes:
    """A PNG with a panel for each metric. It names the environment, since it may be shared without its page."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    labels = [each.label for each in series if each.label]
    entry_characters = max(map(len, labels)) + 8
    columns = max(1, min(3, _LEGEND_CHARACTERS // entry_characters))
    bottom = _AXIS_HEIGHT + _LEGEND_ROW_HEIGHT * math.ceil(len(labels) / columns) + 0.1
    height = _TITLES_HEIGHT + _PANEL_HEIGHT + bottom
    subtitle = str(task.environment)
    if task.caution:
        subtitle += ". Results on this map may not hold in the game."
    png = io.BytesIO()
    with styled([title, subtitle, *labels]):
        figure = Figure((_WIDTH, height), dpi=dpi)
        figure.text(0.075, 1 - 0.3 / height, textwrap.shorten(title, 90, placeholder=" …"), size=13)
        figure.text(0.075, 1 - 0.52 / height, subtitle, color="0.35")
        margins = {"left": 0.075, "right": 0.975, "top": 1 - _TITLES_HEIGHT / height, "bottom": bottom / height}
        panels = figure.subplots(1, len(metrics), squeeze=False, gridspec_kw=margins)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            draw_curves(axes, metric, series)
            axes.set(xlabel="environment steps", ylabel=METRICS[metric])
        handles = [legend_handle(each.style, each.kind) for each in series if each.label]
        figure.legend(handles, labels, loc="lower center", ncols=columns, fontsize=9, handlelength=3)
        FigureCanvasAgg(figure).print_png(png)
    return png.getvalue()


def draw_curves(axes: "Axes", metric: str, series: Sequence[Series], ticks: int = 6) -> None:
    """The results alone set the axes' limits. References are drawn afterwards, as far as they fit."""
    from matplotlib import ticker

    for each in series:
        if each.kind != "reference":
            _draw_series(axes, metric, each)
    axes.set(xlim=(0, max(axes.get_xlim()[1], 1)), ylim=(-0.03, 1.03) if metric == "win_rate" else axes.get_ylim())
    for each in series:
        if each.kind == "reference":
            _draw_series(axes, metric, each)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    if metric == "win_rate":
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))


def draw_line(axes: "Axes", x: np.ndarray, y: np.ndarray, style: LineStyle, kind: str = "result") -> None:
    """Draw a line with markers on a few of its points, including the last."""
    marked = np.arange(len(x))[::-1][:: len(x) // _MOST_MARKERS + 1]
    axes.plot(x, y, markevery=marked.tolist(), **_look(style, kind))


def draw_band(axes: "Axes", x: np.ndarray, lower: np.ndarray, upper: np.ndarray, style: LineStyle) -> None:
    axes.fill_between(x, lower, upper, color=style.colour, alpha=0.12, linewidth=0)


def legend_handle(style: LineStyle, kind: str = "result") -> "Line2D":
    from matplotlib.lines import Line2D

    return Line2D([], [], **_look(style, kind))


def _draw_series(axes: "Axes", metric: str, series: Series) -> None:
    curves = [curve for curve in series.curves if metric in curve.columns]
    if not curves:
        return
    steps = np.mean([curve["step"] for curve in curves], axis=0)
    lower, median, upper = np.quantile([curve[metric] for curve in curves], [0.25, 0.5, 0.75], axis=0)
    draw_line(axes, steps, median, series.style, series.kind)
    if len(curves) > 1:
        draw_band(axes, steps, lower, upper, series.style)


def _look(style: LineStyle, kind: str) -> dict[str, Any]:
    return {"color": style.colour, "marker": style.marker, "linestyle": style.dashes} | _KINDS[kind]
