"""A batch of simulated SMAC battles, as the trainer sees them."""

from typing import Literal

import numpy as np

from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.envs.base import Episode, Observation, Step
from mappo_tf.envs.battle.compiled import kernel
from mappo_tf.envs.battle.engine import Simulator
from mappo_tf.envs.battle.heuristic import scripted_actions
from mappo_tf.envs.battle.opponents import OpponentFunction, make_opponent, needs_second_team
from mappo_tf.envs.battle.records import take_rows
from mappo_tf.envs.battle.scoring import Outcome, RewardFunction, team_totals
from mappo_tf.envs.battle.threads import Threads
from mappo_tf.envs.smac.encoding import Encoder
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.smac.spotting import Sightings
from mappo_tf.envs.smac.v2 import AnyScenario

Heuristic = Literal["plain", "restricted"]
"""SMAC's scripted baseline: `heuristic_ai` alone, or with `heuristic_rest`, which keeps it to the action mask."""


class BattleVecEnv:
    """The simulator as a `VecEnv`: `size` battles of one scenario, with SMAC's observations and rewards.

    With a `heuristic`, SMAC's scripted baseline plays and the given actions are ignored.
    """

    def __init__(
        self,
        scenario: AnyScenario,
        options: SmacOptions | None = None,
        size: int = 1,
        threads: int = 1,
        heuristic: Heuristic | None = None,
        start: int = 0,
        opponent: str | OpponentFunction = "default",
    ) -> None:
        """`start` is the index of the first battle among all the run's environments."""
        self.size = size
        self.indices = range(start, start + size)
        self.options = (options or SmacOptions()).for_version(scenario.version)
        self._threads = Threads(threads)
        self.simulator = Simulator(scenario, size, self._threads, two_teams=needs_second_team(opponent))
        self.opponent = make_opponent(opponent, self.simulator, self.options, self._threads)
        self.encoder = Encoder(scenario, self.options, self._threads)
        self.reward_function = RewardFunction(scenario, self.options)
        self.sightings = Sightings(self.encoder, size)
        self.spec = self.encoder.spec
        self._heuristic = heuristic
        self._returns = np.zeros(size)
        self._mask = np.zeros((size, self.spec.n_agents, self.encoder.n_actions), bool)
        self.steps = self.simulator.battles["steps"]
        """`[B]`: how far each episode has come."""
        self._empty_observation = self.encoder.observe(self.simulator.units[:0], self.steps[:0])

    def seed(self, seed: int) -> None:
        self.simulator.seed(schema.convert(int, seed, "seed"), self.indices.start)

    def reset(self, seed: int | None = None) -> Observation:
        """Without a seed, each battle's random stream carries on."""
        if seed is not None:
            self.seed(seed)
        self.restart(np.ones(self.size, bool))
        return self.observe()

    def step(self, actions: np.ndarray) -> Step:
        outcome, _ = self.play(np.asarray(actions))
        done = outcome.decided | outcome.timed_out
        ended = done.nonzero()[0]
        final, episodes = self._empty_observation, {}
        if len(ended):
            units = take_rows(self.simulator.units, ended)
            final = self.encoder.observe(units, self.steps[ended], self.sightings.hidden[ended])
            episodes = self._episodes(outcome, ended)
            self.restart(done)
        truncated = outcome.timed_out & self.options.continuing_episode
        return Step(
            observation=self.observe(),
            reward=outcome.reward.astype(np.float32)[:, None].repeat(self.spec.n_agents, axis=1),
            terminated=done & ~truncated,
            truncated=truncated,
            aborted=np.zeros(self.size, bool),
            final=final,
            episodes=episodes,
        )

    def play(self, actions: np.ndarray, enemy_orders: np.ndarray | None = None) -> tuple[Outcome, np.ndarray]:
        """Take one step, leaving finished battles as they are. Also returns the actions that were carried out.

        Any `enemy_orders` take the place of the opponent's.
        """
        units = self.simulator.units
        n_agents = self.encoder.n_agents
        if self.opponent and enemy_orders is None:  # first, or it would see the agents' choices as their last actions
            enemy_orders = self.opponent.orders()
        actions = self._orders(self._accept(actions))
        orders = actions if enemy_orders is None else np.concatenate([actions, enemy_orders], axis=1)
        before = team_totals(units, n_agents)
        self.simulator.advance(orders, self.options.step_mul, self.options.move_amount)
        self.steps += 1
        self.sightings.update(self.simulator.battles, units)
        outcome = self.reward_function(before, team_totals(units, n_agents), self.steps)
        self._returns += outcome.reward
        return outcome, actions

    def restart(self, which: np.ndarray) -> None:
        """Start new episodes where `which` (`[B]` bool) is true."""
        (self.opponent or self.simulator).respawn(which)
        self.sightings.update(self.simulator.battles, self.simulator.units, started=which)
        self._returns[which] = 0

    def observe(self) -> Observation:
        observation = self.encoder.observe(self.simulator.units, self.steps, self.sightings.hidden)
        self._mask[:] = observation.action_mask
        return observation

    def get_state(self) -> State:
        state = {**self.simulator.get_state(), **self.sightings.get_state(), "returns": self._returns.copy()}
        return state | nest("opponent", self.opponent.get_state() if self.opponent else {})

    def set_state(self, state: State) -> None:
        self.simulator.set_state(state)
        self.sightings.set_state(state)
        self._returns[:] = state["returns"]
        if self.opponent:
            self.opponent.set_state(unnest("opponent", state))
        self.observe()

    def close(self) -> None:
        self._threads.close()

    def _accept(self, actions: np.ndarray) -> np.ndarray:
        """Check the actions and note them as the last ones, as SMAC does even when the heuristic plays."""
        shape = self._mask.shape[:2]
        if actions.shape != shape or actions.dtype.kind not in "iu":
            raise UserError(
                f"Give whole-numbered actions of shape {list(shape)}, not {actions.dtype} {list(actions.shape)}."
            )
        accepted = np.ascontiguousarray(actions, np.int64)
        b, i = _note_actions(self.simulator.units, accepted, self._mask, self._heuristic is None)
        if b >= 0:
            choices = np.flatnonzero(self._mask[b, i]).tolist()
            if not choices:
                raise UserError("No episode is under way. Call reset() first.")
            raise UserError(f"Agent {i} cannot take action {actions[b, i]} now. Its legal actions are {choices}.")
        return accepted

    def _orders(self, actions: np.ndarray) -> np.ndarray:
        """What the units are told. Choosing a target that is out of range leaves the previous order in force."""
        units = self.simulator.units
        if self._heuristic:
            is_restricted = self._heuristic == "restricted" and self.options.action_mask
            return scripted_actions(
                units, self.spec.n_agents, self.encoder.layout["shoot"][0] if is_restricted else None
            )
        return actions if self.options.action_mask else self.encoder.in_range(units, actions)

    def _episodes(self, outcome: Outcome, ended: np.ndarray) -> dict[int, Episode]:
        columns = {
            "return": self._returns,
            "episode_length": self.steps,
            "win_rate": outcome.won,
            "timeout_rate": outcome.timed_out,
            "dead_allies": outcome.dead_allies,
            "dead_enemies": outcome.dead_enemies,
        }
        return {b: {name: float(column.item(b)) for name, column in columns.items()} for b in ended.tolist()}


@kernel
def _note_actions(units: np.ndarray, actions: np.ndarray, mask: np.ndarray, masked: bool) -> tuple[int, int]:
    """Store the actions as the agents' last ones, and return (-1, -1).

    If an action is illegal, store nothing, and return the battle and the agent of the first such action.
    """
    size, n_agents, n_actions = mask.shape
    for b in range(size):
        for i in range(n_agents):
            if not 0 <= actions[b, i] < n_actions or (masked and not mask[b, i, actions[b, i]]):
                return b, i
    for b in range(size):
        for i in range(n_agents):
            units[b, i].last_action = actions[b, i]
    return -1, -1
