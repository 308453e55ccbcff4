"""What an auxiliary is shown."""

from types import SimpleNamespace
from typing import NamedTuple

import tensorflow as tf

from mappo_tf.envs.base import EnvSpec


class Transitions(SimpleNamespace):
    """What an auxiliary sees: T consecutive steps of B teams of N agents, unscaled, as the environment gave them."""

    obs: tf.Tensor
    """[T, B, N, obs_size] float32."""
    next_obs: tf.Tensor
    """The same after the step: at an episode's end, its final observation. It is absent where agents take turns."""
    state: tf.Tensor
    """[T, B, state_size] float32."""
    next_state: tf.Tensor
    """The state after the step, as for `next_obs`. It too is absent where agents take turns."""
    action: tf.Tensor
    """[T, B, N, *action_shape]."""
    action_mask: tf.Tensor
    """[T, B, N, mask_size] bool."""
    reward: tf.Tensor
    """[T, B, N] float32: the environment's, without any bonus."""
    terminated: tf.Tensor
    truncated: tf.Tensor
    """[T, B, N] bool, like the one above: the agent's episode ends with this step."""
    first: tf.Tensor
    """[T, B] bool: the step opens an episode."""
    actor_mask: tf.Tensor
    """[T, B, N] bool: a living agent made a move that is learned from. All other entries mean nothing."""
    step: tf.Tensor
    """A float32 scalar: the run's steps so far, for a schedule."""
    advantage: tf.Tensor
    """[T, B, N] float32, standardised. Only PPO has it, and only for `loss`."""
    returns: tf.Tensor
    """[T, B, N] float32, in units of the reward. It is present wherever `advantage` is."""


class NetworkOutputs(NamedTuple):
    """The agents' network's outputs on the `Transitions`. Both are zeros for agents that are dead or not acting."""

    hidden: tf.Tensor
    """[T, B, N, width] float32: the recurrent cell's output, before any messages."""
    logits: tf.Tensor
    """[T, B, N, mask_size] float32, unmasked. For a value learner these are Q-values, and for a `Box` action means."""


def example_arguments(spec: EnvSpec, width: int) -> tuple[dict[str, tf.Tensor], NetworkOutputs]:
    """All fields of `Transitions` for 3 steps of 2 teams, and outputs to go with them."""
    agents = [3, 2, spec.n_agents]
    batch = {
        **dict.fromkeys(["obs", "next_obs"], tf.zeros([*agents, spec.obs_size])),
        **dict.fromkeys(["state", "next_state"], tf.zeros([3, 2, spec.state_size])),
        **dict.fromkeys(["reward", "advantage", "returns"], tf.zeros(agents)),
        **dict.fromkeys(["terminated", "truncated"], tf.zeros(agents, bool)),
        "action": tf.zeros([*agents, *spec.action_shape], spec.action_dtype),
        "action_mask": tf.ones([*agents, spec.mask_size], bool),
        "first": tf.zeros([3, 2], bool),
        "actor_mask": tf.ones(agents, bool),
        "step": tf.ones([]),
    }
    return batch, NetworkOutputs(tf.zeros([*agents, width]), tf.zeros([*agents, spec.mask_size]))
