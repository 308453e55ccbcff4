"""Data-parallel updates under the `tf.distribute` strategy in scope. With a single learner, all of this does nothing.

Every replica has the whole batch at hand and differentiates its own share. `masked_mean` divides by the count over all
shares, so the sum of their gradients is exactly a single learner's.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

T = TypeVar("T")


def on_each(step: Callable[..., T], *arguments: Any) -> T:
    """Run `step` on every replica. They must all return the same."""
    if not are_several():
        return step(*arguments)
    strategy = tf.distribute.get_strategy()
    return strategy.experimental_local_results(strategy.run(step, arguments))[0]


def share() -> slice:
    """This replica's part of an axis."""
    if not _in_one_of_several():
        return slice(None)
    context = tf.distribute.get_replica_context()
    return slice(int(tf.get_static_value(context.replica_id_in_sync_group)), None, context.num_replicas_in_sync)


def total(x: tf.Tensor) -> tf.Tensor:
    """The sum over replicas. Gradients flow to this one's term alone."""
    if not _in_one_of_several():
        return x
    own = tf.stop_gradient(x)
    return tf.stop_gradient(summed([own])[0]) + (x - own)


def summed(tensors: list[tf.Tensor]) -> list[tf.Tensor]:
    return tf.distribute.get_replica_context().all_reduce("SUM", tensors) if _in_one_of_several() else tensors


def are_several() -> bool:
    return tf.distribute.get_strategy().num_replicas_in_sync > 1


def _in_one_of_several() -> bool:
    return are_several() and not tf.distribute.in_cross_replica_context()
