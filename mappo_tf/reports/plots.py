"""Learning curves as PNG, without pyplot and so without a display. matplotlib is loaded by the first drawing."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mappo_tf.reports.curves import METRICS, Curve
from mappo_tf.reports.tasks import Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "axes.axisbelow": True,
}
_LINES: dict[str, dict[str, Any]] = {
    "result": {"linewidth": 2, "marker": "o", "markersize": 3.5, "zorder": 4},
    "reference": {"linewidth": 1.5, "linestyle": (0, (3, 2)), "zorder": 3},
    "detail": {"linewidth": 0.8, "alpha": 0.45, "zorder": 2},
}
_MOST_MARKERS = 40
_LEGEND_CHARACTERS = 140
"""How many fit across the plot."""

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
    colour: int | None
    """Its place in the palette, or None for grey."""
    label: str | None = None


def draw(title: str, task: Task, metrics: Sequence[str], series: Sequence[Series]) -> bytes:
    """A panel for each metric. The environment is always named, since a plot may be shared without its page."""
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    labels = [each.label for each in series if each.label]
    entry_characters = max(map(len, labels)) + 8
    columns = max(1, min(3, _LEGEND_CHARACTERS // entry_characters))
    bottom = _AXIS_HEIGHT + _LEGEND_ROW_HEIGHT * math.ceil(len(labels) / columns) + 0.1
    height = _TITLES_HEIGHT + _PANEL_HEIGHT + bottom
    png = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((_WIDTH, height), dpi=110)
        figure.text(0.075, 1 - 0.3 / height, textwrap.shorten(title, 90, placeholder=" …"), size=12, weight="bold")
        figure.text(0.075, 1 - 0.52 / height, str(task.environment), color="0.35")
        margins = {"left": 0.075, "right": 0.975, "top": 1 - _TITLES_HEIGHT / height, "bottom": bottom / height}
        panels = figure.subplots(1, len(metrics), squeeze=False, gridspec_kw=margins)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            _draw_panel(axes, metric, series)
        handles = [line for line, each in zip(panels[0].lines, series, strict=True) if each.label]
        figure.legend(handles, labels, loc="lower center", ncols=columns, frameon=False, fontsize=9)
        FigureCanvasAgg(figure).print_png(png)
    return png.getvalue()


def _draw_panel(axes: "Axes", metric: str, series: Sequence[Series]) -> None:
    from matplotlib import ticker

    for each in series:
        colour = _colour(each.colour)
        curves = [curve for curve in each.curves if metric in curve.columns]
        if not curves:
            axes.plot([], [], color=colour, **_LINES[each.kind])  # the legend needs a line for every series
            continue
        steps = np.mean([curve["step"] for curve in curves], axis=0)
        lower, median, upper = np.quantile([curve[metric] for curve in curves], [0.25, 0.5, 0.75], axis=0)
        axes.plot(steps, median, color=colour, markevery=len(steps) // _MOST_MARKERS + 1, **_LINES[each.kind])
        if len(curves) > 1:
            axes.fill_between(steps, lower, upper, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="environment steps", ylabel=METRICS[metric], xlim=(0, max(axes.get_xlim()[1], 1)))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    if metric == "win_rate":
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))


def _colour(index: int | None) -> Any:
    """tab20 has ten pairs of a strong colour and a pale one. The strong ones are used first."""
    from matplotlib import colormaps

    if index is None:
        return "0.3"
    is_pale, pair = divmod(index % 20, 10)
    return colormaps["tab20"](2 * pair + is_pale)
