"""RLlib's, MARLlib's and XuanCe's environments, shown as PettingZoo's parallel ones.

All three use dicts by agent, as PettingZoo does. They differ in where the agents, spaces, masks and ends are.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.envs.adapters.adapter import EVERYBODY, snapshot, with_team_flags
from mappo_tf.envs.adapters.infos import TIME_OUTS
from mappo_tf.envs.adapters.resetting import seeded_reset
from mappo_tf.envs.faults import close_quietly
from mappo_tf.envs.packer import MASK
from mappo_tf.envs.wrappers import layers

ByAgent = dict[Any, Any]
StepResult = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]
"""Observations, rewards, terminations, truncations and infos."""


def parallel_view(env: Any, seed: int) -> "ParallelView | None":
    """The view for an environment of one of these libraries, or None for any other."""
    core = layers(env)[-1]
    has_info = hasattr(core, "get_env_info") and not hasattr(core, "share_observation_space")
    info = core.get_env_info() if has_info else None
    if isinstance(info, Mapping) and {"agents", "observation_space", "action_space"} <= info.keys():
        return XuanCeView(env)
    if isinstance(info, Mapping) and "space_obs" in info:
        return RllibView(env, seed, limit=info.get("episode_limit"))
    return RllibView(env, seed) if _is_like_rllib(core) else None


class ParallelView:
    """What the views share. `env` and `unwrapped` lead on to the environment, as a wrapper's do."""

    possible_agents: list[Any]
    agents: list[Any]

    def __init__(self, env: Any) -> None:
        self.env = env
        self.unwrapped = layers(env)[-1]

    def observation_space(self, agent: Any) -> Any:
        return self._space("observation_space", agent)

    def action_space(self, agent: Any) -> Any:
        return self._space("action_space", agent)

    def close(self) -> None:
        close_quietly(self.env)

    def _reset(self, seed: int) -> tuple[ByAgent, ByAgent]:
        result = seeded_reset(self.env, seed)
        observations, infos = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
        if not isinstance(observations, Mapping):
            raise UserError(f"reset must return a dict of observations by agent, not {result!r:.200}.")
        return dict(observations), dict(infos or {})

    def _space(self, kind: str, agent: Any) -> Any:
        """An agent's `observation_space` or `action_space`, which may be one for all or be listed by agent."""
        core = self.unwrapped
        if hasattr(core, f"get_{kind}"):
            space = getattr(core, f"get_{kind}")(agent)
        else:
            space = getattr(core, f"{kind}s", None) or getattr(core, kind, None)
        if space is None:
            raise UserError(f"The environment has no {kind}. Set {kind}s to a dict of them by agent.")
        by_agent = _parts(space)
        if agent not in by_agent and isinstance(space, dict):
            raise UserError(f"The environment has no {kind} for {agent!r}. Give every agent one.")
        return by_agent.get(agent, space)


