"""The ways in which people write a setting's value.

pydantic calls the `read_` functions before its own checks. What one cannot read it either refuses, or returns as it
was for pydantic to refuse.
"""

import math
import numbers
import os
import re
from collections.abc import Mapping
from decimal import Decimal, DecimalException
from typing import Any

from mappo_tf.core.schema_errors import BadValueError

_MULTIPLIERS = {"k": 1_000, "m": 1_000_000}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class UnquotedText(str):
    """Text that was written without quotes, in a file or a flag. It may stand for a number, a boolean or None."""

    def guess_value(self) -> bool | int | float | str | None:
        """What it means to a setting that has no declared type, such as one of `env_args`."""
        if self == "None" or self.lower() == "null":
            return None
        if self.lower() in _BOOLEANS:
            return _BOOLEANS[self.lower()]
        if re.fullmatch(r"[-+]?\d{1,100}(_\d{3}){0,30}", self):
            return int(self)
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", self):
            return float(self)
        if re.fullmatch(r"[-+]?\.?inf", self):
            return float(self.replace(".", ""))
        return str(self)


def read_number(value: Any) -> Any:
    """Accept `5e-4`, `1e6`, `2_000_000`, `250k` and `2M`. A number without a fraction becomes an int."""
    if not isinstance(value, str | numbers.Real):
        return value
    text = str(value).strip().lower()
    try:
        number = Decimal(text[:-1]) * _MULTIPLIERS[text[-1]] if text[-1:] in _MULTIPLIERS else Decimal(text)
    except DecimalException:
        return value
    if not number.is_finite() or math.isinf(number):
        return str(value)
    return int(number) if number == number.to_integral_value() else float(number)


def read_whole_number(value: Any) -> Any:
    """Like `read_number`, but refuse `500.000`, which is half a million in much of Europe."""
    text = str(value).strip()
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", text):
        raise BadValueError(
            f"is {text}, whose point may mark thousands or decimals. "
            f"Write {text.replace('.', '')} or {text.partition('.')[0]}."
        )
    number = read_number(value)
    return value if isinstance(number, float) else number


def read_boolean(value: Any) -> Any:
    words = {**_BOOLEANS, "1": True, "0": False}
    return words.get(str(value).strip().lower(), value)


def read_text(value: Any) -> Any:
    return str(value) if isinstance(value, str | os.PathLike) else value


def read_names(value: Any) -> Any:
    """A list of names is the same as text with commas between them."""
    is_list = isinstance(value, list | tuple) and value and all(isinstance(x, str | os.PathLike) for x in value)
    return ",".join(map(str, value)) if is_list else value


def read_choice(choices: tuple[Any, ...], value: Any) -> Any:
    """Accept any letter case, and hyphens for underscores."""
    for choice in choices:
        if value is not None and _plain_word(value) == _plain_word(choice):
            return choice
    raise BadValueError.must_be(f"one of {', '.join(map(str, choices))}", value)


def read_mapping(value: Any, key: str | None = None) -> Mapping[Any, Any]:
    """A key with nothing under it is an empty mapping. `key` is for the error: see `BadValueError`."""
    if not isinstance(value, Mapping | None):
        raise BadValueError.must_be("a group of `key: value` settings", value, key)
    return value or {}


def read_dict(value: Any) -> dict[str, Any]:
    """A mapping whose keys are all text."""
    return {str(key): item for key, item in read_mapping(value).items()}


def read_keywords(value: Any) -> dict[str, Any]:
    """In a keyword for the user's own code, a hyphen stands for an underscore."""
    keywords = {}
    for key, item in read_mapping(value).items():
        keyword = str(key).replace("-", "_")
        if keyword in keywords:
            raise BadValueError.given_twice(keyword)
        keywords[keyword] = item
    return keywords


def read_list(length: int | None, value: Any) -> Any:
    """Accept only lists and tuples. pydantic would also accept a set, whose order differs from run to run."""
    if not isinstance(value, list | tuple) or length not in (None, len(value)):
        raise BadValueError.must_be("a list" if length is None else f"a list of {length} values", value)
    return value


def read_untyped(value: Any) -> bool | int | float | str | None:
    """A single value of no declared type, as it will come back from a stored run."""
    if isinstance(value, UnquotedText):
        value = value.guess_value()
    if isinstance(value, bool | None):
        return value
    if isinstance(value, str | os.PathLike):
        return str(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    raise BadValueError.must_be(
        "text, a finite number, a boolean, or a list or mapping of these, so that the run can store it", value
    )


def _plain_word(value: Any) -> str:
    return str(value).strip().lower().replace("-", "_")
