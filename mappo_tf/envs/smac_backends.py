"""The back ends that play SMAC and SMACv2: the simulator, and the game itself.

Both are imported only in `make`, since numba takes too long to load for `--help`.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from mappo_tf.core.errors import UserError
from mappo_tf.core.machine import available_cores
from mappo_tf.envs import battle
from mappo_tf.envs.backend import Backend, Identity, InstallCheck, chosen_map
from mappo_tf.envs.base import EnvSpec, VecEnv
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.maps import (
    built_in_maps,
    find_map,
    is_scenario_file,
    names_a_scenario,
    split_maps,
    split_range,
    v2_file,
)
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.opponents import DEFAULT, SELF, evaluated_against
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.smac.v2 import AnyScenario, named_scenario
from mappo_tf.envs.starcraft import install
from mappo_tf.envs.starcraft.maps import find_game_map

if TYPE_CHECKING:
    from mappo_tf.envs.battle.vec_env import Heuristic

DEFAULT_MAP = "3m"

_RANGES = ("use_unit_ranges", "min_attack_range", "sight_range", "shoot_range")
_VISIBILITY = ("fully_observable", "prob_obs_enemy", "action_mask", "hidden_enemies_bug")


class SmacBackend(Backend):
    """What the simulator and the game have in common: their maps, and what the agents see on them."""

    game = "smac"
    default_map = DEFAULT_MAP
    input_settings = tuple(
        f"smac.{name}" for name in ("observation", "state", "death_masking", "add_", "obs_", *_RANGES, *_VISIBILITY)
    )

    def settings_of_map(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        names = split_maps(chosen_map(chosen, ""))
        if chosen.get("scenario") or not self.reads("scenario") or len(names) > 1:
            return {}
        file = v2_file(names[0])
        return {"smac": file.options, **file.protocol} if file else {}

    def resolve(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """A battle that is not a named map of SMAC or SMACv2 is stored in full, in `scenario` or `scenarios`."""
        if scenario := chosen.get("scenario"):
            name = chosen.get("map") or "scenario"
            if _names_another_battle(name, scenario):
                raise UserError(
                    f"map is {name}, but the scenario block describes another battle. "
                    "Remove the scenario block, or give it a name of your own as map."
                )
            maps = self._as_stored(name, scenario)
        else:
            listed = chosen_map(chosen, self.default_map)
            maps = self._resolve_each(split_maps(listed), chosen.get("scenarios", {}))
        if len(maps) == 1:
            ((name, scenario),) = maps.items()
            return {"env": self.name, "map": name, "scenario": scenario, "scenarios": {}}
        maps = _with_distinct_names(maps)
        return {"env": self.name, "map": ",".join(maps), "scenario": None, "scenarios": stored_scenarios(maps)}

    def resolve_maps(self, listed: str, known: Mapping[str, AnyScenario]) -> dict[str, AnyScenario | None]:
        return _with_distinct_names(self._resolve_each(split_maps(listed), known, is_for_evaluation=True))

    def preset_names(self, chosen: Mapping[str, Any]) -> set[str]:
        """Every scenario of SMACv2 also goes by `smacv2`."""
        return {chosen["map"], "smacv2"} if version_in(chosen) == 2 else {chosen["map"]}

    def check_settings(self, config: EnvConfig) -> None:
        config.smac.check_for(self.name, version_of(config.map, config.scenario))

    def identity(self, config: EnvConfig, env: VecEnv) -> Identity:
        """For SMACv2, the identity always records whether the package's bug that hides enemies was on."""
        version = version_of(config.map, config.scenario)
        identity: Identity = {"env": config.env, "map": config.map}
        if version == 2:
            identity["hidden_enemies_bug"] = config.smac.hidden_enemies_bug
        return identity | _changed_view(vars(config.smac), version)

    def task_arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Any changes to the ranges and the visibility, since these make a different task of the same map."""
        options = {name.removeprefix("smac."): value for name, value in settings.items() if name.startswith("smac.")}
        return _changed_view(options, version_in(settings))

    def _resolve_each(
        self, names: Sequence[str], known: Mapping[str, AnyScenario], is_for_evaluation: bool = False
    ) -> dict[str, AnyScenario | None]:
        maps: dict[str, AnyScenario | None] = {}
        for name in names:
            if (is_for_evaluation or len(names) > 1) and v2_file(name):
                raise UserError(
                    f"{name} holds settings of its own, and the maps of a run share theirs. "
                    "Name its scenario instead, as in protoss_5_vs_5."
                )
            found = {name: self._playable(name, known[name])} if name in known else self._find(name)
            if twice := maps.keys() & found.keys():
                raise UserError(f"Two of the maps are called {min(twice)}. Leave one out, or rename its file.")
            maps |= found
        return maps

    def _find(self, name: str) -> dict[str, AnyScenario | None]:
        """The map that a name stands for, or several maps if it is a wide range of line-ups."""
        return self._as_stored(*find_map(name))

    def _playable(self, name: str, scenario: AnyScenario) -> AnyScenario:
        """Return the scenario, or raise a `UserError` if this back end cannot play it."""
        return scenario

    def _as_stored(self, name: str, scenario: AnyScenario) -> dict[str, AnyScenario | None]:
        """The maps by the names that a run stores. A built-in map has None, since its name is enough."""
        scenario = self._playable(name, scenario)
        if scenario == built_in_maps().get(name) or (name, scenario) == named_scenario(name):
            return {name: None}
        # Results on a user's own scenario must not pass for results on the map that its file is named after.
        if _names_another_battle(name, scenario):
            name = f"{name}-custom"
        return dict(split_range(name, scenario)) if isinstance(scenario, LineUpRange) else {name: scenario}


class SimulatorBackend(SmacBackend):
    """The built-in simulator of SMAC's battles."""

    name = "battle"
    settings = ("map", "scenario", "scenarios", "smac", "opponent")
    recording_formats = (".gif", ".mp4", ".html")
    allocates_batch_at_once = True

    def make(self, config: EnvConfig, indices: range, seed: int, heuristic: "Heuristic | None" = None) -> VecEnv:
        """With a `heuristic`, SMAC's scripted baseline plays in place of the actions given."""
        from mappo_tf.envs.battle.vec_env import BattleVecEnv

        return BattleVecEnv(
            scenario=scenario_of(config.map, config.scenario),
            options=config.smac,
            size=len(indices),
            threads=config.threads or available_cores(),
            heuristic=heuristic,
            start=indices.start,
            opponent=config.opponent,
        )

    def identity(self, config: EnvConfig, env: VecEnv) -> Identity:
        identity = super().identity(config, env)
        if config.opponent != DEFAULT:
            identity["opponent"] = config.opponent
        return identity | {"rules_version": battle.RULES_VERSION}

    def check_settings(self, config: EnvConfig) -> None:
        super().check_settings(config)
        if config.opponent == SELF and not _is_even(scenario_of(config.map, config.scenario)):
            raise UserError(
                f"A team can play itself only where both sides are alike, and on {config.map} they are not. "
                "Choose an even map, or a run as the opponent."
            )

    def task_arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Results against different opponents are of different tasks."""
        opponent = evaluated_against(settings["opponent"])
        return super().task_arguments(settings) | ({} if opponent == DEFAULT else {"opponent": opponent})

    def describe(self, identity: Identity, spec: EnvSpec) -> str:
        rules = f"rules version {identity['rules_version']}"
        against = f" against {identity['opponent']}" if "opponent" in identity else ""
        battles = identity["map"] + against
        return f"{battles} in the built-in battle simulator ({rules}), not StarCraft II{_bug_note(identity)}"

    def heading(self, env: str, versions: str, difficulty: str) -> str:
        return f"Built-in simulator (rules version {versions or 'unknown'}), not StarCraft II"


class StarCraftBackend(SmacBackend):
    """StarCraft II itself, through the package `smac` or `smacv2`."""

    ignores = ("pool.processes",)
    recording_formats = (".gif", ".mp4", ".html", ".SC2Replay")
    has_process_per_env = True
    has_difficulty = True

    def __init__(self, package: str, title: str, default_map: str) -> None:
        self.name = package
        self.settings = ("map", "smac", "pool")
        if package == "smacv2":
            self.settings += ("scenario", "scenarios")
        self._title = title
        self.default_map = default_map

    def _find(self, name: str) -> dict[str, AnyScenario | None]:
        if self.reads("scenario") and is_scenario_file(name):
            return super()._find(name)
        return {find_game_map(self.name, name): None}

    def _playable(self, name: str, scenario: AnyScenario) -> AnyScenario:
        if self.reads("scenario") and scenario.version != 2:
            raise UserError(f"{name} has fixed teams, and SMACv2 draws them. Use --env battle.")
        return scenario

    def install_checks(self, config: EnvConfig) -> dict[str, InstallCheck]:
        """A run needs only its own map. `doctor` also asks back ends that are not chosen, and these look for all."""
        maps = maps_in(config.map, config.scenario) if self.serves(config.env) else list(built_in_maps())
        return {
            "StarCraft II": install.check_game,
            "pysc2": install.check_pysc2,
            self.name: partial(install.check_package, self.name),
            f"{self._title}'s maps": partial(install.check_maps, self.name, maps),
        }

    def make(self, config: EnvConfig, indices: range, seed: int) -> VecEnv:
        from mappo_tf.envs.starcraft.vec_env import StarCraftVecEnv

        scenario = scenario_of(config.map, config.scenario)
        return StarCraftVecEnv(str(config.map), scenario, config.smac, config.pool, indices, seed)

    def identity(self, config: EnvConfig, env: VecEnv) -> Identity:
        from mappo_tf.envs.starcraft.vec_env import StarCraftVecEnv

        assert isinstance(env, StarCraftVecEnv)
        return super().identity(config, env) | {"game_version": env.version(), "difficulty": config.smac.difficulty}

    def describe(self, identity: Identity, spec: EnvSpec) -> str:
        details = f"version {identity['game_version']}, difficulty {identity['difficulty']}"
        return f"{identity['map']} in StarCraft II ({details}), through {self.name}{_bug_note(identity)}"

    def heading(self, env: str, versions: str, difficulty: str) -> str:
        return f"StarCraft II (version {versions or 'unknown'}, difficulty {difficulty}), {self._title}"


def maps_in(map_name: str | None, scenario: object) -> list[str]:
    """The maps that the resolved settings `map` and `scenario` stand for. A lone scenario's name may have a comma."""
    return [map_name or ""] if scenario else (map_name or "").split(",")


