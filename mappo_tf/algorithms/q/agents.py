"""Agents that act on Q-values: one for each option of each part of an action."""

import tensorflow as tf

from mappo_tf.algorithms.off_policy.agents import Agents, Exploration
from mappo_tf.networks.actions import Choices
from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.layers import dims


class QAgents(Agents):
    """The network has an output for each option."""

    values_waiting = True

    @property
    def choices(self) -> Choices:
        assert isinstance(self.members.actions, Choices)
        return self.members.actions

    def act(
        self, steps: Tensors, memory: tf.Tensor, exploration: Exploration | None
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        values, after = self.network(self.local(steps), steps["first"], memory, self.local.turns(steps))
        return self._choose(values, steps, exploration), values, after

    def values(self, steps: Tensors) -> tf.Tensor:
        """`[T, B, n, options]`, for replayed episodes."""
        return self.replayed_outputs(steps)

    def legal(self, steps: Tensors) -> tf.Tensor:
        """An agent that is not acting has its first option only, which then stands for waiting."""
        action_mask = self.members.legal(steps)
        return tf.where(self.members.of(steps["acting"])[..., None], action_mask, self.choices.first_options)

    def _choose(self, values: tf.Tensor, steps: Tensors, exploration: Exploration | None) -> tf.Tensor:
        legal = self.legal(steps)
        greedy = self.choices.best(values, legal)
        return self._at_times_random(greedy, legal, exploration) if exploration else greedy


class ScoringAgents(QAgents):
    """The network is shown one option at a time, and has one output. Only the action taken advances its memory."""

    def act(
        self, steps: Tensors, memory: tf.Tensor, exploration: Exploration | None
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        local, first = self.local(steps), steps["first"]
        values = self._scores(local, tf.where(first[..., None, None], 0.0, memory[None]))
        sample = self._choose(values, steps, exploration)
        x = tf.concat([local, self.choices.features(sample)], axis=-1)
        return sample, values, self.network(x, first, memory, self.local.turns(steps))[1]

    def values(self, steps: Tensors) -> tf.Tensor:
        x = self.replayed_inputs(steps)
        _, memories = self.network.recorded(x, steps["first"], self.local.turns(steps))
        return self._scores(x[..., : self.local.size], memories)

    def replayed_inputs(self, steps: Tensors) -> tf.Tensor:
        return tf.concat([super().replayed_inputs(steps), self.choices.features(self.taken(steps))], axis=-1)

    def _scores(self, local: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        options = self.members.mask_size
        local, memory = (tf.tile(x[..., None, :], [1, 1, 1, options, 1]) for x in (local, memory))
        candidates = tf.eye(options, batch_shape=dims(local)[:3])
        return self.network.probe(tf.concat([local, candidates], axis=-1), memory)[..., 0]

    def _sizes(self) -> tuple[int, int]:
        return self.local.size + self.members.mask_size, 1
