"""Acting with the value learners' and the actor-critics' networks."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Clock, Decision, GreedyGraph, blank_memory, merged
from mappo_tf.algorithms.compiled import Compiled
from mappo_tf.algorithms.off_policy.agents import Agents, Exploration
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation
from mappo_tf.networks.inputs import Tensors, local_inputs, one_step
from mappo_tf.networks.team import join


class TeamActor:
    def __init__(self, policies: Sequence[Agents], chance: Callable[[Agents, Clock], float], xla: bool) -> None:
        """`chance` says how often a policy's agents act at random in training."""
        self._policies, self._chance = policies, chance
        self._step = Compiled(self._act, xla, brief=True)
        self.greedy_graph = GreedyGraph(self._act, merged(agents.memory_shapes for agents in policies))

    def initial_memory(self, size: int) -> Arrays:
        return blank_memory(self.greedy_graph.memory_shapes, size)

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        """The extra `scores` are `[B, N, A]`: Q-values, logits or means."""
        noise = streams.uniform(*observation.action_mask.shape[1:], 3)
        chances = np.array([self._chance(agents, clock) for agents in self._policies], np.float32)
        return Decision(*self._step({**local_inputs(observation, first), "noise": noise, "chances": chances}, memory))

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        return Decision(*self._step(local_inputs(observation, first), memory))

    def _act(self, inputs: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors, Tensors]:
        steps = one_step(inputs, memory)
        after: dict[str, tf.Tensor] = {}
        parts = []
        for k, agents in enumerate(self._policies):
            members, exploration = agents.members, None
            if "noise" in inputs:
                draws = (members.of(draw, members.mask_size) for draw in tf.unstack(steps["noise"], axis=-1))
                exploration = Exploration._make([*draws, inputs["chances"][k]])
            sample, scores, after[agents.name] = agents.act(steps, memory[agents.name], exploration)
            after |= agents.local.remember(steps, sample)
            scores = members.widened(scores[..., : members.mask_size], members.spec.mask_size)
            parts.append((members.padded(members.actions.action(sample)), scores))
        team = [agents.members for agents in self._policies]
        action, scores = (join(team, part)[0] for part in zip(*parts, strict=True))
        return action, after, {"scores": scores}
