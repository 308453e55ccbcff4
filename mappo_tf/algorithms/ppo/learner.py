"""PPO's update. Each policy has its own actor and critic, so the losses loop over policies. By default there is one."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Clock
from mappo_tf.algorithms.common import replicas
from mappo_tf.algorithms.common.losses import (
    clipped_surrogate,
    masked_mean,
    masked_means,
    mean_of_each,
    value_loss,
)
from mappo_tf.algorithms.common.optimiser import Adam, Muon, Optimiser, Weights
from mappo_tf.algorithms.common.state import LearnerState
from mappo_tf.algorithms.minibatches import MinibatchDriver
from mappo_tf.algorithms.parts.auxiliary import Auxiliaries, metrics_to_log
from mappo_tf.algorithms.ppo.chunks import Chunker
from mappo_tf.algorithms.ppo.settings import PPOConfig
from mappo_tf.algorithms.ppo.values import RolloutValues
from mappo_tf.algorithms.setup import Setup
from mappo_tf.buffers.pixels import CompactObservations
from mappo_tf.buffers.rollout import Rollout
from mappo_tf.core.streams import generator
from mappo_tf.networks.agent import AgentGroup, AgentNetwork, Critic, MultiAgentNetwork, Tensors, merge
from mappo_tf.networks.distributions import Categorical, Gaussian, Mixed
from mappo_tf.networks.inputs import expand_rows
from mappo_tf.networks.layers import filled
from mappo_tf.networks.parameters import Parameters

MOST_IMPORTANCE = 2.0
"""The largest importance weight of a move that an older policy made. Truncating there bounds the variance."""


class Batch(NamedTuple):
    """A rollout cut into C chunks of L steps, or a minibatch of those chunks. Tensors are `[L, C, N]` unless noted."""

    inputs: dict[str, tf.Tensor]
    """`[L, C, ...]`: what the networks read, as `networks.agent` lists it, and what any auxiliary does."""
    memory: dict[str, tf.Tensor]
    """`[1, C, ...]`: the recurrent states with which the actor and the critic began each chunk."""
    sample: tf.Tensor
    """`[L, C, N, ...]`: the action as it was sampled."""
    old_log_prob: tf.Tensor
    old_value: tf.Tensor
    """The critic's output, which is normalised."""
    advantage: tf.Tensor
    returns: tf.Tensor
    """In units of the reward."""
    actor_mask: tf.Tensor
    critic_mask: tf.Tensor

    @property
    def initial_memory(self) -> dict[str, tf.Tensor]:
        return {name: states[0] for name, states in self.memory.items()}

    @property
    def choosing(self) -> tf.Tensor:
        """True where a living agent chose an action."""
        return self.inputs["alive"] & self.inputs["acting"]


class Hyperparameters(NamedTuple):
    """The values that follow a schedule. Inside a gradient step they are scalar tensors."""

    actor_lr: float
    critic_lr: float
    entropy_weight: float


Policy = Categorical | Gaussian | Mixed


