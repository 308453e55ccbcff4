"""MAT as a whole: the agents' usual network, with the transformer between its hidden features and its head."""

from collections.abc import Sequence

import tensorflow as tf

from mappo_tf.algorithms.actor import NetworkActor, Select
from mappo_tf.algorithms.mat.transformer import Cache, Transformer
from mappo_tf.algorithms.ppo.selector import SamplingSelector
from mappo_tf.networks.actions import DiscreteActions
from mappo_tf.networks.agent import AgentGroup, MultiAgentNetwork, Tensors, merge, pad_to
from mappo_tf.networks.layers import dims


class JointPolicy:
    """π(a | o) = ∏ π(aᵢ | all observations, a₁ … aᵢ₋₁). Dead agents keep their tokens.

    It is also its own `Critic`, since the encoder gives the values.
    """

    name = "team/critic"
    reads: tuple[str, ...] = ()

    def __init__(self, network: MultiAgentNetwork, transformer: Transformer) -> None:
        self.network = network
        self.group = AgentGroup.whole_team(network.groups[0].spec)
        self._transformer = transformer
        self._memory_sizes = {agent.name: len(agent.group) * agent.network.memory_size for agent in network.agents}
        self.memory_shapes: dict[str, tuple[int, ...]] = {self.name: (sum(self._memory_sizes.values()),)}

    def evaluate(
        self, inputs: Tensors, memory: Tensors, sample: tf.Tensor, wanted: tf.Tensor | None
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        """For an update, in one pass: each policy's outputs given the team's `sample`, and the `[T, B, N]` values."""
        groups = self.network.groups
        encoded = self._encode(self.network.hidden(inputs, memory, _all_if_any(wanted)))
        actions = _rows(merge(groups, [self._features(group, group.select_action(sample)) for group in groups]))
        decoded = self._transformer.decode(encoded, tf.pad(actions[:, :-1], [(0, 0), (1, 0), (0, 0)]), {})
        decoded = _by_step(decoded, inputs)
        outputs = [agent.head(agent.group.select(decoded), inputs) for agent in self.network.agents]
        return outputs, _by_step(self._transformer.values(encoded), inputs)

    def step(self, select: Select, inputs: Tensors, memory: Tensors) -> tuple[list[tf.Tensor], dict[str, tf.Tensor]]:
        """For acting: each policy's outputs, given what `select` chooses for the earlier agents, and the next memory.

        A head and a selector take a policy's agents together. So they run again as each agent is decoded, with zeros
        for those that are still to come, and the last run has the outputs of all.
        """
        agents, spec = self.network.agents, self.group.spec
        hidden, states = zip(*(agent.step(inputs, memory) for agent in agents), strict=True)
        encoded = self._encode(hidden)
        tokens = tf.split(tf.zeros_like(encoded), spec.n_agents, axis=1)
        action = tf.zeros([dims(encoded)[0], 1, spec.mask_size])
        cache: Cache = {}
        outputs = {}
        for i in range(spec.n_agents):
            tokens[i] = self._transformer.decode(encoded[:, i : i + 1], action, cache)
            agent = next(agent for agent in agents if i in agent.group.agents)
            outputs[agent] = agent.head(tf.concat([tokens[j] for j in agent.group.agents], axis=1)[None], inputs)
            sample, _ = select(agent, outputs[agent], inputs)
            place = agent.group.agents.index(i)
            action = self._features(agent.group, sample[:, :, place : place + 1])[0]
        return [outputs[agent] for agent in agents], dict(zip(self._memory_sizes, states, strict=True))

    def run(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """As a `Critic`. Its memory is that of the agents' networks, as one row for each team."""
        teams = dims(inputs["first"])[1]
        hidden, states = [], []
        starts = tf.split(memory[self.name], list(self._memory_sizes.values()), axis=1)
        for agent, start in zip(self.network.agents, starts, strict=True):
            start = tf.reshape(start, [teams, *agent.memory_shapes[agent.name]])
            features, state = agent.run(inputs, {agent.name: start}, _all_if_any(wanted))
            hidden.append(features)
            states.append(tf.reshape(state, [teams, self._memory_sizes[agent.name]]))
        return _by_step(self._transformer.values(self._encode(hidden)), inputs), tf.concat(states, axis=1)

    def update_obs_stats(self, inputs: Tensors, mask: tf.Tensor) -> None:
        """It has no inputs but those of the agents' networks, which keep their own moments."""

    def _encode(self, hidden: Sequence[tf.Tensor]) -> tf.Tensor:
        return self._transformer.encode(_rows(merge(self.network.groups, hidden)))

    def _features(self, group: AgentGroup, sample: tf.Tensor) -> tf.Tensor:
        """`[T, B, n, mask_size]`. A team that has any continuous action stores all its samples as floats."""
        if isinstance(group.actions, DiscreteActions):
            sample = tf.cast(sample, tf.int32)
        return pad_to(group.actions.features(sample), self.group.spec.mask_size)


class AutoregressiveActor(NetworkActor):
    """Selects the agents' actions one after another. It needs the whole team's observations to do so."""

    def __init__(self, policy: JointPolicy, xla: bool) -> None:
        super().__init__(policy.network, SamplingSelector(policy.group.spec), xla)
        self._policy = policy

    def _outputs(
        self, select: Select, inputs: Tensors, memory: Tensors
    ) -> tuple[list[tf.Tensor], dict[str, tf.Tensor]]:
        return self._policy.step(select, inputs, memory)


def _all_if_any(wanted: tf.Tensor | None) -> tf.Tensor | None:
    """Every agent's token is read, so no row may be skipped. Unlike None, a full mask keeps a CPU's fast path."""
    return None if wanted is None else tf.ones_like(wanted)


def _rows(x: tf.Tensor) -> tf.Tensor:
    """From `[T, B, N, ...]` to `[T * B, N, ...]`."""
    return tf.reshape(x, [-1, *x.shape[2:]])


def _by_step(x: tf.Tensor, inputs: Tensors) -> tf.Tensor:
    return tf.reshape(x, [*dims(inputs["first"]), *x.shape[1:]])