class XuanCeView(ParallelView):
    """XuanCe's `RawMultiAgentEnv`. Every agent is sent an action until the episode ends."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.possible_agents = self.agents = list(self.unwrapped.agents)

    def reset(self, seed: int) -> tuple[ByAgent, ByAgent]:
        observations, info = self._reset(seed)
        return snapshot(observations), self._infos(info)

    def step(self, actions: ByAgent) -> tuple[Any, ...]:
        *result, info = self.env.step(actions)
        return *snapshot(result), self._infos(info or {})

    def _infos(self, info: Mapping[Any, Any]) -> ByAgent:
        """Each agent's `info` with its mask, and the team's. A dead agent with no legal action is allowed action 0."""
        by_agent = info.get("infos") or info
        infos = {agent: dict(by_agent.get(agent) or {}) for agent in self.agents}
        if all(hasattr(self.action_space(agent), "n") for agent in self.agents):
            masks: ByAgent = getattr(self.unwrapped, "avail_actions", dict)() or {}
            alive: ByAgent = getattr(self.unwrapped, "agent_mask", dict)() or {}
            for agent in self.agents:
                only_the_first = np.arange(self.action_space(agent).n) == 0
                is_stuck = not alive.get(agent, True) and not (agent in masks and np.any(masks[agent]))
                infos[agent][MASK] = only_the_first if is_stuck else masks.get(agent)
        skipped = (*self.agents, "infos", "individual_episode_rewards")
        return infos | {"__common__": {key: value for key, value in info.items() if key not in skipped}}


class RllibView(ParallelView):
    """RLlib's `MultiAgentEnv`, with five values from `step` or the older four, as in MARLlib.

    The agents that get an observation act. If some have none at the start, the agents take turns. If an observation
    has the keys `obs` and `state`, the agent sees only `obs`, and `state` goes to the critic.
    """

    def __init__(self, env: Any, seed: int, limit: int | None = None) -> None:
        super().__init__(env)
        self._limit = limit
        core = self.unwrapped
        observations, _ = self._reset(seed)
        listed = (getattr(core, name, None) for name in ("possible_agents", "agents", "_agent_ids", "action_spaces"))
        self.possible_agents = _in_order(next(filter(None, listed), None) or _keys_of(core.action_space, observations))
        self.turn_based = getattr(core, "turn_based", False) is True or not set(self._present()) <= set(observations)
        if "state" in self._named_parts(self.possible_agents[0]):
            self.state = lambda: self._state

    def observation_space(self, agent: Any) -> Any:
        return self._named_parts(agent).get("obs", self._space("observation_space", agent))

    def reset(self, seed: int) -> tuple[ByAgent, ByAgent]:
        observations, infos = self._reset(seed)
        self.agents = list(dict.fromkeys([*(self._present() if self.turn_based else ()), *observations]))
        self._steps = 0
        return self._split(observations, infos)

    def step(self, actions: ByAgent) -> StepResult:
        observations, rewards, terminations, truncations, infos = _five_dicts(self.env.step(actions))
        self._steps += 1
        if self._steps == self._limit:
            truncations[EVERYBODY] = True
        is_over = terminations.get(EVERYBODY) or truncations.get(EVERYBODY)
        self.agents = [
            agent
            for agent in dict.fromkeys([*self.agents, *observations])
            if not (is_over or terminations.get(agent) or truncations.get(agent))
        ]
        waiting = [agent for agent in self.agents if agent not in observations]
        if waiting and not self.turn_based:
            raise UserError(
                f"{waiting[0]} is not done, but has no observation. "
                "If agents sometimes wait while others act, set turn_based = True on the environment."
            )
        observations, infos = self._split(observations, infos)
        return observations, rewards, terminations, truncations, infos

    def _present(self) -> list[Any]:
        """The agents that the environment says are in the episode, whether or not it is their turn."""
        return _in_order(getattr(self.unwrapped, "agents", None) or self.possible_agents)

    def _named_parts(self, agent: Any) -> Mapping[Any, Any]:
        """The spaces of `obs`, and of any `state` and `action_mask`, if those are the keys of its observation."""
        parts = _parts(self._space("observation_space", agent))
        return parts if "obs" in parts and parts.keys() <= {"obs", "state", MASK} else {}

    def _split(self, observations: ByAgent, infos: ByAgent) -> tuple[ByAgent, ByAgent]:
        """Move the masks from such observations to `infos`, and keep the first agent's state."""
        for agent in reversed(self.possible_agents):
            if agent in observations and self._named_parts(agent):
                parts = observations[agent]
                observations[agent] = parts["obs"]
                self._state = parts.get("state")
                if MASK in parts:
                    infos[agent] = {**(infos.get(agent) or {}), MASK: parts[MASK]}
        return observations, infos


def _is_like_rllib(env: Any) -> bool:
    """Whether it inherits from RLlib's class or, failing that, names its agents and has spaces by agent."""
    if any(kind.__module__ == "ray.rllib.env.multi_agent_env" for kind in type(env).__mro__):
        return True
    if hasattr(env, "possible_agents") or callable(getattr(env, "action_space", None)):
        return False
    if hasattr(env, "_agent_ids"):
        return True
    actions = getattr(env, "action_spaces", None) or getattr(env, "action_space", None)
    agents = getattr(env, "agents", None)
    names_its_agents = isinstance(agents, list) and bool(agents) and all(isinstance(x, str | int) for x in agents)
    return isinstance(actions, dict) or (names_its_agents and set(_parts(actions)) == set(agents or ()))


def _five_dicts(result: Any) -> StepResult:
    """Copies of what `step` returned. The older `dones` are truncations if an `info` says so."""
    result = with_team_flags(result)
    if not isinstance(result, tuple | list) or len(result) < 4 or not all(isinstance(x, Mapping) for x in result):
        raise UserError(
            "step must return (observations, rewards, terminateds, truncateds, infos), each a dict by agent, "
            f"not {result!r:.200}."
        )
    observations, rewards, ends, *truncations, infos = map(dict, result)
    if truncations:
        return observations, rewards, ends, truncations[0], infos
    if any(info.get(key) for info in (infos, *infos.values()) if isinstance(info, Mapping) for key in TIME_OUTS):
        return observations, rewards, {}, ends, infos
    return observations, rewards, ends, {}, infos


def _parts(space: Any) -> Mapping[Any, Any]:
    """The spaces in a dict or a `Dict`, or none."""
    parts = getattr(space, "spaces", space)
    return parts if isinstance(parts, Mapping) else {}


def _keys_of(space: Any, observations: ByAgent) -> list[Any]:
    """The agents of an environment that lists none: the keys of a space that is by agent, or else those observed."""
    parts = _parts(space)
    return list(parts if observations.keys() <= parts.keys() else observations)


def _in_order(agents: Any) -> list[Any]:
    """The agents as a list. A set is sorted, since its own order would differ from process to process."""
    return sorted(agents, key=lambda agent: (len(str(agent)), str(agent))) if isinstance(agents, set) else list(agents)
