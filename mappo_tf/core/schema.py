"""Frozen dataclasses as schemas: one conversion and one kind of error message for flags, files and keywords."""

import contextlib
import dataclasses
import functools
import math
import numbers
import os
import re
import types
import typing
from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal, DecimalException
from pathlib import Path
from typing import Any, Literal, TypeVar

from mappo_tf.core.errors import UserError, suggest_setting
from mappo_tf.core.yaml_files import Bare

T = TypeVar("T")

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_MULTIPLIERS = {"k": 1_000, "m": 1_000_000}


class Whole(dict[Any, Any]):
    """A mapping that is one value: a later one replaces it, where a section would be merged."""


def setting(
    default: T, help: str, *, least: float | None = None, above: float | None = None, most: float | None = None
) -> T:
    """Declare a field with its line of help and the range of its values."""
    return dataclasses.field(default=default, metadata={"help": help, "least": least, "above": above, "most": most})


@functools.cache
def fields_of(cls: type) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    """Map each field's name to the field and its type."""
    hints = typing.get_type_hints(cls)
    return {field.name: (field, hints[field.name]) for field in dataclasses.fields(cls)}


def build(cls: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Make a `cls` from values that a user wrote, or raise a `UserError` that says what is wrong and where."""
    schema: type = cls
    checked, fields = check(schema, values, prefix), fields_of(schema)
    for name, (field, _) in fields.items():
        if name not in checked and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"{prefix}{name} is missing. Add it.")
    with naming_lines(values):
        return cls(**{name: _complete(fields[name][1], value) for name, value in checked.items()})


def check(cls: type, values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert some of a schema's values. Sections stay partial dicts, so that several sources can be merged.

    Keys may have hyphens for underscores, and `a.b: 1` stands for `a: {b: 1}`.
    """
    fields = fields_of(cls)
    checked: dict[str, Any] = {}
    for key, value in values.items():
        name, _, rest = str(key).strip().replace("-", "_").partition(".")
        name = name if name in fields else name.lower()
        try:
            if name not in fields or (rest and not _has_keys(fields[name][1])):
                advice = suggest_setting(prefix + key, names(cls, prefix))
                raise UserError(f"{prefix}{key} is not a known setting. {advice}")
            field, hint = fields[name]
            if _has_keys(hint):
                given, path = _mapping({rest: value} if rest else value, prefix + name), prefix + name
                section = check(hint, given, f"{path}.") if is_section(hint) else _named(hint, given, path)
                repeated = [f"{name}.{inner}" for inner in section if inner in checked.get(name, {})]
                value = {**checked.get(name, {}), **section}
            else:
                repeated = [name] if name in checked else []
                value = convert(hint, value, prefix + name)
                _check_range(field, value, prefix + name)
            if repeated:
                raise UserError(f"{prefix}{repeated[0]} is given twice. Keep one of them.")
            checked[name] = value
        except UserError as error:
            if isinstance(error, _PlacedError) or not hasattr(key, "origin"):
                raise
            raise _PlacedError(f"{key.origin}: {error}") from None
    return checked


@contextlib.contextmanager
def naming_lines(values: Mapping[str, Any]) -> Iterator[None]:
    """Give a `UserError` the line of the entry that it begins with, or whose name or point it quotes."""
    try:
        yield
    except _PlacedError:
        raise
    except UserError as error:
        message = str(error)
        for name, key, value in _entries(values):
            is_point = isinstance(value, list) and f"at ({', '.join(map(str, value))})" in message
            is_name = isinstance(value, str) and f"called {str(value)!r}" in message
            is_about_it = message.startswith(f"{name} ") or is_name or is_point
            if is_about_it and hasattr(key, "origin"):
                raise _PlacedError(f"{key.origin}: {message}") from None
        raise


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Overlay results of `check`; later layers win."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            merged[name] = merge(merged.get(name, {}), value) if type(value) is dict else value
    return merged


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn `{"a": {"b": 1}}` into `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flatten(value, f"{prefix}{name}.") if type(value) is dict else {prefix + name: value}
    return flat


def names(cls: type, prefix: str = "") -> list[str]:
    """The dotted name of every setting of a schema."""
    return [
        dotted
        for name, (_, hint) in fields_of(cls).items()
        for dotted in (names(hint, f"{prefix}{name}.") if is_section(hint) else [prefix + name])
    ]


def is_section(hint: Any) -> bool:
    return isinstance(hint, type) and dataclasses.is_dataclass(hint)


def convert(hint: Any, value: Any, name: str) -> Any:
    """Convert one value, typed or still text, to the type `hint`."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return _convert_any(value, name)
    if origin in (types.UnionType, typing.Union):
        return _convert_union(arguments, value, name)
    if origin is Literal:
        return _convert_choice(arguments, value, name)
    if origin is tuple:
        return _convert_tuple(arguments, value, name)
    if origin is list:
        return list(_convert_tuple((*arguments, ...), value, name))
    if origin is dict:
        return {str(key): convert(arguments[1], item, f"{name}.{key}") for key, item in _mapping(value, name).items()}
    if is_section(hint):
        return value if isinstance(value, hint) else build(hint, _mapping(value, name), f"{name}.")
    if hint is bool:
        if (word := str(value).strip().lower()) not in _BOOLEANS:
            raise _wrong(name, "true or false", value)
        return _BOOLEANS[word]
    if hint in (str, Path):
        if not isinstance(value, str | os.PathLike):
            raise _wrong(name, "text", value)
        return hint(value)
    if hint not in (int, float):
        raise UserError(
            f"{name} has the type {getattr(hint, '__name__', hint)}, which no setting can have. Use bool, int, float, "
            "str, Path, Literal, a dataclass, or list[...], tuple[...] or dict[str, ...] of these."
        )
    return _convert_number(hint, value, name)


class _PlacedError(UserError):
    """An error that already names its file and line."""


def _entries(values: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The dotted name, the key as it was written, and the value of everything within `values`."""
    for item in values if isinstance(values, list) else ():
        yield from _entries(item, prefix)
    for key, value in values.items() if isinstance(values, Mapping) else ():
        yield (name := prefix + str(key).replace("-", "_").lower()), key, value
        yield from _entries(value, f"{name}.")


def _named(hint: Any, given: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Convert a dict. If it may hold anything, its keys are keywords, in which a hyphen is an underscore."""
    converted = convert(hint, given, path)
    if typing.get_args(hint)[1] is not Any:
        return converted
    keywords = [key.replace("-", "_") for key in converted]
    if repeated := [key for key, count in Counter(keywords).items() if count > 1]:
        raise UserError(f"{path}.{repeated[0]} is given twice. Keep one of them.")
    return dict(zip(keywords, converted.values(), strict=True))


def _has_keys(hint: Any) -> bool:
    return is_section(hint) or typing.get_origin(hint) is dict


def _complete(hint: Any, value: Any) -> Any:
    return build(hint, value) if is_section(hint) else value


def _wrong(name: str, wanted: str, value: Any) -> UserError:
    return UserError(f"{name} must be {wanted}, not {'empty' if value is None else repr(value)[:80]}.")


def _mapping(value: Any, name: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise _wrong(name, "a group of `key: value` settings", value)
    return value or {}


def _convert_union(options: tuple[Any, ...], value: Any, name: str) -> Any:
    """`X | None`, `X | dict[...]` or `X | tuple[...]`, told apart by the shape of the value."""
    if value is None and types.NoneType in options:
        return None
    if isinstance(value, Mapping) and typing.get_origin(options[-1]) is dict:
        return Whole(convert(options[-1], value, name))
    is_list = isinstance(value, list | tuple)
    fitting = [option for option in options if (typing.get_origin(option) in (tuple, list)) == is_list]
    return convert(fitting[0] if fitting and fitting[0] is not types.NoneType else options[0], value, name)


def _convert_choice(choices: tuple[str, ...], value: Any, name: str) -> str:
    for choice in choices:
        if value is not None and str(value).strip().lower().replace("-", "_") == choice.lower().replace("-", "_"):
            return choice
    raise _wrong(name, f"one of {', '.join(choices)}", value)


def _convert_any(value: Any, name: str) -> Any:
    """A value as it will come back from a stored run: lists for tuples, and Python's own numbers."""
    if isinstance(value, Bare):
        value = value.guess()
    if isinstance(value, list | tuple):
        return [_convert_any(item, f"{name}[{i}]") for i, item in enumerate(value)]
    if isinstance(value, Mapping):
        keys = [_convert_any(getattr(key, "written", key), name) for key in value]
        if all(isinstance(key, str | int) for key in keys):
            return Whole(
                (key, _convert_any(item, f"{name}.{key}")) for key, item in zip(keys, value.values(), strict=True)
            )
    if isinstance(value, bool | None):
        return value
    if isinstance(value, str | os.PathLike):
        return str(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise _wrong(
        name, "text, a finite number, a boolean, or a list or mapping of these, so that the run can store it", value
    )


def _convert_tuple(hints: tuple[Any, ...], value: Any, name: str) -> tuple[Any, ...]:
    any_length = hints[-1] is Ellipsis
    if not isinstance(value, list | tuple) or not (any_length or len(value) == len(hints)):
        raise _wrong(name, "a list" if any_length else f"a list of {len(hints)} values", value)
    return tuple(convert(hints[0 if any_length else i], item, f"{name}[{i}]") for i, item in enumerate(value))


def _convert_number(kind: type, value: Any, name: str) -> int | float:
    """Accept `5e-4`, `1e6`, `2_000_000`, `250k` and `2M`."""
    wanted = "a whole number" if kind is int else "a number"
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise _wrong(name, wanted, value)
    text = str(value).strip().lower()
    if kind is int and re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", text):
        raise UserError(
            f"{name} is {text}, whose point may mark thousands or decimals. "
            f"Write {text.replace('.', '')} or {text.partition('.')[0]}."
        )
    try:
        number = Decimal(text[:-1]) * _MULTIPLIERS[text[-1]] if text[-1:] in _MULTIPLIERS else Decimal(text)
    except DecimalException:
        raise _wrong(name, wanted, value) from None
    if not number.is_finite() or math.isinf(number) or (kind is int and number != number.to_integral_value()):
        raise _wrong(name, wanted, value)
    return int(number) if kind is int else float(number)


def _check_range(field: dataclasses.Field[Any], value: Any, name: str) -> None:
    if value is None:
        return
    least, above, most = (field.metadata.get(bound) for bound in ("least", "above", "most"))
    if least is not None and value < least:
        raise _wrong(name, f"at least {least}", value)
    if above is not None and value <= above:
        raise _wrong(name, f"above {above}", value)
    if most is not None and value > most:
        raise _wrong(name, f"at most {most}", value)
