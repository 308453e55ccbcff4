"""The value learners: IQL, VDN, QMIX and weighted QMIX."""

from functools import partial

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.algorithms.off_policy.actor import TeamActor
from mappo_tf.algorithms.off_policy.agents import Blueprint
from mappo_tf.algorithms.q.learner import QLearner, ValueLearner
from mappo_tf.algorithms.q.weighted import WeightedQLearner
from mappo_tf.buffers.replay import Replay
from mappo_tf.config.algorithms import INDEPENDENT, WEIGHTED
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.mixers import MakeMixer, Monotonic, summing
from mappo_tf.networks.network import Encoder
from mappo_tf.networks.parameters import Parameters


def build(config: Config, spec: EnvSpec, encoder: Encoder | None = None, mixer: MakeMixer | None = None) -> Algorithm:
    parameters, plan, replay = Parameters(config.seed), Blueprint(config, spec, encoder), Replay(config, spec)
    mixer = mixer or (summing if config.method == "vdn" else partial(Monotonic, config=config.mixer))
    learner: ValueLearner
    if config.method in WEIGHTED:
        learner = WeightedQLearner(parameters, plan, mixer)
    else:
        learner = QLearner(parameters, plan, None if config.method in INDEPENDENT else mixer)
    return Algorithm(
        weights=parameters,
        actor=TeamActor(learner.team.policies, lambda _, clock: config.epsilon.schedule.at(*clock), bool(config.xla)),
        buffer=replay,
        learner=learner,
        figures=lambda clock: {"epsilon": config.epsilon.schedule.at(*clock), **replay.figures()},
    )
