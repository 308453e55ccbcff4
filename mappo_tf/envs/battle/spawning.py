"""The start of a battle: where units stand, in which order SMAC lists them, and the enemy's order."""

import functools

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.compiled import Record, kernel, njit_inline, random
from mappo_tf.envs.battle.placing import find_room, settle
from mappo_tf.envs.battle.records import ATTACK_MOVE, IDLE, PURSUE, roster
from mappo_tf.envs.battle.scenario import SIZE, Scenario
from mappo_tf.envs.battle.targeting import SCAN_PERIOD, TRIGGER_PERIOD
from mappo_tf.envs.battle.terrain import passable_cells, place, region

MAX_SPREAD = 8
"""How far from its group's point a unit may be put."""


class FixedLineUp:
    """Gives the units with which a battle starts, for a scenario whose battles all start alike."""

    def __init__(self, scenario: Scenario) -> None:
        self._line_ups = line_up(scenario)[None]

    def __call__(self, battles: np.ndarray, which: np.ndarray) -> np.ndarray:
        """A single line-up, for all the battles that start."""
        return self._line_ups


@functools.lru_cache(maxsize=32)
def line_up(scenario: Scenario) -> np.ndarray:
    """The units where they start: the agents as SMAC sorts them, by type, x and y, then the enemies as created."""
    units = roster(scenario)
    passable = passable_cells(scenario.rows)
    rooms = np.array([region(passable[unit["movement"]], int(unit["x"]), int(unit["y"])) for unit in units])
    placed = np.zeros_like(units)
    crowded_out = _pack(units, rooms, scenario.n_agents, placed)
    if crowded_out >= 0:
        unit = units[crowded_out]
        raise UserError(
            f"There is no room for every {list(unit_types())[unit['kind']]} within {MAX_SPREAD} cells of "
            f"({unit['x']:g}, {unit['y']:g}). Use fewer units, split the group, or move it to open ground."
        )
    return placed


@kernel
def _pack(units: np.ndarray, rooms: np.ndarray, n_agents: int, line_up: np.ndarray) -> int:
    """Fill `line_up` and return -1, or return the first unit for which there is no room."""
    points = np.empty(len(units), np.complex128)
    for i in range(len(units)):
        points[i] = complex(units[i].x, units[i].y)
        if not find_room(units, points, i, rooms[i], MAX_SPREAD):
            return i
    settle(units, points, n_agents, line_up)
    return -1


@njit_inline
def list_units(battle: Record, line_up: np.ndarray, units: np.ndarray, terrain: Record, n_unshuffled: int) -> None:
    """Copy the line-up into a battle. The first `n_unshuffled` units keep their order.

    As in the game, a coin toss gives each of the others the first or the last free slot.
    """
    first, last = 0, len(units) - 1
    for i in range(len(units)):
        if i < n_unshuffled or random(battle) < 0.5:
            slot = first
            first += 1
        else:
            slot = last
            last -= 1
        units[slot] = line_up[i]
        place(terrain, units[slot], line_up[i].x, line_up[i].y)


@njit_inline
def order_enemies(
    battle: Record, units: np.ndarray, terrain: Record, n_agents: int, order: int, x: float, y: float
) -> None:
    """On an attack-move to (x, y) the enemies keep their formation, each as far as the terrain has room for it.

    Those that are to pursue wait for the map's trigger, which runs on a clock of its own.
    """
    battle.trigger_in = 1 + int(TRIGGER_PERIOD * random(battle)) if order == PURSUE else 0
    enemies = 0
    for i in range(n_agents, len(units)):
        enemies += units[i].health > 0
    centre_x = centre_y = 0.0
    for i in range(n_agents, len(units)):
        if units[i].health > 0:
            centre_x += units[i].x / enemies
            centre_y += units[i].y / enemies
    for i in range(n_agents, len(units)):
        unit = units[i]
        unit.order = IDLE if order == PURSUE else order
        unit.scan_in = 1 + int(SCAN_PERIOD * random(battle))
        if order == ATTACK_MOVE:
            goal_x, goal_y = x + unit.x - centre_x, y + unit.y - centre_y
            inside = 0 <= goal_x < SIZE and 0 <= goal_y < SIZE
            has_room = inside and terrain.passable[unit.movement, int(goal_x), int(goal_y)] != 0
            unit.goal_x, unit.goal_y = (goal_x, goal_y) if has_room else (x, y)
