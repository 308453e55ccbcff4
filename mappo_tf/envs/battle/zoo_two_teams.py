"""One simulated battle behind PettingZoo's parallel interface, with agents on both sides."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import Observation
from mappo_tf.envs.battle.factory import battles_for
from mappo_tf.envs.battle.mirror import mirrored
from mappo_tf.envs.battle.opponents import SecondTeam
from mappo_tf.envs.battle.scoring import RewardFunction, team_totals
from mappo_tf.envs.battle.zoo_agents import (
    Infos,
    Observations,
    agent_names,
    by_agent,
    check_names,
    legal_actions,
    observation_space,
)
from mappo_tf.envs.opponents import SELF


class TwoTeamBattle(ParallelEnv):
    """The allies are named `marine_0` and so on, and the enemies `enemy_marine_0`. `teams` lists the two sides.

    Each side has SMAC's observations, reward and `info` from its own point of view. `state()` is the allies'.
    """

    def __init__(self, map_name: str, seed: int | None, **options: Any) -> None:
        for name in ("opponent", "heuristic_ai", "heuristic_rest"):
            if name in options:
                raise UserError(f"With both_teams all actions are yours, so {name} does not apply. Leave it out.")
        self._env = env = battles_for(map_name, 1, SELF, seed, **options)
        assert isinstance(env.opponent, SecondTeam)
        self._enemy = env.opponent
        self._enemy_reward = RewardFunction(mirrored(env.simulator.scenario), env.options)
        self.metadata = {"name": f"simulated_{map_name}_both_teams", "render_modes": []}
        self.render_mode = None
        self._seen: tuple[Observation, ...] = ()
        """The latest observations of the allies and of the enemies."""

        specs = env.spec, self._enemy.encoder.spec
        self.teams = agent_names(specs[0]), agent_names(specs[1], "enemy_")
        spec_of = {name: spec for names, spec in zip(self.teams, specs, strict=True) for name in names}
        self.possible_agents = list(spec_of)
        self.agents: list[str] = []
        self.action_spaces = {name: Discrete(spec.mask_size) for name, spec in spec_of.items()}
        self.observation_spaces = {name: observation_space(spec) for name, spec in spec_of.items()}
        self.state_space = Box(-np.inf, np.inf, (env.spec.state_size,), np.float32)

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Observations, Infos]:
        self._env.reset(seed)
        self.agents = list(self.possible_agents)
        return self._observe(), {name: {} for name in self.agents}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """A time-out is a truncation. As in SMAC it is also a termination, unless `continuing_episode` is set."""
        env, names = self._env, self.agents
        check_names(actions, names)
        ours, theirs = (
            np.array([legal_actions(actions, team, seen.action_mask[0])])
            for team, seen in zip(self.teams, self._seen, strict=True)
        )
        before = self._enemy_totals()
        outcome, _ = env.play(ours, self._enemy.orders_for(theirs))
        outcomes = outcome, self._enemy_reward(before, self._enemy_totals(), env.steps)
        outcome_of = {name: each for team, each in zip(self.teams, outcomes, strict=True) for name in team}

        timed_out = bool(outcome.timed_out[0])
        terminated = bool(outcome.decided[0]) or (timed_out and not env.options.continuing_episode)
        if terminated or timed_out:
            self.agents = []
        infos = {name: each.info(0) for name, each in outcome_of.items()}
        rewards = {name: float(each.reward[0]) for name, each in outcome_of.items()}
        return self._observe(), rewards, dict.fromkeys(names, terminated), dict.fromkeys(names, timed_out), infos

    def state(self) -> np.ndarray:
        if not self._seen:
            raise UserError("There is nothing to observe yet. Call reset() first.")
        return self._seen[0].state[0].copy()

    def close(self) -> None:
        self._env.close()

    def _enemy_totals(self) -> np.ndarray:
        return team_totals(self._env.simulator.units, self._env.spec.n_agents)[:, ::-1].copy()

    def _observe(self) -> Observations:
        self._seen = self._env.observe(), self._enemy.observe()
        ours, theirs = (
            by_agent(team, seen.obs[0], seen.action_mask[0]) for team, seen in zip(self.teams, self._seen, strict=True)
        )
        return ours | theirs
