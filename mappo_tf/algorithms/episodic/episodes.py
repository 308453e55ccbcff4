"""Reading a batch of whole episodes: who moves when, what the networks were shown, and what each move is worth.

A `batch` is a dict of `[T, B, ...]` tensors, in which each of the B lanes holds episodes end to end:

obs, state, action_mask, alive, acting: the fields of an `Observation`.
action, reward, terminated, truncated: each agent's, `[T, B, N, ...]`.
team_terminated: [T, B] bool, true where the episode as a whole terminated.
first: [T, B] bool, true where an episode opens.
valid: [T, B] bool, true where a step was taken: not at an episode's final observation, nor in the padding.
"""

from typing import NamedTuple

import tensorflow as tf

from mappo_tf.networks.agent import AgentGroup, AgentNetwork, MultiAgentNetwork, Tensors
from mappo_tf.networks.layers import dims
from mappo_tf.networks.recurrence import FrameStack, unroll


class Outcomes(NamedTuple):
    """What followed each step, for each of `U` learners: the agents, or the team as one. All are `[T, B, U]`."""

    moves: tf.Tensor
    """Bool: the learner moved, so this step has a target."""
    reward: tf.Tensor
    terminated: tf.Tensor
    truncated: tf.Tensor

    def select(self, group: AgentGroup) -> "Outcomes":
        return Outcomes(*map(group.select, self))


def team_outcomes(batch: Tensors) -> Outcomes:
    """Every step is the team's move, and pays the mean of its agents' rewards."""
    valid = batch["valid"][..., None]
    terminated = batch["team_terminated"][..., None]
    reward = tf.reduce_mean(batch["reward"], axis=2, keepdims=True)
    return Outcomes(valid, reward, terminated, valid & ~following(valid) & ~terminated)


def own_outcomes(batch: Tensors, waiting_counts: bool = False) -> Outcomes:
    """Each agent has its own rewards and end. It moves when it acts or, with `waiting_counts`, at every step."""
    moves = batch["valid"][..., None] & (batch["acting"] | waiting_counts)
    return Outcomes(moves, batch["reward"], batch["terminated"], batch["truncated"])


def decisions(batch: Tensors) -> tf.Tensor:
    """`[T, B, N]` bool: where a living agent chose an action."""
    return batch["valid"][..., None] & batch["acting"] & batch["alive"]


def without_padding(batch: Tensors) -> tf.Tensor:
    """`[T, B]` bool: the steps and each episode's final observation."""
    return batch["valid"] | preceding(batch["valid"])


def in_episodes(batch: Tensors) -> tf.Tensor:
    """`without_padding` for each agent: `[T, B, N]`."""
    return tf.broadcast_to(without_padding(batch)[..., None], tf.shape(batch["acting"]))


def choosing(batch: Tensors, turn_based: bool, as_team: bool) -> tf.Tensor:
    """`[T, B, N]` bool: the agents whose choice of action enters the value of a row.

    These are the agents that act there, and those that would have acted had they not just been truncated, since their
    values bootstrap from that row. For a team's value (`as_team`), an agent that was truncated before the episode ended
    is left out. Where a team takes turns and the final observation names no mover, the next agent in order moves.
    """
    acting = batch["acting"]
    just_truncated = preceding(batch["truncated"])
    if not turn_based:
        just_truncated &= preceding(acting)
    elif as_team:
        acted = preceding(acting)
        next_in_order = tf.concat([acted[..., -1:], acted[..., :-1]], 2)
        just_truncated &= next_in_order & ~tf.reduce_any(acting, axis=2, keepdims=True)
    if as_team:
        just_truncated &= ~batch["valid"][..., None]
    return acting | just_truncated


def taken(group: AgentGroup, batch: Tensors) -> tf.Tensor:
    """The `[T, B, n, parts]` samples of the actions that these agents took."""
    return group.actions.sample_of(group.select_action(batch["action"]))


