"""A user's critic, which sees the whole team and may be recurrent."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.parts.trial import check_graph, check_maker, is_close, make_part, signature_of
from mappo_tf.algorithms.setup import MakeCritic
from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.agent import AgentGroup, Tensors
from mappo_tf.networks.layers import dims
from mappo_tf.networks.parameters import Parameters


class CriticInputs(NamedTuple):
    """T steps of B teams of N agents, as the environment gave them."""

    obs: tf.Tensor
    """[T, B, N, obs_size] float32."""
    state: tf.Tensor
    """[T, B, state_size] float32."""
    action_mask: tf.Tensor
    """[T, B, N, mask_size] bool."""
    alive: tf.Tensor
    """[T, B, N] bool."""
    first: tf.Tensor
    """[T, B] bool: the step opens an episode, so a recurrent critic forgets all before it."""
    agent_state: tf.Tensor | None = None
    """[T, B, N, agent_state_size] float32, if the environment has one."""


TeamCritic = Callable[[CriticInputs, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
"""From the inputs and the `[B, *memory_shape]` memory before them to `[T, B, N]` values and the memory after them."""

MakeTeamCritic = Callable[[Parameters, str, EnvSpec, int], TeamCritic]
"""Makes one from `(parameters, name, spec, width)`. A recurrent one has the attribute `memory_shape`."""


class OwnCritic:
    """The `Critic` of one policy that a user's part makes. Of the team's values it keeps those of its own agents."""

    def __init__(
        self, parameters: Parameters, group: AgentGroup, make: MakeTeamCritic, width: int, has_fixed_shapes: bool
    ) -> None:
        spec = group.spec
        self.name = f"{group.policy}/critic"
        self.group = group
        self.reads: tuple[str, ...] = ("state", "agent_state") if spec.agent_state_size else ("state",)
        make_one = partial(make, parameters, self.name, spec, width)
        self._part = make_part("critic", make_one, partial(_check_shapes, spec), parameters, self.name)
        self.memory_shapes = {self.name: _memory_shape(self._part)}

        inputs, memory = _example(spec, self._part)
        signature = (
            signature_of(inputs, 0 if has_fixed_shapes else 2),
            signature_of(memory, 0 if has_fixed_shapes else 1),
        )
        own_variables = [x for path, x in parameters.by_path().items() if f"{path}/".startswith(f"{self.name}/")]
        check_graph("critic", lambda arguments: self._part(*arguments), signature, own_variables)
        _check_dependence(spec, self._part)

    def run(self, inputs: Tensors, memory: Tensors, wanted: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        """Ignores `wanted` and computes all rows, in TensorFlow's own operations. Memory that is absent is zeros."""
        state = memory.get(self.name)
        if state is None:
            state = tf.zeros([dims(inputs["first"])[1], *self.memory_shapes[self.name]])
        values, state = self._part(CriticInputs._make(map(inputs.get, CriticInputs._fields)), state)
        return self.group.select(tf.ensure_shape(values, inputs["alive"].shape)), state

    def update_obs_stats(self, inputs: Tensors, mask: tf.Tensor) -> None:
        """A user's critic scales its inputs as it sees fit."""


def own_critic(make: MakeTeamCritic, width: int, has_fixed_shapes: bool) -> MakeCritic:
    """`has_fixed_shapes` is false for an algorithm whose batches are episodes of any length."""
    check_maker("critic", make, ["spec", "width"])
    return lambda parameters, agent: OwnCritic(parameters, agent.group, make, width, has_fixed_shapes)


def _memory_shape(part: Any) -> tuple[int, ...]:
    return tuple(getattr(part, "memory_shape", (0,)))


def _example(spec: EnvSpec, part: TeamCritic) -> tuple[CriticInputs, tf.Tensor]:
    """Made-up arguments: 3 steps of 2 teams. Both begin an episode, and the second begins another at the last step."""
    steps, teams = 3, 2
    random = np.random.default_rng(0)
    agents = (steps, teams, spec.n_agents)

    def uniform(*shape: int) -> tf.Tensor:
        return tf.constant(random.random(shape, np.float32))

    inputs = CriticInputs(
        obs=uniform(*agents, spec.obs_size),
        state=uniform(steps, teams, spec.state_size),
        action_mask=tf.ones([*agents, spec.mask_size], bool),
        alive=tf.ones(agents, bool),
        first=tf.constant([[True, True], [False, False], [False, True]]),
        agent_state=uniform(*agents, spec.agent_state_size) if spec.agent_state_size else None,
    )
    return inputs, tf.zeros([teams, *_memory_shape(part)])


def _check_shapes(spec: EnvSpec, part: TeamCritic) -> None:
    inputs, memory = _example(spec, part)
    result = part(inputs, memory)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise UserError("The critic must return (values, memory). If it is not recurrent, return the same memory.")
    shapes = [tuple(x.shape) for x in result]
    wanted = [(3, 2, spec.n_agents), tuple(memory.shape)]
    if shapes != wanted:
        raise UserError(
            f"For 3 steps of 2 teams the critic gives values and a memory of the shapes {shapes[0]} and {shapes[1]}. "
            f"Make them [T, B, N] and [B, *memory_shape], here {wanted[0]} and {wanted[1]}."
        )


def _check_dependence(spec: EnvSpec, part: TeamCritic) -> None:
    """A step is valued in sequences of different lengths, and beside different teams. Its value must be the same."""
    inputs, memory = _example(spec, part)
    values, _ = part(inputs, memory)

    def step_of_second_team(t: int) -> CriticInputs:
        return CriticInputs._make(None if x is None else x[t : t + 1, 1:] for x in inputs)

    state = memory[1:]
    for t in range(2):
        value, state = part(step_of_second_team(t), state)
        if not is_close(value, values[t : t + 1, 1:]):
            raise UserError(
                "The critic's values for one team, step by step, differ from those for a whole batch. Mix nothing "
                "along the axes T and B, and carry the past in its memory."
            )
    fresh, _ = part(step_of_second_team(2), memory[1:])
    if not is_close(fresh, values[2:, 1:]) or not is_close(fresh, part(step_of_second_team(2), state)[0]):
        raise UserError(
            "The critic remembers the previous episode. Clear its memory wherever inputs.first is true, which may be "
            "at any of the T steps."
        )
