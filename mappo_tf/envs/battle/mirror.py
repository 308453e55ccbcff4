"""A battle from the enemy's side: mirrored through the map's centre, with the two sides exchanged.

That is a half turn, so left and right are kept. A team that was trained in the west sees itself start in the west.
"""

import dataclasses

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.core.streams import Streams
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.compiled import kernel
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.battle.records import EAST, FIRST_TARGET, NO_OP, NORTH, SOUTH, STOP, WEST, take_rows, templates
from mappo_tf.envs.battle.scenario import BORDER, SIZE, Group, Scenario
from mappo_tf.envs.battle.spawning import line_up
from mappo_tf.envs.smac.v2 import AnyScenario

_OPPOSITE = np.array([NO_OP, STOP, SOUTH, NORTH, WEST, EAST])


def mirrored(scenario: AnyScenario) -> AnyScenario:
    """The scenario in which the enemy's units are the agents."""
    if isinstance(scenario, Scenario):
        allies, enemies = (tuple(map(_mirrored_group, side)) for side in (scenario.enemies, scenario.allies))
        return Scenario(allies, enemies, "\n".join(row[::-1] for row in scenario.rows), scenario.limit)
    if not isinstance(scenario, LineUpRange):
        return dataclasses.replace(scenario, n_agents=scenario.n_enemies, n_enemies=scenario.n_agents)
    if scenario.extra_enemies or scenario.other_enemies:
        raise UserError("A team cannot play the enemy's side of an uneven range. Use line-ups, or a scripted opponent.")
    return scenario


def mirrored_actions(actions: np.ndarray) -> np.ndarray:
    """Each move becomes the opposite one. Targets keep their numbers."""
    return np.where(actions < FIRST_TARGET, _OPPOSITE.take(actions, mode="clip"), actions)


class MirroredUnits:
    """Converts a batch's units to those of the `mirrored` scenario. Only the fields that an `Encoder` reads change."""

    def __init__(self, scenario: AnyScenario) -> None:
        self._n_agents = scenario.n_agents
        self._type_bits = np.zeros((2, len(unit_types())), np.int8)
        for enemy in (False, True):
            of_side = templates(mirrored(scenario), enemy)
            self._type_bits[int(enemy), of_side["kind"]] = of_side["type_bit"]

    def __call__(self, units: np.ndarray) -> np.ndarray:
        result = np.empty_like(units)
        _mirror(units, self._n_agents, self._type_bits, result)
        return result


class TwoTeams:
    """Makes the enemies of some line-ups a team of agents, so that neither side has an advantage.

    They are sorted as SMAC sorts agents, and move as fast. Unless SMACv2 has placed them, they stand as agents would.
    """

    JITTER = 0.002
    """How far, at most, a unit starts from its place. A line-up is full of exact ties, such as which way round is
    shorter. Rounding would decide them, in the same side's favour in every battle."""

    def __init__(self, scenario: AnyScenario) -> None:
        self._n_agents = scenario.n_agents
        other_side = mirrored(scenario)
        as_agents = templates(other_side, enemy=False)
        self._agent_stats = {name: np.zeros(len(unit_types()), np.float32) for name in ("speed", "acceleration")}
        for name, by_kind in self._agent_stats.items():
            by_kind[as_agents["kind"]] = as_agents[name]
        self._names = np.array(list(unit_types()))

        self._mirrors_agents = isinstance(scenario, LineUpRange)
        self._fixed = None
        if isinstance(scenario, Scenario) and isinstance(other_side, Scenario):
            self._fixed = self._as_agents(line_up(scenario)[None])
            for axis in "xy":
                self._fixed[axis][0, self._n_agents :] = SIZE - line_up(other_side)[axis][: scenario.n_enemies]

    def __call__(self, line_ups: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """The line-ups with the enemies as agents. `seeds` has a seed for the jitter of each battle that starts."""
        if self._fixed is None:
            line_ups = self._as_agents(line_ups)
        else:
            line_ups = take_rows(self._fixed, np.zeros(len(seeds), int))
        jitter = self.JITTER * (2 * Streams(seeds).uniform(2, line_ups.shape[1]) - 1)
        line_ups["x"] += jitter[:, 0]
        line_ups["y"] += jitter[:, 1]
        return line_ups

    def _as_agents(self, line_ups: np.ndarray) -> np.ndarray:
        line_ups = line_ups.copy()
        for enemies in line_ups[:, self._n_agents :]:
            # Empty slots go last. The rest are sorted by their type's name, then by their mirrored x and y.
            keys = -enemies["y"], -enemies["x"], self._names[enemies["kind"]], enemies["max_health"] == 0
            enemies[:] = enemies[np.lexsort(keys)]
        enemies = line_ups[:, self._n_agents :]
        enemies["facing_y"] *= -1
        for name, by_kind in self._agent_stats.items():
            enemies[name] = by_kind[enemies["kind"]]
        if self._mirrors_agents:
            for axis in "xy":
                enemies[axis] = SIZE - line_ups[axis][:, : self._n_agents]
        return line_ups


def _mirrored_group(group: Group) -> Group:
    """The point is kept just inside the eastern and northern edges, which the playable area does not include."""
    x, y = (min(SIZE - value, SIZE - BORDER - 1e-3) for value in group.at)
    return dataclasses.replace(group, at=(x, y))


@kernel
def _mirror(units: np.ndarray, n_agents: int, type_bits: np.ndarray, result: np.ndarray) -> None:
    count = units.shape[1]
    for b in range(len(units)):
        for i in range(count):
            result[b, i] = units[b, (i + n_agents) % count]
            unit = result[b, i]
            unit.x, unit.y, unit.enemy = SIZE - unit.x, SIZE - unit.y, not unit.enemy
            unit.type_bit = type_bits[np.int64(unit.enemy), unit.kind]
