"""PettingZoo's two interfaces: all agents at once, and by turns."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.envs.adapters.adapter import Adapter
from mappo_tf.envs.adapters.probing import state_size
from mappo_tf.envs.base import Observation
from mappo_tf.envs.rows import MASK
from mappo_tf.envs.vector.sync import Transition

ByAgent = Mapping[Any, Any]
Departures = tuple[np.ndarray, np.ndarray]
"""`[N]` bool: who has just been terminated, and who truncated."""


class _Zoo(Adapter):
    """An agent that leaves takes no further part, unless rewards are the team's: then it lives on as in SMAC."""

    turn_based = False

    def __init__(self, env: Any, team_reward: bool, seed: int) -> None:
        super().__init__(env, team_reward)
        agents = list(getattr(env, "possible_agents", ()))
        self._index = {agent: i for i, agent in enumerate(agents)}
        self._declare(
            [_space(env, "observation_space", agent) for agent in agents],
            [_space(env, "action_space", agent) for agent in agents],
            names=[str(agent) for agent in agents],
            agent_types=tuple(re.sub(r"[_-]?\d+$", "", str(agent)) or "agent" for agent in agents),
            turn_based=self.turn_based,
        )
        self._start(seed)
        size = state_size(env.state if _defines_state(getattr(env, "unwrapped", env)) else None)
        self._has_state = bool(size)
        self._declare_state(size)

    def _start(self, seed: int) -> Any:
        self._figures.clear()
        self._gone: set[Any] = set()
        try:
            return self._env.reset(seed=seed)
        except TypeError as error:
            if "keyword argument 'seed'" not in str(error):
                raise
            raise UserError(
                "The environment's reset takes no seed. Define reset(self, seed=None, options=None)."
            ) from None

    def _playing(self) -> list[Any]:
        if strangers := [agent for agent in self._env.agents if agent not in self._index]:
            raise UserError(f"The agent {strangers[0]!r} is not in possible_agents. List there all that can appear.")
        return [agent for agent in self._env.agents if agent not in self._gone]

    def _each(self, rewards: ByAgent) -> list[Any]:
        if strangers := [agent for agent in rewards if agent not in self._index]:
            missing = [agent for agent in self._env.agents if agent not in rewards]
            if missing or len(strangers) == len(rewards):
                raise UserError(f"There is a reward for {strangers[0]!r}, who is no agent. Use possible_agents' keys.")
        return [np.squeeze(rewards.get(agent, 0.0)) for agent in self._index]

    def _departures(self, playing: list[Any], terminations: ByAgent, truncations: ByAgent) -> Departures:
        """What has become of the agents that were playing. One that vanishes without a word is terminated."""
        terminated, truncated = np.zeros((2, len(self._index)), bool)
        for agent in playing:
            if terminations.get(agent) or truncations.get(agent) or agent not in self._env.agents:
                ends = truncated if truncations.get(agent) and not terminations.get(agent) else terminated
                ends[self._index[agent]] = True
                self._gone.add(agent)
        return terminated, truncated

    def _see(self, observations: ByAgent, infos: ByAgent, movers: list[Any], finished: bool = False) -> Observation:
        """Once the episode has `finished` for good its state is of no use, and some environments no longer have one."""
        if unseen := [agent for agent in movers if agent not in observations]:
            raise UserError(f"{unseen[0]} is to act, but has no observation. Give one to every agent in env.agents.")
        for source, info in infos.items():
            self._note(source, info)
        if self._has_state and not finished:
            self._state = self._env.state()
        playing = self._playing()
        alive, acting = (np.array([agent in some for agent in self._index]) for some in (playing, movers))
        return self._observation(
            {i: observations[agent] for agent, i in self._index.items() if agent in observations},
            {i: infos[agent].get(MASK) for agent, i in self._index.items() if isinstance(infos.get(agent), Mapping)},
            self._state if self._has_state else None,
            alive,
            np.ones_like(acting) if self._team_reward and not self.turn_based else acting,
        )

    def _conclude(
        self, seen: ByAgent, infos: ByAgent, movers: list[Any], reward: list[Any], ends: Departures
    ) -> Transition:
        _, cut_short = ends
        truncated = not movers and bool(cut_short.any())
        terminated = not movers and not truncated
        observation = self._see(seen, infos, movers, finished=terminated)
        self._gone &= set(self._env.agents)  # one that has been removed may come back
        own_ends = () if self._team_reward and not self.turn_based else ends
        return Transition(observation, self._reward(reward), terminated, truncated, *own_ends)


class ParallelAdapter(_Zoo):
    def reset(self, seed: int) -> Observation:
        result = self._start(seed)
        observations, infos = result if isinstance(result, tuple) else (result, {})
        _check_dicts("reset must return (observations, infos)", (observations, infos), 2)
        return self._see(observations, infos, self._playing())

    def step(self, actions: np.ndarray) -> Transition:
        playing = self._playing()
        result = self._env.step({agent: self._native(actions, self._index[agent]) for agent in self._env.agents})
        _check_dicts("step must return (observations, rewards, terminations, truncations, infos)", result, 5)
        observations, rewards, terminations, truncations, infos = result
        ends = self._departures(playing, terminations, truncations)
        return self._conclude(observations, infos, self._playing(), self._each(rewards), ends)


class AECAdapter(_Zoo):
    """A step is one agent's move. The empty moves by which PettingZoo removes an agent are not steps."""

    turn_based = True

    def reset(self, seed: int) -> Observation:
        self._start(seed)
        return self._see(self._observe(self._playing()), self._env.infos, [self._env.agent_selection])

    def step(self, actions: np.ndarray) -> Transition:
        env, playing = self._env, self._playing()
        env.step(self._native(actions, self._index[env.agent_selection]))
        reward, infos = self._each(env.rewards), dict(env.infos)
        ends = self._departures(playing, env.terminations, env.truncations)
        seen = self._observe([agent for agent in playing if agent in self._gone and agent in env.agents])
        if not (staying := self._playing()):
            return self._conclude(seen, infos, [], reward, ends)
        for _ in self._gone:
            if env.agent_selection in self._gone:
                env.step(None)
        if env.agent_selection in self._gone:
            raise UserError(f"{env.agent_selection} has left but is still to move. Begin step with _was_dead_step.")
        return self._conclude(seen | self._observe(staying), infos | env.infos, [env.agent_selection], reward, ends)

    def _observe(self, agents: list[Any]) -> dict[Any, Any]:
        return {agent: self._env.observe(agent) for agent in agents}


def _defines_state(env: Any) -> bool:
    """Some use that name for their data, and PettingZoo's own stub fails oddly in one that has no metadata."""
    state = getattr(env, "state", None)
    return callable(state) and getattr(state, "__module__", None) != "pettingzoo.utils.env"


def _space(env: Any, kind: str, agent: Any) -> Any:
    try:
        return getattr(env, kind)(agent) if callable(getattr(env, kind, None)) else getattr(env, f"{kind}s")[agent]
    except (AttributeError, KeyError):
        raise UserError(f"The environment has no {kind} for {agent!r}. Define {kind}(self, agent).") from None


def _check_dicts(rule: str, result: Any, count: int) -> None:
    if not isinstance(result, tuple | list) or len(result) != count or not all(isinstance(x, Mapping) for x in result):
        raise UserError(f"A parallel environment's {rule}, each a dict by agent, not {repr(result)[:200]}.")
