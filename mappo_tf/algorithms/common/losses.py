"""Pure losses. Each gives one value for each element; `masked_mean` then leaves out dead agents and lost steps."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from mappo_tf.core.errors import UserError
from mappo_tf.networks.layers import filled


def masked_mean(x: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The mean of `x` where `mask` (bool, of the same shape) is true, over all replicas. An empty mask gives 0."""
    x = tf.cast(x, tf.float32)
    if not x.shape.is_compatible_with(mask.shape):
        raise UserError(
            f"masked_mean is given values of shape {x.shape} and a mask of shape {mask.shape}. Make them equal, "
            "for example with tf.reduce_mean(x, -1)."
        )
    return masked_means([x], mask)[0]


def masked_means(xs: Sequence[tf.Tensor], mask: tf.Tensor) -> list[tf.Tensor]:
    """`masked_mean` of each, with one exchange between replicas for all."""
    sums = [tf.reduce_sum(filled(mask, x, 0.0)) for x in xs]
    count, *sums = _sums_over_replicas([tf.reduce_sum(tf.cast(mask, tf.float32)), *sums])
    count = tf.maximum(count, 1.0)
    return [total / count for total in sums]


def mean_of_each(metrics: Sequence[Mapping[str, tf.Tensor]]) -> dict[str, tf.Tensor]:
    return {name: tf.reduce_mean([each[name] for each in metrics]) for name in metrics[0]}


def clipped_surrogate(ratio: tf.Tensor, advantage: tf.Tensor, clip: float) -> tf.Tensor:
    """−min(ρ A, clip(ρ, 1 − ε, 1 + ε) A) (Schulman et al., 2017, equation 7). Gradients flow through ρ alone."""
    advantage = tf.stop_gradient(advantage)
    return -tf.minimum(ratio * advantage, tf.clip_by_value(ratio, 1 - clip, 1 + clip) * advantage)


def policy_gradient(log_prob: tf.Tensor, log_ratio: tf.Tensor, advantage: tf.Tensor) -> tf.Tensor:
    """−ρ A log π (Williams, 1992). ρ = π / π_acted is 1 unless an update came between. Gradients flow through log π."""
    return -tf.stop_gradient(tf.exp(log_ratio) * advantage) * log_prob


def huber(error: tf.Tensor, delta: float) -> tf.Tensor:
    """e² / 2 up to |e| = δ and δ (|e| − δ / 2) beyond. With δ = 0, e² / 2 everywhere."""
    if not delta:
        return tf.square(error) / 2
    return tf.where(tf.abs(error) <= delta, tf.square(error) / 2, delta * (tf.abs(error) - delta / 2))


def value_loss(
    value: tf.Tensor, old_value: tf.Tensor, target: tf.Tensor, clip: float | None, huber_delta: float
) -> tf.Tensor:
    """max(h(R − v), h(R − v_old − clip(v − v_old, −ε, ε))) (Yu et al., 2022). Gradients flow through v alone."""
    target = tf.stop_gradient(target)
    old_value = tf.stop_gradient(old_value)
    loss = huber(target - value, huber_delta)
    if clip is None:
        return loss
    clipped = old_value + tf.clip_by_value(value - old_value, -clip, clip)
    return tf.maximum(loss, huber(target - clipped, huber_delta))


def _sums_over_replicas(scalars: list[tf.Tensor]) -> list[tf.Tensor]:
    """Each scalar summed over the replicas. Gradients flow to this replica's own terms alone."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return scalars
    x = tf.stack(scalars)
    own = tf.stop_gradient(x)
    return tf.unstack(tf.stop_gradient(context.all_reduce("SUM", own)) + (x - own))
