"""The critics' estimates for a rollout. Agents act without them, so they are computed once, before the update."""

import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.core.state import State
from mappo_tf.networks.agent import Critic, Tensors, merge
from mappo_tf.networks.layers import dims


class Values(NamedTuple):
    """The critics' outputs for a rollout."""

    normalised: np.ndarray
    """`[T, B, N]`: the normalised values."""
    value: np.ndarray
    """The same in units of the reward."""
    next_value: np.ndarray
    """The value of the next observation. After a truncation, that is the episode's final observation."""
    memory: Tensors
    """`[1, C, ...]`: their memory at the start of each chunk."""


class RolloutValues:
    """Runs the critics over one rollout after another, and carries their memory from each to the next."""

    def __init__(
        self,
        critics: Sequence[Critic],
        denormalisers: Sequence[Callable[[tf.Tensor], tf.Tensor]],
        expand: Callable[[Tensors], Tensors],
        xla: bool,
    ) -> None:
        """There is a denormaliser for each critic. `expand` turns stored inputs into those that a network reads."""
        self.critics = critics
        self._denormalisers = denormalisers
        self._expand = expand
        self._xla = xla
        self._memory: Tensors = {}
        self._latest: Callable[[], Rollout | None] = lambda: None
        self._memory_before_latest: Tensors = {}
        self.of_chunks = tf.function(self._of_chunks, jit_compile=xla, autograph=False)
        self.of_endings = tf.function(lambda *arguments: self._unroll(*arguments)[0], jit_compile=xla, autograph=False)

    def advance(self, rollout: Rollout, inputs: Arrays, chunks: Tensors) -> Values:
        """`inputs` are the networks' for `[T+1, B]` steps, and `chunks` the first T as `to_chunks` cuts them."""
        memory = self._memory_before(rollout)
        last = {name: tf.constant(array[-1:]) for name, array in inputs.items()}
        # `TurnBuffer` repeats an open move at the start of the next rollout, so here it must not advance the memory.
        advances = tf.constant(rollout.observation.acting[:-1] & ~rollout.open_moves)
        stacked, starts, self._memory = self.of_chunks({name: chunks[name] for name in last}, advances, last, memory)
        normalised, value = stacked.numpy()
        next_value = value[1:].copy()
        if rollout.truncated.any():
            next_value[rollout.truncated] = self._final_values(rollout, inputs, starts, len(chunks["first"]))
        return Values(normalised[:-1], value[:-1], next_value, starts)

    def get_state(self) -> State:
        return {name: memory.numpy() for name, memory in self._memory.items()}

    def set_state(self, state: State) -> None:
        self._memory = {name: tf.constant(memory) for name, memory in state.items()}

    def _memory_before(self, rollout: Rollout) -> Tensors:
        """The memory at the rollout's start. A user's buffer may yield it again, or change the number of envs."""
        if self._latest() is rollout:
            return self._memory_before_latest
        envs = rollout.first.shape[1]
        memory = self._memory
        if not memory or any(x.shape[0] != envs for x in memory.values()):
            shapes = {name: shape for critic in self.critics for name, shape in critic.memory_shapes.items()}
            memory = {name: tf.zeros([envs, *shape]) for name, shape in shapes.items()}
        self._latest, self._memory_before_latest = weakref.ref(rollout), memory
        return memory

    def _of_chunks(
        self, chunks: Tensors, advances: tf.Tensor, last: Tensors, memory: Tensors
    ) -> tuple[tf.Tensor, Tensors, Tensors]:
        """The `[2, T+1, B, N]` values, the memory at the start of each chunk, and that at the end of the last.

        It goes chunk by chunk, so pictures take no more memory than in an update.
        """
        length = chunks["first"].shape[0]
        steps, envs, agents = advances.shape
        count = steps // length

        def of_chunk(before: tuple[tf.Tensor, Tensors, Tensors], k: tf.Tensor) -> tuple[tf.Tensor, Tensors, Tensors]:
            _, _, start = before
            inputs = {name: tf.gather(x, k * envs + tf.range(envs), axis=1) for name, x in chunks.items()}
            inputs["acting"] = tf.gather(advances, k * length + tf.range(length))
            inputs = {name: tf.ensure_shape(x, [length, envs, *x.shape[2:]]) for name, x in inputs.items()}
            values, end = self._unroll(inputs, start)
            return values, start, end

        values, starts, ends = tf.scan(of_chunk, tf.range(count), (tf.zeros([2, length, envs, agents]), memory, memory))
        memory = {name: x[-1] for name, x in ends.items()}
        values = tf.reshape(tf.transpose(values, [1, 0, 2, 3, 4]), [2, steps, envs, agents])
        starts = {name: tf.reshape(x, [1, count * envs, *x.shape[2:]]) for name, x in starts.items()}
        return tf.concat([values, self._unroll(last, memory)[0]], axis=1), starts, memory

    def _final_values(self, rollout: Rollout, inputs: Arrays, starts: Tensors, length: int) -> np.ndarray:
        """`[K, N]`, for the truncated episodes. Each one's last chunk runs again, and on into its final observation."""
        t, b = np.nonzero(rollout.truncated)
        final = rollout.final.take(rollout.truncated[rollout.done]).as_dict() | {"first": np.zeros(len(t), bool)}
        envs = rollout.first.shape[1]
        values = np.empty((len(t), rollout.reward.shape[2]), np.float32)
        for begin in range(0, len(t), envs):
            rows = np.arange(begin, begin + envs) % len(t)  # padded to one size, so that nothing is traced again
            chunk, step = np.divmod(t[rows], length)
            times = chunk * length + np.arange(length + 1)[:, None]
            endings = {name: array[times, b[rows]] for name, array in inputs.items()}
            final_places = step + 1, np.arange(envs)
            for name in endings.keys() & final.keys():
                endings[name][final_places] = final[name][rows]
            memory = {name: tf.gather(x[0], chunk * envs + b[rows]) for name, x in starts.items()}
            values[rows] = self.of_endings(endings, memory)[1].numpy()[final_places]
        return values

    def _unroll(self, inputs: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors]:
        """The `[2, T, B, N]` values, normalised and in units of the reward, and the memory afterwards."""
        inputs = self._expand(inputs)
        wanted = None if self._xla else tf.ones(dims(inputs["alive"]), bool)
        normalised, values, after = [], [], {}
        for critic, denormalise in zip(self.critics, self._denormalisers, strict=True):
            value, after[critic.name] = critic.run(inputs, memory, wanted)
            normalised.append(value)
            values.append(denormalise(value))
        groups = [critic.group for critic in self.critics]
        return tf.stack([merge(groups, normalised), merge(groups, values)]), after
