"""PettingZoo's two interfaces: all agents at once, and by turns."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.envs.adapters.adapter import EVERYBODY, Adapter, snapshot, with_team_flags
from mappo_tf.envs.adapters.last_rewards import LastRewards
from mappo_tf.envs.adapters.state import StateReader
from mappo_tf.envs.base import Observation
from mappo_tf.envs.packer import MASK
from mappo_tf.envs.vector.single import Transition

ByAgent = Mapping[Any, Any]
Departures = tuple[np.ndarray, np.ndarray]
"""`[N]` bool: who has just been terminated, and who truncated."""


class _PettingZooAdapter(Adapter):
    """What the adapters for PettingZoo's two interfaces share.

    An agent that leaves takes no further part, unless rewards are the team's: then it is a dead agent, as in SMAC.
    """

    def __init__(self, env: Any, team_reward: bool, seed: int, use_state: bool, turn_based: bool) -> None:
        super().__init__(env, team_reward)
        agents = list(getattr(env, "possible_agents", ()))
        self._index = {agent: i for i, agent in enumerate(agents)}
        self._declare(
            [_space(env, "observation_space", agent) for agent in agents],
            [_space(env, "action_space", agent) for agent in agents],
            names=[str(agent) for agent in agents],
            agent_types=tuple(re.sub(r"[_-]?\d+$", "", str(agent)) or "agent" for agent in agents),
            turn_based=turn_based,
        )
        self._start(seed)
        self._declare_state(StateReader.find(env, agents) if use_state else None)

    @property
    def _departed_stay_in_team(self) -> bool:
        """Whether an agent that has left goes on sharing the team's rewards, so that its own return does not end."""
        return self._team_reward and not self.spec.turn_based

    def _start(self, seed: int) -> Any:
        self._begin_episode()
        self._departed: set[Any] = set()
        try:
            return self.env.reset(seed=seed)
        except TypeError as error:
            if "keyword argument 'seed'" not in str(error):
                raise
            raise UserError(
                "The environment's reset takes no seed. Define reset(self, seed=None, options=None)."
            ) from None

    def _playing_agents(self) -> list[Any]:
        for agent in self.env.agents:
            if agent not in self._index:
                raise UserError(f"The agent {agent!r} is not in possible_agents. List there all that can appear.")
        return [agent for agent in self.env.agents if agent not in self._departed]

    def _rewards_in_order(self, rewards: ByAgent) -> list[Any]:
        """One reward for each possible agent. Other keys are ignored, unless they seem to be meant for the agents."""
        unknown = [agent for agent in rewards if agent not in self._index and agent != EVERYBODY]
        if unknown:
            missing = [agent for agent in self.env.agents if agent not in rewards]
            if missing or len(unknown) == len(rewards):
                raise UserError(f"There is a reward for {unknown[0]!r}, who is no agent. Use possible_agents' keys.")
        return [rewards.get(agent, 0.0) for agent in self._index]

    def _departures(self, playing: list[Any], terminations: ByAgent, truncations: ByAgent) -> Departures:
        """Which of the agents that were playing have left. An agent's own flags override those for everybody.

        An agent that disappears from `env.agents` without a flag counts as terminated.
        """
        terminated, truncated = np.zeros((2, len(self._index)), bool)
        is_over = terminations.get(EVERYBODY) or truncations.get(EVERYBODY)
        for agent in playing:
            has_own_flag = terminations.get(agent) or truncations.get(agent)
            if has_own_flag or is_over or agent not in self.env.agents:
                key = agent if has_own_flag else EVERYBODY
                ends = truncated if truncations.get(key) and not terminations.get(key) else terminated
                ends[self._index[agent]] = True
                self._departed.add(agent)
        if is_over:
            self._departed.update(self.env.agents)
        return terminated, truncated

    def _record(self, infos: ByAgent, playing: list[Any]) -> None:
        """Log a step's `infos`. An entry whose key is not an agent belongs to the team."""
        by_agent = {i: infos.get(agent) for agent, i in self._index.items() if agent in playing or infos.get(agent)}
        others = {key: value for key, value in infos.items() if key not in self._index}
        team = [value if isinstance(value, Mapping) else {key: value} for key, value in others.items()]
        self._infos.record_by_agent(by_agent, team)

    def _observe(
        self, observations: ByAgent, infos: ByAgent, movers: list[Any], terminated: bool = False
    ) -> Observation:
        for agent in movers:
            if agent not in observations:
                raise UserError(f"{agent} is to act, but has no observation. Give one to every agent in env.agents.")
        playing = self._playing_agents()
        alive = np.array([agent in playing for agent in self._index])
        acting = np.array([self._departed_stay_in_team or agent in movers for agent in self._index])
        return self._observation(
            {i: observations[agent] for agent, i in self._index.items() if agent in observations},
            {i: infos[agent].get(MASK) for agent, i in self._index.items() if isinstance(infos.get(agent), Mapping)},
            alive,
            acting,
            terminated,
        )

    def _transition(
        self,
        played: list[Any],
        rewards: ByAgent,
        ends: Departures,
        observations: ByAgent,
        infos: ByAgent,
        movers: list[Any],
    ) -> Transition:
        """`played` were in the episode before this step, and `movers` act next. It is over when there are none."""
        earning = None if self._departed_stay_in_team else np.array([agent in played for agent in self._index])
        reward = self._reward(self._rewards_in_order(rewards), earning)
        self._record(infos, played)
        agent_terminated, agent_truncated = ends
        truncated = not movers and bool(agent_truncated.any())
        terminated = not movers and not truncated
        observation = self._observe(observations, infos, movers, terminated)
        self._departed &= set(self.env.agents)  # one that has been removed may come back
        if self._departed_stay_in_team:
            return Transition(observation, reward, terminated, truncated)
        return Transition(observation, reward, terminated, truncated, agent_terminated, agent_truncated)


