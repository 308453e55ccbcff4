"""The one actor of all built-in algorithms. They differ only in how an action is selected from a network's outputs."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Actor, Clock, Decision, Shapes
from mappo_tf.algorithms.common.compiled import Compiled
from mappo_tf.algorithms.direct_actor import ArraySelector, DirectActor, direct_call
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.errors import UserError
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation
from mappo_tf.networks.agent import LOCAL_FIELDS, AgentNetwork, Critic, MultiAgentNetwork, Tensors, merge, pad_to
from mappo_tf.networks.distributions import Categorical, Deterministic, Mixed

Selection = tuple[tf.Tensor, Tensors]
"""One policy's `[1, B, n, parts]` sample, and `[1, B, n, ...]` extras that have the same shapes for all policies."""

Select = Callable[[AgentNetwork, tf.Tensor, Tensors], Selection]


class ActionSelector(Protocol):
    """Turns one policy's `[1, B, n, ...]` outputs into a sample. `inputs` are the whole team's."""

    outputs_are_q_values: bool
    """If false, the outputs are the parameters of the agent's `distribution`."""

    def draw(self, streams: Streams, clock: Clock) -> Arrays:
        """The `[B, ...]` arrays that `explore` finds among its inputs: `noise`, and any scheduled values."""

    def explore(self, agent: AgentNetwork, outputs: tf.Tensor, inputs: Tensors) -> Selection: ...

    def exploit(self, agent: AgentNetwork, outputs: tf.Tensor, inputs: Tensors) -> Selection: ...


