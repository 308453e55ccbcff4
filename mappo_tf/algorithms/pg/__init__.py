"""REINFORCE, central-V and COMA: one policy gradient on fresh episodes, with three kinds of advantage."""

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.algorithms.pg.actor import PgActor
from mappo_tf.algorithms.pg.learner import PgLearner
from mappo_tf.buffers.fresh import FreshEpisodes
from mappo_tf.buffers.layout import Layout
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.actors import Actors
from mappo_tf.networks.network import Encoder
from mappo_tf.networks.parameters import Parameters


def build(config: Config, spec: EnvSpec, encoder: Encoder | None = None) -> Algorithm:
    parameters = Parameters(config.seed)
    actors = Actors(parameters, config, spec, encoder)
    actor = PgActor(actors, config.epsilon, bool(config.xla))
    return Algorithm(
        weights=parameters,
        actor=actor,
        buffer=FreshEpisodes(Layout(config, spec, actor.extra_shapes), config.envs, config.pg.episodes),
        learner=PgLearner(actors, parameters, config, spec),
        figures=lambda clock: {"epsilon": config.epsilon.schedule.at(*clock)},
    )
