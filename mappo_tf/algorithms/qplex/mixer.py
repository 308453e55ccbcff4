"""QPLEX's duplex dueling mixer (Wang et al., 2021). The update is that of `q.learner`."""

import tensorflow as tf

from mappo_tf.algorithms.q.networks import ByPolicy, TeamQ
from mappo_tf.algorithms.q.settings import QConfig
from mappo_tf.algorithms.qplex.settings import QPLEXConfig
from mappo_tf.algorithms.setup import Setup
from mappo_tf.networks.agent import Tensors
from mappo_tf.networks.layers import MLP, dims
from mappo_tf.networks.parameters import Parameters

TINY = 1e-10
"""Keeps the weights above 0, so that the best joint action is made of each agent's best action."""


def duplex_dueling(q: tf.Tensor, best_q: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """Q_tot = Σ Qᵢ + Σ (λᵢ − 1) Aᵢ, where Aᵢ = Qᵢ − max Qᵢ ≤ 0. All three are `[..., N]`, and λ is the `weight`.

    That equals Σ max Qᵢ + Σ λᵢ Aᵢ. But no gradient flows through A, so the agents learn from the first sum alone.
    """
    return tf.reduce_sum(q + (weight - 1) * tf.stop_gradient(q - best_q), axis=-1)


class DuplexMixer:
    """Qᵢ = |wᵢ(s)| qᵢ + bᵢ(s), and λᵢ = Σₖ |keyₖ(s)| σ(gₖᵢ(s)) σ(hₖᵢ(s, a)), where a is the joint action."""

    def __init__(
        self, parameters: Parameters, name: str, agents: int, state_size: int, action_size: int, config: QPLEXConfig
    ) -> None:
        def network(role: str, inputs: int, outputs: int) -> MLP:
            return MLP(parameters, f"{name}/{role}", [inputs, config.width, outputs])

        self._scale = network("w", state_size, agents)
        self._shift = network("b", state_size, agents)
        self._kernels = [
            (
                network(f"key{k}", state_size, 1),
                network(f"agents{k}", state_size, agents),
                network(f"actions{k}", state_size + action_size, agents),
            )
            for k in range(config.kernels)
        ]

    def __call__(self, q: tf.Tensor, best_q: tf.Tensor, action: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """`[rows]`, from each agent's value of its action and of its best one, and the joint action's one-hots."""
        scale, shift = tf.abs(self._scale(state)) + TINY, self._shift(state)
        state_and_action = tf.concat([state, action], axis=1)
        terms = [
            (tf.abs(key(state)) + TINY) * tf.sigmoid(of_agents(state)) * tf.sigmoid(of_actions(state_and_action))
            for key, of_agents, of_actions in self._kernels
        ]
        return duplex_dueling(scale * q + shift, scale * best_q + shift, tf.add_n(terms))


class DuplexTeamQ(TeamQ):
    """A team's Q-networks under that mixer, which also needs the joint action and each agent's best legal value."""

    def __init__(self, parameters: Parameters, setup: Setup, q: QConfig, config: QPLEXConfig) -> None:
        super().__init__(parameters, "q", setup, q, make_mixer=None)
        action_size = sum(len(group) * group.mask_size for group in self.network.groups)
        self.duplex = DuplexMixer(parameters, "q_mixer", setup.spec.n_agents, self._state_size, action_size, config)
        self.is_mixed = True

    def value_of(self, samples: ByPolicy, q_values: ByPolicy, batch: Tensors) -> tf.Tensor:
        """The team's `[T, B, 1]` value. An agent's own is the sum over the parts of its action."""
        q = super().value_of(samples, q_values, batch)
        best_q = super().value_of(self.greedy(q_values, batch), q_values, batch)
        one_hots = [
            tf.reshape(group.actions.features(sample), [*dims(q)[:2], len(group) * group.mask_size])
            for group, sample in zip(self.network.groups, samples, strict=True)
        ]
        return self._mix(self.duplex, batch, q, best_q, tf.concat(one_hots, axis=2))
