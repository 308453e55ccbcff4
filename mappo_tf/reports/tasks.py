"""What a run played, and with which algorithm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from mappo_tf.envs.registry import backend_of
from mappo_tf.reports.words import printable, spelled


@dataclass(frozen=True, order=True)
class Environment:
    """Results from two of these never share a figure."""

    env: str
    versions: tuple[str, ...]
    """Of the rules or the game. A run has several if it was resumed after a change."""
    difficulty: str = ""

    @property
    def key(self) -> str:
        parts = [self.env, *(f"v{version}" for version in self.versions)]
        return "-".join([*parts, f"difficulty-{self.difficulty}"] if self.difficulty else parts)

    def __str__(self) -> str:
        return backend_of(self.env).heading(self.env, " then ".join(self.versions), self.difficulty)


@dataclass(frozen=True, order=True)
class Task:
    environment: Environment
    name: str
    """The map or, without one, the env; and what it was made with."""

    @classmethod
    def of(cls, settings: Mapping[str, Any], versions: tuple[str, ...]) -> Self:
        env = settings["env"]
        backend = backend_of(env)
        arguments = backend.task_arguments(settings)
        name = printable(settings["map"] or env)
        environment = Environment(env, versions, settings["smac.difficulty"] if backend.has_difficulty else "")
        return cls(environment, f"{name} ({spelled(arguments)})" if arguments else name)


def algorithm_of(settings: Mapping[str, Any]) -> str:
    """With communication, an algorithm is one of its own, such as `coma+commnet`."""
    comm = settings.get("comm", "none")
    return settings["algo"] if comm == "none" else f"{settings['algo']}+{comm}"
