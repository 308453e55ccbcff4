"""A whole team's Q-networks, and the mixer that spans them."""

from collections.abc import Sequence

import tensorflow as tf

from mappo_tf.algorithms.off_policy.agents import Blueprint
from mappo_tf.algorithms.q.agents import QAgents, ScoringAgents
from mappo_tf.config.algorithms import STATELESS
from mappo_tf.envs import spaces
from mappo_tf.envs.policies import assign
from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.layers import RunningNorm, dims
from mappo_tf.networks.mixers import MakeMixer
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import join

ByPolicy = Sequence[tf.Tensor]
"""A `[T, B, n, ...]` tensor for each policy."""


class QTeam:
    def __init__(self, parameters: Parameters, role: str, plan: Blueprint, mixer: MakeMixer | None) -> None:
        """Without a `mixer`, each agent has a value of its own."""
        config, spec, _ = plan
        kind = ScoringAgents if config.q.action_input else QAgents
        self.policies = [
            kind(parameters, name, role, agents, plan) for name, agents in assign(config.policies, spec).items()
        ]
        parts = list(map(spaces.action_parts, spec.action_spaces))
        self._most_parts = max(parts)
        self._columns = [i * self._most_parts + part for i, count in enumerate(parts) for part in range(count)]
        """Where the mixer's inputs are among the agents' padded rows."""
        name = f"{role}_mixer"
        self.mixer = mixer(parameters, name, sum(parts), spec.state_size) if mixer else None
        normalised = config.inputs.normalise and config.method not in STATELESS
        self._state_norm = RunningNorm(parameters, f"{name}/running", spec.state_size) if normalised else None

    def values(self, steps: Tensors) -> ByPolicy:
        return [agents.values(steps) for agents in self.policies]

    def taken(self, steps: Tensors) -> ByPolicy:
        return [agents.taken(steps) for agents in self.policies]

    def greedy(self, values: ByPolicy, steps: Tensors) -> ByPolicy:
        return [
            agents.choices.best(theirs, agents.legal(steps))
            for agents, theirs in zip(self.policies, values, strict=True)
        ]

    def value_of(self, samples: ByPolicy, values: ByPolicy, steps: Tensors) -> tf.Tensor:
        """The team's `[T, B, 1]` value of a joint action or, without a mixer, each agent's: `[T, B, N]`."""
        picked = [
            agents.members.widened(agents.choices.pick(theirs, sample), self._most_parts)
            for agents, theirs, sample in zip(self.policies, values, samples, strict=True)
        ]
        q = join([agents.members for agents in self.policies], picked)
        if self.mixer is None:
            return tf.reduce_sum(q, axis=-1)
        length, batch, n_agents, _ = dims(q)
        q = tf.reshape(q, [length * batch, n_agents * self._most_parts])
        q = q if len(self._columns) == q.shape[1] else tf.gather(q, self._columns, axis=1)
        state = tf.reshape(steps["state"], [length * batch, steps["state"].shape[-1]])
        total = self.mixer(q, self._state_norm(state) if self._state_norm else state)
        return tf.reshape(total, [length, batch, 1])

    def adapt_to(self, steps: Tensors) -> None:
        for agents in self.policies:
            agents.adapt_to(steps)
        if self._state_norm:
            self._state_norm.update(steps["state"], steps["valid"])
