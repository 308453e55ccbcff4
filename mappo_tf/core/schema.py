"""Settings as frozen dataclasses, which pydantic fills from flags, files and keywords alike.

A *layer* holds some of a dataclass's settings, already converted, with a dict for each section. `check` makes one from
what a user wrote, `merge` lays one over another, and `build` makes the dataclass.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, NoReturn, NotRequired, TypeVar

import pydantic
from typing_extensions import TypedDict  # pydantic refuses the standard one before Python 3.12

from mappo_tf.core import spellings
from mappo_tf.core.places import FileKey
from mappo_tf.core.schema_errors import BadValueError, UnknownKeyError, explain

T = TypeVar("T")


AsWritten = NewType("AsWritten", object)
"""The type of a field that is left as it was read, for its owner to convert."""


class MappingValue(dict[Any, Any]):
    """A mapping that is a single value. A later layer replaces it, whereas a section is merged key by key."""


class _Range(NamedTuple):
    """The bounds of a setting's numbers."""

    least: float | None = None
    above: float | None = None
    most: float | None = None


_UNBOUNDED = _Range()


def setting(
    default: T, help: str, *, least: float | None = None, above: float | None = None, most: float | None = None
) -> T:
    """Declare a field with its line of help and the range of its values."""
    return dataclasses.field(default=default, metadata={"help": help, "range": _Range(least, above, most)})


def list_setting(help: str) -> Any:
    """Declare a field of names with commas between them, which a file may also give as a list. It defaults to None."""
    return dataclasses.field(default=None, metadata={"help": help, "is_list": True})


