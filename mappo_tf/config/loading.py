"""Resolving settings: flags beat the file, which beats the map's preset, which beats the defaults."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

from mappo_tf.config import algorithms, presets, schedules
from mappo_tf.config.algorithms import Method
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.envs.registry import SIMULATOR, backend_of, resolve_env
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.vector.subproc import PoolOptions

_UNITS = {"steps": "episodes", "eval.interval": "eval.interval_episodes", **schedules.LENGTHS}
"""Each setting that counts steps, and its twin that counts episodes."""


def resolve_config(from_file: dict[str, Any], from_flags: dict[str, Any], source: Config | None = None) -> Config:
    """Both layers come from `schema.check`. `source` has the settings of the run `init_from`."""
    if from_flags.get("map", from_file.get("map")) != from_file.get("map"):
        from_file.pop("scenario", None)
    if "preset" in from_file and from_flags.get("preset", from_file["preset"]) != from_file["preset"]:
        warnings.warn(f"The settings in the file beat those of the preset {from_flags['preset']}.", stacklevel=3)
    chosen = schema.merge(completed(from_file), completed(from_flags))
    if source:
        _check_source(source, chosen)
    chosen |= resolve_env(chosen)
    if source:
        chosen = schema.merge(_inherited(source.as_layer(), chosen), chosen)
    chosen |= algorithms.resolve(chosen)
    method = chosen["algo"] if chosen["algo"] in algorithms.METHODS else chosen["algo_like"]
    preset, comm = chosen.get("preset", Config.preset), chosen.get("comm", Config.comm)
    values = presets.find(preset, method, comm, chosen["env"], chosen.get("map"))
    if preset != "paper":  # a paper's schedules are part of its protocol, whatever share of it is run
        values = schema.merge(values, _fitted_schedules(values, chosen, method))
    values = schema.merge(values, _preset_overrides(values, chosen), chosen)
    if backend_of(chosen["env"]).has_process_per_env and "envs" not in chosen:
        values["envs"] = _fitted_envs(values)
    config = schema.build(Config, values)
    config.refuse_ignored(from_flags)
    return config


def eval_config(trained: Config, settings: Mapping[str, Any]) -> Config:
    """The settings of an environment in which to try a trained team: its own, but for those given."""
    given, before = schema.check(Config, settings), trained.as_layer()
    env = resolve_env({"env": given.get("env", trained.env)})["env"]
    backend = backend_of(env)
    if backend is trained.backend:
        kept = {name: before[name] for name in ("map", "scenario", "env_args", "team_reward", "episode_limit")}
        kept |= {name: before[name] for name in ("smac", "hanabi", "pool", "eval")}
    elif backend.game and backend.game == trained.backend.game:
        shared = {name: before["smac"][name] for name in schema.fields_of(SmacOptions)}
        kept = {"map": trained.map, "smac": shared, "eval": {"episodes": trained.eval.episodes}}
    else:
        kept = {}
    if "map" in given:
        kept.pop("scenario", None)
    if env != trained.env:
        kept.pop("env_args", None)
    return resolve_config(kept, given | {"env": env})


def _fitted_envs(values: Mapping[str, Any]) -> int:
    """A preset's number of games, made to divide among the workers or else to fit into this machine's memory."""
    if workers := values.get("workers"):
        return math.ceil(values["envs"] / workers) * workers
    room = schema.build(PoolOptions, values["pool"]).most_processes() - values["eval"]["envs"]
    return min(values["envs"], max(room, 1))


def _fitted_schedules(preset: Mapping[str, Any], chosen: Mapping[str, Any], method: Method) -> dict[str, Any]:
    planned = schema.flatten(Config().as_layer()) | schema.flatten(preset)
    lengths = schedules.fit_to_length(planned, chosen.get("steps"), chosen.get("episodes"))
    return schema.check(Config, {name: length for name, length in lengths.items() if algorithms.reads(method, name)})


def _preset_overrides(preset: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Changes to a preset where it would undo or forbid what the user chose."""
    ours, theirs, changes = schema.flatten(preset), schema.flatten(chosen), dict[str, Any]()
    if theirs.get("inputs.frames", 1) > 1 or theirs.get("inputs.normalise"):
        changes["network.unit_width"] = 0
    if ours.get("episodes"):
        changes["steps"] = None  # it only says how many steps those episodes take
    if "smac.state" in theirs:
        changes["smac.state_last_action"] = True
    if theirs["algo"] == "reinforce" and "td.lr" in theirs:
        changes["actor.lr"] = None
    if "eval.envs" in ours:
        changes["eval.envs"] = max(ours["eval.envs"], theirs.get("ray.evaluators", 1))
    return schema.check(Config, changes)


def completed(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Add what a layer of settings implies, so that an earlier layer cannot undo it.

    A length in steps replaces one in episodes, and the other way round. A rate that is set to 0 stays at 0.
    """
    given, implied = schema.flatten(layer), dict[str, Any]()
    for in_steps, in_episodes in _UNITS.items():
        if given.get(in_steps) is not None:
            implied[in_episodes] = None
    if given.get("episodes") is not None:
        implied["steps"] = None
    for start, final in schedules.FINAL_VALUES.items():
        if given.get(start) == 0:
            implied[final] = 0
    return schema.merge(schema.check(Config, implied), layer)


def _check_source(source: Config, chosen: Mapping[str, Any]) -> None:
    """What names code is never taken over from the run `init_from`."""
    run = chosen["init_from"]
    if "env" not in chosen and source.backend.game != SIMULATOR.game:
        raise UserError(f"{run} was trained on {source.env}, not in the simulator. Add --env {source.env}.")
    if "algo" not in chosen and source.algo not in algorithms.METHODS:
        raise UserError(f"{run} was trained by an algorithm of its own. Add --algo {source.algo}.")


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
    backend = backend_of(chosen["env"])
    if backend.game == backend_of(source["env"]).game:
        inputs = {name: x for name, x in schema.flatten(source).items() if name.startswith(backend.input_settings)}
        inherited |= schema.check(Config, inputs)
    return inherited
