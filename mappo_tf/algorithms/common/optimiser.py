"""The optimisers. Adam and RMSprop are computed as in PyTorch, in which the published settings were tuned."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from mappo_tf.core.state import State

Weights = Mapping[str, tf.Variable]

EPSILON = 1e-5


class Optimiser:
    """Gradient descent on one or more networks. Each network's gradient is clipped on its own."""

    def __init__(self, networks: Mapping[str, Weights], max_grad_norm: float = 0, weight_decay: float = 0) -> None:
        """`networks` maps the name of each to its weights. A `max_grad_norm` of 0 does not clip."""
        self._networks = networks
        self._max_grad_norm = max_grad_norm
        self._weight_decay = weight_decay
        self.weights = {name: list(weights.values()) for name, weights in networks.items()}
        self.variables: dict[str, tf.Variable] = {}
        """Its own state, under the names that a checkpoint stores."""
        for name, weights in networks.items():
            self._create_state(name, weights)

    def minimise(self, tape: tf.GradientTape, loss: tf.Tensor, lr: tf.Tensor | float) -> tf.Tensor:
        """One step of every network on `loss`. Returns the mean of their gradients' norms, before clipping.

        A network that the loss does not reach still moves by its momentum. To step only one, use `apply_gradients`.
        """
        gradients = tape.gradient(loss, self.weights)
        return tf.reduce_mean([self.apply_gradients(name, gradients[name], lr) for name in self._networks])

    def apply_gradients(self, network: str, gradients: Sequence[tf.Tensor | None], lr: tf.Tensor) -> tf.Tensor:
        """Clip the gradients' global norm, add weight decay, and take a step. Returns the norm before clipping."""
        weights = self.weights[network]
        dense = [
            tf.zeros_like(weight) if gradient is None else tf.convert_to_tensor(gradient)
            for gradient, weight in zip(gradients, weights, strict=True)
        ]
        context = tf.distribute.get_replica_context()
        if context and context.num_replicas_in_sync > 1:
            dense = context.all_reduce("SUM", dense)
        norm = tf.linalg.global_norm(dense)
        if self._max_grad_norm:
            scale = self._max_grad_norm / tf.maximum(norm, self._max_grad_norm)
            dense = [gradient * scale for gradient in dense]
        if self._weight_decay:
            for k, weight in enumerate(weights):
                if gradients[k] is not None:  # a weight behind stop_gradient is meant to stay as it is
                    dense[k] += self._weight_decay * weight
        self._step(network, dict(zip(self._networks[network], dense, strict=True)), lr)
        return norm

    def get_state(self) -> State:
        return {name: np.asarray(variable.numpy()) for name, variable in self.variables.items()}

    def set_state(self, state: State) -> None:
        for name, variable in self.variables.items():
            variable.assign(state[name])

    def _create_state(self, network: str, weights: Weights) -> None:
        raise NotImplementedError

    def _step(self, network: str, gradients: Mapping[str, tf.Tensor], lr: tf.Tensor) -> None:
        raise NotImplementedError


class Adam(Optimiser):
    """Kingma and Ba (2015)."""

    BETA1 = 0.9
    BETA2 = 0.999

    def _create_state(self, network: str, weights: Weights) -> None:
        self.variables[f"{network}/steps"] = tf.Variable(0, dtype=tf.int64)
        for name, weight in weights.items():
            self.variables[f"{name}/mean"] = tf.Variable(tf.zeros_like(weight))
            self.variables[f"{name}/square"] = tf.Variable(tf.zeros_like(weight))

    def _step(self, network: str, gradients: Mapping[str, tf.Tensor], lr: tf.Tensor) -> None:
        steps = tf.cast(self.variables[f"{network}/steps"].assign_add(1), tf.float32)
        beta1, beta2 = tf.constant(self.BETA1), tf.constant(self.BETA2)
        beta1_power, beta2_power = beta1**steps, beta2**steps
        # TensorFlow's kernel adds epsilon before it corrects the bias of the squares, and PyTorch after.
        epsilon = EPSILON * tf.sqrt(1 - beta2_power)
        for name, gradient in gradients.items():
            tf.raw_ops.ResourceApplyAdam(
                var=self._networks[network][name].handle,
                m=self.variables[f"{name}/mean"].handle,
                v=self.variables[f"{name}/square"].handle,
                grad=gradient,
                lr=lr,
                beta1=beta1,
                beta2=beta2,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                epsilon=epsilon,
            )


class Muon(Adam):
    """Jordan et al. (2024): a hidden layer steps along its orthogonalised momentum. All other weights follow Adam.

    The step is scaled to the size of Adam's (Liu et al., 2025), so that one learning rate serves both.
    """

    MOMENTUM = 0.9
    SCALE = 0.2
    """The root mean square of a step, in learning rates. It is about that of Adam's."""
    LEAST_SIDE = 16
    """A hidden layer is any matrix with at least this many rows and columns, except a built-in head."""

    def _create_state(self, network: str, weights: Weights) -> None:
        super()._create_state(network, {name: x for name, x in weights.items() if not self._is_hidden(name, x)})
        for name, weight in weights.items():
            if self._is_hidden(name, weight):
                self.variables[f"{name}/mean"] = tf.Variable(tf.zeros_like(weight))

    def _is_hidden(self, name: str, weight: tf.Variable | tf.Tensor) -> bool:
        return len(weight.shape) == 2 and min(weight.shape) >= self.LEAST_SIDE and not name.endswith("head/kernel")

    def _step(self, network: str, gradients: Mapping[str, tf.Tensor], lr: tf.Tensor) -> None:
        others = {}
        for name, gradient in gradients.items():
            if not self._is_hidden(name, gradient):
                others[name] = gradient
                continue
            mean = self.variables[f"{name}/mean"]
            momentum = mean.assign(self.MOMENTUM * mean + (1 - self.MOMENTUM) * gradient)
            direction = orthogonalised(self.MOMENTUM * momentum + (1 - self.MOMENTUM) * gradient)  # Nesterov's
            self._networks[network][name].assign_sub(lr * self.SCALE * math.sqrt(max(gradient.shape)) * direction)
        super()._step(network, others, lr)


def orthogonalised(matrix: tf.Tensor) -> tf.Tensor:
    """The matrix with its singular values brought near to 1, by five steps of a Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return tf.transpose(orthogonalised(tf.transpose(matrix)))
    x = matrix / (tf.norm(matrix) + 1e-12)
    identity = np.eye(x.shape[0], dtype=np.float32)
    a, b, c = 3.4445, -4.775, 2.0315  # each step takes a singular value s to a s + b s³ + c s⁵
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_b=True)
        x = tf.matmul(a * identity + tf.matmul(gram, b * identity + c * gram), x)
    return x


class RMSprop(Optimiser):
    """Tieleman and Hinton (2012), without momentum."""

    DECAY = 0.99

    def _create_state(self, network: str, weights: Weights) -> None:
        for name, weight in weights.items():
            self.variables[f"{name}/square"] = tf.Variable(tf.zeros_like(weight))

    def _step(self, network: str, gradients: Mapping[str, tf.Tensor], lr: tf.Tensor) -> None:
        for name, gradient in gradients.items():
            weight = self._networks[network][name]
            square = self.variables[f"{name}/square"]
            root = tf.sqrt(square.assign(self.DECAY * square + (1 - self.DECAY) * tf.square(gradient)))
            weight.assign_sub(lr * gradient / (root + EPSILON))
