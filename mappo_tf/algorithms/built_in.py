"""Which family builds which algorithm."""

from mappo_tf.algorithms import actor_critic, advice, pg, ppo, q
from mappo_tf.algorithms.base import Algorithm
from mappo_tf.algorithms.own_parts import checked_encoder, checked_mixer
from mappo_tf.config.algorithms import ADVISED, MIXED, POLICY_GRADIENTS, PPO, VALUE_LEARNERS, check_spec
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.mixers import MakeMixer
from mappo_tf.networks.network import Encoder


def build(
    config: Config, spec: EnvSpec, *, mixer: MakeMixer | None = None, encoder: Encoder | None = None
) -> Algorithm:
    """The built-in algorithm that `config.algo` is or is like, with any part given in place of its own.

    `mixer(parameters, name, inputs, state_size)` returns a function of `q[rows, inputs]` and `state[rows, state_size]`
    that gives `[rows]`. `encoder(parameters, name, inputs, outputs)` returns one from `[rows, inputs]` to
    `[rows, outputs]`, which replaces the dense layers of the agents' network. Either may be called several times.
    """
    check_spec(config.method, config.comm, spec)
    if mixer and config.method not in MIXED:
        raise UserError(f'{config.method} has no mixing network to replace. Mark {config.algo} with @like("qmix").')
    mixer, encoder = mixer and checked_mixer(mixer), encoder and checked_encoder(encoder)
    if config.method in ADVISED:
        return advice.advised(q.build(config, spec, encoder), config, spec)
    if config.method in POLICY_GRADIENTS:
        return pg.build(config, spec, encoder)
    if config.method in VALUE_LEARNERS:
        return q.build(config, spec, encoder, mixer)
    return (ppo if config.method in PPO else actor_critic).build(config, spec, encoder)
