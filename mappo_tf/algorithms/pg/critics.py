"""The critics of central-V and COMA. Each gives a policy's members a value of what they did, and a baseline."""

from collections.abc import Sequence

import tensorflow as tf

from mappo_tf.config.settings import Config
from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.layers import Perceptron, RunningNorm, dims
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.team import Members


class Critic:
    """Two ReLU layers. `steps` are the team's, with `joint`: the `[T, B, N, A]` one-hots of everyone's action."""

    def __init__(self, parameters: Parameters, policy: str, members: Members, config: Config) -> None:
        self.name, self.members = f"{policy}/critic", members
        inputs, outputs = self._sizes()
        width = config.pg.critic_width
        self._network = Perceptron(parameters, self.name, [inputs, width, width, outputs])
        observed = members.spec.state_size
        self._norm = RunningNorm(parameters, f"{self.name}/running", observed) if config.inputs.normalise else None

    def __call__(self, steps: Tensors) -> tf.Tensor:
        """`[T, B, n, ...]` outputs."""
        raise NotImplementedError

    def value(self, outputs: tf.Tensor, steps: Tensors) -> tf.Tensor:
        """`[T, B, n]`: what is fitted to the return."""
        raise NotImplementedError

    def advantage(self, outputs: tf.Tensor, steps: Tensors, target: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def adapt_to(self, steps: Tensors) -> None:
        if self._norm:
            self._norm.update(steps["state"], steps["valid"])

    def _sizes(self) -> tuple[int, int]:
        raise NotImplementedError

    def _state(self, steps: Tensors) -> tf.Tensor:
        return self._norm(steps["state"]) if self._norm else steps["state"]

    def _run(self, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        x = tf.concat(list(parts), axis=-1)
        outputs = self._network(tf.reshape(x, [-1, x.shape[-1]]))
        return tf.reshape(outputs, [*dims(x)[:-1], outputs.shape[-1]])


class StateValue(Critic):
    """Central-V: V(s), with an output for each member, as their rewards may differ. A = r + γ V⁻(s') − V(s)."""

    def __call__(self, steps: Tensors) -> tf.Tensor:
        return self._run([self._state(steps)])

    def value(self, outputs: tf.Tensor, steps: Tensors) -> tf.Tensor:
        return outputs

    def advantage(self, outputs: tf.Tensor, steps: Tensors, target: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        return target - outputs

    def _sizes(self) -> tuple[int, int]:
        return self.members.spec.state_size, len(self.members)


class Counterfactual(Critic):
    """COMA: Q for each of agent i's actions, given all the others'. A = Q(u_i) − Σ_a π_i(a) Q(a).

    The Q of an action with several parts is the sum of theirs.
    """

    def __call__(self, steps: Tensors) -> tf.Tensor:
        members, joint = self.members, steps["joint"]
        length, batch, n_agents, width = dims(joint)
        ids = members.ids(length, batch)
        previous = tf.where(steps["first"][..., None, None], 0.0, tf.concat([joint[:1], joint[:-1]], 0))
        common = tf.concat([self._state(steps), tf.reshape(previous, [length, batch, n_agents * width])], axis=-1)
        others = tf.reshape(joint[:, :, None] * (1 - ids[..., None]), [length, batch, len(members), n_agents * width])
        obs = members.of(steps["obs"], members.obs_size)
        return self._run([tf.tile(common[:, :, None], [1, 1, len(members), 1]), obs, ids, others])

    def value(self, outputs: tf.Tensor, steps: Tensors) -> tf.Tensor:
        return tf.reduce_sum(outputs * self.members.of(steps["joint"], self.members.mask_size), axis=-1)

    def advantage(self, outputs: tf.Tensor, steps: Tensors, target: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
        return self.value(outputs, steps) - tf.reduce_sum(probabilities * outputs, axis=-1)

    def _sizes(self) -> tuple[int, int]:
        members, spec = self.members, self.members.spec
        return spec.state_size + members.obs_size + spec.n_agents * (1 + 2 * spec.mask_size), members.mask_size
