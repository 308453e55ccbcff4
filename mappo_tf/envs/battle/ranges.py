"""A range of line-ups, from which each battle draws its teams."""

import dataclasses
import itertools
import math
from dataclasses import dataclass
from typing import ClassVar, Self

from mappo_tf.core.errors import UserError, about_setting
from mappo_tf.core.schema import setting
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.scenario import (
    FORMAT,
    LINE_UP_STARTS,
    MAX_TEAM,
    EnemyOrder,
    Point,
    check_format,
    line_up_limit,
    proper_unit,
    terrain_rows,
)

Family = tuple[str, ...]
"""The unit types that a team consists of."""


@dataclass(frozen=True)
class LineUpRange:
    """The distribution of the teams. It shares most of its properties with `Scenario`.

    Every battle has slots for the largest teams. The slots that it leaves empty count as dead from the start.
    """

    sizes: tuple[int, int]
    """The fewest and the most agents."""
    types: tuple[str, ...] = ()
    """The unit types to draw from. By default these are all that can move."""
    most_types: int = setting(3, "The most types in one team.", least=1)
    never_together: tuple[Family, ...] = ()
    """No team has all the types of one of these."""
    extra_enemies: float = setting(0.0, "The enemy has up to this share more units.", least=0, most=1)
    other_enemies: float = setting(0.0, "How likely the enemy is to have types of its own.", least=0, most=1)
    smac_maps: bool = setting(True, "Whether the two teams may be those of one of SMAC's maps.")
    format: int = setting(FORMAT, "The version of this format.", least=1)

    version: ClassVar[int] = 1
    """The version of SMAC whose observations and rewards it has."""
    agent_types: ClassVar[tuple[str, ...]] = ()
    """Empty, since the types change from battle to battle."""
    order: ClassVar[EnemyOrder] = EnemyOrder()
    destinations: ClassVar[tuple[Point, Point]] = (LINE_UP_STARTS[0],) * 2

    def __post_init__(self) -> None:
        with about_setting("format"):
            check_format(self.format)
        fewest, most = self.sizes
        if not 1 <= fewest <= most <= MAX_TEAM:
            raise UserError(
                f"Team sizes cannot range from {fewest} to {most}. Put the smaller first, within 1 to {MAX_TEAM}.",
                setting="sizes",
            )
        mobile = [name for name, unit in unit_types().items() if unit.speed]
        with about_setting("types"):
            object.__setattr__(self, "types", tuple(sorted(set(map(proper_unit, self.types or mobile)))))
        with about_setting("never_together"):
            excluded = tuple(tuple(map(proper_unit, family)) for family in self.never_together)
            object.__setattr__(self, "never_together", excluded)
        if not self.families(1):
            raise UserError("No team of this range has an armed unit. Add a type that has a weapon.", setting="types")

    @property
    def n_agents(self) -> int:
        return self.sizes[1]

    @property
    def n_enemies(self) -> int:
        """An enemy of weaker types has more units, up to twice as many."""
        most = self.n_agents * (1 + self.extra_enemies) * (2 if self.other_enemies else 1)
        return min(math.ceil(most), MAX_TEAM)

    @property
    def limit(self) -> int:
        return line_up_limit(self.n_agents + self.n_enemies)

    @property
    def rows(self) -> tuple[str, ...]:
        return terrain_rows("lane")

    def type_order(self, enemy: bool) -> list[str]:
        return list(self.types)

    def most_of(self, unit: str, enemy: bool) -> int:
        """How many units of this type a side can have."""
        if unit not in self.types:
            return 0
        return self.n_enemies if enemy else self.n_agents

    def families(self, count: int) -> list[Family]:
        """The combinations of `count` types that a team may have."""
        return [
            family
            for family in itertools.combinations(self.types, count)
            if any(unit_types()[name].weapon for name in family)
            and not any(set(excluded) <= set(family) for excluded in self.never_together)
        ]

    def split(self) -> list[Self]:
        """Ranges in which the largest team is about twice the smallest at most, so that few slots stay empty."""
        fewest, most = self.sizes
        ratio = (most + 1) / fewest
        count = math.ceil(math.log2(ratio))
        edges = [round(fewest * ratio ** (k / count)) for k in range(count + 1)]
        return [dataclasses.replace(self, sizes=(start, stop - 1)) for start, stop in itertools.pairwise(edges)]
