"""SMACv2's standard scenarios (Ellis et al., 2023), which draw both teams anew for each episode."""

from typing import NamedTuple

from mappo_tf.envs.battle.catalogue import unit_types


class Race(NamedTuple):
    """The distribution from which a team's unit types are drawn."""

    shares: dict[str, float]
    """How likely each unit of a team is to be of each type."""
    never_alone: tuple[str, ...] = ()
    """Types that may not make up a whole team."""


class V2Map(NamedTuple):
    """One of the scenarios: the race of both teams, and their sizes."""

    race: str
    n_agents: int
    n_enemies: int


RACES = {
    "protoss": Race({"stalker": 0.45, "zealot": 0.45, "colossus": 0.1}),
    "terran": Race({"marine": 0.45, "marauder": 0.45, "medivac": 0.1}, never_alone=("medivac",)),
    "zerg": Race({"zergling": 0.45, "baneling": 0.1, "hydralisk": 0.45}, never_alone=("baneling",)),
}
V2_MAPS = {
    f"{race}_{n_agents}_vs_{n_enemies}": V2Map(race, n_agents, n_enemies)
    for race in RACES
    for n_agents, n_enemies in ((5, 5), (10, 10), (10, 11), (20, 20), (20, 23))
}


def expected_enemy_health(name: str) -> float:
    """The health and shields of the enemies on one of SMACv2's maps, on average over the teams that it draws."""
    race, _, n_enemies = V2_MAPS[name]
    types = unit_types()
    per_unit = sum(share * (types[unit].health + types[unit].shield) for unit, share in RACES[race].shares.items())
    return n_enemies * per_unit
