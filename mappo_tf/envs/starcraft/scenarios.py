"""The maps that the game can play: SMAC's 23, and SMACv2's standard scenarios."""

from typing import Any, NamedTuple

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.envs.battle.scenario import SIZE, Group, Scenario


class Race(NamedTuple):
    shares: dict[str, float]
    """How likely each unit of a team is to be of each type."""
    never_alone: tuple[str, ...] = ()
    """Types that may not make up a whole team."""


RACES = {
    "protoss": Race({"stalker": 0.45, "zealot": 0.45, "colossus": 0.1}),
    "terran": Race({"marine": 0.45, "marauder": 0.45, "medivac": 0.1}, ("medivac",)),
    "zerg": Race({"zergling": 0.45, "baneling": 0.1, "hydralisk": 0.45}, ("baneling",)),
}
V2_MAPS = {
    f"{race}_{allies}_vs_{enemies}": (race, allies, enemies)
    for race in RACES
    for allies, enemies in ((5, 5), (10, 10), (10, 11), (20, 20), (20, 23))
}
V2_FILE = "32x32_flat"


def find_game_map(env: str, name: str) -> str:
    """The proper name of a map of `smac` or `smacv2`."""
    maps = {"smac": list(built_in_maps()), "smacv2": list(V2_MAPS)}
    plain = name.strip().lower().replace("-", "_")
    for owner, names in maps.items():
        for known in names:
            if known.lower() == plain and owner == env:
                return known
            if known.lower() == plain:
                raise UserError(f"{known} is not a map of {env}. Use --env {owner}, or a map such as {maps[env][0]}.")
    hint = " Line-ups and scenario files need --env battle." * (env == "smac")
    raise UserError(f"{env} has no map called {name!r}. {suggest(name, maps[env])}{hint}")


def map_file(name: str) -> str:
    return f"{V2_FILE if name in V2_MAPS else name}.SC2Map"


def map_keywords(name: str) -> dict[str, Any]:
    """What makes the package's environment play this map."""
    if name not in V2_MAPS:
        return {"map_name": name}
    race, allies, enemies = V2_MAPS[name]
    shares, never_alone = RACES[race]
    teams = {"dist_type": "weighted_teams", "unit_types": list(shares), "weights": list(shares.values())}
    return {
        "map_name": f"10gen_{race}",
        "capability_config": {
            "n_units": allies,
            "n_enemies": enemies,
            "team_gen": {**teams, "exception_unit_types": list(never_alone), "observe": True},
            "start_positions": {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": SIZE, "map_y": SIZE},
        },
    }


def expected_enemy_health(name: str) -> float:
    """The health and shields of the enemies on one of SMACv2's maps, on average over the teams that it draws."""
    race, _, enemies = V2_MAPS[name]
    types = unit_types()
    return enemies * sum(
        share * (types[unit].health + types[unit].shield) for unit, share in RACES[race].shares.items()
    )


def cast_of(name: str) -> Scenario:
    """A scenario with every type of unit that can appear on the map. For one of SMAC's, it is the map itself."""
    if name not in V2_MAPS:
        return built_in_maps()[name]
    groups = tuple(Group(unit, (SIZE / 2, SIZE / 2)) for unit in RACES[V2_MAPS[name][0]].shares)
    return Scenario(groups, groups)
