"""The lever game (Sukhbaatar et al., 2016): agents who know only their own identity must all pull different levers."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.small.game import Game, distinct


@dataclass(frozen=True)
class LeverRules:
    levers: int = setting(5, "Levers, and agents in each episode.", least=2, most=100)
    identities: int = setting(500, "The pool from which they are drawn.", least=2, most=10_000)

    def __post_init__(self) -> None:
        if self.identities < self.levers:
            raise UserError(f"{self.levers} levers need as many identities, not {self.identities}. Raise identities.")


class Lever(Game):
    Rules = LeverRules

    def __init__(self, rules: LeverRules, indices: range, team_reward: bool = False) -> None:
        super().__init__(rules, indices, team_reward)
        self._rules = rules
        spaces = Box(0, 1, (rules.identities,), np.float32), Discrete(rules.levers)
        self.spec = EnvSpec((spaces[0],) * rules.levers, (spaces[1],) * rules.levers, state_size=rules.identities)

    def deal(self, streams: Streams) -> dict[str, np.ndarray]:
        return {"identities": distinct(streams, self._rules.levers, self._rules.identities)}

    def move(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pulled = (actions[..., None] == np.arange(self._rules.levers)).any(axis=1)
        return pulled.mean(axis=1, keepdims=True).repeat(self._rules.levers, axis=1), np.ones(self.size, bool)

    def see(self) -> tuple[np.ndarray, np.ndarray]:
        obs = self.board["identities"][..., None] == np.arange(self._rules.identities)
        return obs, obs.any(axis=1)
