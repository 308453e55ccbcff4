"""From SMAC's keywords to a batch of simulated battles."""

import secrets
from typing import Any

from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.envs.battle.maps import find_map, v2_file
from mappo_tf.envs.battle.opponents import OpponentFunction, needs_second_team
from mappo_tf.envs.battle.vec_env import BattleVecEnv, Heuristic
from mappo_tf.envs.opponents import MIXED, SCRIPTS, proper_opponent
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.smac.v2 import AnyScenario
from mappo_tf.envs.smac.v2_config import from_keywords

_GAME_ONLY: dict[str, tuple[tuple[Any, ...], str]] = {
    "difficulty": (("7",), "the simulator models difficulty 7 alone"),
    "game_version": ((None, "latest"), "the simulator runs no version of the game"),
    "obs_terrain_height": ((False,), "the simulator has no data on the terrain's height"),
    "replay_dir": (("", None), "only the game writes replays; evaluate --record saves a battle"),
    "replay_prefix": (("", None), "only the game writes replays; evaluate --record saves a battle"),
    "window_size_x": ((1920,), "the simulator opens no window"),
    "window_size_y": ((1200,), "the simulator opens no window"),
    "conic_fov": ((False,), "the simulator has no conic view"),
    "num_fov_actions": ((12,), "the simulator has no conic view"),
    "kill_unit_step_mul": ((2,), "the simulator lacks SMACv2's capability health"),
    "debug": ((False,), "the simulator writes no debug log"),
}
"""SMAC's keywords of which only the default can be honoured: the values that mean the default, and the reason."""


def make_battles(
    map_name: str = "8m",
    num_envs: int = 1,
    *,
    seed: int | None = None,
    threads: int = 1,
    opponent: str | OpponentFunction = "default",
    heuristic_ai: bool = False,
    heuristic_rest: bool = False,
    **options: Any,
) -> BattleVecEnv:
    """`num_envs` simulated battles that step together, as a `VecEnv`. Its results are not StarCraft II results.

    `map_name` is one map, as `--map` takes it. `opponent` is a script or a function. The other keywords are
    `StarCraft2Env`'s, of SMAC or of SMACv2, and the `smac.*` settings. The battles do not depend on `threads`.
    """
    if not callable(opponent):
        opponent = proper_opponent(schema.convert(str, opponent, "opponent"))
    if needs_second_team(opponent):
        raise UserError(
            f"There is no script called {opponent!r}. Use {', '.join(SCRIPTS)}, {MIXED} or a function. "
            "To play both sides, use parallel_env(both_teams=True)."
        )
    return battles_for(map_name, num_envs, opponent, seed, threads, heuristic_ai, heuristic_rest, **options)


def battles_for(
    map_name: str,
    num_envs: int,
    opponent: str | OpponentFunction,
    seed: int | None = None,
    threads: int = 1,
    heuristic_ai: bool = False,
    heuristic_rest: bool = False,
    **options: Any,
) -> BattleVecEnv:
    """Like `make_battles`, but `opponent` may be `self` or a run, and is spelt as `proper_opponent` returns it."""
    scenario, options = _scenario_and_options(schema.convert(str, map_name, "map_name"), options)
    for name, (defaults, reason) in _GAME_ONLY.items():
        value = options.pop(name, defaults[0])
        if str(value).lower() not in (str(default).lower() for default in defaults):
            raise UserError(f"{name}={value!r} is not supported: {reason}. Leave it out.")
    heuristic: Heuristic | None = None
    if heuristic_ai:
        heuristic = "restricted" if heuristic_rest else "plain"
    elif heuristic_rest:
        raise UserError("heuristic_rest has no effect without heuristic_ai. Set both, or neither.")
    battles = BattleVecEnv(
        scenario=scenario,
        options=schema.build(SmacOptions, options),
        size=_count(num_envs, "num_envs"),
        threads=_count(threads, "threads"),
        heuristic=heuristic,
        opponent=opponent,
    )
    battles.seed(secrets.randbits(64) if seed is None else seed)
    return battles


def _scenario_and_options(map_name: str, options: dict[str, Any]) -> tuple[AnyScenario, dict[str, Any]]:
    if "capability_config" in options:
        return from_keywords({"map_name": map_name, **options})
    if file := v2_file(map_name):
        return file.scenario, file.options | options
    return find_map(map_name)[1], options


def _count(value: Any, name: str) -> int:
    count = schema.convert(int, value, name)
    if count < 1:
        raise UserError(f"{name} is {count}. Make it at least 1.")
    return count