def network_outputs(network: MultiAgentNetwork, batch: Tensors, xla: bool = False) -> list[tf.Tensor]:
    """Each policy's outputs at every row of the episodes. XLA computes the padding too."""
    wanted = None if xla else in_episodes(batch)
    return network.unroll(with_previous_actions(network, batch), memory={}, wanted=wanted)


def update_obs_stats(network: MultiAgentNetwork, batch: Tensors) -> None:
    network.update_obs_stats(with_previous_actions(network, batch), decisions(batch))


def with_previous_actions(network: MultiAgentNetwork, batch: Tensors) -> Tensors:
    """The batch with the inputs that the agents had in their memory. They follow from the stored actions."""
    inputs = dict(batch)
    for agent in network.agents:
        if agent.previous_action:
            inputs[agent.previous_action] = _previous_actions(agent, batch)
    return inputs


def _previous_actions(agent: AgentNetwork, batch: Tensors) -> tf.Tensor:
    features = agent.group.actions.features(taken(agent.group, batch))
    turns = agent.turns(batch)
    if turns is None:
        return preceding(features)
    # A stack of two frames that advances only on the agent's turns holds its previous move in front.
    length, lanes, agents, width = dims(features)
    keep = tf.broadcast_to(1 - _as_float(batch["first"][..., None]), [length, lanes, agents])
    pairs, _ = unroll(
        FrameStack(width, 2),
        tf.reshape(features, [length, -1, width]),
        keep=tf.reshape(keep, [length, -1, 1]),
        state=(tf.zeros([lanes * agents, width]),),
        turns=tf.reshape(turns, [length, -1, 1]),
    )
    return tf.reshape(pairs[..., :width], [length, lanes, agents, width])


def td_targets(outcomes: Outcomes, value: tf.Tensor, gamma: float, td_lambda: float) -> tf.Tensor:
    """G[t] = r[t] + γ (1 − terminated[t]) ((1 − λ) V[t+1] + λ G[t+1]), or r[t] + γ V[t+1] after a truncation.

    Where agents take turns, t+1 is the learner's next move, and r and the ends cover all the steps until then.
    `value` and the result are `[T, B, U]`. No gradient flows through it.
    """
    going_on = ~(outcomes.terminated | outcomes.truncated)
    moves_next = going_on & following(outcomes.moves)
    waits = going_on & ~following(outcomes.moves)
    bootstrap = gamma * (_as_float(outcomes.truncated) + (1 - td_lambda) * _as_float(moves_next))
    near = tf.stop_gradient(outcomes.reward + tf.math.multiply_no_nan(following(value), bootstrap))
    carried = gamma * td_lambda * _as_float(moves_next) + _as_float(waits)
    return _sum_backwards(near, carried)


def _sum_backwards(x: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """y[t] = x[t] + factor[t] y[t+1], in log₂ T rounds. Each doubles the number of later rows that y[t] sums."""
    length = tf.shape(x)[0]

    def double(reach: tf.Tensor, y: tf.Tensor, factor: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        later = tf.minimum(tf.range(length + 1) + reach, length)
        return 2 * reach, y + factor * tf.gather(y, later), factor * tf.gather(factor, later)

    with_zeros = [tf.pad(each, [(0, 1), (0, 0), (0, 0)]) for each in (x, factor)]
    _, y, _ = tf.while_loop(lambda reach, *_: reach < length, double, (1, *with_zeros))
    return tf.stop_gradient(y[:-1])


def following(x: tf.Tensor) -> tf.Tensor:
    """Row t+1 at row t. The last row is repeated, which is harmless, as it is never `valid`."""
    return tf.concat([x[1:], x[-1:]], 0)


def preceding(x: tf.Tensor) -> tf.Tensor:
    """Row t−1 at row t, and zeros at the first."""
    return tf.concat([tf.zeros_like(x[:1]), x[:-1]], 0)


def _as_float(mask: tf.Tensor) -> tf.Tensor:
    return tf.cast(mask, tf.float32)
