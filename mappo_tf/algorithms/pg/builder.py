"""Building REINFORCE, central-V and COMA."""

from typing import Literal

from mappo_tf.algorithms.actor import NetworkActor
from mappo_tf.algorithms.base import Algorithm, Learner, defer
from mappo_tf.algorithms.episodic.settings import ActorConfig, EpsilonConfig, TDConfig
from mappo_tf.algorithms.pg.critics import BaselineCritic, CentralVCritic, COMACritic
from mappo_tf.algorithms.pg.learner import PolicyGradientLearner
from mappo_tf.algorithms.pg.selector import EpsilonSoftmaxSelector
from mappo_tf.algorithms.pg.settings import PGConfig
from mappo_tf.algorithms.setup import Setup
from mappo_tf.buffers.on_policy import OnPolicyEpisodeBuffer
from mappo_tf.buffers.storage import StorageSpec
from mappo_tf.networks.parameters import Parameters

_CRITICS: dict[str, type[BaselineCritic]] = {"state value": CentralVCritic, "counterfactual": COMACritic}


def build(
    setup: Setup,
    *,
    pg: PGConfig,
    actor: ActorConfig,
    td: TDConfig,
    epsilon: EpsilonConfig,
    critic: Literal["state value", "counterfactual"] | None,
) -> Algorithm:
    def make_critics(parameters: Parameters) -> list[BaselineCritic]:
        if critic is None:
            return []
        normalise = setup.agents.inputs.normalise
        return [_CRITICS[critic](parameters, group, pg.critic_width, normalise) for group in network.groups]

    def make_learner() -> Learner:
        actor_lr = actor.lr or td.lr
        return PolicyGradientLearner(
            network, critics, make_critics, parameters, setup, td, actor_lr=actor_lr, entropy_weight=pg.entropy
        )

    parameters = Parameters(setup.seed)
    network = setup.network(parameters, "actor")
    critics = make_critics(parameters)
    selector = EpsilonSoftmaxSelector(setup.spec, epsilon.schedule)
    storage = StorageSpec(setup.spec, with_state=setup.uses_state, extras=selector.extra_shapes | network.noise_shapes)
    return Algorithm(
        weights=parameters,
        actor=NetworkActor(network, selector, setup.xla),
        buffer=OnPolicyEpisodeBuffer(storage, setup.envs, pg.episodes),
        learner=defer(make_learner),
        figures=lambda clock: {"epsilon": epsilon.schedule.at(*clock)},
    )
