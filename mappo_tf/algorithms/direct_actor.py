"""Acting on a CPU without TensorFlow, whose overhead is two thirds of a step with networks of SMAC's size.

It serves the usual case: one policy, one discrete action, and the built-in layers. `NetworkActor` is the reference.
"""

from typing import Protocol, runtime_checkable

import numpy as np

from mappo_tf.algorithms.base import Clock, Decision
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import Observation
from mappo_tf.networks.agent import AgentNetwork, MultiAgentNetwork
from mappo_tf.networks.cpu.packing import Call
from mappo_tf.networks.distributions import ILLEGAL


@runtime_checkable
class ArraySelector(Protocol):
    """An `ActionSelector` that can also select in NumPy."""

    def draw(self, streams: Streams, clock: Clock) -> Arrays: ...

    def select(self, outputs: np.ndarray, observation: Observation, drawn: Arrays | None) -> tuple[np.ndarray, Arrays]:
        """The `[B, N]` actions and the extras, from `[B, N, A]` outputs. Without any draws it is greedy."""


def direct_call(network: MultiAgentNetwork) -> Call | None:
    """The network in the CPU's compiled loops, if a `DirectActor` can act with it."""
    agent, *others = network.agents
    spec = agent.group.spec
    if others or not network.is_one_piece or spec.turn_based or spec.action_shape or agent.is_continuous:
        return None
    program = agent.network.program(agent.pointer)
    return Call(program, has_gradient=False) if program else None


class DirectActor:
    """Acts with a copy of the network's weights, taken when this actor is made."""

    def __init__(self, agent: AgentNetwork, call: Call, selector: ArraySelector) -> None:
        self._agent = agent
        self._call = call
        self._selector = selector
        self._weights = np.concatenate([weight.numpy().ravel() for weight in call.program.weights])

    def initial_memory(self, size: int) -> Arrays:
        return {name: np.zeros((size, *shape), np.float32) for name, shape in self._agent.memory_shapes.items()}

    def explore(
        self, observation: Observation, first: np.ndarray, memory: Arrays, streams: Streams, clock: Clock
    ) -> Decision:
        drawn = self._selector.draw(streams, clock)
        decision = self._act(observation, first, memory, drawn)
        del drawn["noise"]
        return decision._replace(extras=decision.extras | drawn)

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        return self._act(observation, first, memory, None)

    def _act(self, observation: Observation, first: np.ndarray, memory: Arrays, drawn: Arrays | None) -> Decision:
        agent = self._agent
        teams, agents, options = observation.action_mask.shape
        rows = teams * agents
        x = self._features(observation, first, memory).reshape(1, rows, -1)
        state = memory[agent.name]
        everywhere = np.ones((1, rows), bool)
        flags = np.repeat(first, agents)[None], everywhere, everywhere  # first, turns and wanted
        outputs, after, _ = self._call.forward(x, self._weights, state.reshape(rows, state.shape[-1]), *flags)

        action, extras = self._selector.select(outputs.reshape(teams, agents, options), observation, drawn)
        memory = {agent.name: after.reshape(state.shape)}
        if agent.previous_action:
            memory[agent.previous_action] = np.eye(options, dtype=np.float32)[action]
        return Decision(action, memory, extras)

    def _features(self, observation: Observation, first: np.ndarray, memory: Arrays) -> np.ndarray:
        """As `AgentNetwork.features`."""
        teams, agents, _ = observation.obs.shape
        parts = [observation.obs]
        if self._agent.previous_action:
            parts.append(memory[self._agent.previous_action] * ~first[:, None, None])
        if self._agent.sees_id:
            parts.append(np.broadcast_to(np.eye(agents, dtype=np.float32), (teams, agents, agents)))
        return np.concatenate(parts, axis=-1, dtype=np.float32)


def best_legal(scores: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """As `masked_argmax`: the result is legal even if the scores are NaN."""
    return np.where(legal, np.fmax(scores, ILLEGAL), 2 * ILLEGAL).argmax(axis=-1).astype(np.int32)
