"""What `env` and `map` may be."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.imports import is_import_path
from mappo_tf.envs import small
from mappo_tf.envs.battle.maps import built_in_maps, find_map, names_a_scenario
from mappo_tf.envs.hanabi import find_variant
from mappo_tf.envs.starcraft.scenarios import V2_MAPS, find_game_map

Backend = Literal["battle", "smac", "smacv2", "hanabi", "small", "own"]
STARCRAFT: tuple[Backend, ...] = ("smac", "smacv2")

ENV_HELP = f"battle (the simulator), smac, smacv2, hanabi, {', '.join(small.GAMES)}, or package.module:factory."

FIRST_MAPS: dict[Backend, str] = {"battle": "3m", "smac": "3m", "smacv2": "protoss_5_vs_5", "hanabi": "Full"}
"""The built-in back ends, each with its default map."""


def backend_of(env: str) -> Backend:
    for backend in FIRST_MAPS:
        if env.strip().lower() == backend:
            return backend
    if small.proper_name(env):
        return "small"
    if is_import_path(env):
        return "own"
    advice = suggest(env, [*FIRST_MAPS, *small.GAMES])
    raise UserError(f"There is no env called {env!r}. {advice} For your own, write package.module:factory.")


def resolve(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The proper names of `env` and `map` and, for a battle that is not one of SMAC's, its whole `scenario`."""
    env = chosen.get("env", "battle")
    backend = backend_of(env)
    if backend == "own":
        return {"env": env.strip()}
    if backend == "small":
        game = str(small.proper_name(env))
        return {"env": game, "env_args": dataclasses.asdict(small.rules_of(game, chosen.get("env_args", {})))}
    name = FIRST_MAPS[backend] if chosen.get("map") is None else chosen["map"]
    if backend == "battle":
        return {"env": backend, **_resolve_battle(name, chosen)}
    return {"env": backend, "map": find_variant(name) if backend == "hanabi" else find_game_map(backend, name)}


def _resolve_battle(name: str, chosen: Mapping[str, Any]) -> dict[str, Any]:
    if chosen.get("scenario"):
        name, scenario = chosen.get("map") or "scenario", chosen["scenario"]
        if names_a_scenario(name) and find_map(name)[1] != scenario:
            raise UserError(
                f"map is {name}, but the scenario block describes another battle. "
                "Remove the scenario block, or give it a name of your own as map."
            )
    elif name.lower() in V2_MAPS:
        raise UserError(f"{name} is a map of SMACv2, which the simulator does not have. Add --env smacv2.")
    else:
        name, scenario = find_map(name)
    if scenario == built_in_maps().get(name):
        return {"map": name, "scenario": None}
    # Results on a user's own scenario must not pass for results on the map that its file is named after.
    borrowed = names_a_scenario(name) and find_map(name)[1] != scenario
    return {"map": f"{name}-custom" if borrowed else name, "scenario": scenario}
