"""Building MAPPO and IPPO."""

import math
from functools import partial

from mappo_tf.algorithms.actor import NetworkActor
from mappo_tf.algorithms.base import Algorithm, defer
from mappo_tf.algorithms.ppo.learner import PPOLearner
from mappo_tf.algorithms.ppo.selector import SamplingSelector
from mappo_tf.algorithms.ppo.settings import PPOConfig
from mappo_tf.algorithms.setup import Setup
from mappo_tf.buffers.rollout import RolloutBuffer
from mappo_tf.buffers.turns import TurnBuffer
from mappo_tf.networks.agent import ValueNetwork


def build(setup: Setup, *, ppo: PPOConfig, central_critic: bool) -> Algorithm:
    """MAPPO's critic is central, and reads the state. IPPO's reads what its actor does."""
    parameters = setup.parameters()
    actor = setup.network(parameters, "actor")
    make_critic = setup.critic or partial(ValueNetwork, config=setup.agents, central=central_critic)
    critics = [make_critic(parameters, agent) for agent in actor.agents]
    auxiliary = setup.auxiliary(parameters, actor, on_rollouts=True)

    is_recurrent = setup.is_recurrent
    if setup.critic and any(math.prod(shape) for critic in critics for shape in critic.memory_shapes.values()):
        is_recurrent = True
        ppo.check_rollout(setup.envs, setup.rollout, is_recurrent)
    chunk_length = ppo.sequence_length(is_recurrent)

    buffer = RolloutBuffer()
    if setup.spec.turn_based:
        owners = {name: agent.group.agents for agent in actor.agents for name in agent.memory_shapes}
        buffer = TurnBuffer(chunk_length, owners)

    return Algorithm(
        weights=parameters,
        actor=NetworkActor(actor, SamplingSelector(setup.spec), setup.xla),
        buffer=buffer,
        learner=defer(lambda: PPOLearner(actor, critics, auxiliary, parameters, ppo, setup, chunk_length)),
    )
