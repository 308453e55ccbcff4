"""The games by which credit and messages are told apart."""

import numpy as np

from tests.learning.games import Game

CRITIC_FIRST = {"actor": {"lr": 3e-3}, "td": {"lr": 0.01}, "pg": {"entropy": 0.05}}
"""COMA's actor follows nothing but its critic, and a quick one settles on the critic's first guesses."""


class Payoff(Game):
    n_agents, secrets = 2, 1
    payoff = np.array([[0, 1], [1, 8]])

    def reward(self, actions):
        return self.payoff[actions[:, 0], actions[:, 1]]


class Bystanding(Payoff):
    """The second agent's action does not matter."""

    payoff = np.array([[0, 0], [4, 4]])


class PrivateBit(Game):
    """Each of two agents sees a fair bit, and must name the other's. The state has both."""

    n_agents, secrets = 2, 4

    def bits(self):
        return np.stack(np.divmod(self.secret, 2), axis=1)

    def observe(self):
        return super().observe()._replace(obs=np.eye(2, dtype=np.float32)[self.bits()])

    def reward(self, actions):
        return (actions == self.bits()[:, ::-1]).mean(axis=1)


class Needle(Game):
    """Each of two agents sees the same cue of eight, and is paid for naming it. It is slow to find by chance."""

    n_agents, n_actions, obs_size, secrets = 2, 8, 8, 8

    def obs(self):
        return np.eye(8)[self.secret]

    def step(self, actions):
        own = (actions == self.secret[:, None]).astype(np.float32)
        return super().step(actions)._replace(reward=own)

    def reward(self, actions):
        return actions[:, 1] == self.secret  # the return is the second agent's