def check(cls: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Make a layer from some of the settings of `cls`, or raise a `UserError` that says what is wrong and where.

    Keys may have hyphens for underscores, and `a.b: 1` stands for `a: {b: 1}`.
    """
    return _validate(_layer_adapter(cls), values, "")


def build(cls: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Make a `cls` from a layer, or from anything that `check` takes."""
    return convert(cls, values, prefix.removesuffix("."))


def convert(hint: Any, value: Any, name: str) -> Any:
    """Convert one value, typed or still text, to the type `hint`. An error calls it `name`."""
    return _validate(_adapter(hint), value, name)


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Combine layers. A later one wins."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            merged[name] = merge(merged.get(name, {}), value) if type(value) is dict else value
    return merged


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn `{"a": {"b": 1}}` into `{"a.b": 1}`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if type(value) is dict:
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


@functools.cache
def fields_of(cls: type) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    """Map each field's name to the field and its type."""
    hints = typing.get_type_hints(cls)
    return {field.name: (field, hints[field.name]) for field in dataclasses.fields(cls)}


def names(cls: type, prefix: str = "") -> list[str]:
    """The dotted name of every setting of `cls`."""
    found = []
    for name, (_, hint) in fields_of(cls).items():
        found += names(hint, f"{prefix}{name}.") if is_section(hint) else [prefix + name]
    return found


def is_section(hint: Any) -> bool:
    return isinstance(hint, type) and dataclasses.is_dataclass(hint)


def _validate(adapter: "pydantic.TypeAdapter[Any]", value: Any, name: str) -> Any:
    try:
        return adapter.validate_python(value)
    except pydantic.ValidationError as error:
        raise explain(error.errors()[0], value, name) from None


@functools.cache
def _adapter(hint: Any, bounds: _Range = _UNBOUNDED) -> "pydantic.TypeAdapter[Any]":
    return pydantic.TypeAdapter(_with_spellings(hint, bounds))


@functools.cache
def _layer_adapter(cls: type) -> "pydantic.TypeAdapter[Any]":
    return pydantic.TypeAdapter(_section_type(cls, is_layer=True))


def _with_spellings(hint: Any, bounds: _Range) -> Any:
    """The type that pydantic is given in place of `hint`: the same, annotated to accept what people write."""
    before = pydantic.BeforeValidator  # not imported at the top, so that `--help` need not load it
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    in_range = pydantic.Field(ge=bounds.least, gt=bounds.above, le=bounds.most)
    if hint is int:
        return Annotated[pydantic.StrictInt, before(spellings.read_whole_number), in_range]
    if hint is float:
        return Annotated[pydantic.StrictFloat, pydantic.AllowInfNan(False), before(spellings.read_number), in_range]
    if hint is bool:
        return Annotated[pydantic.StrictBool, before(spellings.read_boolean)]
    if hint is str:
        return Annotated[pydantic.StrictStr, before(spellings.read_text)]
    if hint is Path:
        return Annotated[pydantic.StrictStr, before(spellings.read_text), pydantic.AfterValidator(lambda x: Path(x))]
    if hint is AsWritten:
        return Any
    if hint is Any:
        return Annotated[Any, pydantic.PlainValidator(_read_untyped)]
    if origin is Literal:
        return Annotated[hint, before(partial(spellings.read_choice, arguments))]
    if origin in (types.UnionType, typing.Union):
        return Annotated[Any, pydantic.PlainValidator(partial(_read_union, arguments, bounds))]
    if is_section(hint):
        return Annotated[_section_type(hint, is_layer=False), pydantic.WrapValidator(partial(_instance_of, hint))]
    if origin not in (list, tuple, dict) or not arguments:
        return Annotated[Any, pydantic.PlainValidator(partial(_refuse_type, hint))]

    items = tuple(item if item is ... else _with_spellings(item, bounds) for item in arguments)
    if origin is dict:
        return Annotated[origin[str, items[1]], before(spellings.read_dict)]
    length = len(items) if origin is tuple and ... not in arguments else None
    return Annotated[origin[items], before(partial(spellings.read_list, length))]


def _section_type(cls: type, *, is_layer: bool) -> Any:
    """A dict with the fields of `cls`. A layer may leave out any of them, and keeps its own sections as dicts too."""
    entries = {}
    for name, (field, hint) in fields_of(cls).items():
        if is_layer and is_section(hint):
            entry = _section_type(hint, is_layer=True)
        else:
            entry = _with_spellings(hint, field.metadata.get("range", _UNBOUNDED))
        if field.metadata.get("is_list"):
            entry = Annotated[entry, pydantic.BeforeValidator(spellings.read_names)]
        if _takes_keywords(hint):
            entry = Annotated[entry, pydantic.BeforeValidator(spellings.read_keywords)]
        is_required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        entries[name] = entry if is_required and not is_layer else NotRequired[entry]
    section = TypedDict(cls.__name__, entries)  # type: ignore[misc]
    return Annotated[section, pydantic.BeforeValidator(partial(_by_field, cls))]


def _instance_of(cls: type, value: Any, validate: Callable[[Any], dict[str, Any]]) -> Any:
    return value if isinstance(value, cls) else cls(**validate(value))


def _by_field(cls: type, section: Any) -> dict[str, Any]:
    """Give each key of a section its field's name, and gather dotted keys under their first part."""
    fields = fields_of(cls)
    values: dict[str, Any] = {}
    for key, value in spellings.read_mapping(section).items():
        name, _, rest = str(key).strip().replace("-", "_").partition(".")
        if name not in fields:
            name = name.lower()
        if name not in fields or (rest and not _has_keys(fields[name][1])):
            raise UnknownKeyError(str(key), names(cls))
        if rest:
            value = {rest: value}
        if name in values:
            if not _has_keys(fields[name][1]):
                raise BadValueError.given_twice(name)
            value = _joined(name, values[name], value)
        values[name] = value
    return values


def _joined(name: str, first: Any, second: Any) -> dict[Any, Any]:
    """Two parts of the section `name`, as one."""
    joined = dict(spellings.read_mapping(first, name))
    for key, value in spellings.read_mapping(second, name).items():
        if key in joined:
            raise BadValueError.given_twice(f"{name}.{key}")
        joined[key] = value
    return joined


def _has_keys(hint: Any) -> bool:
    return is_section(hint) or typing.get_origin(hint) is dict


def _takes_keywords(hint: Any) -> bool:
    return typing.get_origin(hint) is dict and typing.get_args(hint)[1] is Any


def _read_union(options: tuple[Any, ...], bounds: _Range, value: Any) -> Any:
    """Choose the option by the value's shape. pydantic would try them all, and report an error for each."""
    if value is None and types.NoneType in options:
        return None
    options = tuple(option for option in options if option is not types.NoneType)
    if dataclasses.is_dataclass(value):
        fitting = [option for option in options if is_section(option) and isinstance(value, option)]
    elif isinstance(value, Mapping):
        fitting = sorted(filter(_has_keys, options), key=partial(_unknown_keys, value))
    elif isinstance(value, list | tuple):
        fitting = [option for option in options if typing.get_origin(option) in (list, tuple)]
    else:
        fitting = [option for option in options if typing.get_origin(option) not in (list, tuple, dict)]
    converted = _adapter((fitting or options)[0], bounds).validate_python(value)
    return MappingValue(converted) if isinstance(converted, dict) else converted


def _unknown_keys(value: Mapping[Any, Any], hint: Any) -> int:
    """How many of a mapping's keys are not the names of fields of the section `hint`."""
    return len(value.keys() - fields_of(hint).keys()) if is_section(hint) else 0


def _read_untyped(value: Any) -> Any:
    """A value of no declared type, as it will come back from a stored run: with lists for tuples."""
    if isinstance(value, list | tuple):
        return _adapter(list[Any]).validate_python(value)
    if not isinstance(value, Mapping):
        return spellings.read_untyped(value)
    keys = [spellings.read_untyped(key.written if isinstance(key, FileKey) else key) for key in value]
    if not all(isinstance(key, str | int) for key in keys):
        raise BadValueError.must_be("a mapping whose keys are text or whole numbers", value)
    by_name = _adapter(dict[str, Any]).validate_python(value)
    if len(by_name) < len(keys):
        raise BadValueError.must_be("a mapping whose keys differ as text too", value)
    return MappingValue(zip(keys, by_name.values(), strict=True))


def _refuse_type(hint: Any, value: Any) -> NoReturn:
    raise BadValueError(
        f"has the type {getattr(hint, '__name__', hint)}, which no setting can have. Use bool, int, float, "
        "str, Path, Literal, a dataclass, or list[...], tuple[...] or dict[str, ...] of these."
    )
