"""The lever game (Sukhbaatar et al., 2016): agents who know only their own identity must all pull different levers."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.small.game import SmallGame, sample_distinct


@dataclass(frozen=True)
class LeverRules:
    """The `env_args` of the lever game."""

    levers: int = setting(5, "Levers, and agents in each episode.", least=2, most=100)
    identities: int = setting(500, "The pool from which they are drawn.", least=2, most=10_000)

    def __post_init__(self) -> None:
        if self.identities < self.levers:
            raise UserError(f"{self.levers} levers need as many identities, not {self.identities}. Raise identities.")


class Lever(SmallGame):
    """A batch of lever games. Each lasts one step, and pays everyone the share of the levers that were pulled."""

    Rules = LeverRules

    def __init__(self, rules: LeverRules, indices: range, team_reward: bool = False) -> None:
        super().__init__(rules, indices, team_reward)
        self._rules = rules
        self.spec = EnvSpec(
            observation_spaces=(Box(0, 1, (rules.identities,), np.float32),) * rules.levers,
            action_spaces=(Discrete(rules.levers),) * rules.levers,
            state_size=rules.identities,
        )

    def initial_arrays(self, streams: Streams) -> dict[str, np.ndarray]:
        return {"identities": sample_distinct(streams, self._rules.levers, self._rules.identities)}

    def move(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pulled = (actions[..., None] == np.arange(self._rules.levers)).any(axis=1)
        reward = pulled.mean(axis=1, keepdims=True).repeat(self._rules.levers, axis=1)
        return reward, np.ones(self.size, bool)

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        obs = self.arrays["identities"][..., None] == np.arange(self._rules.identities)
        return obs, obs.any(axis=1)
