"""SMAC's scripted baseline: each agent attacks its closest enemy until that dies, or heals its closest hurt ally."""

import numpy as np

from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.combat import can_heal, can_hit
from mappo_tf.envs.battle.compiled import kernel, njit_inline
from mappo_tf.envs.battle.geometry import distance
from mappo_tf.envs.battle.records import EAST, FIRST_TARGET, NO_OP, NOBODY, NORTH, SOUTH, WEST
from mappo_tf.envs.smac.features import is_legal_target


def scripted_actions(units: np.ndarray, n_agents: int, shoot_ranges: np.ndarray | None = None) -> np.ndarray:
    """`[B, N]` actions, which ignore the action mask.

    Given `shoot_ranges`, by a unit's `kind`, agents walk toward a target that is further away.
    """
    actions = np.full((len(units), n_agents), NO_OP, np.int64)
    _choose(units, actions, np.full(len(unit_types()), np.inf) if shoot_ranges is None else shoot_ranges)
    return actions


@kernel
def _choose(units: np.ndarray, actions: np.ndarray, shoot_ranges: np.ndarray) -> None:
    n_agents = actions.shape[1]
    for b in range(len(units)):
        team = units[b]
        for i in range(n_agents):
            me = team[i]
            if me.health <= 0:
                continue
            j = persistent_target(team, i)
            if j == NOBODY:
                continue
            if is_legal_target(me, team[j], shoot_ranges[me.kind]):
                actions[b, i] = target_action(team, n_agents, j)
            else:
                actions[b, i] = move_along(team[j].x - me.x, team[j].y - me.y)


@njit_inline
def persistent_target(units: np.ndarray, i: int) -> int:
    """Unit i's target so far or, if that is dead or healed, the closest."""
    me = units[i]
    if me.chosen_target == NOBODY or not is_candidate(units, i, me.chosen_target):
        me.chosen_target = closest_target(units, i)
    return me.chosen_target


@njit_inline
def target_action(units: np.ndarray, n_agents: int, j: int) -> int:
    """The action that attacks or heals unit j. Each side's units are numbered from 0."""
    return FIRST_TARGET + (j - n_agents if units[j].enemy else j)


@njit_inline
def move_along(dx: float, dy: float) -> int:
    """The move action that is nearest to this direction."""
    if abs(dx) > abs(dy):
        return EAST if dx > 0 else WEST
    return NORTH if dy > 0 else SOUTH


@njit_inline
def is_candidate(units: np.ndarray, i: int, j: int) -> bool:
    """Whether unit i could attack or heal unit j, at any distance."""
    me = units[i]
    other = units[j]
    if other.enemy == me.enemy:
        return can_heal(me, other)
    return other.health > 0 and can_hit(me, other)


@njit_inline
def closest_target(units: np.ndarray, i: int) -> int:
    best, best_distance = NOBODY, np.inf
    for j in range(len(units)):
        if is_candidate(units, i, j) and distance(units[i], units[j]) < best_distance:
            best, best_distance = j, distance(units[i], units[j])
    return best
