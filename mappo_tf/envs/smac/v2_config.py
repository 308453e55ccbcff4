"""SMACv2's own way to describe a scenario: the keywords of its environment, and the files that hold them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from mappo_tf.core import schema
from mappo_tf.core.errors import UserError, about_setting
from mappo_tf.core.schema import AsWritten, setting
from mappo_tf.envs.battle.scenario import MAX_TEAM, SIZE
from mappo_tf.envs.smac.v2 import RACES, Race, V2Scenario, check_unit

_FIXED: dict[str, tuple[Any, str]] = {
    "replay_dir": ("", "use smac.save_replay, or evaluate --record"),
    "replay_prefix": ("", "use smac.save_replay, or evaluate --record"),
    "heuristic_ai": (False, "use evaluate --heuristic"),
    "heuristic_rest": (False, "use evaluate --heuristic"),
    "debug": (False, "no debug log is written"),
    "window_size_x": (1920, "no window is opened"),
    "window_size_y": (1200, "no window is opened"),
    "kill_unit_step_mul": (2, "it belongs to the capability health"),
}
"""Keywords of which a file may give only SMACv2's default: that value, and the reason or the remedy."""

_PACKAGE_DEFAULTS = {
    "obs_own_pos": False,
    "use_unit_ranges": False,
    "fully_observable": False,
    "prob_obs_enemy": 1.0,
    "action_mask": True,
}
"""The smacv2 package's defaults for what the agents see. The standard scenarios turn the first two on."""

_OTHER_CAPABILITIES = ("attack", "health", "enemy_mask")
_REFLECTED = {"reflect_position": 1.0, "surrounded": 0.0}


@dataclass(frozen=True)
class _TeamGen:
    """The block `team_gen`."""

    dist_type: Literal["weighted_teams"]
    unit_types: tuple[str, ...]
    weights: tuple[float, ...] = setting((), "One for each type.", least=0)
    exception_unit_types: tuple[str, ...] = ()
    observe: bool = True


@dataclass(frozen=True)
class _StartPositions:
    """The block `start_positions`."""

    dist_type: Literal["surrounded_and_reflect", "reflect_position", "surrounded"]
    p: float | None = setting(None, "How likely a reflected start is.", least=0, most=1)
    map_x: int = SIZE
    map_y: int = SIZE


@dataclass(frozen=True)
class _Capabilities:
    """The block `capability_config`."""

    team_gen: _TeamGen
    start_positions: _StartPositions
    n_units: int | None = setting(None, "The agents.", least=1, most=MAX_TEAM)
    n_enemies: int | None = setting(None, "The enemies.", least=1, most=MAX_TEAM)


@dataclass(frozen=True)
class _EnvFile:
    """One of PyMARL's files for an environment."""

    env_args: dict[str, AsWritten]
    env: Literal["sc2wrapped", "sc2v2"] = "sc2wrapped"
    t_max: int | None = setting(None, "The length of a run.", least=1)
    test_nepisode: int | None = setting(None, "The episodes of an evaluation.", least=1)
    test_interval: int | None = setting(None, "The steps between evaluations.", least=0)
    # These pace PyMARL's logs. A run here logs every rollout.
    log_interval: int = 0
    runner_log_interval: int = 0
    learner_log_interval: int = 0


class V2File(NamedTuple):
    """What one of SMACv2's files says."""

    scenario: V2Scenario
    options: dict[str, Any]
    """The `smac` settings, as they were written."""
    protocol: dict[str, int]
    """The settings for the length of a run and its evaluations."""


def is_v2_file(values: Mapping[str, Any]) -> bool:
    return "env_args" in values


def read_v2_file(values: Mapping[str, Any]) -> V2File:
    file = schema.build(_EnvFile, values)
    keywords = dict(file.env_args)
    for name, (default, reason) in _FIXED.items():
        value = keywords.pop(name, None)
        if value not in (None, "") and schema.convert(type(default), value, f"env_args.{name}") != default:
            raise UserError(f"env_args.{name} cannot be {value}: {reason}. Leave it out.", setting=f"env_args.{name}")
    if keywords.pop("seed", None) is not None:
        raise UserError("env_args.seed is not read. Leave it out, and give --seed.", setting="env_args.seed")
    if keywords.get("game_version") == "latest":
        del keywords["game_version"]
    with about_setting("env_args"):
        scenario, options = from_keywords(keywords)
    protocol = {"steps": file.t_max, "eval.episodes": file.test_nepisode, "eval.interval": file.test_interval}
    return V2File(scenario, options, {name: value for name, value in protocol.items() if value is not None})


