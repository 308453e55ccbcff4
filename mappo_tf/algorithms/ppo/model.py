"""One policy's actor and critic, which share nothing."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from mappo_tf.buffers.rollout import Arrays
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.networks.heads import Distribution, head_for
from mappo_tf.networks.network import Network
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import Members

Tensors = Mapping[str, tf.Tensor]

ACTOR_FIELDS = ("obs", "action_mask", "acting")


class ActorCritic:
    """Its methods take the whole team's `steps` (`[T, B, ...]`) and `memory` (`[B, ...]`) and answer for its members.

    `steps` has the fields of an `Observation`, `first`, and the entries of `step_memory`. Memory is `[B, n, ...]`,
    under names that begin with the policy's.
    """

    def __init__(self, parameters: Parameters, name: str, agents: Sequence[int], config: Config, spec: EnvSpec) -> None:
        self.members = members = Members(agents, spec)
        self.name, self.actor_name, self.critic_name = name, f"{name}/actor", f"{name}/critic"
        self._inputs, self._turn_based = config.inputs, spec.turn_based
        self.step_memory = [f"{name}/previous_action"] * config.inputs.previous_action
        """The memory that is an input of every step, where the rest only starts a chunk off."""
        local_size = (
            members.obs_size + len(self.step_memory) * members.mask_size + config.inputs.agent_id * spec.n_agents
        )
        if config.algo == "ippo":
            self._critic_input, width = "obs", local_size
        elif spec.agent_state_size:
            self._critic_input, width = "agent_state", spec.agent_state_size
        else:
            self._critic_input, width = "state", spec.state_size

        # The global state is the same for all, so its critic runs once for the team and has an output for each agent.
        critic_rows, values = (1, len(members)) if self._critic_input == "state" else (len(members), 1)
        network, shared = config.network, (config.inputs.frames, config.inputs.normalise)
        self._actor = Network(
            parameters, self.actor_name, network, local_size, members.mask_size, *shared, network.head_gain
        )
        self._critic = Network(parameters, self.critic_name, network, width, values, *shared)
        self.head = head_for(members.action_space, parameters, f"{self.actor_name}/head")
        self.memory_shapes = {
            self.actor_name: (len(members), self._actor.memory_size),
            self.critic_name: (critic_rows, self._critic.memory_size),
            **dict.fromkeys(self.step_memory, (len(members), members.mask_size)),
        }

    def inputs_from(self, observation: Observation) -> Arrays:
        """The fields that the networks read; only these are worth sending to the device."""
        return {name: getattr(observation, name) for name in (*ACTOR_FIELDS, self._critic_input)}

    def policy(self, steps: Tensors, memory: Tensors) -> tuple[Distribution, Tensors]:
        """The distribution of `[T, B, n, parts]` samples, and the actor's memory afterwards."""
        outputs, after = self._actor(self._local(steps), steps["first"], memory[self.actor_name], self._turns(steps))
        return self.head(outputs, self.members.of(steps["action_mask"], self.members.mask_size)), {
            self.actor_name: after
        }

    def value(self, steps: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors]:
        """`[T, B, n]` normalised values, and the critic's memory afterwards."""
        values, after = self._critic(self._central(steps), steps["first"], memory[self.critic_name], self._turns(steps))
        return tf.reshape(values, [*values.shape[:2], len(self.members)]), {self.critic_name: after}

    def remember(self, steps: Tensors, sample: tf.Tensor) -> Tensors:
        """`step_memory` after one step."""
        after = {name: self.head.features(sample) for name in self.step_memory}
        if (turns := self._turns(steps)) is not None:
            after = {name: tf.where(turns[..., None], new, _previous(steps, name)) for name, new in after.items()}
        return {name: x[0] for name, x in after.items()}

    def adapt_to(self, steps: Tensors) -> None:
        """Take the inputs on which agents acted into the running statistics of both networks."""
        counted = self.members.of(steps["actor_mask"])
        self._actor.adapt_to(self._local(steps), counted)
        by_team = tf.reduce_any(counted, axis=2, keepdims=True)
        self._critic.adapt_to(self._central(steps), by_team if self._critic_input == "state" else counted)

    def _local(self, steps: Tensors) -> tf.Tensor:
        """The observation, then if chosen the previous action and the id."""
        parts = [self.members.of(steps["obs"], self.members.obs_size)]
        parts += [_previous(steps, name) for name in self.step_memory]
        if self._inputs.agent_id:
            parts.append(self.members.ids(*steps["first"].shape))
        return tf.concat(parts, axis=-1)

    def _central(self, steps: Tensors) -> tf.Tensor:
        if self._critic_input == "obs":
            return self._local(steps)
        return steps["state"][:, :, None] if self._critic_input == "state" else self.members.of(steps["agent_state"])

    def _turns(self, steps: Tensors) -> tf.Tensor | None:
        return self.members.of(steps["acting"]) if self._turn_based else None


def one_step(inputs: Tensors, memory: Tensors) -> Tensors:
    """`steps` of length 1, from `[B, ...]` inputs and memory."""
    return {name: tensor[None] for name, tensor in {**memory, **inputs}.items()}


def _previous(steps: Tensors, name: str) -> tf.Tensor:
    """An episode begins with no previous action."""
    return tf.where(steps["first"][..., None, None], 0.0, steps[name])
