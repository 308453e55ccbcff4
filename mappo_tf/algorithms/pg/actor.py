"""Acting with the ε-softmax policy."""

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Clock, Decision, GreedyGraph, blank_memory, merged
from mappo_tf.algorithms.compiled import Compiled
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.config.off_policy import EpsilonConfig
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation
from mappo_tf.networks.actions import Choices
from mappo_tf.networks.actors import Actors
from mappo_tf.networks.heads import Categoricals
from mappo_tf.networks.inputs import Tensors, local_inputs, one_step
from mappo_tf.networks.team import join


def epsilon_softmax(
    actors: Actors, steps: Tensors, memory: Tensors, wanted: tf.Tensor | None = None
) -> tuple[list[Categoricals], Tensors]:
    """Each policy's π, with the `[T, B]` `epsilon` of `steps` if they have one, and the memory afterwards."""
    outputs, after = actors(steps, memory, wanted)
    epsilon = steps["epsilon"][..., None, None] if "epsilon" in steps else None
    policies = []
    for actor, logits in zip(actors.policies, outputs, strict=True):
        assert isinstance(actor.members.actions, Choices)
        policies.append(Categoricals(logits, actor.members.legal(steps), actor.members.actions, epsilon))
    return policies, after


class PgActor:
    def __init__(self, actors: Actors, epsilon: EpsilonConfig, xla: bool) -> None:
        self._actors, self._epsilon = actors, epsilon
        self._step = Compiled(self._act, xla, brief=True)
        self.greedy_graph = GreedyGraph(self._act, merged(actor.memory_shapes for actor in actors.policies))
        self.extra_shapes = {"epsilon": (), "log_prob": (actors.members[0].spec.n_agents,), **actors.noise_shapes}
        """What the learner needs to see the policy that acted."""

    def initial_memory(self, size: int) -> Arrays:
        return blank_memory(self.greedy_graph.memory_shapes, size)

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        noise = streams.uniform(*observation.action_mask.shape[1:])
        drawn = {name: streams.uniform(*shape) for name, shape in self._actors.noise_shapes.items()}
        drawn["epsilon"] = np.full(len(first), self._epsilon.schedule.at(*clock), np.float32)
        decision = Decision(*self._step({**local_inputs(observation, first), **drawn, "noise": noise}, memory))
        return decision._replace(extras=decision.extras | drawn)

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        return Decision(*self._step(local_inputs(observation, first), memory))

    def _act(self, inputs: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors, Tensors]:
        steps = one_step(inputs, memory)
        policies, after = epsilon_softmax(self._actors, steps, memory)
        parts = []
        for actor, policy in zip(self._actors.policies, policies, strict=True):
            members = actor.members
            sample = policy.sample(members.of(steps["noise"], members.mask_size)) if "noise" in steps else policy.mode()
            parts.append((members.padded(sample), policy.log_prob(sample)))
            after = {**after, **actor.local.remember(steps, sample)}
        action, log_prob = (join(self._actors.members, part)[0] for part in zip(*parts, strict=True))
        return action, after, {"log_prob": log_prob}
