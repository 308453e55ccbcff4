"""What every update from replay has around it: one compiled graph, target networks, schedules and saved state."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms import replicas
from mappo_tf.algorithms.base import Clock, check_finite
from mappo_tf.algorithms.learner_state import LearnerState
from mappo_tf.algorithms.losses import masked_mean
from mappo_tf.algorithms.optimiser import Adam, Optimiser, RmsProp
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.config.settings import Config
from mappo_tf.core.state import nest
from mappo_tf.core.streams import generator
from mappo_tf.networks.inputs import Tensors
from mappo_tf.networks.parameters import Parameters


class ReplayLearner(LearnerState):
    """A subclass gives `learn`, which takes one gradient step on a batch, and `adapt_to`."""

    def __init__(self, config: Config, online: Parameters, target: Parameters) -> None:
        """`target` holds a copy of each of the `online` networks that needs one."""
        self._config, self._td = config, config.td
        self._pairs = [(online.variables[name], variable) for name, variable in target.variables.items()]
        self._variables = nest("target", target.variables)
        self._graphs: dict[Any, Callable[..., Tensors]] = {}
        self._logged_rate = config.td.lr
        self.updates = 0

    def update(self, batch: Arrays, clock: Clock) -> dict[str, float]:
        td = self._td
        decay = td.lr_decay.at(*clock)
        # The first move is a copy, since the online weights may have come from another run.
        move = 1.0 if not self.updates else 0.0 if self.updates % td.target_interval else td.target_rate
        seed = generator(self._config.seed, "noise", self.updates).integers(2**31, size=2, dtype=np.int32)
        self.updates += 1
        figures = self._graph(batch, self._variant())(batch, np.float32(decay), np.float32(move), seed)
        logged = {name: float(figures[name].numpy()) for name in sorted(figures)}
        return check_finite(logged) | {"learning_rate": decay * self._logged_rate}

    def learn(self, steps: Tensors, decay: tf.Tensor, seed: tf.Tensor, variant: Any) -> Tensors:
        """`decay` scales the learning rates, and `seed` is for stateless noise. Returns figures to log."""
        raise NotImplementedError

    def adapt_to(self, steps: Tensors) -> None:
        """Take a batch into the running statistics of the online networks' inputs."""
        raise NotImplementedError

    def _variant(self) -> Any:
        """Which kind of update is due, if there are several. Each is compiled once."""
        return None

    def _optimiser(self, name: str, weights: Mapping[str, tf.Variable], plain: bool = False) -> Optimiser:
        """One whose state is saved. A `plain` one neither clips nor decays."""
        kind = Adam if self._td.optimiser == "adam" else RmsProp
        optimiser = kind(name, weights, *((0, 0) if plain else (self._td.max_grad_norm, self._td.weight_decay)))
        self._variables |= nest(self._td.optimiser, optimiser.variables)
        return optimiser

    def _graph(self, batch: Arrays, variant: Any) -> Callable[..., Tensors]:
        """Time and lanes may have any length. That rules out XLA, which would compile anew for each."""

        def step(steps: Tensors, decay: tf.Tensor, move: tf.Tensor, seed: tf.Tensor) -> Tensors:
            if self._config.inputs.normalise:
                self.adapt_to(steps)
            tf.cond(move > 0, lambda: self._move_targets(move), lambda: None)
            return replicas.on_each(learn_from_share, steps, decay, seed)

        def learn_from_share(steps: Tensors, decay: tf.Tensor, seed: tf.Tensor) -> Tensors:
            return self.learn({name: x[:, replicas.share()] for name, x in steps.items()}, decay, seed, variant)

        if variant not in self._graphs:
            steps = {name: tf.TensorSpec([None, None, *x.shape[2:]], x.dtype) for name, x in batch.items()}
            signature = [steps, tf.TensorSpec([]), tf.TensorSpec([]), tf.TensorSpec([2], tf.int32)]
            self._graphs[variant] = tf.function(step, input_signature=signature, autograph=False)
        return self._graphs[variant]

    def _move_targets(self, share: tf.Tensor) -> None:
        for online, target in self._pairs:
            target.assign(share * online + (1 - share) * target)


def td_figures(q: tf.Tensor, error: tf.Tensor, moves: tf.Tensor) -> Tensors:
    return {"mean_q": masked_mean(q, moves), "td_error": masked_mean(tf.abs(error), moves)}
