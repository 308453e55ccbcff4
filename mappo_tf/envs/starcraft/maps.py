"""The maps that the game can play: SMAC's 23, and SMACv2's standard scenarios."""

from typing import Any

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.envs.battle.scenario import SIZE, Group, Scenario
from mappo_tf.envs.smac.v2 import RACES, V2_MAPS

V2_FILE = "32x32_flat"
"""All of SMACv2's scenarios are played on this map."""


def game_maps() -> dict[str, list[str]]:
    """The names of each package's maps."""
    return {"smac": list(built_in_maps()), "smacv2": list(V2_MAPS)}


def find_game_map(package: str, name: str) -> str:
    """The proper name of a map of `smac` or `smacv2`."""
    maps = game_maps()
    normalised = name.strip().lower().replace("-", "_")
    for owner, names in maps.items():
        for known in names:
            if known.lower() != normalised:
                continue
            if owner != package:
                example = maps[package][0]
                raise UserError(f"{known} is not a map of {package}. Use --env {owner}, or a map such as {example}.")
            return known
    hint = " Line-ups and scenario files need --env battle." if package == "smac" else ""
    raise UserError(f"{package} has no map called {name!r}. {suggest(name, maps[package])}{hint}")


def map_file(name: str) -> str:
    return f"{V2_FILE if name in V2_MAPS else name}.SC2Map"


def map_keywords(name: str) -> dict[str, Any]:
    """What makes the package's environment play this map."""
    if name not in V2_MAPS:
        return {"map_name": name}
    race, n_agents, n_enemies = V2_MAPS[name]
    shares, never_alone = RACES[race]
    teams = {"dist_type": "weighted_teams", "unit_types": list(shares), "weights": list(shares.values())}
    return {
        "map_name": f"10gen_{race}",
        "capability_config": {
            "n_units": n_agents,
            "n_enemies": n_enemies,
            "team_gen": {**teams, "exception_unit_types": list(never_alone), "observe": True},
            "start_positions": {"dist_type": "surrounded_and_reflect", "p": 0.5, "map_x": SIZE, "map_y": SIZE},
        },
    }


def roster_of(name: str) -> Scenario:
    """A scenario with every type of unit that can appear on the map. For one of SMAC's, it is the map itself."""
    if name not in V2_MAPS:
        return built_in_maps()[name]
    race = RACES[V2_MAPS[name].race]
    groups = tuple(Group(unit, (SIZE / 2, SIZE / 2)) for unit in race.shares)
    return Scenario(groups, groups)
