"""Which settings may change when a run is resumed, and which are fixed."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from mappo_tf.config import algorithms
from mappo_tf.config.cluster import RayConfig
from mappo_tf.config.loading import settings_of_map, with_eval_maps, with_implied_settings
from mappo_tf.config.schedules import RATES
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.redaction import secrets_in
from mappo_tf.envs.opponents import proper_opponent
from mappo_tf.envs.registry import resolve_env

_DEVICE = ("device", "threads", "xla", "deterministic", "workers", "learners", "ray.")
_FREE_ON_RESUME = ("steps", "episodes", *_DEVICE, "eval.", "checkpoint.", "pool.", "smac.save_replay", "wandb")
_LABELS = ("name", "out", "preset", "init_from", "parts")


def resume_config(stored: Config, from_file: Mapping[str, Any], from_flags: Mapping[str, Any]) -> Config:
    """Apply settings given with `--resume`. Those that would make it a different run are refused."""
    given = schema.merge(with_implied_settings(from_file), with_implied_settings(from_flags))
    given.pop("out", None)
    if "algo" in given:
        given["algo"] = algorithms.proper_name(given["algo"])
    if "opponent" in given:
        given["opponent"] = proper_opponent(given["opponent"])
    if "env" in given:
        given["env"] = resolve_env({"env": given["env"]})["env"]
    if given.get("map") is not None:
        of_map = settings_of_map({"env": stored.env, **given})
        given = schema.merge({"smac": of_map.get("smac", {})}, given)  # the file's `steps` apply only to a new run
        given |= resolve_env({"env": stored.env, **given})
    before = stored.as_layer()
    if "maps" in given.get("eval", {}):
        given["eval"] = {"scenarios": before["eval"].pop("scenarios"), **given["eval"]}
        given |= with_eval_maps({"env": stored.env, **given})
    if given.get("workers") == 0:
        before["ray"] = dataclasses.asdict(RayConfig())
    _refuse_changes(schema.flatten(before), schema.flatten(given))
    config = schema.build(Config, schema.merge(before, given))
    config.refuse_ignored(from_flags)
    return config


def _refuse_changes(stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Refuse a change to any fixed setting. Both mappings are flat, with dotted names."""
    for name, value in given.items():
        before = stored.get(name)
        may_change = name.startswith(_FREE_ON_RESUME) or name in RATES
        if may_change or value == before:
            continue
        is_shown = not name.startswith("scenario") and not secrets_in([{name: before}, {name: value}])
        change = f" from {before} to {value}" if is_shown else ""
        raise UserError(
            f"A resumed run keeps its settings, so {name} cannot change{change}. "
            "Leave it out, or start a new run from these weights with --init-from."
        )


def fixed_settings(config: Config) -> dict[str, Any]:
    """The settings that identify a run, as they would be read back from JSON. A checkpoint keeps a copy."""
    values = schema.flatten(json.loads(json.dumps(dataclasses.asdict(config))))
    return {name: value for name, value in values.items() if not name.startswith((*_FREE_ON_RESUME, *_LABELS))}


def rate_changes(trained: Mapping[str, Any], config: Config, step: int) -> list[dict[str, Any]]:
    """The rates that `config` changes, for the summary. `trained` is `fixed_settings` of the checkpoint at `step`."""
    now = fixed_settings(config)
    changed = [name for name in RATES if trained.get(name) != now[name]]
    return [{"from_step": step, "setting": name, "was": trained.get(name), "is": now[name]} for name in changed]
