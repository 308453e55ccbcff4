"""Telling which agents are alive from what a deployed policy is given."""

from collections.abc import Callable
from typing import Any, TypeVar

from mappo_tf.envs.base import EnvSpec

Array = TypeVar("Array", bound=Any)


def alive_agents(spec: EnvSpec, acting: Array, action_mask: Array, reduce_any: Callable[..., Array]) -> Array:
    """`[..., N]`: the agents that act and are not dead. In SMAC, a dead agent's only legal action is 0.

    It takes NumPy's arrays with `np.any`, or tensors with `tf.reduce_any`.
    """
    if not spec.no_op_if_dead:
        return acting
    is_dead = action_mask[..., 0] & ~reduce_any(action_mask[..., 1:], axis=-1)
    return acting & ~is_dead
