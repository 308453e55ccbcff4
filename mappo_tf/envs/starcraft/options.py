"""The `smac` settings: those that the simulator shares, and those that only the game has."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting
from mappo_tf.envs.smac.options import SmacOptions

Difficulty = Literal["1", "2", "3", "4", "5", "6", "7", "8", "9", "A"]

_GAME_ONLY = ("difficulty", "game_version", "obs_terrain_height", "save_replay")
_V2_ONLY = (
    "obs_own_pos",
    "use_unit_ranges",
    "min_attack_range",
    "conic_fov",
    "num_fov_actions",
    "fully_observable",
    "prob_obs_enemy",
    "action_mask",
)
_NOT_IN_V2 = ("observation", "state", "obs_instead_of_state")
_NOT_KEYWORDS = ("observation", "state", "death_masking", "save_replay")
"""These, and those that begin with `add_`, are handled here. `StarCraft2Env` does not take them."""


@dataclass(frozen=True)
class GameOptions(SmacOptions):
    """`SmacOptions`, and the keywords that only the real game's environments take."""

    difficulty: Difficulty = setting("7", "The game: the enemy's level.")
    game_version: str | None = setting(None, "The game: a version such as 4.10; by default the newest installed.")
    obs_terrain_height: bool = setting(False, "The game: observe the height of nine cells nearby.")
    save_replay: bool = setting(False, "The game: when training ends, save the evaluations as an .SC2Replay.")

    obs_own_pos: bool = setting(True, "SMACv2: observe one's own position.")
    use_unit_ranges: bool = setting(True, "SMACv2: each unit sees and shoots as far as its type does.")
    min_attack_range: float = setting(2.0, "SMACv2: the least distance at which an attack may be ordered.", least=0)
    conic_fov: bool = setting(False, "SMACv2: see only a cone, with actions to turn it.")
    num_fov_actions: int = setting(12, "SMACv2: the directions in which that cone can point.", least=1, most=360)
    fully_observable: bool = setting(False, "SMACv2: observe all units, however far.")
    prob_obs_enemy: float = setting(1.0, "SMACv2: the chance to see an enemy that an ally saw first.", least=0, most=1)
    action_mask: bool = setting(True, "SMACv2: mask attacks on enemies out of range.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.obs_terrain_height and (self.observation != "smac" or self.add_local_obs):
            raise UserError(
                "smac.obs_terrain_height works with SMAC's own observation alone. "
                "Set smac.observation to smac, and leave out smac.add_local_obs."
            )

    def check_for(self, env: str) -> None:
        """Refuse what the back end `env` would ignore."""
        for field in dataclasses.fields(self):
            if field.name in _V2_ONLY:
                envs = ["smacv2"]
            elif field.name in _GAME_ONLY:
                envs = ["smac", "smacv2"]
            elif field.name in _NOT_IN_V2:
                envs = ["battle", "smac"]
            else:
                continue
            value = getattr(self, field.name)
            if value != field.default and env not in envs:
                raise UserError(
                    f"smac.{field.name} cannot be {value} with --env {env}. Leave it out, or use {' or '.join(envs)}."
                )

    def keywords(self, package: str) -> dict[str, Any]:
        """What to give the `StarCraft2Env` of `smac` or `smacv2`."""
        withheld = _NOT_KEYWORDS + _V2_ONLY if package == "smac" else _NOT_KEYWORDS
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
