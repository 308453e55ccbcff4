"""The back end of a user's own environment."""

import dataclasses
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import is_import_path
from mappo_tf.envs.adapters.copies import Findings, findings_of
from mappo_tf.envs.adapters.loading import EnvFactory
from mappo_tf.envs.adapters.registered import is_registered_name
from mappo_tf.envs.backend import Backend
from mappo_tf.envs.base import VecEnv
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.vector.slot import Watcher


class UserBackend(Backend):
    """The user's own environment, named as `package.module:factory` or as Gymnasium has it registered."""

    name = "own"
    settings = ("env_args", "env_state", "env_check", "env_same_episodes", "team_reward", "episode_limit", "pool")
    recording_formats = (".mp4", ".gif")
    runs_user_code = True

    @property
    def label(self) -> str:
        return "your own env"

    def serves(self, env: str) -> bool:
        return is_import_path(env.strip()) or is_registered_name(env.strip())

    def resolve(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {"env": chosen["env"].strip()}

    def make(self, config: EnvConfig, indices: range, seed: int) -> VecEnv:
        factory, findings = self._tried_factory(config)
        if findings.is_batch and config.env_state is False:
            raise UserError("env_state does not apply to a batched environment, which gives its own. Leave it out.")
        for note in findings.notes:
            warnings.warn(note, stacklevel=1)
        return self.build_here_or_in_workers(partial(factory.build, seed), config, indices)

    def make_rendering(self, config: EnvConfig, index: int, seed: int, watcher: Watcher) -> VecEnv:
        """The run's environment with this index, made in this process and set to render pictures.

        `watcher` sees every reset and step, unless the factory makes a whole batch.
        """
        return self._tried_factory(config)[0].build_rendering(seed, index, watcher)

    def count_processes(self, config: EnvConfig, size: int) -> int:
        _, findings = self._tried_factory(config)
        processes = super().count_processes(config, size)
        if not findings.share_a_simulator:
            return processes
        return max(processes, 1) if findings.is_batch else size

    def _tried_factory(self, config: EnvConfig) -> tuple[EnvFactory, Findings]:
        """The factory as the run is to call it, and what a trial of two copies has found."""
        factory = EnvFactory(
            config.env,
            config.env_args,
            team_reward=config.team_reward,
            limit=config.episode_limit,
            use_state=config.algorithm_uses_state if config.env_state is None else config.env_state,
            same_episodes=config.env_same_episodes,
        )
        if not config.env_check:
            return factory, Findings()
        findings = findings_of(factory, config.pool.start_timeout if config.pool.processes else None)
        return dataclasses.replace(factory, fixed_seed=findings.fixed_seed), findings
