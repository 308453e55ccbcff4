"""One policy's actor and critic, which share nothing."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from mappo_tf.buffers.rollout import Arrays
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.networks.categorical import Categorical
from mappo_tf.networks.network import Network
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import Members

Tensors = Mapping[str, tf.Tensor]


class ActorCritic:
    """Its methods take the whole team's `steps` (`[T, B, ...]`) and `memory` (`[B, ...]`) and answer for its members.

    `steps` has the fields of an `Observation`, `first` and `previous_action`. Memory is keyed by network.
    """

    def __init__(self, parameters: Parameters, name: str, agents: Sequence[int], config: Config, spec: EnvSpec) -> None:
        self.members = members = Members(agents, spec, config.inputs)
        self.name, self.actor_name, self.critic_name = name, f"{name}/actor", f"{name}/critic"
        if config.algo == "ippo":
            self._critic_input, width = "obs", members.input_size
        elif spec.agent_state_size:
            self._critic_input, width = "agent_state", spec.agent_state_size
        else:
            self._critic_input, width = "state", spec.state_size

        # The global state is the same for all, so its critic runs once for the team and has an output for each agent.
        critic_rows, values = (1, len(members)) if self._critic_input == "state" else (len(members), 1)
        network, frames = config.network, config.inputs.frames
        self._actor = Network(
            parameters, self.actor_name, network, members.input_size, members.n_actions, frames, network.head_gain
        )
        self._critic = Network(parameters, self.critic_name, network, width, values, frames)
        self.memory_shapes = {
            self.actor_name: (len(members), self._actor.memory_size),
            self.critic_name: (critic_rows, self._critic.memory_size),
        }

    def inputs_from(self, observation: Observation) -> Arrays:
        """The fields that the networks read; only these are worth sending to the device."""
        return {name: getattr(observation, name) for name in ("obs", "action_mask", self._critic_input)}

    def policy(self, steps: Tensors, memory: Tensors) -> tuple[Categorical, Tensors]:
        """The distribution of `[T, B, n]` actions, and the actor's memory afterwards."""
        logits, after = self._actor(self.members.local_inputs(steps), steps["first"], memory[self.actor_name])
        return Categorical(logits, self.members.of(steps["action_mask"])), {self.actor_name: after}

    def value(self, steps: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors]:
        """`[T, B, n]` normalised values, and the critic's memory afterwards."""
        if self._critic_input == "obs":
            inputs = self.members.local_inputs(steps)
        elif self._critic_input == "agent_state":
            inputs = self.members.of(steps["agent_state"])
        else:
            inputs = steps["state"][:, :, None]
        values, after = self._critic(inputs, steps["first"], memory[self.critic_name])
        return tf.reshape(values, [*values.shape[:2], len(self.members)]), {self.critic_name: after}


def one_step(inputs: Tensors) -> Tensors:
    """Give `[B, ...]` inputs a time axis of length 1."""
    return {name: tensor[None] for name, tensor in inputs.items()}
