"""Building PQN."""

from mappo_tf.algorithms.actor import NetworkActor
from mappo_tf.algorithms.base import Algorithm, defer
from mappo_tf.algorithms.episodic.settings import EpsilonConfig, TDConfig
from mappo_tf.algorithms.pqn.learner import PQNLearner
from mappo_tf.algorithms.pqn.settings import PQNConfig
from mappo_tf.algorithms.q.selector import EpsilonGreedySelector
from mappo_tf.algorithms.setup import Setup
from mappo_tf.buffers.rollout import RolloutBuffer


def build(setup: Setup, *, pqn: PQNConfig, td: TDConfig, epsilon: EpsilonConfig) -> Algorithm:
    parameters = setup.parameters()
    network = setup.network(parameters, "q", channel_name="comm.q")
    return Algorithm(
        weights=parameters,
        actor=NetworkActor(network, EpsilonGreedySelector(setup.spec, epsilon.schedule), setup.xla),
        buffer=RolloutBuffer(),
        learner=defer(lambda: PQNLearner(network, parameters, pqn, td, setup)),
        figures=lambda clock: {"epsilon": epsilon.schedule.at(*clock)},
    )
