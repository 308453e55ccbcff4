"""The start of a battle: where units stand, in which order SMAC lists them, and the enemy's order."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.compiled import Record, kernel, njit_inline, random
from mappo_tf.envs.battle.geometry import TOLERANCE, collide
from mappo_tf.envs.battle.records import ATTACK_MOVE, roster
from mappo_tf.envs.battle.scenario import SIZE, Scenario
from mappo_tf.envs.battle.targeting import SCAN_PERIOD
from mappo_tf.envs.battle.terrain import passable_cells, place, region

MAX_SPREAD = 8
"""How far from its group's point a unit may be put."""
GRID_OVERLAP = 0.11
"""How far a unit on a grid point may overlap another, for that point to count as free."""
RESOLUTION = 4096
"""The game keeps positions in these parts of a cell. Ties between them decide the order of the agents."""


@functools.lru_cache(maxsize=32)
def line_up(scenario: Scenario) -> np.ndarray:
    """The units where they start: the agents as SMAC sorts them, by type, x and y, then the enemies as created."""
    created = roster(scenario)
    passable = passable_cells(scenario.rows)
    units = created.view(np.recarray)
    points = np.zeros(len(units), complex)
    for i, unit in enumerate(units):
        others = _obstacles(created, i)
        room = region(passable[unit.movement], int(unit.x), int(unit.y))
        points[i] = _find_room(unit, points[others], unit.radius + units.radius[others], room)
    for name, axis in (("x", points.real), ("y", points.imag)):  # rounded, but never into the next cell
        units[name] = np.minimum(np.round(axis * RESOLUTION), (np.floor(axis) + 1) * RESOLUTION - 1) / RESOLUTION
    agents = units[: scenario.n_agents]
    agents[:] = agents[np.lexsort((agents["y"], agents["x"], agents["type_bit"]))]
    return created


@kernel
def _obstacles(units: np.ndarray, i: int) -> np.ndarray:
    """Which of the units created before unit i it collides with."""
    found = np.empty(len(units), np.bool_)
    for j in range(len(units)):
        found[j] = j < i and collide(units[i], units[j])
    return found


def _find_room(unit: Record, others: np.ndarray, widths: np.ndarray, passable: np.ndarray) -> complex:
    """Take the nearest free point of a grid as wide as the unit. Points are complex numbers here.

    Then try half that distance, pushed out of the units there, latest first, and keep the result if it is free.
    """

    def is_free(point: complex, overlap: float) -> bool:
        inside = 0 <= point.real < SIZE and 0 <= point.imag < SIZE and passable[int(point.real), int(point.imag)]
        return bool(inside and (abs(others - point) >= widths - overlap).all())

    origin = complex(unit.x, unit.y)
    for offset in _spiral(2 * float(unit.radius)):
        if is_free(origin + offset, GRID_OVERLAP):
            nearer = origin + offset / 2
            for j in np.flatnonzero(abs(others - nearer) < widths)[::-1]:
                apart = abs(nearer - others[j])
                if 0 < apart < widths[j] - TOLERANCE:
                    nearer = others[j] + (nearer - others[j]) * (widths[j] - TOLERANCE) / apart
            return nearer if is_free(nearer, TOLERANCE + 1e-3) else origin + offset
    raise UserError(
        f"There is no room for every {list(unit_types())[unit.kind]} within {MAX_SPREAD} cells of "
        f"({unit.x:g}, {unit.y:g}). Use fewer units, split the group, or move it to open ground."
    )


def _spiral(pitch: float) -> Iterator[complex]:
    """Grid points by rising distance, equal ones in the order in which the game tries them."""
    octant = itertools.combinations_with_replacement(range(int(MAX_SPREAD / pitch) + 1), 2)
    for b, a in sorted(octant, key=lambda point: point[0] ** 2 + point[1] ** 2):
        if pitch * abs(complex(a, b)) <= MAX_SPREAD:
            ring = [(b, -a), (a, b), (-b, a), (-a, -b), (a, -b), (b, a), (-a, b), (-b, -a)]
            for point in dict.fromkeys(ring):
                yield pitch * complex(*point)


@njit_inline
def list_units(battle: Record, line_up: np.ndarray, units: np.ndarray, terrain: Record, n_agents: int) -> None:
    """Copy the line-up into a battle. The game lists each enemy first or last of those left, by a coin toss."""
    first, last = 0, len(units) - 1
    for i in range(len(units)):
        if i < n_agents or random(battle) < 0.5:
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
    """On an attack-move to (x, y) the enemies keep their formation, each as far as the terrain has room for it."""
    centre_x = centre_y = 0.0
    for i in range(n_agents, len(units)):
        centre_x += units[i].x / (len(units) - n_agents)
        centre_y += units[i].y / (len(units) - n_agents)
    for i in range(n_agents, len(units)):
        unit = units[i]
        unit.order = order
        unit.scan_in = 1 + int(SCAN_PERIOD * random(battle))
        if order == ATTACK_MOVE:
            goal_x, goal_y = x + unit.x - centre_x, y + unit.y - centre_y
            inside = 0 <= goal_x < SIZE and 0 <= goal_y < SIZE
            has_room = inside and terrain.passable[unit.movement, int(goal_x), int(goal_y)] != 0
            unit.goal_x, unit.goal_y = (goal_x, goal_y) if has_room else (x, y)
