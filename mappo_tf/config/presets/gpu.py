"""The preset `gpu`: the default one, with larger batches where a GPU is expected to take them in little more time.

It multiplies the environments, and with them the size of each minibatch. It multiplies the run's length too, so a run
makes as many updates as the default preset was tuned for, each from more data, and the learning rates can stay.
With `overlap`, the simulator uses the cores while the GPU updates.

Only PPO in the simulator is changed. Other back ends step their environments one by one, and replay has its own pace.
"""

from collections.abc import Mapping
from typing import Any

from mappo_tf.algorithms.registry import ALGORITHMS, AlgorithmSpec
from mappo_tf.config.schedules import LENGTHS, fit_to_length
from mappo_tf.core import schema
from mappo_tf.envs.registry import SIMULATOR, backend_of
from mappo_tf.envs.smac_backends import maps_in, scenario_of

FACTORS = (4, 2)
MOST_AGENTS = 4096
"""Over all environments. It bounds the memory that a rollout takes."""

_MULTIPLIED = ("envs", "steps", "eval.interval", "checkpoint.interval")
_OWN_SIZES = ("envs", "rollout", "ppo.minibatches", "episodes", *LENGTHS, *LENGTHS.values())
"""A user who sets one of these has sized the run, and nothing is scaled."""


def has_gpu_sizes(algorithm: AlgorithmSpec, env: str) -> bool:
    return algorithm.reads("ppo") and backend_of(env) is SIMULATOR


def changes_for_gpu(default: Mapping[str, Any], chosen: Mapping[str, Any], algorithm: AlgorithmSpec) -> dict[str, Any]:
    """Where it differs from the `default` preset, which is flattened and has the defaults of all that it leaves out."""
    if not has_gpu_sizes(algorithm, chosen["env"]):
        return {}
    factor = _factor(default, chosen)
    changes = {name: factor * default[name] for name in _MULTIPLIED}
    schedules = fit_to_length(default, changes["steps"], None)
    changes |= {name: length for name, length in schedules.items() if algorithm.reads(name)}
    is_built_in = chosen["algo"] in ALGORITHMS  # a user's own update need not allow for a lag
    if is_built_in and "lag" not in chosen.get("ray", {}):
        changes["overlap"] = True
    return changes


def _factor(default: Mapping[str, Any], chosen: Mapping[str, Any]) -> int:
    """The largest that fits, and that leaves a run of a chosen length no fewer updates than the default preset has."""
    given = schema.flatten(chosen)
    has_several_maps = len(maps_in(chosen["map"], chosen.get("scenario"))) > 1  # which the settings then refuse
    if has_several_maps or any(given.get(name) is not None for name in _OWN_SIZES):
        return 1
    most = MOST_AGENTS / (default["envs"] * scenario_of(chosen["map"], chosen.get("scenario")).n_agents)
    if given.get("steps"):
        most = min(most, given["steps"] / default["steps"])
    return next((factor for factor in FACTORS if factor <= most), 1)
