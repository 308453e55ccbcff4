"""The critics of central-V and COMA."""

from collections.abc import Sequence

import tensorflow as tf

from mappo_tf.networks.agent import AgentGroup, Tensors
from mappo_tf.networks.layers import MLP, RunningNorm, dims
from mappo_tf.networks.parameters import Parameters


class BaselineCritic:
    """Two ReLU layers that give one policy's agents a value of what they did, and a baseline to compare it with.

    Its `batch` also has `joint_action`: the `[T, B, N, A]` one-hots of everyone's action.
    """

    def __init__(self, parameters: Parameters, group: AgentGroup, width: int, normalise: bool) -> None:
        self.name = f"{group.policy}/critic"
        self.group = group
        inputs, outputs = self._sizes()
        self._network = MLP(parameters, self.name, [inputs, width, width, outputs])
        self._state_norm = RunningNorm(parameters, f"{self.name}/running", group.spec.state_size) if normalise else None

    def __call__(self, batch: Tensors) -> tf.Tensor:
        """`[T, B, n, ...]` outputs."""
        raise NotImplementedError

    def value(self, outputs: tf.Tensor, batch: Tensors) -> tf.Tensor:
        """`[T, B, n]`: what is fitted to the return."""
        raise NotImplementedError

    def advantage(self, outputs: tf.Tensor, batch: Tensors, target: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def update_obs_stats(self, batch: Tensors) -> None:
        if self._state_norm:
            self._state_norm.update(batch["state"], batch["valid"])

    def _sizes(self) -> tuple[int, int]:
        """The widths of its input and its output."""
        raise NotImplementedError

    def _state(self, batch: Tensors) -> tf.Tensor:
        return self._state_norm(batch["state"]) if self._state_norm else batch["state"]

    def _run(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        x = tf.concat(list(parts), axis=-1)
        outputs = self._network(tf.reshape(x, [-1, x.shape[-1]]))
        return tf.reshape(outputs, [*dims(x)[:-1], outputs.shape[-1]])


class CentralVCritic(BaselineCritic):
    """V(s), with an output for each agent, as their rewards may differ. A = r + γ V⁻(s') − V(s)."""

    def __call__(self, batch: Tensors) -> tf.Tensor:
        return self._run([self._state(batch)])

    def value(self, outputs: tf.Tensor, batch: Tensors) -> tf.Tensor:
        return outputs

    def advantage(self, outputs: tf.Tensor, batch: Tensors, target: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        return target - outputs

    def _sizes(self) -> tuple[int, int]:
        return self.group.spec.state_size, len(self.group)


class COMACritic(BaselineCritic):
    """Q for each of agent i's actions, given all the others'. A = Q(u_i) − Σ_a π_i(a) Q(a).

    The Q of an action with several parts is the sum of theirs.
    """

    def __call__(self, batch: Tensors) -> tf.Tensor:
        group = self.group
        joint = batch["joint_action"]
        length, lanes, n_agents, width = dims(joint)
        ids = group.ids(length, lanes)
        previous = tf.where(batch["first"][..., None, None], 0.0, tf.concat([joint[:1], joint[:-1]], 0))
        shared = tf.concat([self._state(batch), tf.reshape(previous, [length, lanes, n_agents * width])], axis=-1)
        others = tf.reshape(joint[:, :, None] * (1 - ids[..., None]), [length, lanes, len(group), n_agents * width])
        obs = group.select(batch["obs"], group.obs_size)
        return self._run([tf.tile(shared[:, :, None], [1, 1, len(group), 1]), obs, ids, others])

    def value(self, outputs: tf.Tensor, batch: Tensors) -> tf.Tensor:
        return tf.reduce_sum(outputs * self.group.select(batch["joint_action"], self.group.mask_size), axis=-1)

    def advantage(self, outputs: tf.Tensor, batch: Tensors, target: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        return self.value(outputs, batch) - tf.reduce_sum(probabilities * outputs, axis=-1)

    def _sizes(self) -> tuple[int, int]:
        spec = self.group.spec
        joint_action = spec.n_agents * spec.mask_size
        return spec.state_size + self.group.obs_size + spec.n_agents + 2 * joint_action, self.group.mask_size
