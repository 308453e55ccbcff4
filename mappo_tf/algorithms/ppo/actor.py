"""Acting with PPO's networks."""

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Clock, Decision, GreedyGraph, blank_memory, merged
from mappo_tf.algorithms.compiled import Compiled
from mappo_tf.algorithms.ppo.model import Team
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation
from mappo_tf.networks.inputs import Tensors, local_inputs, one_step
from mappo_tf.networks.team import join

Outputs = tuple[tf.Tensor, Tensors, Tensors]


class PpoActor:
    def __init__(self, team: Team, xla: bool) -> None:
        self._team, self._models, self._members = team, team.models, team.actors.members
        self._sample = Compiled(self._sample_step, xla, brief=True)
        self._greedy = Compiled(self._greedy_step, xla, brief=True)
        self.greedy_graph = GreedyGraph(self._greedy_step, merged(model.actor.memory_shapes for model in team.models))

    def initial_memory(self, size: int) -> Arrays:
        return blank_memory(merged(model.memory_shapes for model in self._models), size)

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        inputs = self._models[0].inputs_from(observation)
        noise = streams.uniform(*observation.action_mask.shape[1:])
        drawn = {name: streams.uniform(*shape) for name, shape in self._team.actors.noise_shapes.items()}
        decision = Decision(*self._sample({**inputs, **drawn, "first": first, "noise": noise}, memory))
        return decision._replace(extras=decision.extras | drawn)

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        memory = {name: memory[name] for name in self.greedy_graph.memory_shapes}
        return Decision(*self._greedy(local_inputs(observation, first), memory))

    def _sample_step(self, inputs: Tensors, memory: Tensors) -> Outputs:
        steps = one_step(inputs, memory)
        policies, after = self._team.policies(steps, memory)
        parts = []
        for model, policy in zip(self._models, policies, strict=True):
            members = model.members
            value, critic_memory = model.value(steps, memory)
            sample = policy.sample(members.of(steps["noise"], members.mask_size))
            parts.append(
                (members.padded(members.actions.action(sample)), members.padded(sample), policy.log_prob(sample), value)
            )
            after = {**after, **critic_memory, **model.local.remember(steps, sample)}
        action, sample, log_prob, value = (join(self._members, part)[0] for part in zip(*parts, strict=True))
        return action, after, {"sample": sample, "log_prob": log_prob, "value": value}

    def _greedy_step(self, inputs: Tensors, memory: Tensors) -> Outputs:
        steps = one_step(inputs, memory)
        policies, after = self._team.policies(steps, memory)
        actions = []
        for model, policy in zip(self._models, policies, strict=True):
            sample = policy.mode()
            actions.append(model.members.padded(model.members.actions.action(sample)))
            after = {**after, **model.local.remember(steps, sample)}
        return join(self._members, actions)[0], after, {}
