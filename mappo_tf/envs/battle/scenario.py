"""A scenario: who fights whom, where, and for how long. Built-in maps and users' files share this format."""

import functools
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mappo_tf.core.errors import UserError, about_setting, newer_format, suggest
from mappo_tf.core.schema import setting
from mappo_tf.core.yaml_files import read_yaml
from mappo_tf.envs.battle.catalogue import DATA, UnitType, unit_types

FORMAT = 1
SIZE = 32
"""Every map is this many cells wide and high."""
BORDER = 2
"""The cells this near the edge are out of play."""
MAX_TEAM = 100

CELLS = {".": "ground", "^": "high ground", "/": "a ramp", "=": "a cliff", "#": "a chasm"}
MOVEMENTS = {"walk": ".^/", "stride": ".^/=", "fly": ".^/=#"}
"""The cells that each way of moving can enter."""

Point = tuple[float, float]

LINE_UP_STARTS: tuple[Point, Point] = ((9.0, 16.0), (23.0, 16.0))
"""Where the allies and the enemies of a line-up start, as on most of SMAC's maps."""


@dataclass(frozen=True)
class Group:
    """Units of one type, packed around one point."""

    unit: str
    at: Point
    count: int = setting(1, "How many.", least=1)

    def __post_init__(self) -> None:
        with about_setting("unit"):
            object.__setattr__(self, "unit", proper_unit(self.unit))

    @property
    def type(self) -> UnitType:
        return unit_types()[self.unit]


@dataclass(frozen=True)
class EnemyOrder:
    """The one order that the enemy gets at the start of an episode."""

    kind: Literal["attack_move", "hunt", "pursue", "hold"] = "attack_move"
    """`attack_move` walks to a point and fights whatever it meets. `hunt` goes after the most pressing target, wherever
    that is. `pursue` attacks the nearest agent until it dies, as in SMACv2. `hold` waits."""
    to: Point | None = None
    """Where an attack-move ends; by default where the first allied group starts."""
    or_as_far_as: Point | None = None
    """If given, each episode draws its destination between `to` and this point."""

    def __post_init__(self) -> None:
        if self.kind != "attack_move" and (self.to or self.or_as_far_as):
            raise UserError(
                f"An order of kind {self.kind} has no destination. Remove it, or use attack_move.",
                setting="to" if self.to else "or_as_far_as",
            )