def from_keywords(keywords: Mapping[str, Any]) -> tuple[V2Scenario, dict[str, Any]]:
    """The scenario that the keywords of `StarCraftCapabilityEnvWrapper` describe, and the keywords that remain."""
    options = dict(keywords)
    for needed in ("map_name", "capability_config"):
        if options.get(needed) is None:
            raise UserError(
                f"A scenario of SMACv2 needs {needed}. Add it, or name one of SMAC's maps or SMACv2's directly."
            )
    race = _race(options.pop("map_name"))
    capabilities = _capabilities(options.pop("capability_config"))
    if capabilities.n_units is None or capabilities.n_enemies is None:
        raise UserError("capability_config needs both n_units and n_enemies. Add them.", setting="capability_config")
    with about_setting("capability_config.team_gen"):
        weights, exceptions = _teams(race, capabilities.team_gen)
    with about_setting("capability_config.start_positions"):
        reflected = _reflected(capabilities.start_positions)
    scenario = V2Scenario(race, capabilities.n_units, capabilities.n_enemies, weights, exceptions, reflected)
    return scenario, _PACKAGE_DEFAULTS | options


def to_keywords(scenario: V2Scenario) -> dict[str, Any]:
    """The keywords that make the smacv2 package play this scenario."""
    return {
        "map_name": f"10gen_{scenario.race}",
        "capability_config": {
            "n_units": scenario.n_agents,
            "n_enemies": scenario.n_enemies,
            "team_gen": {
                "dist_type": "weighted_teams",
                "unit_types": list(scenario.shares),
                "weights": list(scenario.weights),
                "exception_unit_types": list(scenario.exceptions),
                "observe": True,
            },
            "start_positions": {
                "dist_type": "surrounded_and_reflect",
                "p": scenario.reflected,
                "map_x": SIZE,
                "map_y": SIZE,
            },
        },
    }


def _race(map_name: Any) -> Race:
    races = {f"10gen_{race}": race for race in RACES}
    name = schema.convert(str, map_name, "map_name").strip().lower()
    if name not in races:
        raise UserError(f"map_name cannot be {map_name} here. Use {', '.join(races)}.", setting="map_name")
    return races[name]


def _capabilities(config: Any) -> _Capabilities:
    for name in _OTHER_CAPABILITIES:
        if isinstance(config, Mapping) and name in config:
            raise UserError(
                f"The capability {name} is not supported. Leave it out; no standard scenario has it.",
                setting=f"capability_config.{name}",
            )
    return schema.build(_Capabilities, config, "capability_config")


def _teams(race: Race, teams: _TeamGen) -> tuple[Any, tuple[str, ...]]:
    """The weights and the exceptions, both in the order of the race's types."""
    if not teams.observe:
        raise UserError("team_gen.observe must be true: allies' types cannot be hidden.", setting="observe")
    if len(teams.weights) != len(teams.unit_types):
        raise UserError(
            f"team_gen has {len(teams.unit_types)} unit_types and {len(teams.weights)} weights. Give each type one.",
            setting="weights",
        )
    for name in (*teams.unit_types, *teams.exception_unit_types):
        check_unit(race, name)
    pairs = list(zip(teams.unit_types, teams.weights, strict=True))
    weights = tuple(sum((weight for name, weight in pairs if name == unit), 0.0) for unit in RACES[race])
    return weights, tuple(unit for unit in RACES[race] if unit in teams.exception_unit_types)


def _reflected(starts: _StartPositions) -> float:
    """How likely a reflected start is."""
    for name, size in (("map_x", starts.map_x), ("map_y", starts.map_y)):
        if size != SIZE:
            raise UserError(f"start_positions.{name} cannot be {size}. Make it {SIZE}, the map's size.", setting=name)
    if starts.dist_type in _REFLECTED:
        return _REFLECTED[starts.dist_type]
    if starts.p is None:
        raise UserError("start_positions needs p, the chance of a reflected start. Add it; the standard is 0.5.")
    return starts.p
