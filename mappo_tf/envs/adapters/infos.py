"""From the `info` dicts of an episode to its statistics."""

import numbers
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from mappo_tf.envs.packer import MASK

TIME_OUTS = ("TimeLimit.truncated", "bad_transition", "episode_limit")
"""The keys of `info` by which older interfaces mark an end as a truncation."""

_SUCCESS = ("is_success", "won")
_BATTLE_COLUMNS = {"battle_won": "win_rate", "dead_allies": "dead_allies", "dead_enemies": "dead_enemies"}
"""SMAC's keys, with their columns. They describe the whole team, so the values of agents that have left are dropped."""


class InfoLog:
    """Keeps each number in one episode's `info` as it was last given, by each agent or for the team."""

    def __init__(self, n_agents: int) -> None:
        self._n_agents = n_agents
        self._numbers: dict[str, dict[int | None, float]] = defaultdict(dict)
        """By column and then by agent, where None is the team."""
        self._battle: dict[str, float] = {}

    def record(self, info: Any) -> None:
        """Take a step's `info`, which is one dict for the team or a list with one for each agent."""
        if not isinstance(info, list | tuple | np.ndarray):
            self.record_by_agent({}, team=[info])
        elif len(info) == self._n_agents:
            self.record_by_agent(dict(enumerate(info)))
        else:
            self.record_by_agent({}, team=list(info))

    def record_by_agent(self, infos: Mapping[int, Any], team: Sequence[Any] = ()) -> None:
        """`infos` has an entry, which may be None, for each agent that took part in the step."""
        battle = defaultdict(list)
        for agent, info in (*infos.items(), *((None, info) for info in team)):
            for key, value in _numbers_in(info):
                if key not in _BATTLE_COLUMNS:
                    self._numbers["win_rate" if key in _SUCCESS else f"info/{key}"][agent] = value
                elif agent is None:
                    self._battle[_BATTLE_COLUMNS[key]] = value
                else:
                    battle[key].append(value)
        for key, values in battle.items():
            self._battle[_BATTLE_COLUMNS[key]] = sum(values) / len(infos if key == "battle_won" else values)

    def statistics(self, players: int) -> dict[str, float]:
        """Each number's mean over the agents that gave it.

        The win rate is over all `players`, the agents that took part: one that reports nothing counts as a failure.
        """
        means = {name: fmean(values.values()) for name, values in self._numbers.items()}
        if successes := self._numbers.get("win_rate"):
            means["win_rate"] = successes.get(None, sum(successes.values()) / max(players, len(successes)))
        return means | self._battle


def infos_of(info: Any) -> list[Mapping[str, Any]]:
    """The dicts in a step's `info`, which is one for the team or one for each agent."""
    infos = info if isinstance(info, list | tuple | np.ndarray) else [info]
    return [each for each in infos if isinstance(each, Mapping)]


def _numbers_in(info: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    """The numbers in a dict and in the dicts within it."""
    if not isinstance(info, Mapping):
        return
    for key, value in info.items():
        if key == MASK or key in TIME_OUTS:
            continue
        if key in _SUCCESS and isinstance(value, list | tuple | np.ndarray | Mapping):
            flags = list(value.values()) if isinstance(value, Mapping) else np.ravel(value).tolist()
            value = fmean(float(flag or 0) for flag in flags) if flags else None  # a flag for each agent
        elif isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if isinstance(value, Mapping) and not prefix:
            yield from _numbers_in(value, f"{key}/")
        elif isinstance(value, numbers.Real | np.bool_) and _fits_float32(value):
            yield f"{prefix}{key}", float(value)


def _fits_float32(value: Any) -> bool:
    """Whether it is finite in single precision, as TensorBoard stores it."""
    return bool(-1e38 < value < 1e38)
