"""The start of a battle: where units stand, in which order SMAC lists them, and the enemy's order."""

import itertools

import numpy as np

from mappo_tf.envs.battle.compiled import Record, random, rule
from mappo_tf.envs.battle.geometry import TOLERANCE, collide, length
from mappo_tf.envs.battle.records import ATTACK_MOVE
from mappo_tf.envs.battle.scenario import SIZE
from mappo_tf.envs.battle.terrain import place

MAX_SPREAD = 8
"""How far from its group's point a unit may be put."""


def _spiral(rings: int) -> np.ndarray:
    """Grid points by rising distance, equal ones in the order in which the game tries them."""
    points: list[tuple[int, int]] = []
    octant = itertools.combinations_with_replacement(range(rings + 1), 2)
    for b, a in sorted(octant, key=lambda point: point[0] ** 2 + point[1] ** 2):
        points += [(b, -a), (a, b), (-b, a), (-a, -b), (a, -b), (b, a), (-a, b), (-b, -a)]
    return np.array(list(dict.fromkeys(points)), np.float64)


_SPIRAL = _spiral(rings=11)


@rule
def pack(battle: Record, units: np.ndarray, terrain: Record, near: np.ndarray) -> int:
    """Spread out units that stand on their groups' points. Returns how many found room before one did not.

    Each takes the nearest free point of a grid as wide as itself. It then tries half that distance, is pushed out
    of the units there in random order, and keeps the result if that is free.
    """
    for i in range(len(units)):
        unit = units[i]
        origin_x, origin_y = np.float64(unit.x), np.float64(unit.y)
        for point in range(len(_SPIRAL) + 1):
            if point == len(_SPIRAL):
                return i
            dx, dy = 2 * unit.radius * _SPIRAL[point, 0], 2 * unit.radius * _SPIRAL[point, 1]
            if length(dx, dy) <= MAX_SPREAD and _is_free(units, terrain, i, origin_x + dx, origin_y + dy, 0.11):
                x, y = _pushed_out(battle, units, i, origin_x + dx / 2, origin_y + dy / 2, near)
                if not _is_free(units, terrain, i, x, y, TOLERANCE + 1e-3):
                    x, y = origin_x + dx, origin_y + dy
                unit.x, unit.y = x, y
                place(terrain, unit, x, y)
                break
    return len(units)


@rule
def list_units(battle: Record, created: np.ndarray, units: np.ndarray, n_agents: int) -> None:
    """Copy units from the order of their creation to SMAC's.

    SMAC sorts the agents by type, x and y. The game lists each enemy first or last of those left, by a coin toss.
    """
    for i in range(n_agents):
        unit, rank = created[i], 0
        for j in range(n_agents):
            rank += (created[j].type_bit, created[j].x, created[j].y, j) < (unit.type_bit, unit.x, unit.y, i)
        units[rank] = unit
    first, last = n_agents, len(units) - 1
    for i in range(n_agents, len(units)):
        if random(battle) < 0.5:
            units[first] = created[i]
            first += 1
        else:
            units[last] = created[i]
            last -= 1


@rule
def order_enemies(units: np.ndarray, terrain: Record, n_agents: int, order: int, x: float, y: float) -> None:
    """On an attack-move to (x, y) the enemies keep their formation, each as far as the terrain has room for it."""
    centre_x = centre_y = 0.0
    for i in range(n_agents, len(units)):
        centre_x += units[i].x / (len(units) - n_agents)
        centre_y += units[i].y / (len(units) - n_agents)
    for i in range(n_agents, len(units)):
        unit = units[i]
        unit.order = order
        if order == ATTACK_MOVE:
            unit.goal_x, unit.goal_y = x + unit.x - centre_x, y + unit.y - centre_y
            if not _is_passable(terrain, unit, unit.goal_x, unit.goal_y):
                unit.goal_x, unit.goal_y = x, y


@rule
def shuffle(battle: Record, items: np.ndarray, count: int) -> None:
    for k in range(count - 1, 0, -1):
        other = int(random(battle) * (k + 1))
        items[k], items[other] = items[other], items[k]


@rule
def _is_passable(terrain: Record, unit: Record, x: float, y: float) -> bool:
    return 0 <= x < SIZE and 0 <= y < SIZE and terrain.passable[unit.movement, int(np.float32(x)), int(np.float32(y))] != 0


@rule
def _is_free(units: np.ndarray, terrain: Record, i: int, x: float, y: float, overlap: float) -> bool:
    """Whether unit i fits at (x, y) among the units created before it."""
    unit = units[i]
    for j in range(i - 1, -1, -1):
        other = units[j]
        if (x - other.x) ** 2 + (y - other.y) ** 2 < (unit.radius + other.radius - overlap) ** 2 and collide(unit, other):
            return False
    return _is_passable(terrain, unit, x, y)


@rule
def _pushed_out(battle: Record, units: np.ndarray, i: int, x: float, y: float, near: np.ndarray) -> tuple[float, float]:
    unit, count = units[i], 0
    for j in range(i):
        if collide(unit, units[j]) and length(x - units[j].x, y - units[j].y) < unit.radius + units[j].radius:
            near[count] = j
            count += 1
    shuffle(battle, near, count)
    for k in range(count):
        other = units[near[k]]
        apart, wanted = length(x - other.x, y - other.y), unit.radius + other.radius - TOLERANCE
        if 0 < apart < wanted:
            x, y = other.x + (x - other.x) * wanted / apart, other.y + (y - other.y) * wanted / apart
    return x, y
