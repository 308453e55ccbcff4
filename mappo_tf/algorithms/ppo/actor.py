"""Acting with PPO's networks."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Decision
from mappo_tf.algorithms.ppo.model import ActorCritic, Tensors, one_step
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation
from mappo_tf.networks.team import join


class PpoActor:
    def __init__(self, models: Sequence[ActorCritic], xla: bool) -> None:
        self._models = models
        self._members = [model.members for model in models]
        self._sample = tf.function(self._sample_step, jit_compile=xla, autograph=False)
        self._greedy = tf.function(self._greedy_step, jit_compile=xla, autograph=False)

    def initial_memory(self, size: int) -> Arrays:
        shapes = {name: shape for model in self._models for name, shape in model.memory_shapes.items()}
        memory = {name: np.zeros((size, *shape), np.float32) for name, shape in shapes.items()}
        return {**memory, "previous_action": np.zeros((size, sum(map(len, self._members))), np.int32)}

    def explore(self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams) -> Decision:
        inputs = self._models[0].inputs_from(observation)
        noise = streams.uniform(*observation.action_mask.shape[1:])
        return _decide(*self._sample({**inputs, "first": first, "noise": noise}, memory))

    def exploit(self, obs: np.ndarray, action_mask: np.ndarray, first: np.ndarray, memory: Arrays) -> Decision:
        memory = {name: memory[name] for name in ("previous_action", *(model.actor_name for model in self._models))}
        return _decide(self._greedy({"obs": obs, "action_mask": action_mask, "first": first}, memory), {})

    def _sample_step(self, inputs: Tensors, memory: Tensors) -> tuple[Tensors, Tensors]:
        steps = one_step({**inputs, "previous_action": memory["previous_action"]})
        after: dict[str, tf.Tensor] = {}
        parts = []
        for model in self._models:
            policy, actor_memory = model.policy(steps, memory)
            value, critic_memory = model.value(steps, memory)
            action = policy.sample(model.members.of(steps["noise"]))
            parts.append((action, policy.log_prob(action), value))
            after |= {**actor_memory, **critic_memory}
        action, log_prob, value = (join(self._members, part)[0] for part in zip(*parts, strict=True))
        return {**after, "previous_action": action}, {"log_prob": log_prob, "value": value}

    def _greedy_step(self, inputs: Tensors, memory: Tensors) -> Tensors:
        steps = one_step({**inputs, "previous_action": memory["previous_action"]})
        after: dict[str, tf.Tensor] = {}
        actions = []
        for model in self._models:
            policy, actor_memory = model.policy(steps, memory)
            actions.append(policy.mode())
            after |= actor_memory
        return {**after, "previous_action": join(self._members, actions)[0]}


def _decide(memory: Tensors, extras: Tensors) -> Decision:
    arrays = {name: tensor.numpy() for name, tensor in memory.items()}
    return Decision(arrays["previous_action"].copy(), arrays, {name: x.numpy() for name, x in extras.items()})
