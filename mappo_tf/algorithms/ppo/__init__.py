"""MAPPO and IPPO (Yu et al., 2022), which differ only in what the critic sees."""

from collections.abc import Mapping, Sequence

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.algorithms.ppo.actor import PpoActor
from mappo_tf.algorithms.ppo.learner import PpoLearner
from mappo_tf.algorithms.ppo.model import ActorCritic
from mappo_tf.buffers.rollout import RolloutBuffer
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.parameters import Parameters


def build(
    config: Config, spec: EnvSpec, xla: bool = False, policies: Mapping[str, Sequence[int]] | None = None
) -> Algorithm:
    """`policies` gives the agents of each policy; by default all share one."""
    parameters = Parameters(config.seed)
    policies = policies or {"shared": range(spec.n_agents)}
    models = [ActorCritic(parameters, name, agents, config, spec) for name, agents in policies.items()]
    return Algorithm(
        weights=parameters,
        actor=PpoActor(models, xla),
        buffer=RolloutBuffer(),
        learner=PpoLearner(models, parameters, config, xla),
    )
