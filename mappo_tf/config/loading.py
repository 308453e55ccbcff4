"""Resolving settings: flags beat the file, which beats the map's preset, which beats the defaults."""

import dataclasses
import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mappo_tf.config import algorithms, presets
from mappo_tf.config.backends import STARCRAFT, backend_of, resolve
from mappo_tf.config.cluster import RayConfig
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError, newer_format
from mappo_tf.core.yaml_files import read_yaml, to_yaml
from mappo_tf.envs.battle.maps import is_scenario_file
from mappo_tf.envs.battle.options import SmacOptions
from mappo_tf.envs.pool import PoolOptions

FORMAT = 1
CONFIG = "config.yaml"

_DEVICE = ("device", "threads", "xla", "deterministic", "workers", "learners", "ray.")
_FREE_ON_RESUME = ("steps", "episodes", *_DEVICE, "eval.", "checkpoint.", "pool.", "smac.save_replay", "wandb")
_LABELS = ("name", "out", "preset", "init_from")
_SHAPE_OF_INPUTS = ("observation", "state", "death_masking", "add_", "obs_")
_UNITS = (("steps", "episodes"), ("eval.interval", "eval.interval_episodes"), ("epsilon.steps", "epsilon.episodes"))
_SAME_MAPS = {"battle", "smac"}


def load_config(file: str | os.PathLike[str] | None = None, /, **settings: Any) -> Config:
    """Resolve the settings of a new run, as the command line does.

    Keywords are the flags' names, with a dict for a section: `load_config(map="8m", ppo={"epochs": 8})`.
    """
    written = {} if file is None else read_yaml(Path(file))
    with schema.naming_lines(written):
        return _resolve({} if file is None else _settings_in(written, Path(file)), schema.check(Config, settings), file)