class AdvantageLearner(LearnerState):
    """What PPO shares with its relatives: batches, schedules and losses. A subclass gives the steps, as `train`."""

    def __init__(
        self,
        actor: MultiAgentNetwork,
        critics: Sequence[Critic],
        auxiliary: Auxiliaries,
        config: PPOConfig,
        setup: Setup,
        chunk_length: int,
    ) -> None:
        """Each agent has its value from one of the `critics`."""
        super().__init__()
        self.actor = actor
        self.critics = critics
        self._auxiliary = auxiliary
        self._config = config
        self._setup = setup
        self.takes_compact_rows = setup.agents.network.pictures
        self._compact = CompactObservations(setup.spec).fields if self.takes_compact_rows else {}
        self.xla = setup.xla and not auxiliary.calls_python and not replicas.are_several()

        self.track_state("auxiliary", auxiliary)
        self.value_norms = setup.shared(
            "value norms", lambda: {critic.group.policy: ValueNorm(config.value_norm) for critic in critics}
        )
        self.track("value_norm", {f"{policy}/moments": norm.moments for policy, norm in self.value_norms.items()})
        denormalisers = [norm.denormalise for norm in self.value_norms.values()]
        self.values = RolloutValues(critics, denormalisers, self._expanded, self.xla)
        self.track_state("critic_memory", self.values)
        self.chunker = Chunker(actor, self.values, auxiliary, self._expanded, config, chunk_length)
        self._compiled_obs_stats = tf.function(self._update_obs_stats, jit_compile=self.xla, autograph=False)
        self._compiled_correction = tf.function(self._correction, jit_compile=self.xla, autograph=False)

    def update(self, rollout: Rollout, clock: Clock) -> dict[str, float]:
        self._auxiliary.set_step(clock.steps)
        batch, metrics = self.to_batch(rollout)
        # Schedules are read where the rollout began, so that the first update has the initial values.
        began = Clock(clock.steps - self._setup.envs * self._setup.rollout, clock.episodes - len(rollout.episodes))
        hyperparameters = self.hyperparameters(began)

        metrics |= self.train(batch, hyperparameters)
        self.updates += self._config.epochs * self._config.minibatches
        if self._setup.agents.inputs.normalise:  # after the update, so that it scales its inputs as the actor did
            for piece in self._in_pieces(batch):
                self._compiled_obs_stats(piece.inputs, piece.actor_mask)
        return metrics_to_log(metrics | {"learning_rate": hyperparameters.actor_lr})

    def train(self, batch: Batch, hyperparameters: Hyperparameters) -> dict[str, float]:
        """All the gradient steps on one rollout. Returns metrics to log."""
        raise NotImplementedError

    def policies(self, batch: Batch) -> list[Policy]:
        """Each policy's distribution under the current weights. It is valid only where `batch.choosing`."""
        all_outputs = self.actor.unroll(batch.inputs, batch.initial_memory, self._unless_xla(batch.choosing))
        return [policy_of(agent, x, batch) for agent, x in zip(self.actor.agents, all_outputs, strict=True)]

    def make_optimiser(self, networks: Mapping[str, Weights]) -> Optimiser:
        """The optimiser that `ppo.optimiser` names, shared by all maps. Its state is saved."""
        config = self._config
        kind = Muon if config.optimiser == "muon" else Adam
        optimiser = self._setup.shared(
            ("optimiser", *networks), lambda: kind(networks, config.max_grad_norm, config.weight_decay)
        )
        self.track("adam", optimiser.variables)  # checkpoints use this prefix for Muon too
        return optimiser

    def make_driver(
        self, train_step: Callable[[Batch, Hyperparameters], Tensors]
    ) -> MinibatchDriver[Batch, Hyperparameters]:
        def step(batch: Batch, hyperparameters: Hyperparameters) -> Tensors:
            return train_step(batch._replace(inputs=self._expanded(batch.inputs)), hyperparameters)

        return MinibatchDriver(step, self._config.epochs, self._config.minibatches, self.xla)

    def minibatch_stream(self) -> np.random.Generator:
        """The random generator that shuffles this update's minibatches."""
        return generator(self._setup.seed, "minibatches", self.updates)

    def to_batch(self, rollout: Rollout) -> tuple[Batch, dict[str, float]]:
        """The next rollout, with its values and advantages. Also returns metrics of these steps."""
        fields, metrics = self.chunker(rollout)
        batch = Batch(**fields)
        return self._corrected_for_lag(batch) if self._setup.lag else batch, metrics

    def hyperparameters(self, clock: Clock) -> Hyperparameters:
        config = self._config
        decay = config.lr_decay.at(*clock)
        return Hyperparameters(
            actor_lr=decay * config.lr,
            critic_lr=decay * (config.critic_lr or config.lr),
            entropy_weight=float(config.entropy_schedule.at(*clock)),
        )

    def update_value_norms(self, batch: Batch) -> None:
        for critic in self.critics:
            group = critic.group
            self.value_norms[group.policy].update(group.select(batch.returns), group.select(batch.critic_mask))

    def policy_loss(
        self, group: AgentGroup, policy: Policy, batch: Batch, entropy_weight: float
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """The clipped surrogate less the entropy bonus, for the agents of one policy. Also returns metrics."""
        clip = self._config.clip
        log_ratio = log_ratio_of(group, policy, batch)
        ratio = tf.exp(log_ratio)
        terms = {
            "actor_loss": clipped_surrogate(ratio, group.select(batch.advantage), clip),
            "entropy": policy.entropy(),
            "kl": tf.stop_gradient(ratio - 1 - log_ratio),
            "clip_fraction": tf.cast(tf.abs(ratio - 1) > clip, tf.float32),
        }
        means = dict(zip(terms, masked_means(list(terms.values()), group.select(batch.actor_mask)), strict=True))
        return means["actor_loss"] - entropy_weight * means["entropy"], means

    def critic_loss(self, batch: Batch) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """The `value_loss`, summed over the critics."""
        losses = []
        for critic in self.critics:
            value, _ = critic.run(batch.inputs, batch.initial_memory, self._unless_xla(batch.critic_mask))
            losses.append(self.value_loss(critic.group, value, batch))
        return tf.add_n(losses), {"critic_loss": tf.reduce_mean(losses)}

    def value_loss(self, group: AgentGroup, value: tf.Tensor, batch: Batch) -> tf.Tensor:
        """The clipped Huber loss on normalised returns, for the values of a critic's agents."""
        clip = self._config.clip if self._config.value_clip else None
        target = self.value_norms[group.policy].normalise(group.select(batch.returns))
        error = value_loss(value, group.select(batch.old_value), target, clip, self._config.huber_delta)
        return masked_mean(error, group.select(batch.critic_mask))

    def _unless_xla(self, wanted: tf.Tensor) -> tf.Tensor | None:
        """A CPU skips the rows that no loss reads. XLA needs fixed shapes, and so computes them all."""
        return None if self.xla else wanted

    def _corrected_for_lag(self, batch: Batch) -> Batch:
        """Decoupled PPO (Hilton et al., 2022), for a rollout that was collected with older weights.

        Clipping against the policy that acted would undo the updates since. So the ratio is to the current policy, and
        the advantage is weighted by that policy's ratio to the one that acted.
        """
        log_prob, advantage = zip(*map(self._compiled_correction, self._in_pieces(batch)), strict=True)
        return batch._replace(old_log_prob=tf.concat(log_prob, axis=1), advantage=tf.concat(advantage, axis=1))

    def _correction(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        groups = self.actor.groups
        policies = self.policies(batch._replace(inputs=self._expanded(batch.inputs)))
        samples = [group.select_action(batch.sample) for group in groups]
        log_prob = merge(groups, [policy.log_prob(x) for policy, x in zip(policies, samples, strict=True)])
        weight = tf.minimum(tf.exp(log_prob - batch.old_log_prob), MOST_IMPORTANCE)
        return log_prob, filled(batch.actor_mask, weight * batch.advantage, 0.0)

    def _expanded(self, inputs: Tensors) -> dict[str, tf.Tensor]:
        """Pictures stay uint8 until the moment when a network needs them."""
        expanded = dict(inputs)
        for field, rows in self._compact.items():
            for name in inputs.keys() & {field, f"next_{field}"}:
                if inputs[name].dtype == tf.uint8:  # a user's buffer hands over float32
                    expanded[name] = expand_rows(inputs[name], rows.spans)
        return expanded

    def _in_pieces(self, batch: Batch) -> Iterator[Batch]:
        """A batch with pictures goes in pieces, as all of it in float32 would take more memory than the update."""
        if not self._compact:
            yield batch
            return
        chunks = batch.actor_mask.shape[1]
        size = math.ceil(chunks / self._config.minibatches)
        for begin in range(0, chunks, size):
            piece = slice(begin, begin + size)
            yield tf.nest.map_structure(lambda x, piece=piece: x[:, piece], batch)

    def _update_obs_stats(self, inputs: Tensors, mask: tf.Tensor) -> None:
        inputs = self._expanded(inputs)
        self.actor.update_obs_stats(inputs, mask)
        for critic in self.critics:
            critic.update_obs_stats(inputs, mask)


class PPOLearner(AdvantageLearner):
    """Proximal policy optimisation (Schulman et al., 2017), as MAPPO uses it for a team (Yu et al., 2022)."""

    def __init__(
        self,
        actor: MultiAgentNetwork,
        critics: Sequence[Critic],
        auxiliary: Auxiliaries,
        parameters: Parameters,
        config: PPOConfig,
        setup: Setup,
        chunk_length: int,
    ) -> None:
        super().__init__(actor, critics, auxiliary, config, setup, chunk_length)
        self.actor_optimiser = self.make_optimiser(auxiliary.join(actor.weights))
        self.critic_optimiser = self.make_optimiser({critic.name: parameters.under(critic.name) for critic in critics})
        self.driver = self.make_driver(self.train_step)

    def train(self, batch: Batch, hyperparameters: Hyperparameters) -> dict[str, float]:
        return self.driver.run(batch, hyperparameters, self.minibatch_stream())

    def train_step(self, batch: Batch, hyperparameters: Hyperparameters) -> Tensors:
        """One gradient step of the actor and the critic on a minibatch."""
        self.update_value_norms(batch)

        with tf.GradientTape() as tape:
            loss, metrics = self.actor_loss(batch, hyperparameters.entropy_weight)
        metrics["actor_grad_norm"] = self.actor_optimiser.minimise(tape, loss, hyperparameters.actor_lr)

        with tf.GradientTape() as tape:
            loss, critic_metrics = self.critic_loss(batch)
        metrics["critic_grad_norm"] = self.critic_optimiser.minimise(tape, loss, hyperparameters.critic_lr)
        return metrics | critic_metrics

    def actor_loss(self, batch: Batch, entropy_weight: float) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """The `policy_loss` and any auxiliary's. It is summed over policies, since messages connect them."""
        losses = []
        auxiliary_metrics: Tensors = {}
        if self._auxiliary.has_loss:
            hidden = self.actor.hidden(batch.inputs, batch.initial_memory, self._unless_xla(batch.choosing))
            all_outputs = self.actor.outputs(hidden, batch.inputs)
            policies = [policy_of(agent, x, batch) for agent, x in zip(self.actor.agents, all_outputs, strict=True)]
            auxiliary_outputs = self._auxiliary.outputs(hidden, all_outputs, batch.choosing)
            loss, auxiliary_metrics = self._auxiliary.loss(batch.inputs | batch._asdict(), auxiliary_outputs)
            losses.append(loss)
        else:
            policies = self.policies(batch)

        metrics = []
        for group, policy in zip(self.actor.groups, policies, strict=True):
            loss, of_policy = self.policy_loss(group, policy, batch, entropy_weight)
            losses.append(loss)
            metrics.append(of_policy)
        return tf.add_n(losses), {**mean_of_each(metrics), **auxiliary_metrics}


def policy_of(agent: AgentNetwork, outputs: tf.Tensor, batch: Batch) -> Policy:
    policy = agent.distribution(outputs, batch.inputs)
    assert isinstance(policy, Policy)
    return policy


def log_ratio_of(group: AgentGroup, policy: Policy, batch: Batch) -> tf.Tensor:
    """`[L, C, n]`: log π(a) / π_old(a), and 0 where an agent made no move that counts."""
    log_prob = policy.log_prob(group.select_action(batch.sample))
    return filled(group.select(batch.actor_mask), log_prob - group.select(batch.old_log_prob), 0.0)


class ValueNorm:
    """Value normalisation (Yu et al., 2022): the critic predicts v, and the value is σ v + μ.

    μ and σ are debiased running moments of the returns. They are kept in float64, as a minibatch moves them by 1e-5.
    """

    DECAY = 0.99999
    MIN_VARIANCE = 0.01

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self.moments = tf.Variable(tf.zeros(3, tf.float64))  # the running means of 1, R and R²

    def update(self, returns: tf.Tensor, mask: tf.Tensor) -> None:
        if self._enabled:
            means = tf.stack(masked_means([tf.ones_like(returns), returns, tf.square(returns)], mask))
            self.moments.assign(self.DECAY * self.moments + (1 - self.DECAY) * tf.cast(means, tf.float64))

    def normalise(self, value: tf.Tensor) -> tf.Tensor:
        mean, std = self.mean_and_std()
        return (value - mean) / std

    def denormalise(self, value: tf.Tensor) -> tf.Tensor:
        mean, std = self.mean_and_std()
        return value * std + mean

    def mean_and_std(self) -> tuple[tf.Tensor, tf.Tensor]:
        if not self._enabled:
            return tf.constant(0.0), tf.constant(1.0)
        _, mean, mean_square = tf.unstack(self.moments / tf.maximum(self.moments[0], 1 - self.DECAY))
        std = tf.sqrt(tf.maximum(mean_square - tf.square(mean), self.MIN_VARIANCE))
        return tf.cast(mean, tf.float32), tf.cast(std, tf.float32)
