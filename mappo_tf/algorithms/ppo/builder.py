"""Building MAPPO and IPPO."""

from mappo_tf.algorithms.actor import NetworkActor
from mappo_tf.algorithms.base import Algorithm, defer
from mappo_tf.algorithms.ppo.learner import PPOLearner
from mappo_tf.algorithms.ppo.selector import SamplingSelector
from mappo_tf.algorithms.ppo.settings import PPOConfig
from mappo_tf.algorithms.setup import Setup
from mappo_tf.buffers.rollout import RolloutBuffer
from mappo_tf.buffers.turns import TurnBuffer
from mappo_tf.networks.agent import ValueNetwork
from mappo_tf.networks.parameters import Parameters


def build(setup: Setup, *, ppo: PPOConfig, central_critic: bool) -> Algorithm:
    """MAPPO's critic is central, and reads the state. IPPO's reads what its actor does."""
    parameters = Parameters(setup.seed)
    actor = setup.network(parameters, "actor")
    critics = [ValueNetwork(parameters, agent, setup.agents, central=central_critic) for agent in actor.agents]
    chunk_length = ppo.sequence_length(recurrent=setup.agents.network.cell != "none")

    buffer = RolloutBuffer()
    if setup.spec.turn_based:
        owners = {name: agent.group.agents for agent in actor.agents for name in agent.memory_shapes}
        owners |= {critic.name: critic.group.agents for critic in critics}
        buffer = TurnBuffer(chunk_length, owners)

    return Algorithm(
        weights=parameters,
        actor=NetworkActor(actor, SamplingSelector(setup.spec), setup.xla, critics),
        buffer=buffer,
        learner=defer(lambda: PPOLearner(actor, critics, parameters, ppo, setup, chunk_length)),
    )
