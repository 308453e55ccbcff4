"""SMAC's reward, and how a battle ends."""

from typing import NamedTuple

import numpy as np

from mappo_tf.envs.battle.compiled import kernel
from mappo_tf.envs.battle.options import SmacOptions
from mappo_tf.envs.battle.scenario import Scenario


class Tally(NamedTuple):
    """What is left of the two sides. Each field is `[B, 2]`: the allies, then the enemies."""

    life: np.ndarray
    """Health plus shields."""
    dead: np.ndarray
    fighters: np.ndarray
    """Living units other than healers."""


class Outcome(NamedTuple):
    """The result of one step. Each field is `[B]`."""

    reward: np.ndarray
    won: np.ndarray
    decided: np.ndarray
    """Won, lost or drawn."""
    timed_out: np.ndarray
    dead_allies: np.ndarray
    dead_enemies: np.ndarray


def tally(units: np.ndarray) -> Tally:
    counts = np.zeros((len(Tally._fields), len(units), 2))
    _count(units, counts)
    return Tally(*counts)


class Referee:
    def __init__(self, scenario: Scenario, options: SmacOptions) -> None:
        self._options = options
        self._limit = scenario.limit
        self._draws = not any(group.type.healing for group in scenario.allies)  # SMAC calls it a defeat on MMM maps
        self.max_reward = options.reward_win + sum(
            group.count * (options.reward_death_value + group.type.health + group.type.shield)
            for group in scenario.enemies
        )

    def judge(self, before: Tally, after: Tally, steps: np.ndarray) -> Outcome:
        """Score the step that led from `before` to `after`, which was step number `steps` of its episode."""
        options = self._options
        we_are_beaten, they_are_beaten = (after.fighters == 0).T
        won = they_are_beaten & ~we_are_beaten
        lost = we_are_beaten & ~(they_are_beaten & self._draws)
        if options.reward_sparse:
            reward = 1.0 * won - lost
        else:
            ours, theirs = (before.life - after.life + options.reward_death_value * (after.dead - before.dead)).T
            # The absolute value pays the agents for the enemy's regeneration. Published results depend on that.
            reward = np.abs(theirs) if options.reward_only_positive else theirs - options.reward_negative_scale * ours
            reward += options.reward_win * won + options.reward_defeat * lost
        if options.reward_scale:
            reward *= options.reward_scale_rate / self.max_reward
        decided = we_are_beaten | they_are_beaten
        return Outcome(reward, won, decided, ~decided & (steps >= self._limit), *after.dead.T)


@kernel
def _count(units: np.ndarray, counts: np.ndarray) -> None:
    for b in range(len(units)):
        for i in range(units.shape[1]):
            unit = units[b, i]
            side = 1 if unit.enemy else 0
            if unit.health > 0:
                counts[0, b, side] += np.float64(unit.health) + unit.shield
                counts[2, b, side] += unit.heal_rate == 0
            else:
                counts[1, b, side] += 1
