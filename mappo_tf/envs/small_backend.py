"""The back end of the small games."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from mappo_tf.envs import small
from mappo_tf.envs.backend import Backend
from mappo_tf.envs.base import VecEnv
from mappo_tf.envs.settings import EnvConfig


class SmallGamesBackend(Backend):
    """The small games, each of which `env` names directly."""

    name = "small"
    settings = ("env_args", "team_reward")
    allocates_batch_at_once = True

    @property
    def label(self) -> str:
        return " or ".join(small.GAMES)

    def serves(self, env: str) -> bool:
        return small.proper_name(env) is not None

    def resolve(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """A run stores all the rules, the defaults too."""
        game = str(small.proper_name(chosen["env"]))
        rules = small.rules_of(game, chosen.get("env_args", {}))
        return {"env": game, "env_args": dataclasses.asdict(rules)}

    def make(self, config: EnvConfig, indices: range, seed: int) -> VecEnv:
        rules = small.rules_of(config.env, config.env_args)
        return small.GAMES[config.env](rules, indices, team_reward=config.team_reward)

    def task_arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Only the rules that differ from the defaults."""
        defaults = self.resolve({"env": settings["env"]})["env_args"]
        return {
            name: value
            for name, value in super().task_arguments(settings).items()
            if name not in defaults or json.dumps(value) != json.dumps(defaults[name])
        }
