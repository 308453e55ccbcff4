"""The `smac` settings: those that the simulator shares, and those that only the game has."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting
from mappo_tf.envs.smac.options import SmacOptions

Difficulty = Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "A"]

_GAME_ONLY = ("difficulty", "game_version", "obs_terrain_height", "save_replay")
_SMACV2_GAME_ONLY = ("conic_fov", "num_fov_actions")
_NOT_IN_SMAC = (
    "obs_own_pos",
    "obs_starcraft",
    "use_unit_ranges",
    "min_attack_range",
    "fully_observable",
    "prob_obs_enemy",
    "action_mask",
    "hidden_enemies_bug",
)
_ENVS_OF = {
    **dict.fromkeys(_GAME_ONLY, ("smac", "smacv2")),
    **dict.fromkeys(_SMACV2_GAME_ONLY, ("smacv2",)),
    **dict.fromkeys(_NOT_IN_SMAC, ("battle", "smacv2")),
}
"""For each setting that only some back ends take, those back ends."""

_NOT_KEYWORDS = (
    "observation",
    "state",
    "death_masking",
    "save_replay",
    "sight_range",
    "shoot_range",
    "hidden_enemies_bug",
)
"""These, and those that begin with `add_`, are handled here. `StarCraft2Env` does not take them."""


@dataclass(frozen=True)
class GameOptions(SmacOptions):
    """What the agents see and are paid on SMAC's maps, and the settings that only the real game has."""

    difficulty: Difficulty = setting("7", "The game: the enemy's level.")
    game_version: str | None = setting(None, "The game: a version such as 4.10; by default the newest installed.")
    obs_terrain_height: bool = setting(False, "The game: observe the height of nine cells nearby.")
    save_replay: bool = setting(False, "The game: when training ends, save the evaluations as an .SC2Replay.")

    conic_fov: bool = setting(False, "SMACv2 on the game: see only a cone, with actions to turn it.")
    num_fov_actions: int = setting(
        12, "SMACv2 on the game: the directions in which that cone can point.", least=1, most=360
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.obs_terrain_height and (self.observation != "smac" or self.add_local_obs):
            raise UserError(
                "smac.obs_terrain_height works with SMAC's own observation alone. "
                "Set smac.observation to smac, and leave out smac.add_local_obs."
            )

    @property
    def needs_the_packages_encoding(self) -> bool:
        """Whether the agents observe something that the simulator's encoder does not know."""
        return self.obs_terrain_height or self.conic_fov

    @property
    def tied_to_one_map(self) -> str | None:
        if self.needs_the_packages_encoding:
            return "conic_fov" if self.conic_fov else "obs_terrain_height"
        return super().tied_to_one_map

    def check_for(self, env: str, version: int) -> None:
        """Refuse what the back end `env` would ignore on a map of this version of SMAC."""
        given, default = self.for_version(version), GameOptions().for_version(version)
        for name, envs in _ENVS_OF.items():
            value = getattr(given, name)
            if value != getattr(default, name) and env not in envs:
                raise UserError(
                    f"smac.{name} cannot be {value} with --env {env}. Leave it out, or use {' or '.join(envs)}."
                )
        if env == "smacv2" and self.needs_the_packages_encoding:
            self._check_for_smacv2s_encoding()

    def _check_for_smacv2s_encoding(self) -> None:
        cause = "smac.conic_fov" if self.conic_fov else "smac.obs_terrain_height"
        for name in ("observation", "state", "obs_instead_of_state"):
            if getattr(self, name) != getattr(GameOptions, name):
                raise UserError(f"{cause} works with SMACv2's own inputs alone. Leave out smac.{name}.")
        if self.prob_obs_enemy < 1 and not self.hidden_enemies_bug:
            raise UserError(
                f"With {cause} it is smacv2 that computes the observations, and it cannot hide enemies without its "
                "bug. Add smac.hidden_enemies_bug, or leave out smac.prob_obs_enemy."
            )

    def keywords(self, package: str) -> dict[str, Any]:
        """What to give the `StarCraft2Env` of `smac` or `smacv2`. Call `for_version` first."""
        withheld = {*_NOT_KEYWORDS, *(name for name, envs in _ENVS_OF.items() if package not in envs)}
        if package == "smacv2":
            withheld.add("obs_instead_of_state")  # it raises an error, and the simulator's encoder takes its place
        values = {
            name: value
            for name, value in dataclasses.asdict(self).items()
            if name not in withheld and not name.startswith("add_")
        }
        if self.move_amount.is_integer():
            values["move_amount"] = int(self.move_amount)  # SMAC indexes its grids with it
        elif self.obs_pathing_grid or self.obs_terrain_height:
            raise UserError("SMAC observes the terrain only with a whole smac.move_amount. Round it.")
        return values
