"""Turning pydantic's list of errors into one paragraph that names the setting, its line and the fix."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from mappo_tf.core.errors import UserError, suggest_setting
from mappo_tf.core.places import join_name, nearest_place

_TYPES = {
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a number",
    "bool_type": "true or false",
    "string_type": "text",
}
_MOST_LISTED = 60
_BOUNDS = {"greater_than_equal": "at least {ge}", "greater_than": "above {gt}", "less_than_equal": "at most {le}"}


class BadValueError(ValueError):
    """Raised by a validator, which does not know its setting's name. The message is what follows that name.

    `key` is the entry at fault, if the validator was given a mapping.
    """

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key

    @classmethod
    def must_be(cls, wanted: str, value: Any, key: str | None = None) -> Self:
        return cls(f"must be {wanted}, not {'empty' if value is None else repr(value)[:80]}.", key)

    @classmethod
    def given_twice(cls, key: str) -> Self:
        return cls("is given twice. Keep one of them.", key)


class UnknownKeyError(ValueError):
    """Raised by a section's validator for a key that is none of the `known` ones."""

    def __init__(self, key: str, known: Sequence[str]) -> None:
        super().__init__(key)
        self.key = key
        self.known = known


def explain(details: Mapping[str, Any], values: Any, section: str) -> Exception:
    """The exception to raise for one of a `ValidationError`'s errors. `section` is the name of `values`."""
    error = _reworded(details, join_name(section, *details["loc"]))
    if not isinstance(error, UserError) or error.setting is None:
        return error
    place = nearest_place(values, section, error.setting)
    return error.at(place) if place else error


def _reworded(details: Mapping[str, Any], name: str) -> Exception:
    kind = details["type"]
    context = details.get("ctx", {})
    cause = context.get("error")
    if isinstance(cause, UnknownKeyError):
        known = [join_name(name, each) for each in cause.known]
        name = join_name(name, cause.key)
        problem = f"is not a known setting. {suggest_setting(name, known) or _listing(known)}"
    elif isinstance(cause, BadValueError):
        name = name if cause.key is None else join_name(name, cause.key)
        problem = str(cause)
    elif isinstance(cause, Exception):  # from a dataclass's `__post_init__`, in its own words
        if isinstance(cause, UserError) and cause.setting:
            cause.setting = join_name(name, cause.setting)
        return cause
    elif kind == "missing":
        problem = "is missing. Add it."
    elif kind in _BOUNDS:
        problem = f"must be {_BOUNDS[kind].format(**context)}, not {str(details['input'])[:80]}."
    elif kind in _TYPES:
        problem = str(BadValueError.must_be(_TYPES[kind], details["input"]))
    else:
        problem = f"is not valid. {details['msg']}."
    return UserError(f"{name} {problem}", setting=name)


def _listing(known: Sequence[str]) -> str:
    """A sentence that lists the settings. Only `train` has too many to list, so its help is named instead."""
    return f"Choose from: {', '.join(known)}." if len(known) <= _MOST_LISTED else "See mappo-tf train --help all."
