"""A batch of simulated SMAC battles, as the trainer sees them."""

from typing import Literal

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State
from mappo_tf.envs.base import Episode, Observation, Step
from mappo_tf.envs.battle.encoding import Encoder
from mappo_tf.envs.battle.engine import Simulator
from mappo_tf.envs.battle.heuristic import scripted_actions
from mappo_tf.envs.battle.options import SmacOptions
from mappo_tf.envs.battle.scenario import Scenario
from mappo_tf.envs.battle.scoring import Outcome, Referee, tally
from mappo_tf.envs.battle.threads import Threads

Heuristic = Literal["plain", "restricted"]


class BattleVecEnv:
    """With a `heuristic`, SMAC's scripted baseline plays and the given actions are ignored."""

    def __init__(
        self,
        scenario: Scenario,
        options: SmacOptions | None = None,
        size: int = 1,
        threads: int = 1,
        heuristic: Heuristic | None = None,
    ) -> None:
        self.size = size
        self.options = options or SmacOptions()
        self._threads = Threads(threads)
        self.simulator = Simulator(scenario, size, self._threads)
        self.encoder = Encoder(scenario, self.options, self._threads)
        self.referee = Referee(scenario, self.options)
        self.spec = self.encoder.spec
        self._heuristic = heuristic
        self._returns = np.zeros(size)
        self._mask = np.zeros((size, self.spec.n_agents, self.encoder.n_actions), bool)
        self._nothing = self.encoder.observe(self.simulator.units[:0], self.steps[:0])

    @property
    def steps(self) -> np.ndarray:
        return self.simulator.battles["steps"]

    def reset(self, seed: int) -> Observation:
        self.simulator.seed(seed)
        self.restart(np.ones(self.size, bool))
        return self.observe()

    def step(self, actions: np.ndarray) -> Step:
        outcome, _ = self.play(actions)
        done = outcome.decided | outcome.timed_out
        final, episodes = self._nothing, {}
        if done.any():
            ended = np.flatnonzero(done)
            final = self.encoder.observe(self.simulator.units.take(ended, axis=0), self.steps[ended])
            episodes = self._episodes(outcome, ended)
            self.restart(done)
        truncated = outcome.timed_out & self.options.continuing_episode
        return Step(
            observation=self.observe(),
            reward=np.repeat(outcome.reward.astype(np.float32)[:, None], self.spec.n_agents, axis=1),
            terminated=done & ~truncated,
            truncated=truncated,
            aborted=np.zeros(self.size, bool),
            final=final,
            episodes=episodes,
        )

    def play(self, actions: np.ndarray) -> tuple[Outcome, np.ndarray]:
        """Take one step, leaving finished battles as they are. Also returns the actions that were carried out."""
        units, n_agents = self.simulator.units, self.spec.n_agents
        self._check(actions)
        units["last_action"][:, :n_agents] = actions  # as in SMAC, the given ones, even when the heuristic plays
        if self._heuristic:
            actions = scripted_actions(units, n_agents, self._heuristic == "restricted")
        before = tally(units)
        self.simulator.advance(np.ascontiguousarray(actions, np.int64), self.options.step_mul, self.options.move_amount)
        self.steps[:] += 1
        outcome = self.referee.judge(before, tally(units), self.steps)
        self._returns += outcome.reward
        return outcome, actions

    def restart(self, which: np.ndarray) -> None:
        self.simulator.respawn(which)
        self._returns[which] = 0

    def observe(self) -> Observation:
        observation = self.encoder.observe(self.simulator.units, self.steps)
        self._mask[:] = observation.action_mask
        return observation

    def get_state(self) -> State:
        return {**self.simulator.get_state(), "returns": self._returns.copy()}

    def set_state(self, state: State) -> None:
        self.simulator.set_state(state)
        self._returns[:] = state["returns"]
        self.observe()

    def close(self) -> None:
        self._threads.close()

    def _check(self, actions: np.ndarray) -> None:
        *shape, n_actions = self._mask.shape
        if list(actions.shape) != shape or actions.dtype.kind not in "iu":
            raise UserError(f"Give whole-numbered actions of shape {shape}, not {actions.dtype} {list(actions.shape)}.")
        legal = (actions >= 0) & (actions < n_actions)
        if not self._heuristic:
            legal &= self._mask.ravel()[np.arange(0, self._mask.size, n_actions).reshape(shape) + actions * legal]
        if not legal.all():
            b, i = np.argwhere(~legal)[0]
            choices = np.flatnonzero(self._mask[b, i]).tolist()
            raise UserError(f"Agent {i} cannot take action {actions[b, i]} now. Its legal actions are {choices}.")

    def _episodes(self, outcome: Outcome, ended: np.ndarray) -> dict[int, Episode]:
        columns = {
            "return": self._returns,
            "episode_length": self.steps,
            "win_rate": outcome.won,
            "timeout_rate": outcome.timed_out,
            "dead_allies": outcome.dead_allies,
            "dead_enemies": outcome.dead_enemies,
        }
        rows = np.array([column[ended] for column in columns.values()], float).T.tolist()
        return {b: dict(zip(columns, row, strict=True)) for b, row in zip(ended.tolist(), rows, strict=True)}
