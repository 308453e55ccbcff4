"""MAPPO and IPPO (Yu et al., 2022), which differ only in what the critic sees."""

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.algorithms.ppo.actor import PpoActor
from mappo_tf.algorithms.ppo.learner import PpoLearner
from mappo_tf.algorithms.ppo.model import Team
from mappo_tf.buffers.rollout import RolloutBuffer
from mappo_tf.buffers.turns import TurnBuffer
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.network import Encoder
from mappo_tf.networks.parameters import Parameters


def build(config: Config, spec: EnvSpec, encoder: Encoder | None = None) -> Algorithm:
    parameters, xla = Parameters(config.seed), bool(config.xla)
    team = Team(parameters, config, spec, encoder)
    owners = {name: model.members.agents for model in team.models for name in model.memory_shapes}
    return Algorithm(
        weights=parameters,
        actor=PpoActor(team, xla),
        buffer=TurnBuffer(config.chunk_length, owners) if spec.turn_based else RolloutBuffer(),
        learner=PpoLearner(team, parameters, config, xla),
    )
