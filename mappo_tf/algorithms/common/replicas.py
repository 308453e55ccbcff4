"""Data-parallel updates, under the `tf.distribute` strategy in scope.

Every replica has the whole batch at hand, and differentiates its own share. `masked_mean` divides by the count over all
shares, and the optimiser sums the replicas' gradients. The result is exactly a single learner's gradient.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

T = TypeVar("T")


def are_several() -> bool:
    return tf.distribute.get_strategy().num_replicas_in_sync > 1


def run_on_each(step: Callable[..., T], *arguments: Any) -> T:
    """Call `step(share, *arguments)` on every replica, with its slice of the batch. All must return the same."""
    if not are_several():
        return step(slice(None), *arguments)

    def step_on_share(*arguments: Any) -> T:
        context = tf.distribute.get_replica_context()
        index = int(tf.get_static_value(context.replica_id_in_sync_group))
        return step(slice(index, None, context.num_replicas_in_sync), *arguments)

    strategy = tf.distribute.get_strategy()
    return strategy.experimental_local_results(strategy.run(step_on_share, arguments))[0]
