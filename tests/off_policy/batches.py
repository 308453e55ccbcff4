import numpy as np
import tensorflow as tf


def everything(session):
    """A batch of all the episodes in replay."""
    return session.buffer.episodes(list(range(session.buffer.metrics()["replay_episodes"])))


def tensors(batch):
    return {name: tf.constant(array) for name, array in batch.items()}


def padded(batch, rows, lanes):
    """With more filling, of any content that is not marked as a step."""

    def grown(name, array):
        widths = [(0, rows), (0, lanes)] + [(0, 0)] * (array.ndim - 2)
        return np.pad(array, widths, "constant" if name in ("valid", "first") else "wrap")

    return {name: grown(name, array) for name, array in batch.items()}


def shake(parameters, seed=0):
    """Away from first weights, whose outputs are near 0 and whose target is their copy."""
    random = np.random.default_rng(seed)
    for variable in parameters:
        variable.assign_add(0.2 * random.standard_normal(variable.shape).astype(np.float32))
