"""From a run's settings to its algorithm. Below this module, each part is given only the sections that it reads."""

import dataclasses
import pkgutil
from typing import TYPE_CHECKING

from mappo_tf.algorithms import registry
from mappo_tf.algorithms.base import Algorithm, undeferred
from mappo_tf.config.algorithms import own_settings
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_callable
from mappo_tf.envs.base import EnvSpec
from mappo_tf.runtime.process_setup import load_tensorflow

if TYPE_CHECKING:
    from mappo_tf.algorithms.setup import MakeMixer
    from mappo_tf.networks.network import Encoder


def build(
    config: Config, spec: EnvSpec, *, mixer: "MakeMixer | None" = None, encoder: "Encoder | None" = None
) -> Algorithm:
    """The built-in algorithm that `config.algo` is or is like, with any part given in place of its own.

    `mixer(parameters, name, inputs, state_size)` returns a function of `q[rows, inputs]` and `state[rows, state_size]`
    that gives `[rows]`. `encoder(parameters, name, inputs, outputs)` returns one from `[rows, inputs]` to
    `[rows, outputs]`, which replaces the dense layers of the agents' network. Either may be called several times.
    """
    load_tensorflow()
    from mappo_tf.algorithms.own_parts import checked_encoder, checked_mixer
    from mappo_tf.algorithms.setup import Setup

    algorithm = config.algorithm
    algorithm.check_env(spec, config.comm)
    if mixer and not algorithm.reads("mixer"):
        like = f'@like("{registry.readers_of("mixer")[0]}")'
        raise UserError(f"{algorithm.name} has no mixing network to replace. Mark {config.algo} with {like}.")
    setup = Setup(
        spec=spec,
        agents=config.agents,
        seed=config.seed,
        envs=config.envs,
        rollout=config.rollout,
        xla=bool(config.xla),
        uses_state=algorithm.uses_state,
        encoder=checked_encoder(encoder) if encoder else None,
        mixer=checked_mixer(mixer) if mixer else None,
    )
    sections = {name: getattr(config, name) for name in algorithm.sections}
    return pkgutil.resolve_name(algorithm.builder)(setup, **sections, **algorithm.options)


def check_algorithm(config: Config, spec: EnvSpec) -> None:
    """Refuse an environment in which the algorithm cannot work, before TensorFlow is loaded."""
    if config.has_own_algorithm and config.algorithm is registry.DEFAULT:
        return  # it need not be like any built-in one, and `build` checks it if it is
    config.algorithm.check_env(spec, config.comm)


def make_algorithm(config: Config, spec: EnvSpec, xla: bool = False) -> Algorithm:
    """For training. `xla` is what `config.xla` comes to on the chosen device."""
    algorithm = _call_builder(dataclasses.replace(config, xla=xla), spec, acting_only=False)
    return algorithm._replace(buffer=undeferred(algorithm.buffer), learner=undeferred(algorithm.learner))


def make_actor(config: Config, spec: EnvSpec) -> Algorithm:
    """For acting: use only its `weights`, `actor` and `briefing`. No optimiser, target network or replay is built."""
    return _call_builder(dataclasses.replace(config, xla=False), spec, acting_only=True)


def _call_builder(config: Config, spec: EnvSpec, acting_only: bool) -> Algorithm:
    if not config.has_own_algorithm:
        return build(config, spec)
    load_tensorflow()
    builder = import_callable(config.algo, "algo")
    settings = own_settings(config.algo, builder, config.algo_args)
    algorithm = builder(config, spec) if settings is None else builder(config, spec, settings)
    if not isinstance(algorithm, Algorithm):
        raise UserError(
            f"{config.algo} returned {type(algorithm).__name__}. Return an Algorithm, as mappo_tf.extend.build does."
        )
    if missing := algorithm.lacks(acting_only):
        raise UserError(f"The algorithm that {config.algo} returned has no {missing}, which the loop needs. Add it.")
    return algorithm
