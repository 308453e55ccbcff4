"""Small games, each of which needs one feature of the trainer."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from mappo_tf.envs.base import EnvSpec, Observation, Step


class Game:
    """Episodes of `length` steps, each with a random secret. Subclasses say what is seen and what is paid."""

    n_agents, n_actions, obs_size, secrets, length = 1, 2, 2, 2, 1
    ending = "terminated"

    def __init__(self, size):
        self.size = size
        spaces = (Box(0, 1, (self.obs_size,)),) * self.n_agents, (Discrete(self.n_actions),) * self.n_agents
        self.spec = EnvSpec(*spaces, state_size=self.secrets)

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        self.time, self.returns = np.zeros(self.size, int), np.zeros(self.size)
        self.secret = self.random.integers(self.secrets, size=self.size)
        return self.observe()

    def step(self, actions):
        self.check(actions)
        reward = self.reward(actions).astype(np.float32)
        self.returns += reward
        self.time += 1
        done = self.time == self.length
        final = self.observe().take(done)
        episodes = {b: {"return": self.returns[b], "episode_length": self.time[b]} for b in np.flatnonzero(done)}
        self.time[done] = self.returns[done] = 0
        self.secret[done] = self.random.integers(self.secrets, size=done.sum())
        ends = {name: done & (name == self.ending) for name in ("terminated", "truncated", "aborted")}
        rewards = np.repeat(reward[:, None], self.n_agents, axis=1)
        return Step(self.observe(), rewards, **ends, final=final, episodes={} if ends["aborted"].any() else episodes)

    def check(self, actions):
        assert np.take_along_axis(self.observe().action_mask, actions[..., None], -1).all()

    def observe(self):
        team = (self.size, self.n_agents)
        return Observation(
            obs=np.broadcast_to(self.obs()[:, None], (*team, self.obs_size)).astype(np.float32),
            state=np.eye(self.secrets, dtype=np.float32)[self.secret],
            action_mask=np.broadcast_to(self.legal()[:, None], (*team, self.n_actions)).copy(),
            alive=np.ones(team, bool),
            acting=np.ones(team, bool),
        )

    def obs(self):
        return np.eye(self.obs_size)[np.zeros(self.size, int)]

    def legal(self):
        return np.ones((self.size, self.n_actions), bool)

    def reward(self, actions):
        return np.ones(self.size)


class Cue(Game):
    """One of four cues shows at step 0 only, and naming it at step 4 pays. Until then only action 0 is legal."""

    n_actions, obs_size, secrets, length, prize = 5, 5, 4, 5, 1

    def obs(self):
        return np.eye(5)[np.where(self.time == 0, self.secret + 1, 0)]

    def legal(self):
        return (self.time == 4)[:, None] == (np.arange(5) > 0)

    def reward(self, actions):
        return self.prize * (actions[:, 0] == self.secret + 1)


class HiddenBit(Game):
    """A fair bit that only the state holds pays 1 or -1."""

    n_agents = 2

    def reward(self, actions):
        return 2 * self.secret - 1


class Differ(Game):
    """Agents who all see the same are paid if the middle one acts unlike the other two."""

    n_agents = 3

    def reward(self, actions):
        return (actions[:, 0] != actions[:, 1]) & (actions[:, 2] != actions[:, 1])


class Timer(Game):
    """Shows the time, and pays 1 for every step."""

    obs_size, length = 4, 3

    def obs(self):
        return np.eye(4)[self.time]
