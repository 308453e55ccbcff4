"""PPO's update: advantages once for each rollout, then epochs of minibatches of chunks."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms import losses, replicas, returns
from mappo_tf.algorithms.base import Clock, check_finite
from mappo_tf.algorithms.compiled import Compiled
from mappo_tf.algorithms.learner_state import LearnerState
from mappo_tf.algorithms.normaliser import ValueNormaliser
from mappo_tf.algorithms.optimiser import Adam, descend
from mappo_tf.algorithms.ppo.model import ActorCritic, Team
from mappo_tf.buffers.rollout import Arrays, Rollout, to_chunks
from mappo_tf.config.settings import Config
from mappo_tf.core.state import nest
from mappo_tf.core.streams import generator
from mappo_tf.envs.base import Observation
from mappo_tf.networks.heads import Distribution
from mappo_tf.networks.inputs import Tensors, one_step
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import join


class PpoLearner(LearnerState):
    def __init__(self, team: Team, parameters: Parameters, config: Config, xla: bool) -> None:
        self._team, self._members = team, team.actors.members
        self._models = models = team.models
        self._config, self._ppo = config, config.ppo
        self._normalisers = {model.name: ValueNormaliser(model.name, config.ppo.value_norm) for model in models}
        self._of_actors, self._of_critics = (
            [Adam(name, parameters.under(name), config.ppo.max_grad_norm, config.ppo.weight_decay) for name in names]
            for names in (team.actors.names, [model.critic_name for model in models])
        )
        self._variables: dict[str, tf.Variable] = {}
        for optimiser in (*self._of_actors, *self._of_critics):
            self._variables |= nest("adam", optimiser.variables)
        for normaliser in self._normalisers.values():
            self._variables |= nest("value_norm", normaliser.variables)
        self._entropy_weight = tf.Variable(config.ppo.entropy, dtype=tf.float32)
        self._values = Compiled(self._value_step, xla, brief=True)
        self._train = Compiled(partial(replicas.on_each, self._train_step), xla and not replicas.are_several())
        self._adapt = tf.function(self._adapt_step, jit_compile=xla, autograph=False)
        self.updates = 0

    def update(self, rollout: Rollout, clock: Clock) -> dict[str, float]:
        ppo = self._ppo
        targets = self.targets(rollout)
        steps, memory = tf.nest.map_structure(tf.constant, self.chunks(rollout, targets))
        began = Clock(clock.steps - self._config.rollout_steps, clock.episodes - len(rollout.episodes))
        self._entropy_weight.assign(ppo.entropy_schedule.at(*began))
        decay = ppo.lr_decay.at(*began)
        rates = tf.constant([decay * ppo.lr, decay * (ppo.critic_lr or ppo.lr)])

        random = generator(self._config.seed, "minibatches", self.updates)
        n_chunks = steps["first"].shape[1]
        shape = ppo.minibatches, -(-n_chunks // ppo.minibatches)  # with turns they may not divide, and a few repeat
        figures = [
            self._train(steps, memory, {"chunks": chunks, "rates": rates})[0]
            for _ in range(ppo.epochs)
            for chunks in np.resize(random.permutation(n_chunks), shape)
        ]
        self.updates += len(figures)
        if self._config.inputs.normalise:  # only now, so that the update saw its inputs as the actor did
            self._adapt(steps)

        mask, target = targets["critic_mask"], targets["return"]
        return {
            **check_finite({name: float(np.mean([each[name] for each in figures])) for name in sorted(figures[0])}),
            "explained_variance": returns.explained_variance(targets["estimate"][mask], target[mask]),
            "learning_rate": decay * ppo.lr,
        }

    def targets(self, rollout: Rollout) -> Arrays:
        """What the update aims for, and which entries count. All are `[T, B, N]`."""
        value = self._denormalise(rollout.extras["value"])
        next_value = self._next_values(rollout, value)
        advantage, valid = returns.gae(
            rollout.reward,
            value,
            next_value,
            acting=rollout.observation.acting,
            terminated=rollout.agent_terminated | rollout.terminated[..., None],
            truncated=rollout.agent_truncated | rollout.truncated[..., None],
            aborted=np.broadcast_to(rollout.aborted[..., None], value.shape),
            gamma=self._ppo.gamma,
            gae_lambda=self._ppo.gae_lambda,
        )
        actor_mask = valid & rollout.observation.alive[:-1]
        standardised = np.empty_like(advantage)
        for members in self._members:
            theirs = np.s_[..., members.agents]
            standardised[theirs] = returns.standardise(advantage[theirs], actor_mask[theirs])
        return {
            "estimate": value,
            "return": value + advantage,
            "advantage": standardised,
            "actor_mask": actor_mask,
            "critic_mask": actor_mask if self._ppo.mask_dead_values else valid,
        }

    def chunks(self, rollout: Rollout, targets: Arrays) -> tuple[Arrays, Arrays]:
        """`[L, C, ...]` steps, and the `[C, ...]` memory with which the actor began each chunk."""
        length = self._config.chunk_length
        inputs = self._models[0].inputs_from(rollout.observation)
        inputs |= {name: rollout.memory[name] for model in self._models for name in model.local.memory_shapes}
        steps = {name: array[:-1] for name, array in {**inputs, "first": rollout.first}.items()}
        steps |= targets | rollout.extras
        memory = {name: to_chunks(array[:-1:length], 1)[0] for name, array in rollout.memory.items()}
        return {name: to_chunks(array, length) for name, array in steps.items()}, memory

    def actor_loss(self, steps: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors]:
        """Summed over policies, since messages carry gradients from one to another."""
        policies, _ = self._team.policies(steps, memory, wanted=steps["alive"] & steps["acting"])
        return _summed([self._surrogate(*pair, steps) for pair in zip(self._models, policies, strict=True)])

    def critic_loss(self, steps: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors]:
        return _summed([self._value_loss(model, steps, memory) for model in self._models])

    def _surrogate(self, model: ActorCritic, policy: Distribution, steps: Tensors) -> tuple[tf.Tensor, Tensors]:
        old_log_prob, advantage, mask = (
            model.members.of(steps[name]) for name in ("log_prob", "advantage", "actor_mask")
        )
        log_ratio = tf.where(mask, policy.log_prob(model.members.unpadded(steps["sample"])) - old_log_prob, 0.0)
        ratio = tf.exp(log_ratio)
        surrogate = losses.masked_mean(losses.clipped_surrogate(ratio, advantage, self._ppo.clip), mask)
        entropy = losses.masked_mean(policy.entropy(), mask)
        return surrogate - self._entropy_weight * entropy, {
            "actor_loss": surrogate,
            "entropy": entropy,
            "kl": losses.masked_mean(ratio - 1 - log_ratio, mask),
            "clip_fraction": losses.masked_mean(tf.cast(tf.abs(ratio - 1) > self._ppo.clip, tf.float32), mask),
        }

    def _value_loss(self, model: ActorCritic, steps: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors]:
        old_value, target, mask = (model.members.of(steps[name]) for name in ("value", "return", "critic_mask"))
        value, _ = model.value(steps, memory, wanted=mask)
        target = self._normalisers[model.name].normalise(target)
        clip = self._ppo.clip if self._ppo.value_clip else None
        loss = losses.masked_mean(losses.value_loss(value, old_value, target, clip, self._ppo.huber_delta), mask)
        return loss, {"critic_loss": loss}

    def _train_step(self, steps: Tensors, memory: Tensors, this: Tensors) -> tuple[Tensors]:
        """One gradient step of every network on the `chunks` that `this` names, at its `rates`."""
        chunks, rates = this["chunks"][replicas.share()], this["rates"]
        steps = {name: tf.gather(tensor, chunks, axis=1) for name, tensor in steps.items()}
        memory = {name: tf.gather(tensor, chunks) for name, tensor in memory.items()}
        figures: dict[str, tf.Tensor] = {}
        for model in self._models:
            self._normalisers[model.name].update(*(model.members.of(steps[name]) for name in ("return", "critic_mask")))
        for role, loss_of, optimisers, rate in (
            ("actor", self.actor_loss, self._of_actors, rates[0]),
            ("critic", self.critic_loss, self._of_critics, rates[1]),
        ):
            with tf.GradientTape() as tape:
                loss, parts = loss_of(steps, memory)
            figures |= {**parts, f"{role}_grad_norm": descend(optimisers, tape, loss, rate)}
        return (figures,)

    def _adapt_step(self, steps: Tensors) -> None:
        for model in self._models:
            model.adapt_to(steps)

    def _next_values(self, rollout: Rollout, value: np.ndarray) -> np.ndarray:
        """The value of what each step led to. The actor has seen all but the ends of the rollout and of truncations."""
        memory = {name: array[-1] for name, array in rollout.memory.items()}
        next_value = np.concatenate([value[1:], self._value_of(rollout.observation.take(-1), memory)])
        t, b = np.nonzero(rollout.truncated)
        final = rollout.final.take(rollout.truncated[rollout.done])
        batch = value.shape[1]
        for start in range(0, len(t), batch):
            rows = np.arange(start, start + batch) % len(t)  # filled up to one size, so that nothing is traced again
            memory = {name: array[t[rows] + 1, b[rows]] for name, array in rollout.memory.items()}
            next_value[t[rows], b[rows]] = self._value_of(final.take(rows), memory)[0]
        return next_value

    def _value_of(self, observation: Observation, memory: Arrays) -> np.ndarray:
        """`[1, B, N]` values of observations that continue the episodes in `memory`."""
        inputs = {**self._models[0].inputs_from(observation), "first": np.zeros(len(observation.obs), bool)}
        return self._denormalise(*self._values(inputs, memory))

    def _value_step(self, inputs: Tensors, memory: Tensors) -> tuple[tf.Tensor]:
        steps = one_step(inputs, memory)
        return (join(self._members, [model.value(steps, memory)[0] for model in self._models]),)

    def _denormalise(self, value: np.ndarray) -> np.ndarray:
        parts = [self._normalisers[model.name].denormalise(model.members.of(value)) for model in self._models]
        return join(self._members, parts).numpy()


def _summed(results: Sequence[tuple[tf.Tensor, Tensors]]) -> tuple[tf.Tensor, Tensors]:
    """The sum of the policies' losses, and the means of their figures."""
    each_loss, figures = zip(*results, strict=True)
    return tf.add_n(each_loss), {name: tf.reduce_mean([each[name] for each in figures]) for name in figures[0]}
