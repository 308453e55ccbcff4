"""The critics of central-V and COMA."""

from typing import Protocol

import tensorflow as tf

from mappo_tf.algorithms.setup import Setup
from mappo_tf.networks.agent import AgentGroup, Critic, Tensors
from mappo_tf.networks.inputs import RowEncoder
from mappo_tf.networks.layers import MLP, dims
from mappo_tf.networks.parameters import Parameters


class BaselineCritic(Protocol):
    """Gives one policy's agents a value of what they did, and a baseline to compare it with.

    Its `batch` also has `joint_action`: the `[T, B, N, A]` one-hots of everyone's action.
    """

    name: str
    group: AgentGroup

    def __call__(self, batch: Tensors) -> tf.Tensor:
        """`[T, B, n, ...]` outputs."""

    def value(self, outputs: tf.Tensor, batch: Tensors) -> tf.Tensor:
        """`[T, B, n]`: what is fitted to the return."""

    def advantage(
        self, outputs: tf.Tensor, batch: Tensors, target: tf.Tensor, probabilities: tf.Tensor
    ) -> tf.Tensor: ...

    def update_obs_stats(self, batch: Tensors) -> None: ...


class StateValueNetwork:
    """Central-V's own `Critic`: two ReLU layers on the state, with an output for each agent, as rewards may differ."""

    def __init__(self, parameters: Parameters, group: AgentGroup, setup: Setup, width: int) -> None:
        self.name = f"{group.policy}/critic"
        self.group = group
        self._state_encoder = setup.state_encoder(parameters, self.name)
        self._network = MLP(parameters, self.name, [self._state_encoder.output_size, width, width, len(group)])

    def run(self, inputs: Tensors, memory: Tensors) -> tuple[tf.Tensor, None]:
        return self._network(self._state_encoder(inputs["state"])), None

    def update_obs_stats(self, inputs: Tensors, mask: tf.Tensor) -> None:
        self._state_encoder.scaler.update(inputs["state"], mask)


class CentralVCritic:
    """V(s), from the built-in network or a user's. A = y − V(s), where y is the target network's TD(λ) target."""

    def __init__(self, network: StateValueNetwork | Critic) -> None:
        self.name = network.name
        self.group = network.group
        self._network = network

    def __call__(self, batch: Tensors) -> tf.Tensor:
        return self._network.run(batch, memory={})[0]

    def value(self, outputs: tf.Tensor, batch: Tensors) -> tf.Tensor:
        return outputs

    def advantage(self, outputs: tf.Tensor, batch: Tensors, target: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        return target - outputs

    def update_obs_stats(self, batch: Tensors) -> None:
        self._network.update_obs_stats(batch, batch["valid"])


class COMACritic:
    """Two ReLU layers that give Q for each of agent i's actions, given all the others'. A = Q(u_i) − Σ_a π_i(a) Q(a).

    The Q of an action with several parts is the sum of theirs.
    """

    def __init__(self, parameters: Parameters, group: AgentGroup, setup: Setup, width: int) -> None:
        spec = group.spec
        self.name = f"{group.policy}/critic"
        self.group = group
        self._state_encoder = setup.state_encoder(parameters, self.name)
        pictures = setup.agents.network.pictures_in(group.observation_space)
        self._obs_encoder = RowEncoder(parameters, f"{self.name}/obs", group.obs_size, pictures, normalise=False)
        joint_action = spec.n_agents * spec.mask_size
        inputs = self._state_encoder.output_size + self._obs_encoder.output_size + spec.n_agents + 2 * joint_action
        self._network = MLP(parameters, self.name, [inputs, width, width, group.mask_size])

    def __call__(self, batch: Tensors) -> tf.Tensor:
        group = self.group
        joint = batch["joint_action"]
        length, lanes, n_agents, width = dims(joint)
        ids = group.ids(length, lanes)
        previous = tf.where(batch["first"][..., None, None], 0.0, tf.concat([joint[:1], joint[:-1]], 0))
        state = self._state_encoder(batch["state"])
        shared = tf.concat([state, tf.reshape(previous, [length, lanes, n_agents * width])], axis=-1)
        others = tf.reshape(joint[:, :, None] * (1 - ids[..., None]), [length, lanes, len(group), n_agents * width])
        obs = self._obs_encoder(group.select(batch["obs"], group.obs_size))
        return self._network(tf.concat([tf.tile(shared[:, :, None], [1, 1, len(group), 1]), obs, ids, others], axis=-1))

    def value(self, outputs: tf.Tensor, batch: Tensors) -> tf.Tensor:
        return tf.reduce_sum(outputs * self.group.select(batch["joint_action"], self.group.mask_size), axis=-1)

    def advantage(self, outputs: tf.Tensor, batch: Tensors, target: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        return self.value(outputs, batch) - tf.reduce_sum(probabilities * outputs, axis=-1)

    def update_obs_stats(self, batch: Tensors) -> None:
        self._state_encoder.scaler.update(batch["state"], batch["valid"])
