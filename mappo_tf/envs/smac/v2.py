"""SMACv2's scenarios (Ellis et al., 2023), which draw both teams and their places anew for each battle."""

import math
import re
from dataclasses import dataclass
from typing import ClassVar, Literal

from mappo_tf.core.errors import UserError, about_setting
from mappo_tf.core.schema import setting
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.battle.scenario import (
    FORMAT,
    MAX_TEAM,
    SIZE,
    EnemyOrder,
    Point,
    Scenario,
    check_format,
    terrain_rows,
)

Race = Literal["protoss", "terran", "zerg"]

RACES: dict[Race, tuple[str, ...]] = {
    "protoss": ("stalker", "zealot", "colossus"),
    "terran": ("marine", "marauder", "medivac"),
    "zerg": ("zergling", "hydralisk", "baneling"),
}
"""Each race's unit types, in the order of their one-hot."""

_EXCEPTIONS = {"protoss": (), "terran": ("medivac",), "zerg": ("baneling",)}
_NAME = re.compile(rf"({'|'.join(RACES)})_(\d{{1,6}})_vs_(\d{{1,6}})")

V2_MAPS = tuple(
    f"{race}_{size}" for race in RACES for size in ("5_vs_5", "10_vs_10", "10_vs_11", "20_vs_20", "20_vs_23")
)
"""The standard scenarios. Other sizes are named in the same way."""


@dataclass(frozen=True)
class V2Scenario:
    """The distribution of one scenario's battles. It shares most of its properties with `Scenario`.

    The agents' types are drawn independently. The enemy gets a copy of that team, cut short or with further draws.
    """

    race: Race
    n_agents: int = setting(5, "The size of the team.", least=1)
    n_enemies: int = setting(5, "The size of the enemy's team.", least=1)
    weights: tuple[float, float, float] = setting(
        (0.45, 0.45, 0.1), "How likely a unit is to be of each of the race's types.", least=0
    )
    exceptions: tuple[str, ...] = ()
    """A team that has only these types is drawn again, and so are the enemy's further units."""
    reflected: float = setting(0.5, "How likely the sides are to start mirrored, not surrounded.", least=0, most=1)
    limit: int = setting(200, "Steps before a battle times out.", least=1, most=100_000)
    format: int = setting(FORMAT, "The version of this format.", least=1)

    version: ClassVar[int] = 2
    """The version of SMAC whose observations and rewards it has."""
    agent_types: ClassVar[tuple[str, ...]] = ()
    """Empty, since the types change from battle to battle."""
    order: ClassVar[EnemyOrder] = EnemyOrder("pursue")
    destinations: ClassVar[tuple[Point, Point]] = ((SIZE / 2, SIZE / 2),) * 2

    def __post_init__(self) -> None:
        with about_setting("format"):
            check_format(self.format)
        for side, count in (("agents", self.n_agents), ("enemies", self.n_enemies)):
            if not 1 <= count <= MAX_TEAM:
                raise UserError(f"The scenario has {count} {side}. Give each side from 1 to {MAX_TEAM} units.")
        if not math.isclose(sum(self.weights), 1):
            raise UserError(f"The weights add up to {sum(self.weights):g}. Make that 1.", setting="weights")
        for name in self.exceptions:
            check_unit(self.race, name)
        if not any(weight for name, weight in self.shares.items() if name not in self.exceptions):
            raise UserError(
                "Every type that can be drawn is an exception, so every team is rejected. List fewer exceptions.",
                setting="exceptions",
            )

    @property
    def rows(self) -> tuple[str, ...]:
        return terrain_rows("open")

    @property
    def shares(self) -> dict[str, float]:
        """The weight of each type, in the order of their one-hot."""
        return dict(zip(RACES[self.race], self.weights, strict=True))

    def type_order(self, enemy: bool) -> list[str]:
        return list(RACES[self.race])

    def most_of(self, unit: str, enemy: bool) -> int:
        """How many units of this type a side can have."""
        if not self.shares.get(unit):
            return 0
        return self.n_enemies if enemy else self.n_agents

    @property
    def enemy_life(self) -> float:
        """The enemies' health and shields, on average over the teams that are drawn."""
        copied = min(self.n_agents, self.n_enemies)
        further = self.n_enemies - copied
        return copied * self._mean_life(self.n_agents) + (further * self._mean_life(further) if further else 0)

    def _mean_life(self, team: int) -> float:
        """The mean health and shield of a unit in a team of this size, given that not all are exceptions."""
        types = unit_types()
        life = {name: share * (types[name].health + types[name].shield) for name, share in self.shares.items()}
        exceptions = set(self.exceptions)
        chance = sum(self.shares[name] for name in exceptions)
        in_rejected_teams = chance ** (team - 1) * sum(life[name] for name in exceptions)
        return (sum(life.values()) - in_rejected_teams) / (1 - chance**team)


AnyScenario = Scenario | V2Scenario | LineUpRange


def check_unit(race: Race, name: str) -> None:
    if name not in RACES[race]:
        raise UserError(f"SMACv2's {race} teams have no unit called {name!r}. Use {', '.join(RACES[race])}.")


def named_scenario(name: str) -> tuple[str, V2Scenario] | None:
    """The proper name and the scenario, if this is a name such as `zerg_7_vs_9`."""
    match = _NAME.fullmatch(name)
    if not match:
        return None
    race = next(race for race in RACES if race == match[1])
    scenario = V2Scenario(race, int(match[2]), int(match[3]), exceptions=_EXCEPTIONS[race])
    return f"{race}_{scenario.n_agents}_vs_{scenario.n_enemies}", scenario
