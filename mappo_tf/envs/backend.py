"""What a run asks of a kind of environment.

To add one, subclass `Backend` and put an instance in `registry.BACKENDS`. A run calls its methods in this order:

1. `serves`, `settings_of_map`, `resolve`, `preset_names` and `check_settings`, as the settings are loaded;
2. `check_install`, before anything is written;
3. `make`, for the training and the evaluation environments;
4. `identity` and `describe`, after the first reset.

Reports call `heading` and `task_arguments`, with what the run has stored.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from mappo_tf.core.errors import UserError
from mappo_tf.core.redaction import redact
from mappo_tf.envs.base import EnvSpec, VecEnv
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.smac.v2 import AnyScenario
from mappo_tf.envs.vector.subproc import Build, SubprocVecEnv

Identity = dict[str, Any]
"""What a result was measured on. Results are comparable only if this is equal."""

InstallCheck = Callable[[], str]
"""Says what it found, or raises a `UserError` with the fix."""


class Backend:
    """One kind of environment. A subclass overrides whatever differs from these defaults."""

    name: str
    """Its key in the presets, and for most back ends also the value of `env`."""
    settings: tuple[str, ...] = ()
    """The settings and sections of `EnvConfig` that it reads, beside `env` and `threads`."""
    ignores: tuple[str, ...] = ()
    """Settings within those sections that it does not read."""
    game: str | None = None
    """Back ends of the same game share their maps and their inputs, so a trained team can move between them."""
    input_settings: tuple[str, ...] = ()
    """Prefixes of the settings that shape a network's inputs. A trained team keeps these when it moves."""
    recording_formats: tuple[str, ...] = ()
    """The file endings that `evaluate --record` accepts."""
    has_process_per_env = False
    """Whether every environment gets a worker process, whatever `pool.processes` says."""
    allocates_batch_at_once = False
    """If so, a run's memory is checked on one environment before the whole batch is made."""
    runs_user_code = False
    """Whether `env` names code to import, which a run from elsewhere must be trusted with."""
    has_difficulty = False
    """Whether `smac.difficulty` is part of what a result was measured on."""

    @property
    def label(self) -> str:
        """What a message calls it."""
        return self.name

    def serves(self, env: str) -> bool:
        """Whether this value of `env` names it."""
        return env.strip().lower() == self.name

    def reads(self, setting: str) -> bool:
        """Whether a setting of `EnvConfig`, such as `pool.timeout`, has any effect on it."""
        return setting.partition(".")[0] in self.settings and setting not in self.ignores

    def settings_of_map(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The settings in the chosen map's file, if it has any, unconverted. The user's own override them."""
        return {}

    def resolve(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The proper names of `env` and `map` among the user's settings, with whatever follows from them."""
        raise NotImplementedError

    def resolve_maps(self, listed: str, known: Mapping[str, AnyScenario]) -> dict[str, AnyScenario | None]:
        """The proper names of the `listed` maps, each with its scenario if that must be stored."""
        raise UserError(f"Only SMAC has several maps in one run, and this is {self.label}. Leave eval.maps out.")

    def preset_names(self, chosen: Mapping[str, Any]) -> set[str]:
        """The headings in a preset that apply to the resolved environment.

        A user's env has no map, and goes by its module's name without any version: `mpe2.simple_spread`.
        """
        return {chosen.get("map") or re.sub(r"(_v\d+)?:.*", "", chosen["env"])}

    def check_settings(self, config: EnvConfig) -> None:
        """Refuse values that it cannot take."""

    def install_checks(self, config: EnvConfig) -> dict[str, InstallCheck]:
        """A check, by name, for each requirement that `pip install` does not provide."""
        return {}

    def check_install(self, config: EnvConfig) -> None:
        """Raise one error that lists everything that is missing."""
        problems = []
        for check in self.install_checks(config).values():
            try:
                check()
            except UserError as error:
                problems.append(str(error))
        if problems:
            raise UserError("\n".join(problems))

    def make(self, config: EnvConfig, indices: range, seed: int) -> VecEnv:
        """The run's environments with these indices. `seed` is for any that takes one when it is made."""
        raise NotImplementedError

    def count_processes(self, config: EnvConfig, size: int) -> int:
        """The worker processes that a batch of this size takes."""
        return size if self.has_process_per_env else min(size, config.pool.processes)

    def build_here_or_in_workers(self, build: Build, config: EnvConfig, indices: range) -> VecEnv:
        """For `make`: build the environments in worker processes if they are to have any, and otherwise in this one."""
        if processes := self.count_processes(config, len(indices)):
            return SubprocVecEnv(build, indices, processes, config.pool)
        return build(indices)

    def identity(self, config: EnvConfig, env: VecEnv) -> Identity:
        """What results on `env` are measured on. Reset it first: a game knows its version only after its launch."""
        return {"env": config.env, "env_args": redact(config.env_args)}

    def describe(self, identity: Identity, spec: EnvSpec) -> str:
        """The line that names the environment as a run starts."""
        agents = "1 agent" if spec.n_agents == 1 else f"{spec.n_agents} agents"
        turns = " that take turns" if spec.turn_based and spec.n_agents > 1 else ""
        return f"{identity['env']}, with {agents}{turns}"

    def heading(self, env: str, versions: str, difficulty: str) -> str:
        """What a report calls it. `versions` is empty if the runs recorded none."""
        return f"{env} (version {versions})" if versions else env

    def task_arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a run's flattened settings that a report adds to the name of its task."""
        prefix = "env_args."
        return {name.removeprefix(prefix): settings[name] for name in sorted(settings) if name.startswith(prefix)}


def chosen_map(chosen: Mapping[str, Any], default: str) -> str:
    return default if chosen.get("map") is None else chosen["map"]
