"""Reading what earlier versions stored.

Each file is brought up to `FORMAT` as it is read, so the rest of the package knows one format only. To change what is
stored, add a step to `MIGRATIONS` and a small run of the new format to `tests/formats`.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from mappo_tf.core.errors import UserError, newer_format
from mappo_tf.core.imports import is_import_path
from mappo_tf.core.redaction import redact
from mappo_tf.core.state import unnest
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import assign

Values = dict[str, Any]


class Migration(NamedTuple):
    """The step from one format to the next. Each function returns new values, and leaves its argument as it is."""

    config: Callable[[Values], Values] = dict
    """For `config.yaml`, whose values are still text."""
    checkpoint: Callable[[Values], Values] = dict
    """For a checkpoint's state, which has a flattened copy of the settings under `settings`."""
    summary: Callable[[Values], Values] = dict
    """For `summary.json`."""


def _config_from_1(values: Values) -> Values:
    """Format 1 had only Adam for PPO, and limited replay in steps alone.

    In a user's own environment it gave pictures to dense layers, always read the state, and kept seeds.
    """
    for section, implied in (("ppo", {"optimiser": "adam"}), ("replay", {"episodes": None})):
        if isinstance(values.get(section), dict):
            values = values | {section: implied | values[section]}
    network = values.get("network")
    if is_import_path(str(values.get("env"))) and isinstance(network, dict):
        return {"env_state": True, "env_same_episodes": True} | values | {"network": {"pictures": False, **network}}
    return dict(values)


def _checkpoint_from_1(state: Values) -> Values:
    migrated = {"progress": _progress_from_1(state["progress"]), "settings": redact(state["settings"])}
    return _missing_moments(state) | _with_critics_memory_moved(state) | migrated


def _with_critics_memory_moved(state: Values) -> Values:
    """In format 1 PPO's critics ran while the agents acted, so collectors held their memory. Now the learner does."""
    state = dict(state)
    collectors = [f"collector/worker {k}" for k in range(state.get("collector/workers", 0))] or ["collector"]
    for policy in (name.removesuffix("/moments") for name in unnest("learner/value_norm", state)):
        critic = f"{policy}/critic"
        parts = [state.pop(f"{collector}/memory/{critic}", None) for collector in collectors]
        if any(part is None for part in parts):  # no episodes were under way
            continue
        memory = np.concatenate(parts)
        if f"buffer/memory/{critic}" in state:  # where agents take turns, an open move has yet to be valued
            agents = _agents_of(policy, state)
            is_open = state["buffer/observation/acting"][:, agents, None]
            memory = np.where(is_open, state.pop(f"buffer/memory/{critic}"), memory)
        state[f"learner/critic_memory/{critic}"] = memory
    return state


def _agents_of(policy: str, state: Values) -> list[int]:
    settings = state["settings"]
    listed = {name.removeprefix("policies."): x for name, x in settings.items() if name.startswith("policies.")}
    return assign(listed or settings["policies"], EnvSpec.from_plain(state["spec"] | {"units": None}))[policy]


def _missing_moments(state: Values) -> Values:
    """Format 1 had no optimiser for those weights of a user's encoder that were not named after it."""
    if not is_import_path(state["settings"]["algo"]):
        return {}
    moments = {"adam": ("mean", "square"), "rmsprop": ("square",)}
    return {
        f"learner/{optimiser}/{name}/{moment}": np.zeros_like(weight)
        for optimiser in moments
        if unnest(f"learner/{optimiser}", state)
        for name, weight in unnest("weights", state).items()
        for moment in moments[optimiser]
    }


def _progress_from_1(progress: Values) -> Values:
    """Format 2 records changes of rates, which format 1 did not allow, and hides an environment's secret arguments."""
    return progress | {"rate_changes": [], "environments": redact(progress["environments"])}


def _smac_from_2(env: object) -> Values:
    """Until format 3, `smacv2` always had the package's bug. No other env heeded the two settings that were on."""
    return {"hidden_enemies_bug": True} if env == "smacv2" else {"obs_own_pos": None, "use_unit_ranges": None}


def _config_from_2(values: Values) -> Values:
    if not isinstance(values.get("smac"), dict):
        return dict(values)
    return values | {"smac": values["smac"] | _smac_from_2(values.get("env"))}


def _checkpoint_from_2(state: Values) -> Values:
    """A layout of units now ends in the column that marks a healer, where healers change."""
    smac = {f"smac.{name}": value for name, value in _smac_from_2(state["settings"]["env"]).items()}
    units = state["spec"].get("units")
    return state | {
        "settings": state["settings"] | smac,
        "spec": state["spec"] | {"units": units and [*units, None]},
        "progress": _progress_from_2(state["progress"]),
    }


def _progress_from_2(progress: Values) -> Values:
    bug = {"hidden_enemies_bug": True}
    return progress | {"environments": [x | bug if x.get("env") == "smacv2" else x for x in progress["environments"]]}


def _checkpoint_from_3(state: Values) -> Values:
    """A unit now says whether the built-in AI runs it, which until format 4 went with its side."""
    sides = {name: x for name, x in state.items() if name.endswith("units/enemy")}
    return state | {f"{name.removesuffix('enemy')}built_in_ai": x for name, x in sides.items()}


MIGRATIONS = [
    Migration(config=_config_from_1, checkpoint=_checkpoint_from_1, summary=_progress_from_1),
    Migration(config=_config_from_2, checkpoint=_checkpoint_from_2, summary=_progress_from_2),
    Migration(checkpoint=_checkpoint_from_3),
]
"""The first leads from format 1 to format 2."""

FORMAT = len(MIGRATIONS) + 1


def check_format(found: int, path: object) -> None:
    if found > FORMAT:
        raise newer_format(path, found, FORMAT)
    if found < 1:
        raise UserError(f"{path} has format {found}, which no version has written. Restore it from a copy.")


def migrate(kind: Literal["config", "checkpoint", "summary"], values: Values, found: int, path: object) -> Values:
    """Bring the values that were read from `path`, in the format `found`, up to date."""
    check_format(found, path)
    for migration in MIGRATIONS[found - 1 :]:
        values = getattr(migration, kind)(values)
    return values
