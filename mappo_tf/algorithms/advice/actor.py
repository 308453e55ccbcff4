"""Acting on advice."""

from collections.abc import Callable

import numpy as np

from mappo_tf.algorithms.actor import NetworkActor
from mappo_tf.algorithms.advice import rules
from mappo_tf.algorithms.advice.settings import AdviceConfig
from mappo_tf.algorithms.advice.state import BUDGETS, AdviceState
from mappo_tf.algorithms.base import Clock, Decision
from mappo_tf.algorithms.setup import Setup
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation
from mappo_tf.networks.agent import LOCAL_FIELDS

AdviceRule = Callable[[rules.Request, np.ndarray, Clock], rules.Advice]
"""Answers a request, given `[R, N]` uniform noise."""

RECENT = "advice.recent"
"""The entry of the memory with the hashes of each agent's latest observations. It does not ask about these."""
RECENT_LENGTH = 128
LEFT = "advice.left"
"""The entry of the memory with what remains of an environment's share of the budgets in this rollout."""


class AdvisedActor:
    """Q-learners that ask each other for advice in training.

    Advice narrows a student's action mask to the one advised action. The wrapped `actor` then acts as it always does,
    on the same random draws.
    """

    def __init__(
        self, actor: NetworkActor, state: AdviceState, rule: AdviceRule, config: AdviceConfig, setup: Setup
    ) -> None:
        self._actor = actor
        self._state = state
        self._rule = rule
        self._config = config
        self._n_agents = setup.spec.n_agents
        self._envs = setup.envs
        self._rollout_steps = setup.envs * setup.rollout
        self._policies = {group.policy: group.agents for group in actor.network.groups}
        self.sample = actor.sample
        self.preferences = actor.preferences
        self.greedy_step = actor.greedy_step
        self.greedy_memory_shapes = actor.greedy_memory_shapes

    def initial_memory(self, size: int) -> Arrays:
        return {
            **self._actor.initial_memory(size),
            RECENT: np.zeros((size, self._n_agents, RECENT_LENGTH), np.uint64),
            LEFT: np.zeros((size, self._n_agents, len(BUDGETS)), np.int64),
        }

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        return self._actor.exploit(observation, first, memory)

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        """The extras add each observation's `key`, and how often each agent was advised (`asked`) or advised others."""
        keys = self._state.keys_of(observation.obs)
        opens_rollout = clock.steps % self._rollout_steps == 0
        left = self._budget_shares(streams, clock) if opens_rollout else memory[LEFT]
        recent = np.where(first[:, None, None], np.uint64(0), memory[RECENT])
        memory = {name: array for name, array in memory.items() if name not in (RECENT, LEFT)}

        action_mask = observation.action_mask
        given = np.zeros((*keys.shape, self._n_agents), bool)
        if clock.episodes >= self._config.start:
            is_new = ~(recent == keys[..., None]).any(axis=2)
            action_mask, given = self._take_advice(observation, first, memory, keys, is_new, left, streams, clock)
        advised = observation._replace(action_mask=action_mask)
        action, memory, extras = self._actor.explore(advised, first, memory, streams, clock)

        moved = observation.acting & observation.alive
        recent = np.where(moved[..., None], np.concatenate([recent[..., 1:], keys[..., None]], axis=2), recent)
        spent = {"asked": given.any(axis=2), "given": given.sum(axis=1)}
        left = left - np.stack([spent[name] for name in BUDGETS], axis=-1)
        return Decision(action, {**memory, RECENT: recent, LEFT: left}, {**extras, **spent, "key": keys})

    def consult(
        self, observation: Observation, first: np.ndarray, memory: Arrays, b: np.ndarray, i: np.ndarray
    ) -> np.ndarray:
        """`[R, N, K]`: everyone's Q-values on the observation and memory of student i in environment b."""
        size, n_agents = observation.acting.shape
        team_memory: dict[str, np.ndarray] = {}
        for name, array in memory.items():
            policy, _, kind = name.partition("/")
            team_memory.setdefault(kind, np.zeros((size, n_agents, array.shape[2]), array.dtype))
            team_memory[kind][:, self._policies[policy]] = array

        answers = []
        for start in range(0, len(b), size):
            rows = np.arange(start, start + size) % len(b)  # padded to one size, so that nothing is traced again
            student = b[rows, None], i[rows, None].repeat(n_agents, axis=1)
            as_student = observation._replace(**{name: getattr(observation, name)[student] for name in LOCAL_FIELDS})
            student_memory = {
                f"{policy}/{kind}": array[student][:, agents]
                for kind, array in team_memory.items()
                for policy, agents in self._policies.items()
            }
            answers.append(self._actor.exploit(as_student, first[b[rows]], student_memory).extras["scores"])
        q = np.nan_to_num(np.concatenate(answers)[: len(b)]).astype(np.float64)  # the learner reports divergence
        return np.where(observation.action_mask[b, i, None], q, -np.inf)

    def _take_advice(
        self,
        observation: Observation,
        first: np.ndarray,
        memory: Arrays,
        keys: np.ndarray,
        is_new: np.ndarray,
        left: np.ndarray,
        streams: Streams,
        clock: Clock,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The narrowed action mask, and whose advice counted: `[B, student, teacher]` bool."""
        n_agents = self._n_agents
        action_mask = observation.action_mask.copy()
        draws = streams.fork("advice").uniform(n_agents, n_agents + 2)
        ask_draw, choice_draw, give_draws = draws[..., 0], draws[..., 1], draws[..., 2:]
        visits = self._state.visits(keys) + np.eye(n_agents, dtype=int)  # a student's present visit counts too

        asks = ask_draw < rules.ask_probability(np.diagonal(visits, axis1=1, axis2=2), self._config.ask_scale)
        asks &= observation.acting & observation.alive & is_new
        asks &= (left[..., 0] > 0) & (action_mask.sum(axis=2) > 1)
        may_give = asks[..., None] & observation.alive[:, None] & ~np.eye(n_agents, dtype=bool)
        may_give &= may_give.cumsum(axis=1) <= left[:, None, :, 1]

        given = np.zeros_like(may_give)
        b, i = np.nonzero(may_give.any(axis=2))
        if len(b):
            request = rules.Request(self.consult(observation, first, memory, b, i), visits[b, i], i, may_give[b, i])
            probabilities, given[b, i] = self._rule(request, give_draws[b, i], clock)
            choice = (probabilities.cumsum(axis=1) > choice_draw[b, i, None]).argmax(axis=1)
            advised = given[b, i].any(axis=1) & action_mask[b, i, choice]
            action_mask[b[advised], i[advised]] = choice[advised, None] == np.arange(action_mask.shape[2])
        return action_mask, given

    def _budget_shares(self, streams: Streams, clock: Clock) -> np.ndarray:
        """`[B, N, budgets]`: each environment's share of the remaining budgets for this rollout.

        Environments cannot see what the others spend, so the budgets are divided in advance. The remainder of the
        division goes to different environments in each rollout.
        """
        place = (np.array(streams.indices) + clock.steps // self._rollout_steps) % self._envs
        return (self._state.left + place[:, None, None]) // self._envs
