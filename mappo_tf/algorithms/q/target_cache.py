"""Reusing a target network's Q-values for the episodes that it has already seen."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.episodic import episodes
from mappo_tf.buffers.episodes import locate
from mappo_tf.networks.agent import MultiAgentNetwork, Tensors
from mappo_tf.networks.layers import dims
from mappo_tf.networks.parameters import Parameters

MOST_BYTES = 100_000_000
"""Once the cache holds this much, it takes no more episodes until the weights change."""

_INPUTS = ("obs", "action", "acting")
"""All that the Q-values of an episode depend on, beside the weights."""


class TargetCache:
    """A target network keeps its weights for many updates, during which replay may draw an episode several times.

    Episodes and weights are both recognised by their fingerprints, so nothing has to tell the cache of a change. It is
    not saved. For a resumed run to match an uninterrupted one, the network must therefore give an episode exactly the
    same values in any batch, as the compiled loops do.
    """

    def __init__(self, network: MultiAgentNetwork, parameters: Parameters) -> None:
        self._network = network
        names = tuple(f"{agent.name}/" for agent in network.agents)
        self._weights = [x for path, x in parameters.by_path().items() if path.startswith(names)]
        self._weights_fingerprint = b""
        self._values: dict[bytes, list[np.ndarray]] = {}
        """Each policy's `[length, n, options]` Q-values, by the fingerprints of the episode's rows."""
        self._bytes = 0
        self._episodes: list[tuple[bytes, tuple[slice, int]]] = []
        """The key of each episode in the batch at hand, and the index of its rows."""

    def __call__(self, batch: Tensors) -> list[tf.Tensor]:
        """The same as `episodes.network_outputs`. No gradient flows through it."""
        weights_fingerprint = tf.fingerprint(tf.concat([tf.reshape(x, [1, -1]) for x in self._weights], 1))
        arguments = [weights_fingerprint, _row_fingerprints(batch), batch["first"], batch["valid"]]
        is_new = tf.numpy_function(self._find_new, arguments, tf.bool)
        wanted = tf.broadcast_to(tf.ensure_shape(is_new, batch["first"].shape)[..., None], tf.shape(batch["acting"]))
        computed = self._network.unroll(episodes.with_previous_actions(self._network, batch), memory={}, wanted=wanted)
        values = tf.nest.flatten(tf.numpy_function(self._complete, computed, [tf.float32] * len(computed)))
        return [tf.ensure_shape(x, like.shape) for x, like in zip(values, computed, strict=True)]

    def _find_new(
        self, weights_fingerprint: np.ndarray, fingerprints: np.ndarray, first: np.ndarray, valid: np.ndarray
    ) -> np.ndarray:
        """`[T, B]` bool: the rows of the episodes that have to be computed."""
        if weights_fingerprint.tobytes() != self._weights_fingerprint:
            self._weights_fingerprint = weights_fingerprint.tobytes()
            self._values.clear()
            self._bytes = 0
        self._episodes = []
        is_new = np.zeros_like(first)
        for lane, start, end in np.stack(locate(first, valid), axis=1).tolist():
            place = slice(start, end + 1), lane
            key = fingerprints[place].tobytes()
            self._episodes.append((key, place))
            is_new[place] = key not in self._values
        return is_new

    def _complete(self, *computed: np.ndarray) -> Sequence[np.ndarray]:
        """Fill in the episodes that were left out, and cache the new ones."""
        results = [x.copy() for x in computed]
        for key, place in self._episodes:
            if key in self._values:
                for result, cached in zip(results, self._values[key], strict=True):
                    result[place] = cached
            elif self._bytes < MOST_BYTES:
                self._values[key] = [result[place].copy() for result in results]
                self._bytes += len(key) + sum(x.nbytes for x in self._values[key])
        return results


def _row_fingerprints(batch: Tensors) -> tf.Tensor:
    """`[T, B, 8]` uint8."""
    length, lanes = dims(batch["first"])
    fingerprints = [tf.fingerprint(tf.reshape(batch[name], [length * lanes, -1])) for name in _INPUTS]
    return tf.reshape(tf.fingerprint(tf.concat(fingerprints, 1)), [length, lanes, 8])
