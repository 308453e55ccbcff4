"""SMAC's reward, and how a battle ends."""

from typing import NamedTuple

import numpy as np

from mappo_tf.envs.battle.compiled import Record, kernel, rule
from mappo_tf.envs.battle.scenario import Scenario
from mappo_tf.envs.smac.options import SmacOptions

LIFE, DEAD, FIGHTERS = range(3)
"""What is counted of a side: health plus shields, dead units, and living units other than healers."""
ALLIES, ENEMIES = range(2)

_SWITCHES = ("reward_sparse", "reward_only_positive")
_AMOUNTS = ("reward_death_value", "reward_win", "reward_defeat", "reward_negative_scale")
TERMS = np.dtype(
    [(name, "?") for name in (*_SWITCHES, "draws")] + [(name, "f8") for name in (*_AMOUNTS, "scale", "limit")],
    align=True,
)


class Outcome(NamedTuple):
    """The result of one step. Each field is `[B]`."""

    reward: np.ndarray
    dead_allies: np.ndarray
    dead_enemies: np.ndarray
    won: np.ndarray
    decided: np.ndarray
    """Won, lost or drawn."""
    timed_out: np.ndarray


@kernel
def tally(units: np.ndarray, n_agents: int) -> np.ndarray:
    """`[B, side, count]`: what is left of the two sides."""
    counts = np.empty((len(units), 2, 3))
    for b in range(len(units)):
        _count(units[b, :n_agents], counts[b, ALLIES])
        _count(units[b, n_agents:], counts[b, ENEMIES])
    return counts


@rule
def _count(side: np.ndarray, counts: np.ndarray) -> None:
    life, living, fighters = 0.0, 0, 0
    for i in range(len(side)):
        unit = side[i]
        life += (unit.health > 0) * (np.float64(unit.health) + unit.shield)
        living += unit.health > 0
        fighters += (unit.health > 0) & (unit.heal_rate == 0)
    counts[LIFE], counts[DEAD], counts[FIGHTERS] = life, len(side) - living, fighters


class Referee:
    def __init__(self, scenario: Scenario, options: SmacOptions) -> None:
        self.max_reward = options.reward_win + sum(
            group.count * (options.reward_death_value + group.type.health + group.type.shield)
            for group in scenario.enemies
        )
        terms = {name: getattr(options, name) for name in (*_SWITCHES, *_AMOUNTS)} | {
            "draws": not any(group.type.healing for group in scenario.allies),  # SMAC calls it a defeat on MMM maps
            "scale": options.reward_scale_rate / self.max_reward if options.reward_scale else 1,
            "limit": scenario.limit,
        }
        self._terms = np.array([tuple(terms[name] for name in TERMS.names or ())], TERMS)

    def judge(self, before: np.ndarray, after: np.ndarray, steps: np.ndarray) -> Outcome:
        """Score the step from one `tally` to the next, which was step number `steps` of its episode."""
        reward, flags = np.empty(len(steps)), np.empty((3, len(steps)), bool)
        _judge(before, after, steps, self._terms, reward, flags)
        return Outcome(reward, after[:, ALLIES, DEAD], after[:, ENEMIES, DEAD], flags[0], flags[1], flags[2])


@kernel
def _judge(
    before: np.ndarray, after: np.ndarray, steps: np.ndarray, terms: np.ndarray, reward: np.ndarray, flags: np.ndarray
) -> None:
    for b in range(len(steps)):
        we_are_beaten, they_are_beaten = after[b, ALLIES, FIGHTERS] == 0, after[b, ENEMIES, FIGHTERS] == 0
        won = they_are_beaten and not we_are_beaten
        lost = we_are_beaten and not (they_are_beaten and terms[0].draws)
        decided = we_are_beaten or they_are_beaten
        reward[b] = _reward(terms[0], before[b], after[b], won, lost) * terms[0].scale
        flags[0, b], flags[1, b], flags[2, b] = won, decided, not decided and steps[b] >= terms[0].limit


@rule
def _reward(terms: Record, before: np.ndarray, after: np.ndarray, won: bool, lost: bool) -> float:
    if terms.reward_sparse:
        return 1.0 * won - lost
    ours, theirs = _loss(terms, before[ALLIES], after[ALLIES]), _loss(terms, before[ENEMIES], after[ENEMIES])
    # The absolute value pays the agents for the enemy's regeneration. Published results depend on that.
    gain = abs(theirs) if terms.reward_only_positive else theirs - terms.reward_negative_scale * ours
    return gain + (terms.reward_win * won + terms.reward_defeat * lost)


@rule
def _loss(terms: Record, before: np.ndarray, after: np.ndarray) -> float:
    return before[LIFE] - after[LIFE] + terms.reward_death_value * (after[DEAD] - before[DEAD])