def stored_scenarios(maps: Mapping[str, AnyScenario | None]) -> dict[str, AnyScenario]:
    return {name: scenario for name, scenario in maps.items() if scenario}


def _with_distinct_names(maps: Mapping[str, AnyScenario | None]) -> dict[str, AnyScenario | None]:
    """Refuse names that have a comma, which separates maps, or that differ only in case, since they name folders."""
    names = [name.lower() for name in maps]
    for name in maps:
        if "," in name or names.count(name.lower()) > 1:
            raise UserError(f"{name} cannot be told from the other maps. Rename its file, without a comma.")
    return dict(maps)


def scenario_of(map_name: str | None, scenario: AnyScenario | None) -> AnyScenario:
    """The battle that the resolved settings `map` and `scenario` stand for."""
    return scenario or find_map(map_name or DEFAULT_MAP)[1]


def version_of(map_name: str | None, scenario: AnyScenario | None) -> int:
    """Which version of SMAC that battle is of. A stored run may name a map that is not known here."""
    if scenario:
        return scenario.version
    return 2 if named_scenario(map_name or "") else 1


def version_in(settings: Mapping[str, Any]) -> int:
    """`version_of`, from a run's settings. The scenario may be flattened in them."""
    return 2 if settings.get("scenario.race") else version_of(settings["map"], settings.get("scenario"))


def _is_even(scenario: AnyScenario) -> bool:
    """Whether both sides can have the same number of units of each type."""
    counts = [[scenario.most_of(name, enemy) for name in unit_types()] for enemy in (False, True)]
    return counts[0] == counts[1]


def _changed_view(options: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Those of the ranges and the visibility that are not the usual ones of this version of SMAC."""
    usual = SmacOptions().for_version(version)
    given = {name: options.get(name) for name in (*_RANGES, *_VISIBILITY)}
    return {name: value for name, value in given.items() if value not in (None, getattr(usual, name))}


def _names_another_battle(name: str, scenario: AnyScenario) -> bool:
    """Whether `--map name` would give a battle that is not `scenario`."""
    return names_a_scenario(name) and find_map(name)[1] != scenario


def _bug_note(identity: Identity) -> str:
    return ", with SMACv2's bug that hides enemies" if identity.get("hidden_enemies_bug") else ""
