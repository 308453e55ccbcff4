"""Each policy's actor and critic, which share nothing."""

import tensorflow as tf

from mappo_tf.buffers.rollout import Arrays
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.networks.actors import Actors, PolicyActor
from mappo_tf.networks.heads import Distribution, head_for
from mappo_tf.networks.inputs import LOCAL_FIELDS, Tensors
from mappo_tf.networks.network import Encoder, Network
from mappo_tf.networks.parameters import Parameters


class ActorCritic:
    """Its methods take the whole team's `steps` (`[T, B, ...]`) and `memory` (`[B, ...]`) and answer for its members.

    `steps` has the fields of an `Observation`, and what `LocalInputs` needs. Memory is `[B, n, ...]`, under names that
    begin with the policy's.
    """

    def __init__(self, parameters: Parameters, actor: PolicyActor, config: Config, spec: EnvSpec) -> None:
        self.actor, self.name, self.critic_name = actor, actor.policy, f"{actor.policy}/critic"
        self.members, self.local = members, local = actor.members, actor.local
        if config.method == "ippo":
            self._critic_input, width, units = "obs", local.size, actor.units
        elif spec.agent_state_size:
            self._critic_input, width, units = "agent_state", spec.agent_state_size, ()
        else:
            self._critic_input, width = "state", spec.state_size
            units = spec.units.in_state if spec.units and actor.units else ()

        # The global state is the same for all, so its critic runs once for the team and has an output for each agent.
        critic_rows, values = (1, len(members)) if self._critic_input == "state" else (len(members), 1)
        inputs = config.inputs.frames, config.inputs.normalise
        self._critic = Network(parameters, self.critic_name, config.network, width, values, *inputs, units=units)
        self.head = head_for(members.actions, parameters, f"{actor.name}/head")
        self.memory_shapes = {**actor.memory_shapes, self.critic_name: (critic_rows, self._critic.memory_size)}

    def inputs_from(self, observation: Observation) -> Arrays:
        """The fields that the networks read; only these are worth sending to the device."""
        return {name: getattr(observation, name) for name in (*LOCAL_FIELDS, self._critic_input)}

    def value(self, steps: Tensors, memory: Tensors, wanted: tf.Tensor | None = None) -> tuple[tf.Tensor, Tensors]:
        """`[T, B, n]` normalised values, and the critic's memory afterwards."""
        turns = self.local.turns(steps)
        wanted = None if wanted is None else self._by_critic_row(wanted)
        values, after = self._critic(self._central(steps), steps["first"], memory[self.critic_name], turns, wanted)
        return tf.reshape(values, [*values.shape[:2], len(self.members)]), {self.critic_name: after}

    def adapt_to(self, steps: Tensors) -> None:
        """Take the inputs on which agents acted into the running statistics of both networks."""
        counted = self.members.of(steps["actor_mask"])
        self.actor.network.adapt_to(self.local(steps), counted)
        self._critic.adapt_to(self._central(steps), self._by_critic_row(counted))

    def _by_critic_row(self, flags: tf.Tensor) -> tf.Tensor:
        return tf.reduce_any(flags, axis=2, keepdims=True) if self._critic_input == "state" else flags

    def _central(self, steps: Tensors) -> tf.Tensor:
        if self._critic_input == "obs":
            return self.local(steps)
        return steps["state"][:, :, None] if self._critic_input == "state" else self.members.of(steps["agent_state"])


class Team:
    def __init__(self, parameters: Parameters, config: Config, spec: EnvSpec, encoder: Encoder | None = None) -> None:
        self.actors = Actors(parameters, config, spec, encoder)
        self.models = [ActorCritic(parameters, actor, config, spec) for actor in self.actors.policies]

    def policies(
        self, steps: Tensors, memory: Tensors, wanted: tf.Tensor | None = None
    ) -> tuple[list[Distribution], Tensors]:
        """Each policy's distribution of `[T, B, n, parts]` samples, and the actors' memory afterwards."""
        outputs, after = self.actors(steps, memory, wanted)
        return [model.head(x, model.members.legal(steps)) for model, x in zip(self.models, outputs, strict=True)], after
