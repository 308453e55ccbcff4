"""The back end of Hanabi."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from mappo_tf.envs import hanabi
from mappo_tf.envs.backend import Backend, Identity, InstallCheck, chosen_map
from mappo_tf.envs.base import EnvSpec, VecEnv
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.vector.sync import SyncVecEnv


class HanabiBackend(Backend):
    """Hanabi, from `open-spiel`."""

    name = "hanabi"
    game = "hanabi"
    settings = ("map", "hanabi", "pool")
    input_settings = ("hanabi.",)

    def resolve(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {"env": self.name, "map": hanabi.find_variant(chosen_map(chosen, "Full"))}

    def install_checks(self, config: EnvConfig) -> dict[str, InstallCheck]:
        return {"Hanabi": hanabi.check_package}

    def make(self, config: EnvConfig, indices: range, seed: int) -> VecEnv:
        make_game = partial(hanabi.Hanabi, str(config.map), config.hanabi)
        return self.build_here_or_in_workers(partial(SyncVecEnv, make_game, seed, None), config, indices)

    def identity(self, config: EnvConfig, env: VecEnv) -> Identity:
        return {"env": config.env, "map": config.map, "players": config.hanabi.players}

    def describe(self, identity: Identity, spec: EnvSpec) -> str:
        return f"Hanabi {identity['map']}, for {identity['players']} players"

    def task_arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {"players": settings["hanabi.players"]}
