"""Reading a batch of replayed episodes: who moves when, and what each move is worth.

`steps` are `[T, B, ...]` tensors, as `Replay` describes them.
"""

from typing import NamedTuple

import tensorflow as tf

from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.team import Members


class Outcomes(NamedTuple):
    """What followed each step, for each of `U` learners: the agents, or the team as one. All are `[T, B, U]`."""

    moves: tf.Tensor
    """Bool: the learner moved, so this step has a target."""
    reward: tf.Tensor
    terminated: tf.Tensor
    truncated: tf.Tensor

    def of(self, members: Members) -> "Outcomes":
        return Outcomes(*map(members.of, self))


def team_outcomes(steps: Tensors) -> Outcomes:
    """Every step is the team's move, and pays the mean of its agents' rewards."""
    valid, terminated = steps["valid"][..., None], steps["team_terminated"][..., None]
    reward = tf.reduce_mean(steps["reward"], axis=2, keepdims=True)
    return Outcomes(valid, reward, terminated, valid & ~following(valid) & ~terminated)


def own_outcomes(steps: Tensors, waiting_counts: bool = False) -> Outcomes:
    """Each agent has its own rewards and end. It moves when it acts or, with `waiting_counts`, at every step."""
    moves = steps["valid"][..., None] & (steps["acting"] | waiting_counts)
    return Outcomes(moves, steps["reward"], steps["terminated"], steps["truncated"])


def decisions(steps: Tensors) -> tf.Tensor:
    """`[T, B, N]` bool: where a living agent chose an action."""
    return steps["valid"][..., None] & steps["acting"] & steps["alive"]


def in_episodes(steps: Tensors) -> tf.Tensor:
    """`[T, B, N]` bool: the steps and the sight at each episode's end, but not the padding."""
    return tf.broadcast_to((steps["valid"] | preceding(steps["valid"]))[..., None], tf.shape(steps["acting"]))


def choosing(steps: Tensors, turn_based: bool, as_team: bool) -> tf.Tensor:
    """`[T, B, N]` bool: whose choice a value should take in. These act, or would have if they had not been cut short.

    An agent's own value bootstraps from its next move. A team's goes on without an agent that leaves early, and in
    turns has one mover: where the last position names none, the agent after the one that moved last.
    """
    acting, cut_short = steps["acting"], preceding(steps["truncated"])
    if not turn_based:
        cut_short &= preceding(acting)
    elif as_team:
        acted = preceding(acting)
        cut_short &= tf.concat([acted[..., -1:], acted[..., :-1]], 2) & ~tf.reduce_any(acting, axis=2, keepdims=True)
    return acting | (cut_short & ~steps["valid"][..., None] if as_team else cut_short)


def td_targets(outcomes: Outcomes, value: tf.Tensor, gamma: float, td_lambda: float) -> tf.Tensor:
    """G[t] = r[t] + γ (1 − terminated[t]) ((1 − λ) V[t+1] + λ G[t+1]), or r[t] + γ V[t+1] after a truncation.

    Where agents take turns, t+1 is the learner's next move, and r and the ends cover all the steps until then.
    `value` and the result are `[T, B, U]`. No gradient flows through it.
    """
    going_on = ~(outcomes.terminated | outcomes.truncated)
    moves_next, waits = going_on & following(outcomes.moves), going_on & ~following(outcomes.moves)
    bootstrap = gamma * (_share(outcomes.truncated) + (1 - td_lambda) * _share(moves_next))
    near = tf.stop_gradient(outcomes.reward + tf.math.multiply_no_nan(following(value), bootstrap))
    carried = gamma * td_lambda * _share(moves_next) + _share(waits)
    return tf.scan(lambda later, now: now[0] + now[1] * later, (near, carried), tf.zeros_like(near[0]), reverse=True)


def following(x: tf.Tensor) -> tf.Tensor:
    """Row t+1 at row t. The last row, which is never a step that was taken, stays."""
    return tf.concat([x[1:], x[-1:]], 0)


def preceding(x: tf.Tensor) -> tf.Tensor:
    """Row t−1 at row t, and zeros at the first."""
    return tf.concat([tf.zeros_like(x[:1]), x[:-1]], 0)


def _share(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(mask, tf.float32)
