"""How each method's lines look. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from mappo_tf.algorithms.registry import ALGORITHMS
from mappo_tf.core.errors import UserError

PALETTE = ("#0072b2", "#cc79a7", "#56b4e9", "#e69f00", "#009e73", "#000000", "#d55e00")
"""Their yellow is left out, as it is hard to see on white."""
_DASHES = ("solid", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 1)))
_MARKERS = "os^Dv<>PX"


class LineStyle(NamedTuple):
    """The look of a method. Its marker tells it from the others in grey print too."""

    colour: str
    marker: str = "o"
    dashes: Any = "solid"


def assign_styles(colours: Mapping[str, str | None], algorithms: Mapping[str, str]) -> dict[str, LineStyle]:
    """A style for each method in `colours`, which has the user's choice or None.

    `algorithms` has the methods that are an unchanged built-in algorithm. Each has a fixed place in the palette, so
    that it looks the same in all reports; where two share a place, the earlier in `ALGORITHMS` keeps it. The others
    take what is left, from the end. Once the colours are used up, they come again with dashes.
    """
    taken = {PALETTE.index(colour) for colour in colours.values() if colour in PALETTE}
    places = {}
    ranks = {name: list(ALGORITHMS).index(algorithm) for name, algorithm in algorithms.items()}
    for name in sorted(ranks, key=ranks.__getitem__):
        place = ranks[name] % len(PALETTE)
        if not colours[name] and place not in taken:
            places[name] = place
            taken.add(place)
    first_round = [place for place in reversed(range(len(PALETTE))) if place not in taken]
    free = itertools.chain(first_round, itertools.count(len(PALETTE)))

    styles = {}
    for name, colour in colours.items():
        if colour:
            continue
        place = places[name] if name in places else next(free)
        turn, index = divmod(place, len(PALETTE))
        styles[name] = LineStyle(PALETTE[index], _MARKERS[place % len(_MARKERS)], _DASHES[turn % len(_DASHES)])
    unused = [marker for marker in _MARKERS if marker not in {style.marker for style in styles.values()}]
    markers = itertools.cycle(unused or _MARKERS)
    return {name: LineStyle(colour, next(markers)) if colour else styles[name] for name, colour in colours.items()}


def to_colour(text: str) -> str:
    """Any colour that matplotlib knows, as #rrggbb."""
    from matplotlib import colors

    if not colors.is_color_like(text):
        raise UserError(f'{text!r} is not a colour. Give a name such as orange, or a code such as "#0072B2".')
    return colors.to_hex(text)
