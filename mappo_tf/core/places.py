"""Finding the file and line on which a setting was written, for error messages."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from mappo_tf.core.errors import UserError


class FileKey(str):
    """The key of a mapping in a file, which remembers where it was written."""

    place: str
    """As in `settings.yaml, line 3`."""
    written: Any
    """The key before it was made text, so that `3` and `'3'` can be told apart."""


def join_name(section: str, *steps: str | int) -> str:
    """The dotted name of something within `section`, such as `scenario.allies[0].unit`. A number is a list's index."""
    name = section
    for step in steps:
        if isinstance(step, int):
            name += f"[{step}]"
        else:
            name += f".{step}" if name else step
    return name


def nearest_place(values: Any, section: str, setting: str) -> str | None:
    """Where `setting` is written in `values`, or else its innermost section. `section` is the name of `values`."""
    places = _places_on_the_way(setting, values, section)
    return places[max(places, key=len)] if places else None


@contextlib.contextmanager
def naming_lines(values: Mapping[str, Any], overridden: Collection[str] = ()) -> Iterator[None]:
    """Put the file and line in front of a `UserError` that is about one of `values`, unless that one is `overridden`.

    An error without a `setting` is about the one that its message begins with, if any.
    """
    try:
        yield
    except UserError as error:
        setting = error.setting or str(error).partition(" ")[0]
        place = _places_on_the_way(setting, values, "").get(_comparable(setting))
        if place is None or setting in overridden:
            raise
        raise error.at(place) from None


def _places_on_the_way(setting: str, values: Any, section: str) -> dict[str, str]:
    """The places of `setting` and of the sections that contain it, by name. Of two equal names, the later wins."""
    if not isinstance(values, list | Mapping):
        return {}
    entries = enumerate(values) if isinstance(values, list) else values.items()
    wanted = _comparable(setting)
    places = {}
    for key, value in entries:
        name = _comparable(join_name(section, key if isinstance(values, list) else str(key).strip()))
        if wanted == name or wanted.startswith((f"{name}.", f"{name}[")):
            if isinstance(key, FileKey):
                places[name] = key.place
            places |= _places_on_the_way(setting, value, name)
    return places


def _comparable(name: str) -> str:
    return name.replace("-", "_").lower()
