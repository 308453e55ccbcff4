"""Recognising SMAC behind another interface, so that its dead units are not counted as alive."""

import dataclasses
from typing import Any

from gymnasium.spaces import Discrete

from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.wrappers import layers


def with_battle_traits(spec: EnvSpec, env: Any) -> EnvSpec:
    """`spec`, with what is known of the units if `env` is a battle, or wraps one and leaves its actions as they are."""
    for layer in _layers_and_held(env):
        battle = getattr(layer, "battle_spec", None)
        if isinstance(battle, EnvSpec) and spec.action_spaces == battle.action_spaces:
            return dataclasses.replace(
                spec, no_op_if_dead=True, agent_types=battle.agent_types, statistics=battle.statistics
            )
        is_smac = hasattr(layer, "n_actions_no_attack") and hasattr(layer, "n_actions")
        if is_smac and all(space == Discrete(layer.n_actions) for space in spec.action_spaces):
            return dataclasses.replace(spec, no_op_if_dead=True)
    return spec


def _layers_and_held(env: Any) -> list[Any]:
    """`layers`, continued through PyMARL's wrappers. They have no `unwrapped`, and hold the environment by any name."""
    found = layers(env)
    while True:
        held = getattr(found[-1], "__dict__", {}).values()
        inner = next((x for x in held if hasattr(type(x), "step") and hasattr(type(x), "reset")), None)
        if inner is None or any(inner is layer for layer in found):
            return found
        found += layers(inner)