class ParallelAdapter(_PettingZooAdapter):
    """Adapts a PettingZoo `ParallelEnv`, in which all agents act at once.

    If it sets `turn_based`, then as in RLlib only the agents that got an observation act, and the others wait.
    """

    def __init__(self, env: Any, team_reward: bool, seed: int, use_state: bool) -> None:
        super().__init__(env, team_reward, seed, use_state, turn_based=getattr(env, "turn_based", False) is True)

    def reset(self, seed: int) -> Observation:
        result = self._start(seed)
        observations, infos = result if isinstance(result, tuple) else (result, {})
        _check_dicts("reset must return (observations, infos)", (observations, infos), 2)
        self._last_seen: dict[Any, Any] = {}
        self._record(infos, self._playing_agents())
        return self._observe(self._note_movers(observations), infos, self._movers)

    def step(self, actions: np.ndarray) -> Transition:
        playing = self._playing_agents()
        acting = self._movers if self.spec.turn_based else self.env.agents
        result = self.env.step({agent: self._native_action(actions, self._index[agent]) for agent in acting})
        result = with_team_flags(result)
        _check_dicts("step must return (observations, rewards, terminations, truncations, infos)", result, 5)
        observations, rewards, terminations, truncations, infos = result
        ends = self._departures(playing, terminations, truncations)
        return self._transition(playing, rewards, ends, self._note_movers(observations), infos, self._movers)

    def _note_movers(self, observations: ByAgent) -> ByAgent:
        """Note who acts next, and return what each agent sees. One that waits goes on seeing what it last saw."""
        playing = self._movers = self._playing_agents()
        if not self.spec.turn_based:
            return observations
        self._movers = [agent for agent in playing if agent in observations]
        if playing and not self._movers:
            raise UserError("The episode goes on, but no agent has an observation. Give one to whoever is to act.")
        seen = self._last_seen | snapshot(dict(observations))
        self._last_seen = {agent: seen[agent] for agent in playing if agent in seen}
        return seen


class AECAdapter(_PettingZooAdapter):
    """Adapts a PettingZoo `AECEnv`, in which the agents take turns.

    A step is one agent's move. The empty moves by which PettingZoo removes an agent are not steps.
    """

    def __init__(self, env: Any, team_reward: bool, seed: int, use_state: bool) -> None:
        super().__init__(env, team_reward, seed, use_state, turn_based=True)

    def reset(self, seed: int) -> Observation:
        self._start(seed)
        self._rewards = LastRewards(self.env)
        self._owed: dict[Any, Any] = {}
        self._rewards.settle([self.env.agent_selection], self._owed)
        observations, infos = self._read_observations(self._playing_agents())
        self._record(infos, self._playing_agents())
        return self._observe(observations, infos, [self.env.agent_selection])

    def step(self, actions: np.ndarray) -> Transition:
        env = self.env
        playing = self._playing_agents()
        env.step(self._native_action(actions, self._index[env.agent_selection]))
        rewards = self._rewards.listed()
        while self._owed:  # from before the first move
            agent, reward = self._owed.popitem()
            rewards[agent] = rewards.get(agent, 0.0) + reward
        ends = self._departures(playing, env.terminations, env.truncations)
        leaving = [agent for agent in playing if agent in self._departed and agent in env.agents]
        self._rewards.settle(leaving, rewards)
        observations, infos = self._read_observations(leaving)
        staying = self._playing_agents()
        if not staying:
            return self._transition(playing, rewards, ends, observations, infos, [])
        for _ in self._departed:
            if env.agent_selection in self._departed:
                env.step(None)
        if env.agent_selection in self._departed:
            raise UserError(f"{env.agent_selection} has left but is still to move. Begin step with _was_dead_step.")
        self._rewards.settle([env.agent_selection], rewards)
        new_observations, new_infos = self._read_observations(staying)
        played = [*playing, *staying]  # last() also reports what an agent is paid as it joins
        return self._transition(
            played, rewards, ends, observations | new_observations, infos | new_infos, [env.agent_selection]
        )

    def _read_observations(self, agents: list[Any]) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """These agents' observations, and everybody's `info`. They are copied, since `observe` may reuse its arrays."""
        observations, infos = {}, dict(self.env.infos)
        for agent in agents:
            observations[agent] = snapshot(self.env.observe(agent))
            info = self.env.infos.get(agent)
            if isinstance(info, Mapping) and MASK in info:
                infos[agent] = {**info, MASK: snapshot(info[MASK])}
        return observations, infos


def _space(env: Any, kind: str, agent: Any) -> Any:
    """An agent's `observation_space` or `action_space`, from the method or from a dict by agent."""
    given: Any = getattr(env, kind, None)
    try:
        if callable(given):
            return given(agent)
        return (getattr(env, f"{kind}s", None) or given)[agent]
    except (AttributeError, KeyError, TypeError):
        raise UserError(f"The environment has no {kind} for {agent!r}. Define {kind}(self, agent).") from None


def _check_dicts(rule: str, result: Any, count: int) -> None:
    if not isinstance(result, tuple | list) or len(result) != count or not all(isinstance(x, Mapping) for x in result):
        raise UserError(f"A parallel environment's {rule}, each a dict by agent, not {repr(result)[:200]}.")
