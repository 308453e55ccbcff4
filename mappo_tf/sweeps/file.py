"""Reading a sweep file, and combining its maps, methods and grid."""

import functools
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from matplotlib.colors import is_color_like

from mappo_tf.algorithms.registry import ALGORITHMS, DEFAULT, spec_of
from mappo_tf.config import algorithms
from mappo_tf.config.loading import settings_of_map, with_implied_settings
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.places import naming_lines
from mappo_tf.core.schema import AsWritten
from mappo_tf.core.yaml_files import read_yaml
from mappo_tf.envs.opponents import SELF
from mappo_tf.runs.config_files import as_layer
from mappo_tf.runs.labels import Label

Settings = dict[str, Any]
"""Some of a run's settings, converted, by their dotted names."""


@dataclass(frozen=True)
class SweepFile:
    """The keys of a sweep file."""

    out: Path
    maps: AsWritten | None = None
    """A list, or a mapping from each map to settings for it alone."""
    algos: tuple[str, ...] | None = None
    """Each may name its communication, as in ALGO+commnet."""
    seeds: tuple[int, ...] = schema.setting((0, 1, 2), "The seeds of every method.", least=0)
    settings: AsWritten | None = None
    grid: AsWritten | None = None
    variants: AsWritten | None = None
    names: dict[str, str] = field(default_factory=dict)
    colours: dict[str, str | None] = field(default_factory=dict)
    format: Literal["pdf", "png"] = "pdf"


class Method(NamedTuple):
    """One of `algos` or of `variants`."""

    name: str
    settings: Settings
    label: Label
    is_variant: bool = False
    grid: tuple[list[Settings], ...] = ()
    """The axes of a variant's own grid."""


@dataclass(frozen=True)
class Combination:
    """One method on one map, at one point of the grid."""

    method: Method
    common: Settings
    """The file's `settings`, with those of the map."""
    point: Settings

    @functools.cached_property
    def settings(self) -> Settings:
        """All the settings that the file gives this combination."""
        return _merged({"threads": 1}, self.common, self.point, self.method.settings)

    @property
    def has_own_algorithm(self) -> bool:
        return self.method.settings["algo"] not in ALGORITHMS

    def reads(self, setting: str) -> bool:
        """Whether its algorithm, or the one that it is like, reads a setting."""
        section = setting.partition(".")[0]
        if section in ("algo_args", "algo_like"):
            return self.has_own_algorithm
        if section in ("commnet", "g2anet"):
            return self.settings.get("comm") == section
        if section == "self_play":
            return str(self.settings.get("opponent")).strip().lower() == SELF
        return spec_of(self.settings["algo"], self._algo_like).reads(setting)

    @functools.cached_property
    def _algo_like(self) -> str | None:
        return algorithms.resolve(as_layer(self.settings)).get("algo_like")


class Sweep(NamedTuple):
    """What a sweep file asks for."""

    out: Path
    seeds: list[int]
    combinations: list[Combination]
    format: str


def read_sweep(path: Path) -> Sweep:
    written = read_yaml(path)
    try:
        with naming_lines(written):
            file = schema.build(SweepFile, written)
            if not file.seeds:
                raise UserError("seeds is empty. List at least one.")
            combinations = _combinations(file)
    except UserError as error:
        raise error.at(str(path)) from None
    return Sweep(file.out.expanduser(), list(dict.fromkeys(file.seeds)), combinations, file.format)


def _combinations(file: SweepFile) -> list[Combination]:
    common = _settings(file.settings, "settings", refused=("algo", "seed"))
    grid = tuple(_axes(file.grid))
    methods = _labelled(_methods(file), file)
    combinations = [
        Combination(method, _with_settings_of_map(_merged(common, on_map)), _point(values, method))
        for on_map in _maps(file.maps)
        for method in methods
        for values in itertools.product(*grid, *method.grid)
    ]
    return _without_unread_settings(combinations)


def _with_settings_of_map(settings: Settings) -> Settings:
    """Add the settings in the map's own file, so that an edit of that file is noticed. The sweep's override them."""
    return _merged(schema.flatten(settings_of_map(as_layer(settings))), settings)


def _point(values: tuple[Settings, ...], method: Method) -> Settings:
    """Join one value from each axis of the grid, leaving out the settings that the method sets itself."""
    return {name: value for each in values for name, value in each.items() if name not in method.settings}


def _without_unread_settings(combinations: list[Combination]) -> list[Combination]:
    """A setting such as `ppo.clip` goes only to the methods that read it. If none does, it stays and is refused."""
    names = {name for each in combinations for name in (*each.common, *each.point)}
    read_by_some = {name for name in names if any(each.reads(name) for each in combinations)}

    def kept(settings: Settings, each: Combination) -> Settings:
        return {name: value for name, value in settings.items() if each.reads(name) or name not in read_by_some}

    fitted = []
    for each in combinations:
        # A user's own algorithm gets all common settings, but only the grid's settings that it is known to read.
        common = each.common if each.has_own_algorithm else kept(each.common, each)
        fitted.append(Combination(each.method, common, kept(each.point, each)))
    return fitted


def _maps(written: Any) -> list[Settings]:
    if not written:
        return [{}]
    if not isinstance(written, Mapping):
        return [{"map": name} for name in schema.convert(tuple[str, ...], written, "maps")]
    return [
        _settings(settings, f"maps.{name}", refused=("map", "algo", "seed")) | {"map": str(name)}
        for name, settings in written.items()
    ]


