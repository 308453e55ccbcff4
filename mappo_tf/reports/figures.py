"""Learning curves as PNG, without pyplot and so without a display. matplotlib is loaded by the first drawing."""

import io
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
_LETTERS_ACROSS = 140

# In inches. A layout engine would draw everything twice.
_WIDTH, _TITLES, _PLOT, _AXIS, _LEGEND_ROW = 10, 0.7, 3.2, 0.65, 0.22


@dataclass(frozen=True)
class Series:
    """The median of curves that have equally many rows, and a band between their quartiles."""

    curves: Sequence[Curve]
    kind: Literal["result", "reference", "detail"]
    colour: int | None
    """Its place in the palette, or None for grey."""
    label: str | None = None


def draw(title: str, task: Task, metrics: Sequence[str], series: Sequence[Series]) -> bytes:
    """A panel for each metric. The environment is always named, as a picture travels without its page."""
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    labels = [each.label for each in series if each.label]
    columns = max(1, min(3, _LETTERS_ACROSS // (max(map(len, labels)) + 8)))
    bottom = _AXIS + _LEGEND_ROW * -(-len(labels) // columns) + 0.1
    height = _TITLES + _PLOT + bottom
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((_WIDTH, height), dpi=110)
        figure.text(0.075, 1 - 0.3 / height, textwrap.shorten(title, 90, placeholder=" …"), size=12, weight="bold")
        figure.text(0.075, 1 - 0.52 / height, str(task.environment), color="0.35")
        margins = {"left": 0.075, "right": 0.975, "top": 1 - _TITLES / height, "bottom": bottom / height}
        panels = figure.subplots(1, len(metrics), squeeze=False, gridspec_kw=margins)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            _draw_panel(axes, metric, series)
        handles = [line for line, each in zip(panels[0].lines, series, strict=True) if each.label]
        figure.legend(handles, labels, loc="lower center", ncols=columns, frameon=False, fontsize=9)
        FigureCanvasAgg(figure).print_png(png := io.BytesIO())
    return png.getvalue()


def _draw_panel(axes: "Axes", metric: str, series: Sequence[Series]) -> None:
    from matplotlib import colormaps, ticker

    for each in series:
        # tab20 pairs each strong colour with a pale one. The strong ones are used first.
        colour = "0.3" if each.colour is None else colormaps["tab20"](each.colour % 10 * 2 + each.colour // 10 % 2)
        curves = [curve for curve in each.curves if metric in curve.columns]
        steps = np.mean([curve["step"] for curve in curves], axis=0) if curves else np.empty(0)
        scores = [curve[metric] for curve in curves] or np.empty((1, 0))
        lower, median, upper = np.quantile(scores, [0.25, 0.5, 0.75], axis=0)
        axes.plot(steps, median, color=colour, markevery=len(steps) // _MOST_MARKERS + 1, **_LINES[each.kind])
        if len(curves) > 1:
            axes.fill_between(steps, lower, upper, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="environment steps", ylabel=METRICS[metric], xlim=(0, max(axes.get_xlim()[1], 1)))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    if metric == "win_rate":
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(ticker.PercentFormatter(1))