class NetworkActor:
    """Runs the agents' network and selects their actions, as one graph."""

    def __init__(self, network: MultiAgentNetwork, selector: ActionSelector, xla: bool) -> None:
        self.network = network
        self._selector = selector
        self._xla = xla
        self._explore = Compiled(partial(self._act, selector.explore), xla)
        self._exploit = Compiled(partial(self._act, selector.exploit), xla)
        self._sample = Compiled(partial(self._act, _draw_from_policy), xla)
        self._preferences = Compiled(self._preferences_step, xla)
        self.greedy_memory_shapes: Shapes = network.memory_shapes

    def initial_memory(self, size: int) -> Arrays:
        return {name: np.zeros((size, *shape), np.float32) for name, shape in self.network.memory_shapes.items()}

    def with_fixed_weights(self) -> Actor:
        """A faster actor, if there is one, which is valid only until the weights change."""
        if not self._xla and isinstance(self._selector, ArraySelector) and (call := direct_call(self.network)):
            return DirectActor(self.network.agents[0], call, self._selector)
        return self

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        """The extras include ε and the network's noise, from which a learner can recompute the policy that acted."""
        drawn = self._selector.draw(streams, clock)
        drawn |= {name: streams.uniform(*shape) for name, shape in self.network.noise_shapes.items()}
        decision = self._decide(self._explore, network_inputs(observation, first) | drawn, memory)
        del drawn["noise"]
        return decision._replace(extras=decision.extras | drawn)

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        return self._decide(self._exploit, network_inputs(observation, first), memory)

    def sample(self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams) -> Decision:
        """Draw from the policy itself, without the ε or the noise that training adds to it."""
        if self._selector.outputs_are_q_values:
            raise UserError("These agents have Q-values, and no distribution to sample from. Choose from q_values().")
        inputs = network_inputs(observation, first) | {"noise": streams.uniform(*observation.action_mask.shape[1:])}
        return self._decide(self._sample, inputs, memory)

    def preferences(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Arrays:
        """The `[B, N, A]` `q_values` or `probabilities` that `exploit` maximises. Continuous actions have NaN."""
        return self._preferences(network_inputs(observation, first), self._network_memory(memory))[0]

    def greedy_step(self, inputs: Tensors, memory: Tensors) -> tuple[tf.Tensor, Tensors, Tensors]:
        extras, memory = self._act(self._selector.exploit, inputs, memory)
        return extras.pop("action"), memory, extras

    def _decide(self, step: Compiled, inputs: Arrays, memory: Arrays) -> Decision:
        extras, memory = step(inputs, self._network_memory(memory))
        return Decision(extras.pop("action"), memory, extras)

    def _network_memory(self, memory: Arrays) -> Arrays:
        """The network's own entries. An actor that wraps this one may have added others."""
        return {name: memory[name] for name in self.network.memory_shapes}

    def _outputs(
        self, select: Select, inputs: Tensors, memory: Tensors
    ) -> tuple[list[tf.Tensor], dict[str, tf.Tensor]]:
        """Each policy's outputs, and the recurrent states. A subclass may have them depend on what `select` chooses."""
        return self.network.step(inputs, memory)

    def _act(self, select: Select, inputs: Tensors, memory: Tensors) -> tuple[dict[str, tf.Tensor], Tensors]:
        """The team's `action` beside the selector's extras, and the next memory. None has a time axis."""
        inputs = one_step(inputs, memory)
        all_outputs, next_memory = self._outputs(select, inputs, memory)
        results = defaultdict(list)
        for agent, outputs in zip(self.network.agents, all_outputs, strict=True):
            sample, extras = select(agent, outputs, inputs)
            next_memory |= agent.remember(inputs, memory, sample)
            results["action"].append(agent.group.pad_action(agent.group.actions.action(sample)))
            for name, part in extras.items():
                results[name].append(part)
        return {name: merge(self.network.groups, parts)[0] for name, parts in results.items()}, next_memory

    def _preferences_step(self, inputs: Tensors, memory: Tensors) -> tuple[Tensors, Tensors]:
        inputs = one_step(inputs, memory)
        parts, _ = self._outputs(self._selector.exploit, inputs, memory)
        name = "q_values" if self._selector.outputs_are_q_values else "probabilities"
        if name == "probabilities":
            parts = [_probabilities(agent, x, inputs) for agent, x in zip(self.network.agents, parts, strict=True)]
        width = inputs["action_mask"].shape[-1]
        return {name: merge(self.network.groups, [pad_to(part, width) for part in parts])[0]}, {}


def network_inputs(observation: Observation, first: np.ndarray, critics: Iterable[Critic] = ()) -> Arrays:
    """The fields that the agents and these critics read. Only these are worth sending to the device."""
    names = [*LOCAL_FIELDS, *(name for critic in critics for name in critic.reads)]
    return {"first": first, **{name: getattr(observation, name) for name in names}}


def split_memory(network: MultiAgentNetwork, memory: Arrays) -> tuple[Arrays, Arrays]:
    """The previous actions, which are an input of every step, and the recurrent states, needed only at the first."""
    states = dict(memory)
    names = [agent.previous_action for agent in network.agents if agent.previous_action]
    return {name: states.pop(name) for name in names}, states


def one_step(inputs: Tensors, memory: Tensors) -> Tensors:
    """A network's inputs with T = 1, from `[B, ...]` inputs and the memory, which holds any previous actions."""
    return {name: tensor[None] for name, tensor in {**memory, **inputs}.items()}


def _draw_from_policy(agent: AgentNetwork, outputs: tf.Tensor, inputs: Tensors) -> Selection:
    policy = agent.distribution(outputs, inputs)
    if isinstance(policy, Deterministic):
        raise UserError("This policy is deterministic, and has no distribution to sample from. Leave sample out.")
    return policy.sample(agent.group.select(inputs["noise"], agent.group.mask_size)), {}


def _probabilities(agent: AgentNetwork, outputs: tf.Tensor, inputs: Tensors) -> tf.Tensor:
    policy = agent.distribution(outputs, inputs)
    if isinstance(policy, Categorical):
        return policy.probabilities()
    if isinstance(policy, Mixed):
        return tf.concat([policy.discrete.probabilities(), policy.continuous.outputs * np.nan], axis=-1)
    return tf.fill(tf.shape(agent.group.action_mask(inputs)), np.nan)
