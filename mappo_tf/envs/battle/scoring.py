"""SMAC's reward, and how a battle ends."""

from typing import Any, NamedTuple

import numpy as np

from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.compiled import Record, kernel, njit_inline
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.smac.v2 import AnyScenario

LIFE, DEAD, FIGHTERS, UNITS, FULL_LIFE = range(5)
"""A side's totals: its health plus shields, its dead units, its living units other than healers, all its units,
and its health plus shields at the start."""
ALLIES, ENEMIES = range(2)

_SWITCHES = ("reward_sparse", "reward_only_positive", "reward_scale")
_AMOUNTS = ("reward_death_value", "reward_win", "reward_defeat", "reward_negative_scale", "reward_scale_rate")
TERMS = np.dtype(
    [(name, "?") for name in (*_SWITCHES, "draws", "pays_regeneration")]
    + [(name, "f8") for name in (*_AMOUNTS, "max_reward", "limit")],
    align=True,
)
"""The reward's settings, as one record that compiled code can read."""


class Outcome(NamedTuple):
    """The result of one step. Each field is `[B]`."""

    reward: np.ndarray
    dead_allies: np.ndarray
    dead_enemies: np.ndarray
    won: np.ndarray
    decided: np.ndarray
    """Won, lost or drawn."""
    timed_out: np.ndarray

    def info(self, battle: int) -> dict[str, Any]:
        """The `info` that SMAC returns from a step, for one battle of the batch."""
        return {
            "battle_won": bool(self.won[battle]),
            "dead_allies": int(self.dead_allies[battle]),
            "dead_enemies": int(self.dead_enemies[battle]),
        }


@kernel
def team_totals(units: np.ndarray, n_agents: int) -> np.ndarray:
    """`[B, 2, 5]`: the `LIFE`, `DEAD` and so on of the `ALLIES` and of the `ENEMIES`."""
    counts = np.empty((len(units), 2, 5))
    for b in range(len(units)):
        _count(units[b, :n_agents], counts[b, ALLIES])
        _count(units[b, n_agents:], counts[b, ENEMIES])
    return counts


@njit_inline
def _count(side: np.ndarray, counts: np.ndarray) -> None:
    life = full_life = 0.0
    units = living = fighters = 0
    for i in range(len(side)):
        unit = side[i]
        life += (unit.health > 0) * (np.float64(unit.health) + unit.shield)
        full_life += unit.max_health + unit.max_shield
        units += unit.max_health > 0
        living += unit.health > 0
        fighters += (unit.health > 0) & (unit.heal_rate == 0)
    counts[LIFE] = life
    counts[DEAD] = units - living
    counts[FIGHTERS] = fighters
    counts[UNITS] = units
    counts[FULL_LIFE] = full_life


def max_reward(scenario: AnyScenario, options: SmacOptions) -> float:
    """The unscaled return of a win. In SMACv2, which draws its teams, it is that against the average enemy.

    For a range it is 0, which means that each battle is scaled by the return of a win against its own enemy.
    """
    if isinstance(scenario, LineUpRange):
        return 0
    return options.reward_win + scenario.n_enemies * options.reward_death_value + scenario.enemy_life


class RewardFunction:
    """SMAC's reward for a step, and whether that step has won, lost, drawn or timed out the battle."""

    def __init__(self, scenario: AnyScenario, options: SmacOptions) -> None:
        self.max_reward = max_reward(scenario, options)
        has_healers = any(unit_types()[name].healing for name in scenario.type_order(enemy=False))
        terms = {name: getattr(options, name) for name in (*_SWITCHES, *_AMOUNTS)} | {
            "draws": not has_healers,  # with medivacs, SMAC calls a draw a defeat
            "pays_regeneration": scenario.version == 1,
            "max_reward": self.max_reward,
            "limit": scenario.limit,
        }
        self._terms = np.array([tuple(terms[name] for name in TERMS.names or ())], TERMS)

    def __call__(self, before: np.ndarray, after: np.ndarray, steps: np.ndarray) -> Outcome:
        """Score a step, given the `team_totals` before and after it, and its number in each episode."""
        reward = np.empty(len(steps))
        flags = np.empty((3, len(steps)), bool)
        _score(before, after, steps, self._terms, reward, flags)
        return Outcome(
            reward=reward,
            dead_allies=after[:, ALLIES, DEAD],
            dead_enemies=after[:, ENEMIES, DEAD],
            won=flags[0],
            decided=flags[1],
            timed_out=flags[2],
        )


@kernel
def _score(
    before: np.ndarray, after: np.ndarray, steps: np.ndarray, terms: np.ndarray, reward: np.ndarray, flags: np.ndarray
) -> None:
    for b in range(len(steps)):
        allies_beaten = after[b, ALLIES, FIGHTERS] == 0
        enemies_beaten = after[b, ENEMIES, FIGHTERS] == 0
        won = enemies_beaten and not allies_beaten
        lost = allies_beaten and not (enemies_beaten and terms[0].draws)
        decided = allies_beaten or enemies_beaten
        reward[b] = _reward(terms[0], before[b], after[b], won, lost) * _scale(terms[0], after[b, ENEMIES])
        flags[0, b] = won
        flags[1, b] = decided
        flags[2, b] = not decided and steps[b] >= terms[0].limit


@njit_inline
def _reward(terms: Record, before: np.ndarray, after: np.ndarray, won: bool, lost: bool) -> float:
    if terms.reward_sparse:
        return 1.0 * won - lost
    ally_loss = _loss(terms, before[ALLIES], after[ALLIES])
    enemy_loss = _loss(terms, before[ENEMIES], after[ENEMIES])
    if not terms.reward_only_positive:
        gain = enemy_loss - terms.reward_negative_scale * ally_loss
    elif terms.pays_regeneration:  # SMAC's quirk, on which published results depend
        gain = abs(enemy_loss)
    else:
        gain = max(enemy_loss, 0.0)
    return gain + (terms.reward_win * won + terms.reward_defeat * lost)


@njit_inline
def _scale(terms: Record, enemies: np.ndarray) -> float:
    if not terms.reward_scale:
        return 1.0
    of_battle = terms.reward_win + enemies[UNITS] * terms.reward_death_value + enemies[FULL_LIFE]
    return terms.reward_scale_rate / (terms.max_reward or of_battle)


@njit_inline
def _loss(terms: Record, before: np.ndarray, after: np.ndarray) -> float:
    return before[LIFE] - after[LIFE] + terms.reward_death_value * (after[DEAD] - before[DEAD])
