"""Building AdHocTD and CONS: IQL with another actor."""

from typing import Any

import numpy as np

from mappo_tf.algorithms.actor import NetworkActor
from mappo_tf.algorithms.advice import rules
from mappo_tf.algorithms.advice.actor import AdviceRule, AdvisedActor
from mappo_tf.algorithms.advice.settings import AdviceConfig, ConsConfig
from mappo_tf.algorithms.advice.state import AdviceState, RecordingBuffer
from mappo_tf.algorithms.base import Algorithm, Clock, defer
from mappo_tf.algorithms.q.builder import build_iql
from mappo_tf.algorithms.setup import Setup


def build_adhoctd(setup: Setup, *, advice: AdviceConfig, **iql_sections: Any) -> Algorithm:
    def rule(request: rules.Request, uniform: np.ndarray, clock: Clock) -> rules.Advice:
        return rules.adhoctd(request, advice.give_scale, uniform)

    return _with_advice(build_iql(setup, **iql_sections), setup, advice, rule)


def build_cons(setup: Setup, *, advice: AdviceConfig, cons: ConsConfig, **iql_sections: Any) -> Algorithm:
    def rule(request: rules.Request, uniform: np.ndarray, clock: Clock) -> rules.Advice:
        return rules.cons(request, cons, rules.negative_weight(clock.episodes - advice.start, cons))

    return _with_advice(build_iql(setup, **iql_sections), setup, advice, rule)


def _with_advice(iql: Algorithm, setup: Setup, config: AdviceConfig, rule: AdviceRule) -> Algorithm:
    assert isinstance(iql.actor, NetworkActor)
    state = AdviceState(config, setup.spec.n_agents)
    return iql._replace(
        actor=AdvisedActor(iql.actor, state, rule, config, setup),
        buffer=defer(lambda: RecordingBuffer(iql.buffer, state)),
        figures=lambda clock: iql.figures(clock) | state.metrics(setup.spec.names),
        briefing=state,
    )
