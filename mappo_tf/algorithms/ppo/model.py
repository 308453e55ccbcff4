"""One policy's actor and critic, which share nothing."""

from collections.abc import Sequence

import tensorflow as tf

from mappo_tf.buffers.rollout import Arrays
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.networks.heads import Distribution, head_for
from mappo_tf.networks.inputs import LOCAL_FIELDS, LocalInputs, Tensors
from mappo_tf.networks.network import Encoder, Network
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import Members


class ActorCritic:
    """Its methods take the whole team's `steps` (`[T, B, ...]`) and `memory` (`[B, ...]`) and answer for its members.

    `steps` has the fields of an `Observation`, and what `LocalInputs` needs. Memory is `[B, n, ...]`, under names that
    begin with the policy's.
    """

    def __init__(
        self,
        parameters: Parameters,
        name: str,
        agents: Sequence[int],
        config: Config,
        spec: EnvSpec,
        encoder: Encoder | None = None,
    ) -> None:
        self.members = members = Members(agents, spec)
        self.name, self.actor_name, self.critic_name = name, f"{name}/actor", f"{name}/critic"
        self.local = local = LocalInputs(name, members, config.inputs)
        if config.method == "ippo":
            self._critic_input, width = "obs", local.size
        elif spec.agent_state_size:
            self._critic_input, width = "agent_state", spec.agent_state_size
        else:
            self._critic_input, width = "state", spec.state_size

        # The global state is the same for all, so its critic runs once for the team and has an output for each agent.
        critic_rows, values = (1, len(members)) if self._critic_input == "state" else (len(members), 1)
        network, shared = config.network, (config.inputs.frames, config.inputs.normalise)
        self._actor = Network(
            parameters, self.actor_name, network, local.size, members.mask_size, *shared, network.head_gain, encoder
        )
        self._critic = Network(parameters, self.critic_name, network, width, values, *shared)
        self._head = head_for(members.actions, parameters, f"{self.actor_name}/head")
        self.memory_shapes = {
            self.actor_name: (len(members), self._actor.memory_size),
            self.critic_name: (critic_rows, self._critic.memory_size),
            **local.memory_shapes,
        }

    def inputs_from(self, observation: Observation) -> Arrays:
        """The fields that the networks read; only these are worth sending to the device."""
        return {name: getattr(observation, name) for name in (*LOCAL_FIELDS, self._critic_input)}

    def policy(self, steps: Tensors, memory: Tensors) -> tuple[Distribution, Tensors]:
        """The distribution of `[T, B, n, parts]` samples, and the actor's memory afterwards."""
        outputs, after = self._actor(
            self.local(steps), steps["first"], memory[self.actor_name], self.local.turns(steps)
        )
        action_mask = self.members.of(steps["action_mask"], self.members.mask_size)
        return self._head(outputs, action_mask), {self.actor_name: after}

    def value(self, steps: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors]:
        """`[T, B, n]` normalised values, and the critic's memory afterwards."""
        turns = self.local.turns(steps)
        values, after = self._critic(self._central(steps), steps["first"], memory[self.critic_name], turns)
        return tf.reshape(values, [*values.shape[:2], len(self.members)]), {self.critic_name: after}

    def adapt_to(self, steps: Tensors) -> None:
        """Take the inputs on which agents acted into the running statistics of both networks."""
        counted = self.members.of(steps["actor_mask"])
        self._actor.adapt_to(self.local(steps), counted)
        by_team = tf.reduce_any(counted, axis=2, keepdims=True)
        self._critic.adapt_to(self._central(steps), by_team if self._critic_input == "state" else counted)

    def _central(self, steps: Tensors) -> tf.Tensor:
        if self._critic_input == "obs":
            return self.local(steps)
        return steps["state"][:, :, None] if self._critic_input == "state" else self.members.of(steps["agent_state"])
