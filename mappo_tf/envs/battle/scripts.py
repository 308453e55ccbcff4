"""The scripted opponents. Like a player, each sees the whole map and gives every unit one order a step."""

import numpy as np

from mappo_tf.envs.battle.compiled import Record, kernel, njit_inline, random_bits
from mappo_tf.envs.battle.geometry import distance, within
from mappo_tf.envs.battle.heuristic import closest_target, is_candidate, move_along, persistent_target, target_action
from mappo_tf.envs.battle.records import NO_OP, NOBODY
from mappo_tf.envs.opponents import SCRIPTS

DEFAULT, FOCUS, PERSISTENT = map(SCRIPTS.index, ("default", "focus", "persistent"))

LEAST_REACH = 1.0
"""How far even a unit that fights hand to hand goes for a weaker target, from edge to edge."""
HURT = 0.4
"""The share of its health and shield below which a unit retreats."""
UNDER_FIRE = 8
"""For how many loops after each hit such a unit retreats."""


@kernel
def draw_scripts(battles: np.ndarray, which: np.ndarray, choices: np.ndarray, scripts: np.ndarray) -> None:
    """Give each battle where `which` is true one of the `choices`, from its own stream."""
    for b in range(len(battles)):
        if which[b]:
            scripts[b] = choices[random_bits(battles[b]) % np.uint64(len(choices))]


@kernel
def write_orders(units: np.ndarray, scripts: np.ndarray, orders: np.ndarray, n_agents: int) -> None:
    """Fill the `[B, enemies]` orders by each battle's script. In every script, healers act as in SMAC's baseline."""
    for b in range(len(units)):
        for i in range(n_agents, units.shape[1]):
            is_ordered = scripts[b] != DEFAULT and units[b, i].health > 0
            orders[b, i - n_agents] = _order(units[b], n_agents, i, scripts[b]) if is_ordered else NO_OP


@njit_inline
def _order(units: np.ndarray, n_agents: int, i: int, script: int) -> int:
    me = units[i]
    if script == PERSISTENT or me.heal_rate > 0:
        j = persistent_target(units, i)
    elif script == FOCUS:
        j = _weakest_in_reach(units, n_agents, i)
    else:  # retreat
        j = closest_target(units, i)
        if j != NOBODY and me.since_hit < UNDER_FIRE and _life(me) < HURT * (me.max_health + me.max_shield):
            return move_along(me.x - units[j].x, me.y - units[j].y)
    if j == NOBODY:
        return NO_OP
    return target_action(units, n_agents, j)


@njit_inline
def _weakest_in_reach(units: np.ndarray, n_agents: int, i: int) -> int:
    """The weakest foe in reach, and the nearest among equals. If no foe is in reach, the nearest of all."""
    me = units[i]
    best, least = NOBODY, (np.inf, np.inf)
    for j in range(n_agents):
        if is_candidate(units, i, j):
            life = _life(units[j]) if within(me, units[j], max(me.range, LEAST_REACH)) else np.inf
            rank = (life, np.float64(distance(me, units[j])))
            if rank < least:
                best, least = j, rank
    return best


@njit_inline
def _life(unit: Record) -> float:
    return np.float64(unit.health) + unit.shield
