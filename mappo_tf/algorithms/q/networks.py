"""A team's Q-networks, and the mixer that spans them."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from mappo_tf.algorithms.common import replicas
from mappo_tf.algorithms.episodic import episodes
from mappo_tf.algorithms.q.settings import QConfig
from mappo_tf.algorithms.q.target_cache import TargetCache
from mappo_tf.algorithms.setup import MakeMixer, Setup
from mappo_tf.envs import spaces
from mappo_tf.networks.actions import DiscreteActions
from mappo_tf.networks.agent import AgentGroup, AgentNetwork, MultiAgentNetwork, Tensors, merge, pad_to
from mappo_tf.networks.cpu import packing
from mappo_tf.networks.layers import dims
from mappo_tf.networks.parameters import Parameters

ByPolicy = Sequence[tf.Tensor]
"""A `[T, B, n, ...]` tensor for each policy."""


class TeamQ:
    """The agents' Q-values, and the value of a joint action. Without a mixer, each agent has a value of its own."""

    def __init__(
        self, parameters: Parameters, role: str, setup: Setup, config: QConfig, make_mixer: MakeMixer | None
    ) -> None:
        spec = setup.spec
        self._xla = setup.xla
        agent_class = ActionInputQNetwork if config.action_input else AgentNetwork
        # A Q-value also counts while its agent waits for its turn, so the agent must know whether it does.
        self.network = setup.network(parameters, role, agent_class, f"comm.{role}", sees_turn=True)

        self._parameters = parameters
        self._cache: TargetCache | None = None
        self._can_cache = not config.action_input and _is_batch_invariant(setup, self.network)

        parts = [spaces.action_parts(space) for space in spec.action_spaces]
        self._most_parts = max(parts)
        self._mixer_columns = [i * self._most_parts + part for i, count in enumerate(parts) for part in range(count)]
        """The mixer takes a value for each part of each agent's action. These are their padded columns."""
        name = f"{role}_mixer"
        self._state_encoder = setup.state_encoder(parameters, name) if setup.uses_state else None
        self._state_size = self._state_encoder.output_size if self._state_encoder else spec.state_size
        self.mixer = make_mixer(parameters, name, sum(parts), self._state_size) if make_mixer else None
        self.is_mixed = make_mixer is not None
        """Whether `value_of` gives the team's value."""

    def q_values(self, batch: Tensors) -> ByPolicy:
        """`[T, B, n, options]`."""
        return self._cache(batch) if self._cache else episodes.network_outputs(self.network, batch, self._xla)

    def cache_q_values(self) -> None:
        """For a target network: compute each episode only once between its updates, if that changes no result."""
        if self._can_cache:
            self._cache = TargetCache(self.network, self._parameters)

    def taken(self, batch: Tensors) -> ByPolicy:
        return [episodes.taken(group, batch) for group in self.network.groups]

    def greedy(self, q_values: ByPolicy, batch: Tensors) -> ByPolicy:
        return [greedy(group, q, batch) for group, q in zip(self.network.groups, q_values, strict=True)]

    def value_of(self, samples: ByPolicy, q_values: ByPolicy, batch: Tensors) -> tf.Tensor:
        """The team's `[T, B, 1]` value of a joint action or, without a mixer, each agent's: `[T, B, N]`.

        Dead agents are not masked. Their value of the one action that they have left is mixed in like any other.
        The values in the padding mean nothing.
        """
        q = self._own_values(samples, q_values)
        if self.mixer is None:
            return tf.reduce_sum(q, axis=-1)
        q = tf.reshape(q, [*dims(q)[:2], q.shape[2] * self._most_parts])
        if len(self._mixer_columns) < q.shape[2]:
            q = tf.gather(q, self._mixer_columns, axis=2)
        return self._mix(self.mixer, batch, q)

    def update_obs_stats(self, batch: Tensors) -> None:
        episodes.update_obs_stats(self.network, batch)
        if self._state_encoder:
            self._state_encoder.scaler.update(batch["state"], batch["valid"])

    def _own_values(self, samples: ByPolicy, q_values: ByPolicy) -> tf.Tensor:
        """`[T, B, N, parts]`: each agent's value of each part of its action, padded with zeros."""
        chosen = [
            pad_to(_discrete(group).pick(q, sample), self._most_parts)
            for group, q, sample in zip(self.network.groups, q_values, samples, strict=True)
        ]
        return merge(self.network.groups, chosen)

    def _mix(self, mixer: Callable[..., tf.Tensor], batch: Tensors, *inputs: tf.Tensor) -> tf.Tensor:
        """`[T, B, 1]`: `mixer(*inputs, state)` on the rows of `[T, B, width]` inputs. A CPU skips the padding."""
        length, lanes = dims(batch["valid"])
        *inputs_by_row, state = (tf.reshape(x, [length * lanes, x.shape[-1]]) for x in (*inputs, batch["state"]))
        if not self._state_encoder:
            values = mixer(*inputs_by_row, state)
        elif self._xla:
            values = mixer(*inputs_by_row, self._state_encoder(state))
        else:
            rows = tf.where(tf.reshape(episodes.without_padding(batch), [-1]))
            mixed = mixer(
                *(tf.gather_nd(x, rows) for x in inputs_by_row), self._state_encoder(tf.gather_nd(state, rows))
            )
            values = tf.scatter_nd(rows, mixed, tf.shape(state, tf.int64)[:1])
        return tf.reshape(values, [length, lanes, 1])


