"""Acting on advice."""

import numpy as np

from mappo_tf.algorithms.advice import rules
from mappo_tf.algorithms.advice.ledger import BUDGETS, Ledger
from mappo_tf.algorithms.base import Actor, Clock, Decision
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.config.settings import Config
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation
from mappo_tf.envs.policies import Policies

RECENT, RECALL = "advice.recent", 128
"""An observation is new to an episode unless it is among this many before it."""
LEFT = "advice.left"
"""What remains of an environment's share of the budgets in this rollout."""


class AdvisedActor:
    """Advice leaves a student one legal action, and `learners` then act as they always do, on the same random draws."""

    def __init__(self, learners: Actor, ledger: Ledger, config: Config, policies: Policies) -> None:
        self._learners, self._ledger, self._config, self._policies = learners, ledger, config, policies
        self._n_agents = sum(map(len, policies.values()))
        self.greedy_graph = getattr(learners, "greedy_graph", None)

    def initial_memory(self, size: int) -> Arrays:
        return {
            **self._learners.initial_memory(size),
            RECENT: np.zeros((size, self._n_agents, RECALL), np.uint64),
            LEFT: np.zeros((size, self._n_agents, len(BUDGETS)), np.int64),
        }

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        return self._learners.exploit(observation, first, _learners_own(memory))

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        settings, n = self._config.advice, self._n_agents
        keys, moving = self._ledger.keys_of(observation.obs), observation.acting & observation.alive
        left = memory[LEFT] if clock.steps % self._config.rollout_steps else self._shares(streams, clock)
        recent, memory = memory[RECENT] * ~first[:, None, None], _learners_own(memory)
        mask, given = observation.action_mask.copy(), np.zeros((*keys.shape, n), bool)
        if clock.episodes >= settings.start:
            draws = streams.fork("advice").uniform(n, n + 2)
            visits = self._ledger.visits(keys) + np.eye(n, dtype=int)
            asks = draws[..., 0] < rules.ask_chance(np.diagonal(visits, axis1=1, axis2=2), settings.ask_scale)
            asks &= moving & (left[..., 0] > 0) & (mask.sum(axis=2) > 1) & ~(recent == keys[..., None]).any(axis=2)
            may_give = asks[..., None] & observation.alive[:, None] & ~np.eye(n, dtype=bool)  # [B, student, teacher]
            may_give &= may_give.cumsum(axis=1) <= left[:, None, :, 1]
            b, i = np.nonzero(may_give.any(axis=2))
            if len(b):
                request = rules.Request(self.consult(observation, first, memory, b, i), visits[b, i], i, may_give[b, i])
                chances, given[b, i] = self._answer(request, draws[b, i, 2:], clock)
                choice = (chances.cumsum(axis=1) > draws[b, i, 1:2]).argmax(axis=1)
                advised = given[b, i].any(axis=1) & mask[b, i, choice]
                mask[b[advised], i[advised]] = choice[advised, None] == np.arange(mask.shape[2])
        action, memory, extras = self._learners.explore(
            observation._replace(action_mask=mask), first, memory, streams, clock
        )
        recent = np.where(moving[..., None], np.concatenate([recent[..., 1:], keys[..., None]], axis=2), recent)
        spent = {"asked": given.any(axis=2), "given": given.sum(axis=1)}
        left = left - np.stack([spent[name] for name in BUDGETS], axis=-1)
        return Decision(action, {**memory, RECENT: recent, LEFT: left}, {**extras, **spent, "key": keys})

    def consult(
        self, observation: Observation, first: np.ndarray, memory: Arrays, b: np.ndarray, i: np.ndarray
    ) -> np.ndarray:
        """`[R, N, K]`: everyone's Q-values on the observation and memory of student i in environment b."""
        size, n = observation.acting.shape
        team: dict[str, np.ndarray] = {}
        for name, array in memory.items():
            policy, _, kind = name.partition("/")
            team.setdefault(kind, np.zeros((size, n, array.shape[2]), array.dtype))[:, self._policies[policy]] = array
        answers = []
        for start in range(0, len(b), size):
            rows = np.arange(start, start + size) % len(b)  # filled up to one size, so that nothing is traced again
            places = b[rows, None], i[rows, None].repeat(n, axis=1)
            seen = {name: getattr(observation, name)[places] for name in ("obs", "action_mask", "alive", "acting")}
            theirs = {
                f"{policy}/{kind}": array[places][:, agents]
                for kind, array in team.items()
                for policy, agents in self._policies.items()
            }
            decision = self._learners.exploit(observation._replace(**seen), first[b[rows]], theirs)
            answers.append(decision.extras["scores"])
        q = np.nan_to_num(np.concatenate(answers)[: len(b)]).astype(np.float64)  # the learner reports divergence
        return np.where(observation.action_mask[b, i, None], q, -np.inf)

    def _answer(self, request: rules.Request, uniform: np.ndarray, clock: Clock) -> rules.Advice:
        config = self._config
        if config.method == "adhoctd":
            return rules.adhoctd(request, config.advice.give_scale, uniform)
        return rules.cons(
            request, config.cons, rules.negative_weight(clock.episodes - config.advice.start, config.cons)
        )

    def _shares(self, streams: Streams, clock: Clock) -> np.ndarray:
        """`[B, N, budgets]`. Environments cannot see what the others spend, so each rollout deals out what is left."""
        config = self._config
        place = (np.array(streams.indices) + clock.steps // config.rollout_steps) % config.envs
        return (self._ledger.left + place[:, None, None]) // config.envs


def _learners_own(memory: Arrays) -> Arrays:
    return {name: array for name, array in memory.items() if name not in (RECENT, LEFT)}
