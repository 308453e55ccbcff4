"""One simulated battle behind PettingZoo's parallel interface."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from mappo_tf.core.errors import UserError
from mappo_tf.envs.battle.smac_env import BattleEnv
from mappo_tf.envs.battle.zoo_agents import (
    Infos,
    Observations,
    agent_names,
    by_agent,
    check_names,
    legal_actions,
    observation_space,
)
from mappo_tf.envs.battle.zoo_two_teams import TwoTeamBattle


def parallel_env(
    map_name: str = "8m", *, seed: int | None = None, render_mode: None = None, both_teams: bool = False, **options: Any
) -> "ParallelBattle | TwoTeamBattle":
    """One simulated battle as a PettingZoo `ParallelEnv`. It takes the keywords of `BattleEnv`.

    With `both_teams`, the enemy's units are agents too.
    """
    if render_mode is not None:
        raise UserError(f"render_mode={render_mode!r} is not supported. To watch a battle, use evaluate --record.")
    if both_teams:
        return TwoTeamBattle(map_name, seed, **options)
    return ParallelBattle(BattleEnv(map_name, seed=seed, **options))


class ParallelBattle(ParallelEnv):
    """A `BattleEnv`, available as `battle`, with agents named `marine_0`, `marine_1` and so on.

    In SMACv2, where types change from battle to battle, they are `agent_0`, `agent_1` and so on.

    A dead agent stays until the episode ends, with no-op as its only action, since it goes on sharing the team's
    reward. If it were removed, it would get no credit for a win that follows its death.
    """

    def __init__(self, battle: BattleEnv) -> None:
        self.battle = battle
        self.battle_spec = battle.battle_spec
        self.metadata = {"name": f"simulated_{battle.map_name}", "render_modes": []}
        self.render_mode = None
        self.possible_agents = agent_names(battle.battle_spec)
        self.agents: list[str] = []
        self.action_spaces = {name: Discrete(battle.n_actions) for name in self.possible_agents}
        self.observation_spaces = {name: observation_space(battle.battle_spec) for name in self.possible_agents}
        self.state_space = Box(-np.inf, np.inf, (battle.get_state_size(),), np.float32)

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Observations, Infos]:
        self.battle.seed(seed)
        self.battle.reset()
        self.agents = list(self.possible_agents)
        return self._observations(), {name: {} for name in self.agents}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """A time-out is a truncation. As in SMAC it is also a termination, unless `continuing_episode` is set."""
        names = self.agents
        check_names(actions, names)
        masks = self.battle.get_avail_actions()
        legal = legal_actions(actions, names, masks, unmasked=self.battle.heuristic_ai)
        timeouts = self.battle.timeouts
        reward, over, info = self.battle.step(legal)
        if over:
            self.agents = []
        return (
            self._observations(),
            dict.fromkeys(names, reward),
            dict.fromkeys(names, over and "episode_limit" not in info),
            dict.fromkeys(names, self.battle.timeouts > timeouts),
            {name: dict(info) for name in names},
        )

    def state(self) -> np.ndarray:
        return self.battle.get_state()

    def render(self) -> None:
        self.battle.render()

    def close(self) -> None:
        self.battle.close()

    def _observations(self) -> Observations:
        return by_agent(self.possible_agents, self.battle.get_obs(), self.battle.get_avail_actions())
