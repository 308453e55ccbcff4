"""The agents' networks, which all algorithms share: one for each policy, the team's as a whole, and a value critic.

They all take the whole team's `inputs`, a dict of tensors:

obs, action_mask, alive, acting: [T, B, N, ...], the fields of an `Observation`.
first: [T, B] bool, true where a step opens an episode.
POLICY/previous_action: [T, B, n, mask_size], with `inputs.previous_action`.
gate_noise: [T, B, N, N], in training, if the communication channel is random.
state, agent_state: those that a critic reads.

N counts the team's agents, and n those of one policy. `memory` maps names to `[B, n, ...]` tensors.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, Self

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Space, flatdim

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import assign
from mappo_tf.networks import general
from mappo_tf.networks.actions import DiscreteActions, MixedActions, actions_of
from mappo_tf.networks.communication import make_channel
from mappo_tf.networks.distributions import Categorical, Deterministic, Distribution, Gaussian, Mixed, SquashedGaussian
from mappo_tf.networks.layers import PointerHead, dims
from mappo_tf.networks.network import Encoder, Network, Unrolled
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.settings import AgentConfig

Tensors = Mapping[str, tf.Tensor]

LOCAL_FIELDS = ("obs", "action_mask", "alive", "acting")
"""All that agents may read of an `Observation` when they act."""

GATE_NOISE = "gate_noise"


class AgentGroup:
    """The agents that share one policy. It selects their part of the team's tensors."""

    def __init__(self, policy: str, agents: Sequence[int], spec: EnvSpec) -> None:
        self.policy = policy
        self.agents = list(agents)
        self.spec = spec
        self.actions = actions_of(spec.action_spaces[agents[0]])
        self.observation_space = spec.observation_spaces[agents[0]]
        self.obs_size = flatdim(self.observation_space)
        self.mask_size = spaces.mask_size(spec.action_spaces[agents[0]])

    @classmethod
    def whole_team(cls, spec: EnvSpec) -> Self:
        """All agents, for a critic that serves every policy."""
        return cls("team", range(spec.n_agents), spec)

    def __len__(self) -> int:
        return len(self.agents)

    def select(self, team: tf.Tensor, width: int | None = None) -> tf.Tensor:
        """These agents' part of a `[T, B, N, ...]` tensor. With a `width`, the last axis is cut to it."""
        is_whole_team = self.agents == list(range(self.spec.n_agents))
        part = team if is_whole_team else tf.gather(team, self.agents, axis=2)
        return part if width in (None, team.shape[-1]) else part[..., :width]

    def action_mask(self, inputs: Tensors) -> tf.Tensor:
        return self.select(inputs["action_mask"], self.mask_size)

    def ids(self, steps: int | tf.Tensor, batch: int | tf.Tensor) -> tf.Tensor:
        """The agents' ids, as `[T, B, n, N]` one-hots."""
        return tf.one_hot(tf.broadcast_to(self.agents, [steps, batch, len(self)]), self.spec.n_agents)

    def pad_action(self, action: tf.Tensor) -> tf.Tensor:
        """Convert these agents' `[T, B, n, parts]` actions to the shape and type of the team's."""
        action = tf.cast(action, self.spec.action_dtype)
        return pad_to(action, *self.spec.action_shape) if self.spec.action_shape else action[..., 0]

    def select_action(self, team_action: tf.Tensor) -> tf.Tensor:
        """Select these agents' `[T, B, n, parts]` actions from the team's."""
        rows = team_action if self.spec.action_shape else team_action[..., None]
        return self.select(rows, self.actions.parts)


