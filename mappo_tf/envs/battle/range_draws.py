"""The teams of a `LineUpRange`, drawn from each battle's own random stream."""

import math
from collections import Counter

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.compiled import kernel
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.envs.battle.placing import find_room, settle
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.battle.records import UNIT, draw_seeds, templates
from mappo_tf.envs.battle.scenario import LINE_UP_STARTS, Scenario
from mappo_tf.envs.battle.terrain import passable_cells

Team = Counter[str]
"""How many units of each type, in the order in which they are created."""

MOST_TRIES = 1000


class TeamDraw:
    """Draws a size, then a number of types, then those types and their shares. Each choice is uniform."""

    def __init__(self, scenario: LineUpRange) -> None:
        self._scenario = scenario
        by_count = (scenario.families(count) for count in range(1, scenario.most_types + 1))
        self._families = [families for families in by_count if families]
        self._excluded = [] if scenario.smac_maps else list(map(_teams_of, built_in_maps().values()))

    def __call__(self, random: np.random.Generator) -> tuple[Team, Team]:
        """The allies and the enemies."""
        for _ in range(MOST_TRIES):
            allies = self._team(random, int(random.integers(*self._scenario.sizes, endpoint=True)))
            teams = allies, self._enemies(random, allies)
            if teams not in self._excluded:
                return teams
        raise UserError("Almost every line-up of this range is one of SMAC's maps. Widen it, or allow smac_maps.")

    def _team(self, random: np.random.Generator, size: int) -> Team:
        families = self._families[random.integers(min(len(self._families), size))]
        family = random.permutation(families[random.integers(len(families))]).tolist()
        cuts = np.sort(1 + random.choice(size - 1, len(family) - 1, replace=False))
        return Counter(dict(zip(family, np.diff([0, *cuts, size]).tolist(), strict=True)))

    def _enemies(self, random: np.random.Generator, allies: Team) -> Team:
        """A copy of the allies or a team of about their strength, and then the extra units."""
        scenario = self._scenario
        team = allies
        if random.random() < scenario.other_enemies:
            other = self._team(random, allies.total())
            team = _resized(other, min(round(other.total() * _strength(allies) / _strength(other)), scenario.n_enemies))
        extra = math.floor(team.total() * scenario.extra_enemies * random.random() + random.random())
        extra = min(extra, scenario.n_enemies - team.total())
        return team + Counter(random.choice(list(team.elements()), extra).tolist())


class RangeDraw:
    """Draws the units with which a battle of this range starts."""

    def __init__(self, scenario: LineUpRange) -> None:
        self._scenario = scenario
        self._teams = TeamDraw(scenario)
        self._templates = np.concatenate([templates(scenario, enemy) for enemy in (False, True)])
        self._passable = passable_cells(scenario.rows)

    def __call__(self, battles: np.ndarray, which: np.ndarray) -> np.ndarray:
        """A line-up for each battle where `which` is true. Each side's empty slots come after its units."""
        scenario = self._scenario
        seeds = draw_seeds(battles, which)
        line_ups = np.zeros((len(seeds), scenario.n_agents + scenario.n_enemies), UNIT)
        for seed, line_up in zip(seeds, line_ups, strict=True):
            allies, enemies = self._teams(np.random.default_rng(seed))
            chosen = [scenario.types.index(name) for name in allies.elements()]
            chosen += [len(scenario.types) + scenario.types.index(name) for name in enemies.elements()]
            _place(self._templates, np.array(chosen), allies.total(), self._passable, scenario.n_agents, line_up)
        return line_ups


@kernel
def _place(
    templates: np.ndarray, chosen: np.ndarray, allies: int, passable: np.ndarray, n_agents: int, line_up: np.ndarray
) -> None:
    """`chosen` has a template for each of the `allies`, and then for each enemy."""
    units = np.empty(len(chosen), UNIT)
    placed = np.empty(len(chosen), UNIT)
    points = np.empty(len(chosen), np.complex128)
    for i in range(len(units)):
        units[i] = templates[chosen[i]]
        units[i].number = i
        x, y = LINE_UP_STARTS[0] if i < allies else LINE_UP_STARTS[1]
        points[i] = complex(x, y)
        find_room(units, points, i, passable[units[i].movement], np.inf)
    settle(units, points, allies, placed)
    for slot in range(len(line_up)):
        i, end = (slot, allies) if slot < n_agents else (allies + slot - n_agents, len(units))
        line_up[slot] = placed[min(i, end - 1)]
        if i >= end:
            empty = line_up[slot]
            empty.health = empty.max_health = empty.shield = empty.max_shield = 0


def _teams_of(scenario: Scenario) -> tuple[Team, Team]:
    allies, enemies = (
        Counter({name: scenario.most_of(name, enemy) for name in scenario.type_order(enemy)}) for enemy in (False, True)
    )
    return allies, enemies


def _strength(team: Team) -> float:
    """By Lanchester's square law, two teams are even if their sums of √(life × damage rate) are."""
    total = 0.0
    for name, count in team.items():
        unit = unit_types()[name]
        rate = unit.healing.rate if unit.healing else unit.damage_rate
        total += count * math.sqrt((unit.health + unit.shield) * rate)
    return total


def _resized(team: Team, size: int) -> Team:
    """The same types in about the same shares, with at least one unit of each."""
    units = list(team.elements())
    further = max(size - len(team), 0)
    return Counter(list(team)) + Counter(units[k * len(units) // further] for k in range(further))
