"""PQN's update (Gallici et al., 2025), with VDN's sum over the agents.

T is the rollout's length and B the environments. A minibatch has the whole rollouts of some environments.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.actor import network_inputs, one_step, split_memory
from mappo_tf.algorithms.base import Clock, check_finite
from mappo_tf.algorithms.common.losses import masked_mean
from mappo_tf.algorithms.common.state import LearnerState
from mappo_tf.algorithms.episodic.episodes import Outcomes, taken, td_targets
from mappo_tf.algorithms.episodic.learner import td_metrics, td_optimiser
from mappo_tf.algorithms.episodic.settings import TDConfig
from mappo_tf.algorithms.minibatches import Batch, MinibatchDriver
from mappo_tf.algorithms.pqn.settings import PQNConfig
from mappo_tf.algorithms.q.networks import ByPolicy, greedy
from mappo_tf.algorithms.setup import Setup
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.core.streams import generator
from mappo_tf.networks.agent import MultiAgentNetwork, Tensors
from mappo_tf.networks.parameters import Parameters


class Sequences(NamedTuple):
    """A rollout as `[T+1, B, ...]` arrays. The last row only bootstraps."""

    inputs: Arrays
    """What the networks read, and the `action`."""
    memory: Arrays
    """`[1, B, ...]`: the recurrent states with which the agents began."""
    outcomes: Outcomes


class PQNLearner(LearnerState):
    """Fits the sum of the agents' Q-values to Q(λ) returns, which come from the same forward pass.

    Eligibility traces are not cut where an agent explored. A dead agent's value of its no-op stays in the sum.
    """

    def __init__(
        self, network: MultiAgentNetwork, parameters: Parameters, config: PQNConfig, td: TDConfig, setup: Setup
    ) -> None:
        super().__init__()
        self.network = network
        self._config = config
        self._td = td
        self._setup = setup
        self.optimiser = td_optimiser(setup, td, {"team": parameters.under()})
        self.track(td.optimiser, self.optimiser.variables)
        self.driver = self.make_driver(self.train_step)
        self._compiled_best = tf.function(self._best_after_a_step, jit_compile=self.driver.xla, autograph=False)
        self._compiled_obs_stats = tf.function(network.update_obs_stats, jit_compile=self.driver.xla, autograph=False)

    def update(self, rollout: Rollout, clock: Clock) -> dict[str, float]:
        batch = self.to_sequences(rollout)
        metrics = self.train(self.driver, batch, clock)
        if self._setup.agents.inputs.normalise:
            self._compiled_obs_stats(batch.inputs, batch.inputs["alive"] & batch.outcomes.moves)
        return metrics

    def make_driver(self, train_step: Callable[[Batch, float], Tensors]) -> MinibatchDriver[Batch, float]:
        minibatches = min(self._config.minibatches, self._setup.envs)
        return MinibatchDriver(train_step, self._config.epochs, minibatches, self._setup.xla)

    def train(self, driver: MinibatchDriver[Batch, float], batch: Batch, clock: Clock) -> dict[str, float]:
        """All the gradient steps on one rollout. Returns metrics to log."""
        lr = self._td.lr * self._td.lr_decay.at(*clock)
        metrics = driver.run(batch, lr, generator(self._setup.seed, "minibatches", self.updates))
        self.updates += driver.steps_per_update
        return check_finite(metrics | {"learning_rate": lr})

    def train_step(self, batch: Sequences, lr: float) -> Tensors:
        with tf.GradientTape() as tape:
            loss, metrics = self.loss(batch)
        return {**metrics, "critic_grad_norm": self.optimiser.minimise(tape, loss, lr)}

    def loss(self, batch: Sequences) -> tuple[tf.Tensor, Tensors]:
        inputs, moves = batch.inputs, batch.outcomes.moves
        memory = {name: states[0] for name, states in batch.memory.items()}
        wanted = None if self.driver.xla else tf.ones_like(inputs["alive"])
        q_values = self.network.unroll(inputs, memory, wanted)

        q = self._team_value(q_values, [taken(group, inputs) for group in self.network.groups])
        best = self._best(q_values, inputs)
        error = q - td_targets(batch.outcomes, best, self._td.gamma, self._td.td_lambda)
        loss = masked_mean(tf.square(error), moves)
        return loss, {"td_loss": loss, **td_metrics(q, error, moves)}

    def to_sequences(self, rollout: Rollout) -> Sequences:
        """An aborted step is left out of the loss. The one before it bootstraps, as the rollout's last step does."""
        inputs = network_inputs(rollout.observation, rollout.first) | {"action": _with_last_row(rollout.action)}
        inputs |= {name: _with_last_row(rollout.extras[name], 0.5) for name in self.network.noise_shapes}
        previous_actions, memory = split_memory(self.network, rollout.memory)
        inputs |= previous_actions

        moves = _with_last_row(~rollout.aborted)
        reward = rollout.reward.mean(axis=2) + self._td.gamma * self._final_values(rollout)
        outcomes = Outcomes(
            moves=moves[..., None],
            reward=_with_last_row(reward)[..., None],
            terminated=_with_last_row(rollout.done, True)[..., None],
            truncated=_with_last_row(~rollout.done & ~moves[1:])[..., None],
        )
        return Sequences(inputs, {name: x[:1] for name, x in memory.items()}, outcomes)

    def _final_values(self, rollout: Rollout) -> np.ndarray:
        """`[T, B]`: where an episode was truncated, the value of its last observation, and elsewhere 0.

        The next row of the rollout already belongs to a new episode, so this is computed once, before the update.
        """
        values = np.zeros(rollout.truncated.shape, np.float32)
        if not rollout.truncated.any():
            return values
        following = rollout.next_observation
        for t in np.flatnonzero(rollout.truncated.any(axis=1)):
            would_act = rollout.observation.acting[t] & ~rollout.agent_terminated[t]
            inputs = network_inputs(following.take(t)._replace(acting=would_act), np.zeros_like(rollout.first[t]))
            memory = {name: x[t + 1] for name, x in rollout.memory.items()}
            values[t] = np.where(rollout.truncated[t], self._compiled_best(inputs, memory), 0)
        return values

    def _best_after_a_step(self, inputs: Tensors, memory: Tensors) -> tf.Tensor:
        inputs = one_step(inputs, memory)
        return self._best(self.network.step(inputs, memory)[0], inputs)[0, :, 0]

    def _best(self, q_values: ByPolicy, inputs: Tensors) -> tf.Tensor:
        """`[T, B, 1]`: the sum of the agents' highest legal values."""
        groups = self.network.groups
        return self._team_value(q_values, [greedy(group, q, inputs) for group, q in zip(groups, q_values, strict=True)])

    def _team_value(self, q_values: ByPolicy, samples: ByPolicy) -> tf.Tensor:
        """`[T, B, 1]`: the sum of the agents' values of these actions."""
        chosen = [
            tf.reduce_sum(q * group.actions.features(sample), axis=[2, 3])
            for group, q, sample in zip(self.network.groups, q_values, samples, strict=True)
        ]
        return tf.add_n(chosen)[..., None]


def _with_last_row(array: np.ndarray, value: float = 0) -> np.ndarray:
    """From `[T, ...]` to `[T+1, ...]`."""
    return np.concatenate([array, np.full_like(array[:1], value)])