@dataclass(frozen=True)
class Scenario:
    """One battle: both armies and where they start, the terrain, the time limit and the enemy's order."""

    allies: tuple[Group, ...]
    enemies: tuple[Group, ...]
    terrain: str = "open"
    """The name of a built-in terrain, or a drawing of 32 rows of 32 cells with north at the top."""
    limit: int = setting(150, "Steps before a battle times out.", least=1, most=100_000)
    enemy_order: EnemyOrder | None = None
    format: int = setting(FORMAT, "The version of this format.", least=1)

    version: ClassVar[int] = 1
    """The version of SMAC whose observations and rewards it has."""

    def __post_init__(self) -> None:
        with about_setting("format"):
            check_format(self.format)
        name = self.terrain.strip().lower()
        if name in built_in_terrains():
            object.__setattr__(self, "terrain", name)
        with about_setting("terrain"):
            terrain_rows(self.terrain)
        self._check_army("allies", self.allies)
        self._check_army("enemies", self.enemies)
        for key, point in zip(("to", "or_as_far_as"), self.destinations, strict=True):
            with about_setting(f"enemy_order.{key}"):
                self._check_point(point, "fly", "The enemy's destination")

    @property
    def n_agents(self) -> int:
        return sum(group.count for group in self.allies)

    @property
    def agent_types(self) -> tuple[str, ...]:
        """Agents are numbered in the order of their types' names."""
        return tuple(sorted(group.unit for group in self.allies for _ in range(group.count)))

    @property
    def n_enemies(self) -> int:
        return sum(group.count for group in self.enemies)

    @property
    def order(self) -> EnemyOrder:
        return self.enemy_order or EnemyOrder()

    @property
    def destinations(self) -> tuple[Point, Point]:
        """The ends of the line on which the enemy's destination lies."""
        start = self.order.to or self.allies[0].at
        return start, self.order.or_as_far_as or start

    @property
    def rows(self) -> tuple[str, ...]:
        """The terrain from south to north, so that `rows[y][x]` is a cell."""
        return terrain_rows(self.terrain)

    @property
    def enemy_life(self) -> float:
        """The enemies' health and shields."""
        return sum(group.count * (group.type.health + group.type.shield) for group in self.enemies)

    def type_order(self, enemy: bool) -> list[str]:
        """One side's unit types in the order of SMAC's one-hot."""
        ally_types = sorted({group.unit for group in self.allies})
        enemy_types = sorted({group.unit for group in self.enemies})
        if enemy and ally_types == enemy_types == ["stalker", "zealot"]:
            return ["zealot", "stalker"]  # SMAC's quirk, which policies trained on the game depend on
        return enemy_types if enemy else ally_types

    def most_of(self, unit: str, enemy: bool) -> int:
        """How many units of this type a side has."""
        return sum(group.count for group in (self.enemies if enemy else self.allies) if group.unit == unit)

    def _check_army(self, side: str, groups: tuple[Group, ...]) -> None:
        count = sum(group.count for group in groups)
        if count > MAX_TEAM:
            raise UserError(
                f"The scenario has {count} {side}, and a side may have {MAX_TEAM}. Use fewer.", setting=side
            )
        if not any(group.type.weapon for group in groups):
            raise UserError(f"The {side} have no armed unit, so they are beaten from the start. Add one.", setting=side)
        for index, group in enumerate(groups):
            with about_setting(f"{side}[{index}].at"):
                self._check_point(group.at, group.type.movement, f"The {side}' {group.unit} group")

    def _check_point(self, point: Point, movement: str, subject: str) -> None:
        x, y = (float(np.float32(value)) for value in point)  # as the simulator will hold them
        if not (BORDER <= x < SIZE - BORDER and BORDER <= y < SIZE - BORDER):
            raise UserError(
                f"{subject} at ({x:g}, {y:g}) is outside the playable area. "
                f"Keep x and y from {BORDER} to just under {SIZE - BORDER}."
            )
        cell = self.rows[int(y)][int(x)]
        if cell not in MOVEMENTS[movement]:
            raise UserError(f"{subject} at ({x:g}, {y:g}) is in {CELLS[cell]}. Move it onto the ground.")


def proper_unit(written: str) -> str:
    name = written.strip().lower().replace(" ", "_").replace("-", "_")
    if name not in unit_types():
        raise UserError(f"There is no unit called {written!r}. {suggest(name, unit_types())}")
    return name


def line_up_limit(units: int) -> int:
    """The time limit in steps of a line-up that has this many units, counting both sides."""
    return max(150, 100 + 2 * units)


def check_format(found: int) -> None:
    if found > FORMAT:
        raise newer_format("The scenario", found, FORMAT)


@functools.cache
def built_in_terrains() -> dict[str, str]:
    """The drawing of each, by name."""
    return read_yaml(DATA / "terrains.yaml")


@functools.cache
def terrain_rows(terrain: str) -> tuple[str, ...]:
    name = terrain.strip().lower()
    rows = built_in_terrains().get(name, terrain).split()
    if len(rows) == 1 and not set(name) <= set(CELLS):
        raise UserError(f"There is no terrain called {terrain!r}. {suggest(name, built_in_terrains())}")
    if len(rows) != SIZE:
        raise UserError(f"The terrain has {len(rows)} rows. Draw {SIZE} under `terrain: |`, and fill up with #.")
    for number, row in enumerate(rows, start=1):
        if unknown := set(row) - set(CELLS):
            raise UserError(f"Row {number} of the terrain has the cell {min(unknown)!r}. Use only {' '.join(CELLS)}.")
        if len(row) != SIZE:
            raise UserError(f"Row {number} of the terrain has {len(row)} cells. Make it {SIZE}.")
    return tuple(reversed(rows))