class ActionInputQNetwork(AgentNetwork):
    """A Q-network that is shown one candidate action at a time, and has one output.

    Its hidden features have an axis of options, `[T, B, n, options, width]`. Only the action that is taken advances its
    recurrent state, which therefore changes in `remember` and not in `step`.
    """

    has_plain_head = False

    def step(self, inputs: Tensors, memory: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        state = tf.where(inputs["first"][..., None, None], 0.0, memory[self.name][None])
        return self._try_every_option(self.features(inputs), state), memory[self.name]

    def unroll(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None) -> tf.Tensor:
        """For whole episodes, whose `action` is among the inputs."""
        x = self._with_action(inputs, episodes.taken(self.group, inputs))
        _, states = self.network.unroll_with_states(x, inputs["first"], self.turns(inputs))
        return self._try_every_option(x[..., : self.input_size], states)

    def head(self, hidden: tf.Tensor, inputs: Tensors) -> tf.Tensor:
        return self.network.head(hidden)[..., 0]

    def remember(self, inputs: Tensors, memory: Tensors, sample: tf.Tensor) -> Tensors:
        x = self._with_action(inputs, sample)
        _, state = self.network.unroll(x, inputs["first"], memory[self.name], self.turns(inputs))
        return {**super().remember(inputs, memory, sample), self.name: state}

    def update_obs_stats(self, inputs: Tensors, mask: tf.Tensor) -> None:
        x = self._with_action(inputs, episodes.taken(self.group, inputs))
        self.network.update_obs_stats(x, self.group.select(mask))

    def _with_action(self, inputs: Tensors, sample: tf.Tensor) -> tf.Tensor:
        return tf.concat([self.features(inputs), self.group.actions.features(sample)], axis=-1)

    def _try_every_option(self, features: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        options = self.group.mask_size
        features = tf.tile(features[..., None, :], [1, 1, 1, options, 1])
        state = tf.tile(state[..., None, :], [1, 1, 1, options, 1])
        candidates = tf.eye(options, batch_shape=dims(features)[:3])
        return self.network.step_from_states(tf.concat([features, candidates], axis=-1), state)

    def _network_sizes(self) -> tuple[int, int]:
        return self.input_size + self.group.mask_size, 1


def legal_options(group: AgentGroup, inputs: Tensors) -> tf.Tensor:
    """An agent that is not acting has its first option only, which then stands for waiting."""
    is_acting = group.select(inputs["acting"])[..., None]
    return tf.where(is_acting, group.action_mask(inputs), _discrete(group).first_options)


def greedy(group: AgentGroup, q_values: tf.Tensor, inputs: Tensors) -> tf.Tensor:
    return _discrete(group).best(q_values, legal_options(group, inputs))


def _is_batch_invariant(setup: Setup, network: MultiAgentNetwork) -> bool:
    """Whether the network gives an episode exactly the same outputs in any batch.

    The CPU's compiled loops do. The rounding of TensorFlow's matrix multiplications depends on the batch.
    """
    config = setup.agents
    has_pictures = any(config.network.pictures_in(group.observation_space) for group in network.groups)
    if setup.encoder or has_pictures or config.comm != "none":
        return False
    is_on_cpu = all(packing.is_possible(x) for weights in network.weights.values() for x in weights.values())
    return is_on_cpu and not setup.xla and not replicas.are_several()


def _discrete(group: AgentGroup) -> DiscreteActions:
    assert isinstance(group.actions, DiscreteActions)
    return group.actions