def merge(groups: Sequence[AgentGroup], parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """The inverse of `AgentGroup.select`: the whole team's tensor, from each policy's part."""
    order = [agent for group in groups for agent in group.agents]
    team = tf.concat(list(parts), axis=2)
    return team if order == sorted(order) else tf.gather(team, np.argsort(order).tolist(), axis=2)


def pad_to(x: tf.Tensor, width: int) -> tf.Tensor:
    """Add zeros to the last axis of a `[T, B, n, ...]` tensor."""
    return x if width == x.shape[-1] else tf.pad(x, [(0, 0), (0, 0), (0, 0), (0, width - x.shape[-1])])


class AgentNetwork:
    """The network of one policy. It has an output for each option of an action: a logit, a Q-value or a mean."""

    has_plain_head = True
    """Whether `outputs` equals `unroll` followed by `head`. A subclass with a head of its own sets it false."""

    def __init__(
        self,
        parameters: Parameters,
        role: str,
        group: AgentGroup,
        config: AgentConfig,
        *,
        encoder: Encoder | None = None,
        head_inputs: int | None = None,
        sees_turn: bool = False,
        continuous: Literal["gaussian", "squashed gaussian", "deterministic"] = "gaussian",
    ) -> None:
        """Its weights are named POLICY/ROLE/...

        head_inputs: the width of the communication channel's output, if there is one.
        sees_turn: where agents take turns, tell each whether it is to move.
        continuous: the distribution of continuous actions.
        """
        spec = group.spec
        self.name = f"{group.policy}/{role}"
        self.group = group
        self.previous_action = f"{group.policy}/previous_action" if config.inputs.previous_action else None
        """The name of that input, which is also part of the memory."""
        self.sees_id = config.inputs.agent_id
        self._sees_turn = sees_turn and spec.turn_based
        self.is_continuous = not isinstance(group.actions, DiscreteActions)
        self._continuous = continuous if self.is_continuous else None

        self.input_size = group.obs_size
        if self.previous_action:
            self.input_size += group.mask_size
        if self.sees_id:
            self.input_size += spec.n_agents
        if self._sees_turn:
            self.input_size += 1

        if config.network.unit_width and not spec.units:
            raise UserError(
                "network.unit_width needs SMAC's lists of units, which this env lacks. Set it to 0. A wrapped "
                "simulator keeps them if the wrapper leaves the units' columns and the attack actions as they are."
            )
        layout = spec.units if config.network.unit_width else None
        self.unit_blocks = layout.in_obs if layout else ()
        self.pointer = PointerHead(layout.aims(group.agents, group.mask_size), layout.conditions) if layout else None

        self.translation = None
        if config.network.general and self.pointer:
            self.translation = general.for_actor(spec, self.pointer, bool(self.previous_action))

        inputs, outputs = self._network_sizes()
        self.network = Network(
            parameters,
            self.name,
            config.network,
            inputs=inputs,
            outputs=outputs,
            frames=config.inputs.frames,
            normalise=config.inputs.normalise,
            units=self.unit_blocks if config.network.pool_units else (),
            translation=self.translation,
            pictures=config.network.pictures_in(group.observation_space),
            encoder=encoder,
            head_inputs=head_inputs,
            head_gain=config.network.head_gain,
        )
        if self._continuous == "gaussian":
            dimensions = group.actions.continuous.parts if isinstance(group.actions, MixedActions) else group.mask_size
            self._log_std = parameters.constant(f"{self.name}/head/log_deviation", np.zeros(dimensions))

        self.memory_shapes: dict[str, tuple[int, ...]] = {self.name: (len(group), self.network.memory_size)}
        if self.previous_action:
            self.memory_shapes[self.previous_action] = (len(group), group.mask_size)

    def features(self, inputs: Tensors) -> tf.Tensor:
        """`[T, B, n, input_size]`: an agent's observation, then if chosen its previous action, its id and its turn."""
        parts = [self.group.select(inputs["obs"], self.group.obs_size)]
        if self.previous_action:
            parts.append(_cleared_at_start(inputs, self.previous_action))
        if self.sees_id:
            parts.append(self.group.ids(*dims(inputs["first"])))
        if self._sees_turn:
            parts.append(tf.cast(self.group.select(inputs["acting"])[..., None], tf.float32))
        return tf.concat(parts, axis=-1)

    def turns(self, inputs: Tensors) -> tf.Tensor | None:
        """Where each agent's memory advances, or None if it does at every step."""
        return self.group.select(inputs["acting"]) if self.group.spec.turn_based else None

    def step(self, inputs: Tensors, memory: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """For acting: the hidden features, and the recurrent state afterwards."""
        return self.network.unroll(self.features(inputs), inputs["first"], memory[self.name], self.turns(inputs))

    def unroll(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None) -> tf.Tensor:
        """For an update: the hidden features. Memory that is absent is zeros."""
        return self.run(inputs, memory, wanted).outputs

    def run(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None) -> Unrolled:
        """`unroll`, with the memory afterwards."""
        wanted = None if wanted is None else self.group.select(wanted)
        x = self.features(inputs)
        return self.network.run(x, inputs["first"], memory.get(self.name), self.turns(inputs), wanted=wanted)

    def outputs(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None) -> tf.Tensor:
        """`unroll` and `head` in one call, which is faster on a CPU."""
        arguments = self.features(inputs), inputs["first"], memory.get(self.name), self.turns(inputs)
        wanted = None if wanted is None else self.group.select(wanted)
        return self.network.run(*arguments, wanted=wanted, with_head=True, pointer=self.pointer).outputs

    def head(self, hidden: tf.Tensor, inputs: Tensors) -> tf.Tensor:
        outputs = self.network.head(hidden)
        return self.pointer(outputs, self.group.select(inputs["obs"])) if self.pointer else outputs

    def distribution(self, outputs: tf.Tensor, inputs: Tensors, epsilon: tf.Tensor | None = None) -> Distribution:
        """The policy that the outputs stand for. `epsilon` mixes a discrete one with the uniform policy."""
        if isinstance(self.group.actions, DiscreteActions):
            return Categorical(outputs, self.group.action_mask(inputs), self.group.actions.sizes, epsilon)
        if isinstance(self.group.actions, MixedActions):
            return Mixed(outputs, self.group.action_mask(inputs), self.group.actions.discrete.sizes, self._log_std)
        if self._continuous == "gaussian":
            return Gaussian(outputs, tf.broadcast_to(self._log_std, tf.shape(outputs)))
        return Deterministic(outputs) if self._continuous == "deterministic" else SquashedGaussian(outputs)

    def remember(self, inputs: Tensors, memory: Tensors, sample: tf.Tensor) -> Tensors:
        """The entries of the memory that change once the agents have chosen `sample`, in a single step."""
        if not self.previous_action:
            return {}
        latest = self.group.actions.features(sample)
        turns = self.turns(inputs)
        if turns is not None:
            latest = tf.where(turns[..., None], latest, _cleared_at_start(inputs, self.previous_action))
        return {self.previous_action: latest[0]}

    def update_obs_stats(self, inputs: Tensors, mask: tf.Tensor) -> None:
        self.network.update_obs_stats(self.features(inputs), self.group.select(mask))

    def _network_sizes(self) -> tuple[int, int]:
        """The widths of its input and its output."""
        outputs = self.group.mask_size
        if self._continuous == "squashed gaussian":
            outputs *= 2
        if self.pointer:
            outputs += self.pointer.query_size
        return self.input_size, outputs


class MultiAgentNetwork:
    """The networks of all of a team's policies, and the communication channel between them, if there is one.

    Its results are lists, with a `[T, B, n, ...]` tensor for each policy.
    """

    def __init__(
        self,
        parameters: Parameters,
        role: str,
        spec: EnvSpec,
        config: AgentConfig,
        make_agent: Callable[..., AgentNetwork] = AgentNetwork,
        channel_name: str = "comm.channel",
    ) -> None:
        """`make_agent` is `AgentNetwork` or a subclass, with any options bound.

        `channel_name` has a dot, so that it cannot be the name of a policy.
        """
        self._channel = make_channel(parameters, channel_name, config)
        head_inputs = self._channel.output_size if self._channel else None
        self.groups = [AgentGroup(policy, agents, spec) for policy, agents in assign(config.policies, spec).items()]
        self.agents = [make_agent(parameters, role, group, config, head_inputs=head_inputs) for group in self.groups]
        self.memory_shapes = {name: shape for agent in self.agents for name, shape in agent.memory_shapes.items()}

        self.is_one_piece = self._channel is None and all(agent.has_plain_head for agent in self.agents)
        """Whether no channel or other layers come before the heads, so that each network can run in one call."""

        names = [agent.name for agent in self.agents]
        if self._channel:
            names.append(channel_name)
        self.weights = {name: parameters.under(name) for name in names}
        """The trainable weights of each policy's network and of the channel."""

        self.noise_shapes: dict[str, tuple[int, ...]] = {}
        """The shape of each noise input that it takes in training. The same noise gives the same outputs."""
        if self._channel and self._channel.is_random:
            self.noise_shapes[GATE_NOISE] = (spec.n_agents, spec.n_agents)

    def step(self, inputs: Tensors, memory: Tensors) -> tuple[list[tf.Tensor], dict[str, tf.Tensor]]:
        """For acting: each policy's outputs, and the recurrent states afterwards."""
        hidden = []
        states = {}
        for agent in self.agents:
            features, states[agent.name] = agent.step(inputs, memory)
            hidden.append(features)
        return self.outputs(hidden, inputs), states

    def unroll(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None = None) -> list[tf.Tensor]:
        """For an update: each policy's outputs.

        They are valid where `wanted` (`[T, B, N]` bool) is true: see `Network.run`. At any step with a wanted output,
        it must also be true for all agents that send messages.
        """
        if wanted is not None and self.is_one_piece:
            return [agent.outputs(inputs, memory, wanted) for agent in self.agents]
        return self.outputs(self.hidden(inputs, memory, wanted), inputs)

    def hidden(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None = None) -> list[tf.Tensor]:
        """The first half of `unroll`: each policy's hidden features, before any messages."""
        return [agent.unroll(inputs, memory, wanted) for agent in self.agents]

    def outputs(self, hidden: Sequence[tf.Tensor], inputs: Tensors) -> list[tf.Tensor]:
        """The second half: messages, and then each policy's head."""
        hidden = self._communicate(hidden, inputs)
        return [agent.head(features, inputs) for agent, features in zip(self.agents, hidden, strict=True)]

    def update_obs_stats(self, inputs: Tensors, mask: tf.Tensor) -> None:
        """Add the inputs where `mask` (`[T, B, N]` bool) is true to the running normalisation."""
        for agent in self.agents:
            agent.update_obs_stats(inputs, mask)

    def _communicate(self, hidden: Sequence[tf.Tensor], inputs: Tensors) -> Sequence[tf.Tensor]:
        if self._channel is None:
            return hidden
        team = merge(self.groups, hidden)
        speaks = inputs["alive"] & inputs["acting"]
        noise = _by_team(inputs[GATE_NOISE]) if GATE_NOISE in inputs else None
        heard = self._channel(_by_team(team), _by_team(speaks), noise)
        heard = tf.reshape(heard, [*dims(team)[:3], self._channel.output_size])
        return [group.select(heard) for group in self.groups]


class Critic(Protocol):
    """The value function of one policy: a value for each of its agents. It shares no weights with the actor."""

    name: str
    group: AgentGroup
    reads: tuple[str, ...]
    """The fields of an `Observation` that it needs."""
    memory_shapes: dict[str, tuple[int, ...]]

    def run(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """The `[T, B, n]` values, and the memory afterwards. `wanted` (`[T, B, N]` bool) is as in `Network.run`."""

    def update_obs_stats(self, inputs: Tensors, mask: tf.Tensor) -> None: ...


class ValueNetwork:
    """The built-in `Critic`, which has the same layers as the agents' network."""

    def __init__(
        self,
        parameters: Parameters,
        agent: AgentNetwork,
        config: AgentConfig,
        *,
        central: bool,
        group: AgentGroup | None = None,
    ) -> None:
        """A `central` critic reads the state, or each agent's view of it. Any other reads the actor's inputs.

        It values the agents of that actor's policy, unless a central one is given another `group`.
        """
        spec = agent.group.spec
        self.group = group or agent.group
        self.name = f"{self.group.policy}/critic"
        self._agent = agent
        space: Space[Any] | None
        if not central:
            self._field = "obs"
            width, space, units = agent.input_size, self.group.observation_space, agent.unit_blocks
        elif spec.agent_state_size:
            self._field = "agent_state"
            width, space, units = spec.agent_state_size, spec.agent_state_space, ()
        else:
            self._field = "state"
            width, space = spec.state_size, spec.state_space
            units = spec.units.in_state if spec.units and agent.unit_blocks else ()
        self.reads: tuple[str, ...] = (self._field,)
        translation = None
        if agent.translation:
            translation = general.for_central_critic(spec) if central else general.for_local_critic(agent.translation)

        # The global state is the same for all, so its critic runs once for the team and has an output for each agent.
        self._runs_once = self._field == "state"
        self._network = Network(
            parameters,
            self.name,
            config.network,
            inputs=width,
            outputs=len(self.group) if self._runs_once else 1,
            frames=config.inputs.frames,
            normalise=config.inputs.normalise,
            units=units,
            translation=translation,
            pictures=config.network.pictures_in(space),
        )
        rows = 1 if self._runs_once else len(self.group)
        self.memory_shapes: dict[str, tuple[int, ...]] = {self.name: (rows, self._network.memory_size)}

    def run(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        x = self._features(inputs)
        turns = self._agent.turns(inputs)
        wanted = None if wanted is None else self._rows(wanted)
        result = self._network.run(x, inputs["first"], memory[self.name], turns, wanted=wanted, with_head=True)
        return tf.reshape(result.outputs, [*dims(x)[:2], len(self.group)]), result.memory

    def update_obs_stats(self, inputs: Tensors, mask: tf.Tensor) -> None:
        self._network.update_obs_stats(self._features(inputs), self._rows(mask))

    def _features(self, inputs: Tensors) -> tf.Tensor:
        if self._field == "obs":
            return self._agent.features(inputs)
        return inputs["state"][:, :, None] if self._runs_once else self.group.select(inputs["agent_state"])

    def _rows(self, mask: tf.Tensor) -> tf.Tensor:
        """From a flag for each of the team's agents to one for each row that the network runs."""
        mask = self.group.select(mask)
        return tf.reduce_any(mask, axis=2, keepdims=True) if self._runs_once else mask


def _cleared_at_start(inputs: Tensors, name: str) -> tf.Tensor:
    """The input `name`, with zeros at an episode's first step, where there is no previous action."""
    return tf.where(inputs["first"][..., None, None], 0.0, inputs[name])


def _by_team(x: tf.Tensor) -> tf.Tensor:
    """From `[T, B, ...]` to `[T * B, ...]`."""
    return tf.reshape(x, [-1, *x.shape[2:]])
