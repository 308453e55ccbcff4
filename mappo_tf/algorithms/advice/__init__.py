"""AdHocTD and CONS: independent Q-learners who ask each other what to do in training. The update is IQL's."""

from mappo_tf.algorithms.advice.actor import AdvisedActor
from mappo_tf.algorithms.advice.ledger import Ledger, LedgeredBuffer
from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import assign


def advised(iql: Algorithm, config: Config, spec: EnvSpec) -> Algorithm:
    ledger = Ledger(config.advice, spec.n_agents)
    return iql._replace(
        actor=AdvisedActor(iql.actor, ledger, config, assign(config.policies, spec)),
        buffer=LedgeredBuffer(iql.buffer, ledger),
        figures=lambda clock: iql.figures(clock) | ledger.figures(spec.names),
        briefing=ledger,
    )
