"""The rewards of a turn-based PettingZoo environment, which reports them twice: in `rewards` and through `last()`."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from mappo_tf.envs.adapters.adapter import finite_array
from mappo_tf.envs.wrappers import layers


class LastRewards:
    """Makes one episode's rewards add up to what `last()` reports, as they do in PettingZoo's usual loop.

    `env.rewards` tells after which move a reward came, so it is paid at once. When an agent is about to move or to
    leave, `last()` tells what it has earned since its previous move, and any difference is added. In an
    environment that keeps PettingZoo's rules there is none. While `last()` has reported nothing but zeros, it is taken
    to be unused.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._paid: dict[Any, float] = defaultdict(float)
        self._reported: dict[Any, float] = defaultdict(float)
        self._has_listed = False
        """Whether `env.rewards` has held anything but zeros."""
        self._has_reported = False
        """Whether `last()` has reported anything but zeros."""

    def listed(self) -> dict[Any, Any]:
        """The rewards in `env.rewards` for the move just made."""
        rewards = dict(self._env.rewards)
        for agent, reward in rewards.items():
            rewards[agent] = reward = _number(reward, agent)
            self._paid[agent] += reward
            self._has_listed |= reward != 0
        return rewards

    def settle(self, agents: Iterable[Any], rewards: dict[Any, Any]) -> None:
        """Add to `rewards` what these agents are still owed. Call it once for each turn, and when an agent leaves."""
        reports = {agent: self._last(agent) for agent in agents}
        self._has_reported |= any(reports.values())
        for agent, reported in reports.items():
            self._reported[agent] += reported
            owed = self._reported[agent] - self._paid[agent]
            if not self._has_reported or math.isclose(self._reported[agent], self._paid[agent], rel_tol=1e-5):
                continue
            if abs(owed) > 1e-5:  # more than single precision loses where rewards cancel
                self._warn(agent)
            rewards[agent] = rewards.get(agent, 0.0) + owed
            self._paid[agent] += owed

    def _last(self, agent: Any) -> float:
        """The reward that `last()` would give, were it this agent's turn."""
        env = self._env
        if not hasattr(env, "last") or agent not in getattr(env, "_cumulative_rewards", ()):
            return 0.0
        selected = env.agent_selection
        if agent == selected:
            return _number(env.last(False)[1], agent)
        owner = next((layer for layer in layers(env) if "agent_selection" in vars(layer)), None)
        if owner is None:
            return _number(env._cumulative_rewards[agent], agent)
        owner.agent_selection = agent
        try:
            return _number(env.last(False)[1], agent)
        finally:
            owner.agent_selection = selected

    def _warn(self, agent: Any) -> None:
        if self._has_listed:
            warnings.warn(
                f"The rewards of {agent} in env.rewards do not add up to those from last(), which are the ones used. "
                "In step, set the mover's _cumulative_rewards to 0, then set rewards, then call _accumulate_rewards().",
                stacklevel=1,
            )


def _number(reward: Any, agent: Any) -> float:
    if isinstance(reward, int | float) and math.isfinite(reward):
        return float(reward)
    return float(finite_array(reward, 1, f"The reward of {agent}", float)[0])
