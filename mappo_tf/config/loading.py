"""Resolving settings: flags beat the file, which beats the map's preset, which beats the defaults."""

import dataclasses
import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.yaml_files import read_yaml, to_yaml
from mappo_tf.envs.battle.maps import built_in_maps, find_map, is_scenario_file, names_a_scenario

FORMAT = 1
PRESETS = Path(__file__).parent / "presets"

_FREE_ON_RESUME = ("steps", "device", "threads", "xla", "deterministic", "eval.", "checkpoint.")
_LABELS = ("name", "out", "preset", "init_from")


def load_config(file: str | os.PathLike[str] | None = None, /, **settings: Any) -> Config:
    """Resolve the settings of a new run, as the command line does.

    Keywords are the flags' names, with a dict for a section: `load_config(map="8m", ppo={"epochs": 8})`.
    """
    from_file = {} if file is None else _read_settings(Path(file))
    from_flags = schema.check(Config, settings)
    if from_flags.get("map", from_file.get("map")) != from_file.get("map"):
        from_file.pop("scenario", None)
    if "preset" in from_file and from_flags.get("preset", from_file["preset"]) != from_file["preset"]:
        warnings.warn(f"The settings in {file} beat those of the preset {from_flags['preset']}.", stacklevel=2)
    chosen = schema.merge(from_file, from_flags)
    chosen |= _resolve_map(chosen)
    preset = _preset(chosen.get("preset", Config.preset), chosen["map"])
    return schema.build(Config, schema.merge(preset, chosen))


def read_stored(path: Path) -> Config:
    """Read a run's own settings. No preset applies, since presets change between releases."""
    values = _read_settings(path)
    if missing := [name for name in ("map", "algo", "seed", "ppo", "network", "smac") if name not in values]:
        raise UserError(f"{path} is damaged: it lacks {missing[0]}. Restore it; TensorBoard's Text tab has a copy.")
    return schema.build(Config, values)


def to_stored(config: Config) -> str:
    """The YAML that `read_stored` reads. It leaves out `out`, as a run folder may move."""
    values = {"format": FORMAT, **dataclasses.asdict(config)}
    del values["out"]
    return to_yaml(values)


def amend(stored: Config, file: str | os.PathLike[str] | None, settings: Mapping[str, Any]) -> Config:
    """Apply settings given with `--resume`. Those that would make it a different run are refused."""
    given = schema.merge({} if file is None else _read_settings(Path(file)), schema.check(Config, settings))
    given.pop("out", None)
    if "map" in given:
        given |= _resolve_map(given)
    before = schema.check(Config, dataclasses.asdict(stored))
    stored_values = schema.flatten(before)
    for name, value in schema.flatten(given).items():
        if value != stored_values[name] and not name.startswith(_FREE_ON_RESUME):
            change = "" if name == "scenario" else f" from {stored_values[name]} to {value}"
            raise UserError(
                f"A resumed run keeps its settings, so {name} cannot change{change}. "
                "Leave it out, or start a new run from these weights with --init-from."
            )
    return schema.build(Config, schema.merge(before, given))


def fixed_settings(config: Config) -> dict[str, Any]:
    """The settings that make a run what it is, as JSON would hand them back. A checkpoint keeps a copy."""
    values = schema.flatten(json.loads(json.dumps(dataclasses.asdict(config))))
    return {name: value for name, value in values.items() if not name.startswith((*_FREE_ON_RESUME, *_LABELS))}


def _read_settings(path: Path) -> dict[str, Any]:
    values = read_yaml(path)
    version = schema.convert(int, values.pop("format", FORMAT), f"{path}: format")
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, and this version reads {FORMAT}. Upgrade mappo_tf.")
    settings = schema.check(Config, values)
    if is_scenario_file(settings.get("map", "")):
        settings["map"] = str(path.parent / Path(settings["map"]).expanduser())
    return settings


def _resolve_map(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The map's proper name and, unless it is one of SMAC's, its whole scenario, to be stored with the run."""
    if chosen.get("scenario"):
        name, scenario = chosen.get("map", "scenario"), chosen["scenario"]
        if names_a_scenario(name) and find_map(name)[1] != scenario:
            raise UserError(
                f"map is {name}, but the scenario block describes another battle. "
                "Remove the scenario block, or give it a name of your own as map."
            )
    else:
        name, scenario = find_map(chosen.get("map", Config.map))
    if scenario == built_in_maps().get(name):
        return {"map": name, "scenario": None}
    # Results on a user's own scenario must not pass for results on the map that its file is named after.
    borrowed = names_a_scenario(name) and find_map(name)[1] != scenario
    return {"map": f"{name}-custom" if borrowed else name, "scenario": scenario}


def _preset(preset: str, map_name: str) -> dict[str, Any]:
    """A preset's file has a block for `all` maps, then blocks for lists of maps; later ones win."""
    blocks = read_yaml(PRESETS / f"ppo-{preset}.yaml")
    chosen = [block for maps, block in blocks.items() if maps == "all" or map_name in maps.split(", ")]
    return schema.merge(*(schema.check(Config, block) for block in chosen))
