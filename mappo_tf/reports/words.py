"""Users' names and settings, as they appear in captions and file names."""

import json
import re
from collections.abc import Mapping
from typing import Any


def printable(text: str) -> str:
    """On one line, and fit to encode: a folder's name may hold any bytes."""
    return "".join(character if character.isprintable() else "\N{REPLACEMENT CHARACTER}" for character in text)


def spelled(settings: Mapping[str, Any]) -> str:
    texts = {name: x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for name, x in settings.items()}
    return printable(", ".join(f"{name}={text}" for name, text in texts.items()))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def slug(*parts: str) -> str:
    """A file name that means the same on every system. Different parts may give the same one."""
    return re.sub(r"[^a-z0-9_]+", "-", " ".join(parts).lower())[:120].strip("-")
