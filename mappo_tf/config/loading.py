"""Resolving settings: flags beat the file, which beats the map's own file, the map's preset and the defaults."""

import functools
import math
import warnings
from collections.abc import Mapping
from typing import Any

from mappo_tf.algorithms.registry import ALGORITHMS, AlgorithmSpec, spec_of
from mappo_tf.config import algorithms, presets, schedules
from mappo_tf.config.presets.gpu import changes_for_gpu, has_gpu_sizes
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.device_names import names_gpu
from mappo_tf.core.errors import UserError, about_setting
from mappo_tf.core.gpu_trial import auto_takes_gpu
from mappo_tf.envs.backend import Backend
from mappo_tf.envs.opponents import evaluated_against
from mappo_tf.envs.registry import SIMULATOR, backend_of, resolve_env
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.smac_backends import maps_in, stored_scenarios
from mappo_tf.envs.vector.subproc import PoolOptions

_IN_EPISODES = {"steps": "episodes", "eval.interval": "eval.interval_episodes", **schedules.LENGTHS}
"""Each setting that counts steps, and the one that counts episodes in its place."""


def resolve_config(from_file: Mapping[str, Any], from_flags: Mapping[str, Any], source: Config | None = None) -> Config:
    """The settings of a new run, from two layers of `schema.check`. `source` has the settings of the run `init_from`.

    If the layers name no preset, it is `gpu` for a run that will train on one, and otherwise `default`.
    """
    if "map" in from_flags and from_flags["map"] != from_file.get("map"):
        from_file = {name: value for name, value in from_file.items() if name != "scenario"}
    if "preset" in from_file and "preset" in from_flags and from_flags["preset"] != from_file["preset"]:
        warnings.warn(f"The settings in the file beat those of the preset {from_flags['preset']}.", stacklevel=3)
    chosen = schema.merge(with_implied_settings(from_file), with_implied_settings(from_flags))
    if source:
        _check_source(source, chosen)
    of_map = settings_of_map(chosen)
    _warn_of_beaten_map(of_map, from_file, from_flags)
    chosen = schema.merge(of_map, chosen)
    chosen |= _resolved_env(chosen)
    chosen |= with_eval_maps(chosen)
    if source:
        chosen = schema.merge(_inherited(source, chosen), chosen)
    if _needs_general_preset(chosen):
        chosen["preset"] = "general"
    if source and chosen.get("preset") == "general" and not source.network.general:
        raise UserError(
            f"The network of {chosen['init_from']} fits one map only, so its weights cannot start a general one. "
            "Leave out --init-from, or train on one map without --preset general."
        )
    chosen |= algorithms.resolve(chosen)
    config = _on_preset(chosen)
    config.refuse_ignored(from_flags)
    if "preset" not in chosen and has_gpu_sizes(config.algorithm, config.env) and _trains_on_gpu(config):
        return _on_preset(chosen | {"preset": "gpu"})
    return config


def _on_preset(chosen: Mapping[str, Any]) -> Config:
    """Lay the chosen settings over their preset. Unless `envs` is among them, the preset's is fitted to the run."""
    values = schema.merge(preset_for(chosen), chosen)
    if backend_of(chosen["env"]).has_process_per_env and "envs" not in chosen:
        values["envs"] = _fitted_envs(values)
    if (maps := len(maps_in(chosen.get("map"), chosen.get("scenario")))) > 1 and "envs" not in chosen:
        values["envs"] = maps * _envs_of_one_map(values, maps)
    return schema.build(Config, values)