def _resolve(from_file: dict[str, Any], from_flags: dict[str, Any], file: object) -> Config:
    if from_flags.get("map", from_file.get("map")) != from_file.get("map"):
        from_file.pop("scenario", None)
    if "preset" in from_file and from_flags.get("preset", from_file["preset"]) != from_file["preset"]:
        warnings.warn(f"The settings in {file} beat those of the preset {from_flags['preset']}.", stacklevel=3)
    chosen = schema.merge(_in_one_unit(from_file), _in_one_unit(from_flags))
    source = _source(chosen)
    chosen |= resolve(chosen)
    chosen = schema.merge(_inherited(source, chosen) if source else {}, chosen)
    chosen |= algorithms.resolve(chosen)
    method = chosen["algo"] if chosen["algo"] in algorithms.METHODS else chosen["algo_like"]
    preset, comm = chosen.get("preset", Config.preset), chosen.get("comm", Config.comm)
    values = presets.find(preset, method, comm, chosen["env"], chosen.get("map"))
    values = schema.merge(values, _giving_way(values, chosen), chosen)
    if chosen["env"] in STARCRAFT and "envs" not in chosen and chosen.get("workers"):
        values["envs"] = -(-values["envs"] // chosen["workers"]) * chosen["workers"]
    elif chosen["env"] in STARCRAFT and "envs" not in chosen:
        room = schema.build(PoolOptions, values["pool"]).most_processes() - values["eval"]["envs"]
        values["envs"] = min(values["envs"], max(room, 1))
    return schema.build(Config, values)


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
    layers = {} if file is None else _read_settings(Path(file)), schema.check(Config, settings)
    given = schema.merge(*map(_in_one_unit, layers))
    given.pop("out", None)
    if "algo" in given:
        given["algo"] = algorithms.proper_name(given["algo"])
    if "env" in given:
        given["env"] = resolve({"env": given["env"]})["env"]
    if given.get("map") is not None:
        given |= resolve({"env": stored.env, **given})
    before = _values(stored)
    if given.get("workers") == 0:
        before["ray"] = dataclasses.asdict(RayConfig())
    stored_values = schema.flatten(before)
    for name, value in schema.flatten(given).items():
        if value != stored_values.get(name) and not name.startswith(_FREE_ON_RESUME):
            change = "" if name == "scenario" else f" from {stored_values.get(name)} to {value}"
            raise UserError(
                f"A resumed run keeps its settings, so {name} cannot change{change}. "
                "Leave it out, or start a new run from these weights with --init-from."
            )
    return schema.build(Config, schema.merge(before, given))


def moved(trained: Config, settings: Mapping[str, Any]) -> Config:
    """The settings of an environment in which to try a trained team: its own, but for those given."""
    given, before = schema.check(Config, settings), _values(trained)
    env = resolve({"env": given.get("env", trained.env)})["env"]
    if env == trained.env or backend_of(env) == trained.backend:
        kept = {name: before[name] for name in ("map", "scenario", "env_args", "team_reward", "episode_limit")}
        kept |= {name: before[name] for name in ("smac", "hanabi", "pool", "eval")}
    elif {env, trained.env} == _SAME_MAPS:
        shared = {name: before["smac"][name] for name in schema.fields_of(SmacOptions)}
        kept = {"map": trained.map, "smac": shared, "eval": {"episodes": trained.eval.episodes}}
    else:
        kept = {}
    if "map" in given:
        kept.pop("scenario", None)
    if env != trained.env:
        kept.pop("env_args", None)
    return load_config(**schema.merge(kept, given, {"env": env}))


def fixed_settings(config: Config) -> dict[str, Any]:
    """The settings that make a run what it is, as JSON would hand them back. A checkpoint keeps a copy."""
    values = schema.flatten(json.loads(json.dumps(dataclasses.asdict(config))))
    return {name: value for name, value in values.items() if not name.startswith((*_FREE_ON_RESUME, *_LABELS))}


def _giving_way(preset: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Changes to a preset where it would undo or forbid what the user chose."""
    ours, theirs, changes = schema.flatten(preset), schema.flatten(chosen), dict[str, Any]()
    if theirs.get("inputs.frames", 1) > 1 or theirs.get("inputs.normalise"):
        changes["network.unit_width"] = 0
    if "smac.state" in theirs:
        changes["smac.state_last_action"] = True
    if theirs["algo"] == "reinforce" and "td.lr" in theirs:
        changes["actor.lr"] = None
    if "eval.envs" in ours:
        changes["eval.envs"] = max(ours["eval.envs"], theirs.get("ray.evaluators", 1))
    return schema.check(Config, changes)


def _in_one_unit(layer: Mapping[str, Any]) -> dict[str, Any]:
    """A length in steps or in episodes sets aside the other that an earlier layer gave."""
    given, aside = schema.flatten(layer), dict[str, Any]()
    for in_steps, in_episodes in _UNITS:
        if given.get(in_steps) is not None and in_episodes not in given:
            aside[in_episodes] = None
    if given.get("episodes") is not None and "steps" not in given:
        aside["steps"] = None
    return schema.merge(schema.check(Config, aside), layer)


def _values(config: Config) -> dict[str, Any]:
    return schema.check(Config, dataclasses.asdict(config))


def _read_settings(path: Path) -> dict[str, Any]:
    return _settings_in(read_yaml(path), path)


def _settings_in(written: Mapping[str, Any], path: Path) -> dict[str, Any]:
    values = dict(written)
    version = schema.convert(int, values.pop("format", FORMAT), f"{path}: format")
    if version > FORMAT:
        raise newer_format(path, version, FORMAT)
    settings = schema.check(Config, values)
    if is_scenario_file(settings.get("map") or ""):
        settings["map"] = str(path.parent / Path(settings["map"]).expanduser())
    return settings


def _source(chosen: Mapping[str, Any]) -> dict[str, Any] | None:
    """The settings of the run `init_from`, if there is one. What names code is never taken over."""
    run = chosen.get("init_from")
    if run is None or not (path := Path(run).expanduser() / CONFIG).is_file():
        return None
    source = _values(read_stored(path))
    if "env" not in chosen and source["env"] not in _SAME_MAPS:
        raise UserError(f"{run} was trained on {source['env']}, not in the simulator. Add --env {source['env']}.")
    if "algo" not in chosen and source["algo"] not in algorithms.METHODS:
        raise UserError(f"{run} was trained by an algorithm of its own. Add --algo {source['algo']}.")
    return source


def _inherited(source: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a run's weights depend on. They beat the preset, which may be another env's."""
    inherited = {name: source[name] for name in ("algo", "policies", "network", "inputs")}
    algo = algorithms.proper_name(chosen.get("algo", source["algo"]))
    if algo in algorithms.METHODS and algo not in algorithms.PPO:
        inherited["network"] = source["network"] | {"unit_width": 0}
    if chosen.get("comm", source["comm"]) == source["comm"]:
        inherited |= {name: source[name] for name in ("comm", "commnet", "g2anet")}
    if algo == source["algo"]:
        inherited |= {name: source[name] for name in ("algo_args", "algo_like", "mixer")}
        inherited |= {
            "q": {"action_input": source["q"]["action_input"]},
            "weighted": {"width": source["weighted"]["width"]},
            "pg": {"critic_width": source["pg"]["critic_width"]},
        }
    envs = {source["env"], chosen["env"]}
    if envs <= _SAME_MAPS or envs == {"smacv2"}:
        inherited["smac"] = {name: x for name, x in source["smac"].items() if name.startswith(_SHAPE_OF_INPUTS)}
    return inherited | ({"hanabi": source["hanabi"]} if envs == {"hanabi"} else {})
