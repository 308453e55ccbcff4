"""From a run's settings to its algorithm."""

import dataclasses

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config import algorithms
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_callable
from mappo_tf.envs.base import EnvSpec
from mappo_tf.runtime.process_setup import load_tensorflow


def check_algorithm(config: Config, spec: EnvSpec) -> None:
    """Refuse an environment in which the algorithm cannot work, before TensorFlow is loaded."""
    if config.algo == config.method or config.method != "mappo":  # an algorithm of one's own may be like none
        algorithms.check_spec(config.method, config.comm, spec)


def make_actor(config: Config, spec: EnvSpec) -> Algorithm:
    """For acting only: use its `weights`, `actor` and `briefing`."""
    return make_algorithm(config, spec)


def make_algorithm(config: Config, spec: EnvSpec, xla: bool = False) -> Algorithm:
    load_tensorflow()
    from mappo_tf.algorithms.built_in import build

    config = dataclasses.replace(config, xla=xla)
    if config.algo in algorithms.METHODS:
        return build(config, spec)
    builder = import_callable(config.algo, "algo")
    settings = algorithms.own_settings(config.algo, builder, config.algo_args)
    algorithm = builder(config, spec) if settings is None else builder(config, spec, settings)
    if not isinstance(algorithm, Algorithm):
        raise UserError(
            f"{config.algo} returned {type(algorithm).__name__}. Return an Algorithm, as mappo_tf.extend.build does."
        )
    if missing := algorithm.lacks():
        raise UserError(f"The algorithm that {config.algo} returned has no {missing}, which the loop needs. Add it.")
    return algorithm
