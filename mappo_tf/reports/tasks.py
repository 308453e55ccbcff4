"""What a run played, and with which algorithm."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from mappo_tf.config.backends import resolve
from mappo_tf.reports.words import printable, spelled

_GAMES = {"smac": "SMAC", "smacv2": "SMACv2"}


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
        versions = " then ".join(self.versions) or "unknown"
        if self.env == "battle":
            return f"Built-in simulator (rules version {versions}), not StarCraft II"
        if self.env in _GAMES:
            return f"StarCraft II (version {versions}, difficulty {self.difficulty}), {_GAMES[self.env]}"
        return f"{self.env} (version {versions})" if self.versions else self.env


@dataclass(frozen=True, order=True)
class Task:
    environment: Environment
    name: str
    """The map or, without one, the env; and what it was made with."""

    @classmethod
    def of(cls, settings: Mapping[str, Any], versions: tuple[str, ...]) -> Self:
        env, arguments = settings["env"], _arguments(settings)
        name = printable(settings["map"] or env)
        environment = Environment(env, versions, settings["smac.difficulty"] if env in _GAMES else "")
        return cls(environment, f"{name} ({spelled(arguments)})" if arguments else name)


def algorithm_of(settings: Mapping[str, Any]) -> str:
    """With communication, an algorithm is one of its own, such as `coma+commnet`."""
    comm = settings.get("comm", "none")
    return settings["algo"] if comm == "none" else f"{settings['algo']}+{comm}"


def _arguments(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A small game stores all its rules, of which only the unusual ones belong in a name."""
    if settings["env"] == "hanabi":
        return {"players": settings["hanabi.players"]}
    given = {name.removeprefix("env_args."): x for name, x in settings.items() if name.startswith("env_args.")}
    usual = resolve({"env": settings["env"]}).get("env_args", {}) if given else {}
    return {x: given[x] for x in sorted(given) if x not in usual or json.dumps(usual[x]) != json.dumps(given[x])}
