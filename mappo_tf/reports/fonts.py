"""Fonts for users' names. This machine's fonts supply the characters that matplotlib's own lacks, such as Chinese."""

import contextlib
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.ft2font import FT2Font

_OWN = "DejaVu Sans"


def fonts_for(texts: Iterable[str]) -> tuple[list[str], str]:
    """The font families that together can write these texts, and the characters that none has."""
    return _fonts_for(frozenset(character for text in texts for character in text if not character.isascii()))


@functools.cache
def _fonts_for(characters: frozenset[str]) -> tuple[list[str], str]:
    from matplotlib import font_manager

    families = [_OWN]
    missing = characters - _written_by(font_manager.get_font(font_manager.findfont(_OWN)), characters)
    for path in _installed_fonts() if missing else []:
        font = font_manager.get_font(path)
        if written := _written_by(font, missing):
            font_manager.fontManager.addfont(path)
            families.append(font.family_name)
            missing -= written
    return families, "".join(sorted(missing))


@functools.cache
def _installed_fonts() -> list[str]:
    """The fonts' paths, with plain TrueType fonts first. matplotlib's own list is cached, and may lack new ones."""
    from matplotlib import font_manager

    ranks = {}
    for path in font_manager.findSystemFonts():
        with contextlib.suppress(OSError, RuntimeError):  # matplotlib cannot use bitmap fonts, among others
            font = font_manager.get_font(path)
            entry = font_manager.ttfFontProperty(font)
            profile = font.get_sfnt_table("maxp")
            is_truetype = profile is not None and profile["version"] == (1, 0)
            ranks[path] = (entry.style != "normal", entry.weight != 400, not is_truetype, path)
    return sorted(ranks, key=ranks.__getitem__)


def _written_by(font: "FT2Font", characters: frozenset[str]) -> set[str]:
    return {character for character in characters if font.get_char_index(ord(character))}