def with_eval_maps(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The section `eval`, with the proper names and the scenarios of its maps. Empty if it names none."""
    section = chosen.get("eval", {})
    if not section.get("maps"):
        return {}
    with about_setting("eval.maps"):
        maps = backend_of(chosen["env"]).resolve_maps(section["maps"], section.get("scenarios", {}))
    return {"eval": section | {"maps": ",".join(maps), "scenarios": stored_scenarios(maps)}}


def _needs_general_preset(chosen: Mapping[str, Any]) -> bool:
    """The preset `general` is the default for several maps, and for a start from weights that fit any team."""
    if len(maps_in(chosen.get("map"), chosen.get("scenario"))) > 1 or chosen.get("eval", {}).get("maps"):
        return chosen.get("preset", "default") == "default"
    return "preset" not in chosen and chosen.get("network", {}).get("general", False)


def _envs_of_one_map(values: Mapping[str, Any], maps: int) -> int:
    """One map's share of the preset's `envs`, rounded so that it divides among the minibatches and the workers."""
    least = 2 if backend_of(values["env"]).has_process_per_env else 4
    multiple = math.lcm(least, values.get("workers") or 1)
    return multiple * max(round(values["envs"] / maps / multiple), 1)


def _trains_on_gpu(config: Config) -> bool:
    """With `auto` this runs the GPU trial, whose result the run reuses. A cluster's GPUs are not known yet."""
    if config.device == "auto" and not config.ray.learners:
        return auto_takes_gpu(config.learners, xla=config.xla is not False)
    return names_gpu(config.device)


def eval_config(trained: Config, settings: Mapping[str, Any]) -> Config:
    """The settings for evaluating a trained team on one map: those of its run, overridden by `settings`."""
    config, *others = configs = eval_configs(trained, settings)
    if others:
        names = ", ".join(str(each.map) for each in configs)
        raise UserError(f"A policy plays one map, and these are several: {names}. Name one of them.")
    return config


def eval_configs(trained: Config, settings: Mapping[str, Any]) -> list[Config]:
    """Like `eval_config`, but several maps are allowed, and each gets a `Config` of its own."""
    given = schema.check(Config, settings)
    given |= {"env": resolve_env({"env": given.get("env", trained.env)})["env"], "preset": "default"}
    kept = _kept_for_evaluation(trained, given)
    resolved = _resolved_env(schema.merge(kept, given))
    maps = maps_in(resolved.get("map"), resolved.get("scenario"))
    if len(maps) == 1:
        return [resolve_config(kept, given)]
    kept |= {"scenario": None, "scenarios": resolved["scenarios"]}
    return [resolve_config(kept, given | {"map": name}) for name in maps]


def _kept_for_evaluation(trained: Config, given: Mapping[str, Any]) -> dict[str, Any]:
    """The run's settings that still apply in the environment `given["env"]`."""
    before = trained.as_layer()
    own_scenario = {trained.map: trained.scenario} if trained.scenario else {}
    before["scenarios"] = trained.scenarios | trained.eval.scenarios | own_scenario  # so that their names can be given
    before["eval"] |= {"maps": None, "scenarios": {}}
    backend = backend_of(given["env"])
    if backend is trained.backend:
        kept = {name: before[name] for name in ("map", "scenario", "scenarios", "env_args", "team_reward")}
        kept |= {name: before[name] for name in ("episode_limit", "env_state", "env_check", "env_same_episodes")}
        kept |= {name: before[name] for name in ("smac", "hanabi", "pool", "eval")}
        if "opponent" not in given:
            label = {name: x for name, x in trained.parts.items() if name == "opponent"}
            kept |= {"opponent": evaluated_against(trained.opponent), "parts": label}
    elif backend.game and backend.game == trained.backend.game:
        shared = {name: before["smac"][name] for name in schema.fields_of(SmacOptions)}
        kept = {"map": trained.map, "smac": shared, "eval": {"episodes": trained.eval.episodes}}
        if backend.reads("scenario"):
            kept |= {name: before[name] for name in ("scenario", "scenarios")}
    else:
        kept = {}
    if "map" in given:
        kept.pop("scenario", None)
    if given["env"] != trained.env:
        kept.pop("env_args", None)
    # The observation and reward options in a map's file beat those of the run.
    of_map = {name: value for name, value in settings_of_map(given).items() if name == "smac"}
    return schema.merge(kept, of_map)


def settings_of_map(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The layer of settings that the file of the chosen map holds, if it is one of SMACv2's."""
    backend = _chosen_backend(chosen)
    with about_setting("map"):
        of_map = backend.settings_of_map(chosen)
        try:
            return schema.check(Config, of_map)
        except UserError as error:
            raise error.at(f"{chosen['map']}, under env_args") from None


def _warn_of_beaten_map(of_map: Mapping[str, Any], from_file: Mapping[str, Any], from_flags: Mapping[str, Any]) -> None:
    """Warn if the file overrides the options in a map's own file, as a run's config.yaml does by listing them all."""
    given = from_file.get("smac", {}) if "map" in from_flags else {}
    beaten = [name for name, value in of_map.get("smac", {}).items() if given.get(name, value) != value]
    if beaten:
        warnings.warn(f"The settings in the file beat those of {from_flags['map']}: {', '.join(beaten)}.", stacklevel=4)


def _chosen_backend(chosen: Mapping[str, Any]) -> Backend:
    with about_setting("env"):
        return backend_of(chosen.get("env", SIMULATOR.name))


def _resolved_env(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """`resolve_env`, with a wrong name attributed to its setting."""
    if not _chosen_backend(chosen).reads("map"):
        return resolve_env(chosen)
    with about_setting("map"):
        return resolve_env(chosen)


def preset_for(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's settings, adjusted to those that the user chose."""
    algorithm = spec_of(chosen["algo"], chosen.get("algo_like"))
    name = chosen.get("preset", Config.preset)
    base = "default" if name == "gpu" else name
    blocks = presets.blocks_for(base, algorithm, chosen.get("comm", Config.comm), chosen)
    preset = schema.merge(*(schema.check(Config, block) for block in blocks))
    if name == "gpu":
        preset = schema.merge(preset, schema.check(Config, changes_for_gpu(_with_defaults(preset), chosen, algorithm)))
    if name != "paper":  # a paper's schedules are part of its protocol, whatever share of it is run
        preset = schema.merge(preset, _fitted_schedules(preset, chosen, algorithm))
    return schema.merge(preset, _preset_overrides(preset, chosen, algorithm))


def _with_defaults(preset: Mapping[str, Any]) -> dict[str, Any]:
    """The preset as a flat dict, with the default of every setting that it leaves out."""
    return _defaults() | schema.flatten(preset)


@functools.cache
def _defaults() -> dict[str, Any]:
    return schema.flatten(Config().as_layer())


def _fitted_envs(values: Mapping[str, Any]) -> int:
    """A preset's number of games, made to divide among the workers or else to fit into this machine's memory."""
    if workers := values.get("workers"):
        return math.ceil(values["envs"] / workers) * workers
    room = schema.build(PoolOptions, values["pool"]).most_processes() - values["eval"]["envs"]
    return min(values["envs"], max(room, 1))


def _fitted_schedules(preset: Mapping[str, Any], chosen: Mapping[str, Any], algorithm: AlgorithmSpec) -> dict[str, Any]:
    """The preset's schedules, stretched or shortened to the chosen length of the run."""
    lengths = schedules.fit_to_length(_with_defaults(preset), chosen.get("steps"), chosen.get("episodes"))
    return schema.check(Config, {name: length for name, length in lengths.items() if algorithm.reads(name)})


def _preset_overrides(preset: Mapping[str, Any], chosen: Mapping[str, Any], algorithm: AlgorithmSpec) -> dict[str, Any]:
    """Changes to a preset where it would undo or forbid what the user chose."""
    preset = schema.flatten(preset)
    chosen = schema.flatten(chosen)
    changes: dict[str, Any] = {}
    if (
        chosen.get("inputs.frames", 1) > 1
        or chosen.get("inputs.normalise")
        or not chosen.get("smac.obs_starcraft", True)
    ):
        changes["network.unit_width"] = 0
    if preset.get("episodes"):
        changes["steps"] = None  # the preset's steps only estimate how long its episodes take
    if "smac.state" in chosen and not preset.get("network.general"):
        changes["smac.state_last_action"] = True
    if algorithm.has_only_an_actor and "td.lr" in chosen:
        changes["actor.lr"] = None
    if "eval.envs" in preset:
        changes["eval.envs"] = max(preset["eval.envs"], chosen.get("ray.evaluators", 1))
    return schema.check(Config, changes)


def with_implied_settings(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Add what a layer of settings implies, so that an earlier layer cannot undo it.

    A length in steps replaces one in episodes, and the other way round. A rate that is set to 0 stays at 0.
    """
    given = schema.flatten(layer)
    implied: dict[str, Any] = {}
    for in_steps, in_episodes in _IN_EPISODES.items():
        if given.get(in_steps) is not None:
            implied[in_episodes] = None
    if given.get("episodes") is not None:
        implied["steps"] = None
    for start, final in schedules.FINAL_VALUES.items():
        if given.get(start) == 0:
            implied[final] = 0
    return schema.merge(schema.check(Config, implied), layer)


def _check_source(source: Config, chosen: Mapping[str, Any]) -> None:
    """The user must repeat an `env` or `algo` that may name code: it is never inherited from the run `init_from`."""
    run = chosen["init_from"]
    if "env" not in chosen and source.backend.game != SIMULATOR.game:
        raise UserError(f"{run} was trained on {source.env}, not in the simulator. Add --env {source.env}.")
    if "algo" not in chosen and source.has_own_algorithm:
        raise UserError(f"{run} was trained by an algorithm of its own. Add --algo {source.algo}.")


def _inherited(source: Config, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a run's weights depend on. They beat the preset, which may be another env's."""
    layer = source.as_layer()
    values = schema.flatten(layer)
    sections = ["algo", "policies", "network", "inputs"]
    settings: list[str] = []
    if chosen.get("comm", source.comm) == source.comm:
        sections += ["comm", "commnet", "g2anet"]
    if algorithms.proper_name(chosen.get("algo", source.algo)) == source.algo:
        sections += ["algo_args", "algo_like"]
        # A user's own algorithm may read the settings of any built-in one.
        readers = ALGORITHMS.values() if source.has_own_algorithm else [source.algorithm]
        settings += [name for algorithm in readers for name in algorithm.weight_settings]
    backend = backend_of(chosen["env"])
    if backend.game == source.backend.game:
        settings += [name for name in values if name.startswith(backend.input_settings)]
    inherited = {name: layer[name] for name in sections}
    return inherited | schema.check(Config, {name: values[name] for name in settings})