def _methods(file: SweepFile) -> list[Method]:
    written = _mapping(file.variants, "variants")
    algos = file.algos if file.algos is not None or written else (DEFAULT.name,)
    try:
        methods = {method.name.casefold(): method for method in map(_algorithm, algos or ())}
    except UserError as error:
        raise UserError(str(error), setting="algos") from None
    baselines = list(methods.values()) or [_algorithm(DEFAULT.name)]
    variants = [_variant(name, settings, baselines) for name, settings in written.items()]
    for variant in variants:
        if methods.setdefault(variant.name.casefold(), variant) is not variant:
            raise UserError(
                f"Two methods are called {variant.name}. Give the variant another name.",
                setting=f"variants.{variant.name}",
            )
    if not methods:
        raise UserError("algos is empty. List at least one, or add variants.")
    return list(methods.values())


def _algorithm(written: str) -> Method:
    algo, _, comm = written.partition("+")
    settings = as_layer({"algo": algorithms.proper_name(algo)} | ({"comm": comm} if comm else {}))
    return Method("+".join(settings.values()), settings, Label())


def _variant(name: str, written: Any, baselines: list[Method]) -> Method:
    """A variant that names no algorithm takes that of the only baseline, and is refused if there are several."""
    name = _checked_name(name, "variants")
    entries = dict(_mapping(written, f"variants.{name}"))
    grid = tuple(_axes(entries.pop("grid", None)))
    settings = _settings(entries, f"variants.{name}", refused=("map", "seed"))
    if "algo" in settings:
        with naming_lines(entries):
            settings |= _algorithm(settings["algo"]).settings
    elif len(baselines) == 1:
        settings = baselines[0].settings | settings
    else:
        raise UserError(
            f"{name} could be a variant of any of algos. Say which, as in algo: {baselines[0].name}.",
            setting=f"variants.{name}",
        )
    return Method(name, settings, Label(name), is_variant=True, grid=grid)


def _labelled(methods: list[Method], file: SweepFile) -> list[Method]:
    """Give each method its position, name and colour. A key of `colours` may also be a name that `names` gives."""
    positions = {method.name.casefold(): position for position, method in enumerate(methods)}
    labels = [replace(method.label, position=position) for position, method in enumerate(methods)]

    def position_of(key: str, section: str) -> int:
        if key.strip().casefold() not in positions:
            advice = suggest(key, [method.name for method in methods])
            raise UserError(f"{section} has {key}, which is not in the sweep. {advice}", setting=f"{section}.{key}")
        return positions[key.strip().casefold()]

    for key, name in file.names.items():
        position = position_of(key, "names")
        labels[position] = replace(labels[position], name=_checked_name(name, "names"))
    shown = [(label.name or method.name).casefold() for label, method in zip(labels, methods, strict=True)]
    if repeated := [label.name for label in labels if label.name and shown.count(label.name.casefold()) > 1]:
        raise UserError(f"names calls two methods {repeated[0]}. Give each a name of its own.")
    positions = {name: position for position, name in enumerate(shown)} | positions
    for key, colour in file.colours.items():
        position = position_of(key, "colours")
        if colour is None or not is_color_like(colour):
            raise UserError(
                f"{key} needs a colour, such as teal or '#0072B2' in quotes, not {colour or 'a comment'}.",
                setting=f"colours.{key}",
            )
        labels[position] = replace(labels[position], colour=colour)
    return [method._replace(label=label) for method, label in zip(methods, labels, strict=True)]


def _checked_name(name: str, section: str) -> str:
    name = " ".join(name.split())
    if not name or not name.isprintable():
        raise UserError(f"{section} has {name!r}, which cannot be printed as a name. Choose another.")
    return name


def _axes(written: Any, sections: tuple[str, ...] = ()) -> Iterator[list[Settings]]:
    """For each setting of a grid, its values. `sections` are the keys around `written`."""
    for key, values in _mapping(written, "grid").items():
        if isinstance(values, Mapping):
            yield from _axes(values, (*sections, key))
        elif isinstance(values, list) and values:
            yield [_settings(_nested(*sections, key, value), "grid", ("map", "algo", "seed")) for value in values]
        else:
            name = ".".join((*sections, key))
            raise UserError(f"grid needs a list of values for {name}. A single one belongs in settings.").at(key.place)


def _nested(key: Any, *rest: Any) -> Any:
    return {key: _nested(*rest)} if rest else key


def _settings(written: Any, section: str, refused: Collection[str]) -> Settings:
    """`refused` are settings that have a list of their own in the file."""
    entries = _mapping(written, section)
    settings = schema.flatten(as_layer(entries))
    for name in refused:
        if name in settings:
            with naming_lines(entries):
                raise UserError(f"{name} is not for {section} in a sweep. List it under {name}s.")
    settings.pop("out", None)
    return settings


def _mapping(written: Any, section: str) -> Mapping[Any, Any]:
    if not isinstance(written, Mapping | None):
        raise UserError(f"{section} must consist of `key: value` lines, not {str(written)[:80]}.", setting=section)
    return written or {}


def _merged(*layers: Settings) -> Settings:
    """A later layer overrides an earlier one, as flags override a file. So its `steps` clear earlier `episodes`."""
    merged: Settings = {}
    for layer in layers:
        implied = schema.flatten(with_implied_settings(as_layer(layer)))
        merged |= {name: None for name, value in implied.items() if value is None} | layer
    return merged
