"""The games by which the off-policy learners are told apart."""

import dataclasses

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete

from tests.learning.games import Cue, Game


class TwoStep(Game):
    """From the QMIX paper. Agent 0 picks the second state: A pays 7 for anything, and B pays [[0, 1], [1, 8]]."""

    n_agents, obs_size, secrets, length = 2, 3, 3, 2
    START, A, B = range(3)

    def observe(self):
        self.secret = np.where(self.time == 0, self.START, self.secret)
        return super().observe()

    def obs(self):
        return np.eye(3)[self.secret]

    def reward(self, actions):
        paid = np.choose(self.secret, [0, 7, np.array([[0, 1], [1, 8]])[actions[:, 0], actions[:, 1]]])
        self.secret = self.A + actions[:, 0]
        return paid


class Trap(Game):
    """From the weighted QMIX paper: the best joint action is ringed by the worst."""

    n_agents, n_actions = 2, 3
    payoff = np.array([[8, -12, -12], [-12, 0, 0], [-12, 0, 0]])

    def observe(self):
        self.secret[:] = 0
        return super().observe()

    def reward(self, actions):
        return self.payoff[actions[:, 0], actions[:, 1]]


class PassingCue(Cue):
    """The cue leaves the state too after step 0.

    A mixer that can still read it has a local optimum: to mute the agent on those cues that it has not yet learned.
    """

    def observe(self):
        observation = super().observe()
        return observation._replace(state=observation.state * (self.time == 0)[:, None].astype(np.float32))


class Bandit(Game):
    """The first action pays 1 and the second nothing. A third is never legal."""

    n_actions = 3

    def legal(self):
        return np.broadcast_to([True, True, False], (self.size, 3))

    def reward(self, actions):
        return actions[:, 0] == 0


class OtherActions(Game):
    def __init__(self, size):
        super().__init__(size)
        self.spec = dataclasses.replace(self.spec, action_spaces=(self.space,) * self.n_agents)

    def check(self, actions):
        assert all(self.space.contains(action) for action in actions.reshape(-1, actions.shape[-1]))


class Bowl(OtherActions):
    """The best actions are 0.5 and −0.3, so swapped agents lose."""

    n_agents, n_actions, space = 2, 1, Box(-1, 1, (1,))

    def reward(self, actions):
        a, b = actions[..., 0].T
        return -((a + b - 0.2) ** 2) - (a - b - 0.8) ** 2


class Lock(OtherActions):
    """Each of two agents sets two dials, and each dial that suits the secret pays a quarter."""

    n_agents, n_actions, space = 2, 5, MultiDiscrete([2, 3])

    def obs(self):
        return np.eye(2)[self.secret]

    def reward(self, actions):
        return (actions == np.array([[[0, 2], [1, 0]], [[1, 1], [0, 2]]])[self.secret]).mean(axis=(1, 2))


class Ragged(Game):
    """Environment b's episodes have `b % 4 + 1` steps. It shows the time, which is also what it pays."""

    n_agents, obs_size = 2, 5

    def __init__(self, size):
        super().__init__(size)
        self.length = np.arange(size) % 4 + 1

    def obs(self):
        return np.eye(5)[self.time]

    def reward(self, actions):
        return self.time
