"""The base of the learners from whole episodes: one compiled graph, target networks, schedules and saved state."""

from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np
import tensorflow as tf

from mappo_tf.algorithms.base import Clock
from mappo_tf.algorithms.common import replicas
from mappo_tf.algorithms.common.losses import masked_mean
from mappo_tf.algorithms.common.optimiser import Adam, Optimiser, RMSprop, Weights
from mappo_tf.algorithms.common.state import LearnerState
from mappo_tf.algorithms.episodic import episodes
from mappo_tf.algorithms.episodic.graphs import StepValues, UpdateGraph, XLAUpdateGraph
from mappo_tf.algorithms.episodic.settings import TDConfig
from mappo_tf.algorithms.parts.auxiliary import Auxiliaries, metrics_to_log
from mappo_tf.algorithms.parts.transitions import NetworkOutputs
from mappo_tf.algorithms.setup import Setup
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.streams import generator
from mappo_tf.networks.agent import MultiAgentNetwork, Tensors
from mappo_tf.networks.layers import dims
from mappo_tf.networks.parameters import Parameters


class EpisodicLearner(LearnerState):
    """A learner that takes one gradient step on each batch of episodes. A subclass gives that step, as `train_step`."""

    def __init__(
        self,
        setup: Setup,
        td: TDConfig,
        network: MultiAgentNetwork,
        auxiliary: Auxiliaries,
        online: Parameters,
        target: Parameters,
    ) -> None:
        """`network` does the acting. `target` holds a copy of each of the `online` networks that needs one."""
        super().__init__()
        self._setup = setup
        self._xla = setup.xla
        self._td = td
        self._network = network
        self._auxiliary = auxiliary
        followed = online.by_path()
        self._target_pairs = [(followed[path], x) for path, x in target.by_path().items() if x.dtype == tf.float32]
        self.track("target", target.variables)
        self.track_state("auxiliary", auxiliary)
        self._logged_lr = td.lr
        self.graphs: dict[Hashable, UpdateGraph] = {}

    def update(self, batch: Arrays, clock: Clock) -> dict[str, float]:
        lr_scale = self._td.lr_decay.at(*clock)
        tau = self._target_tau()
        seed = generator(self._setup.seed, "noise", self.updates).integers(2**31, size=2, dtype=np.int32)
        self.updates += 1
        self._auxiliary.set_step(clock.steps)
        kind = self.update_kind()
        if kind not in self.graphs:
            can_compile = self._xla and not self._auxiliary.calls_python and not replicas.are_several()
            make_graph = XLAUpdateGraph if can_compile else UpdateGraph
            self.graphs[kind] = make_graph(partial(self._step, kind), batch)
        metrics = self.graphs[kind](batch, lr_scale, tau, seed)
        return metrics_to_log(metrics | {"learning_rate": lr_scale * self._logged_lr})

    def train_step(self, batch: Tensors, lr_scale: tf.Tensor, seed: tf.Tensor, update_kind: Hashable) -> Tensors:
        """`lr_scale` is the factor on all learning rates, and `seed` is for stateless noise. Returns metrics to log."""
        raise NotImplementedError

    def update_obs_stats(self, batch: Tensors) -> None:
        """Add a batch to the running normalisation of the online networks' inputs."""
        raise NotImplementedError

    def update_kind(self) -> Hashable:
        """Which kind of step is due, if there are several. Each is compiled once."""
        return None

    def make_optimiser(self, networks: Mapping[str, Weights], regularised: bool = True) -> Optimiser:
        """A `td_optimiser` whose state is saved."""
        optimiser = td_optimiser(self._setup, self._td, networks, regularised)
        self.track(self._td.optimiser, optimiser.variables)
        return optimiser

    def add_auxiliary_loss(self, loss: tf.Tensor, batch: Tensors) -> tuple[tf.Tensor, Tensors]:
        """`loss`, which trains the agents' network, plus that of any auxiliaries. Also returns their metrics."""
        if not self._auxiliary.has_loss:
            return loss, {}
        auxiliary_loss, metrics = self._auxiliary.loss(*self._auxiliary_arguments(batch))
        return loss + auxiliary_loss, metrics

    def _add_bonus(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        """A replayed step gets the bonus that the auxiliaries give it now. Also returns their metrics."""
        if not self._auxiliary.has_reward:
            return batch, {}
        bonus, metrics = self._auxiliary.bonus(*self._auxiliary_arguments(batch))
        return {**batch, "reward": batch["reward"] + bonus, "reward_without_bonus": batch["reward"]}, metrics

    def _auxiliary_arguments(self, batch: Tensors) -> tuple[Tensors, NetworkOutputs]:
        inputs = episodes.with_previous_actions(self._network, batch)
        known = episodes.in_episodes(batch)
        hidden = self._network.hidden(inputs, memory={}, wanted=None if self._xla else known)
        logits = self._network.outputs(hidden, inputs)
        transitions = {
            **batch,
            "reward": batch.get("reward_without_bonus", batch["reward"]),
            "next_obs": episodes.following(batch["obs"]),
            "next_state": episodes.following(batch["state"]),
            "actor_mask": episodes.decisions(batch),
        }
        return transitions, self._auxiliary.outputs(hidden, logits, known & batch["alive"] & batch["acting"])

    def _target_tau(self) -> float:
        """How far the target networks move towards the online ones before this update."""
        if self.updates == 0:
            return 1.0  # a copy, since the online weights may have come from another run
        return self._td.target_rate if self.updates % self._td.target_interval == 0 else 0.0

    def _step(self, update_kind: Hashable, batch: Tensors, values: StepValues) -> Tensors:
        lr_scale, tau, seed = values
        if self._setup.agents.inputs.normalise:
            self.update_obs_stats(batch)
        tf.cond(tau > 0, lambda: self._move_targets(tau), lambda: None)

        def step_on(share: slice, batch: Tensors) -> Tensors:
            batch, bonus_metrics = self._add_bonus({name: x[:, share] for name, x in batch.items()})
            return {**self.train_step(batch, lr_scale, seed, update_kind), **bonus_metrics}

        return replicas.run_on_each(step_on, self._with_network_noise(batch, seed))

    def _move_targets(self, tau: tf.Tensor) -> None:
        for online, target in self._target_pairs:
            target.assign(tau * online + (1 - tau) * target)

    def _with_network_noise(self, batch: Tensors, seed: tf.Tensor) -> Tensors:
        """An on-policy batch has the noise with which the network acted. For replay it is drawn afresh."""
        batch = dict(batch)
        for k, (name, shape) in enumerate(self._network.noise_shapes.items()):
            if name not in batch:
                own_seed = tf.random.fold_in(seed, k)
                batch[name] = tf.random.stateless_uniform([*dims(batch["first"]), *shape], own_seed, 1e-6, 1 - 1e-6)
        return batch


def td_optimiser(setup: Setup, td: TDConfig, networks: Mapping[str, Weights], regularised: bool = True) -> Optimiser:
    """The optimiser that `td` names, shared by all maps. Unless it is `regularised`, it neither clips nor decays."""
    kind = Adam if td.optimiser == "adam" else RMSprop
    regularisers = (td.max_grad_norm, td.weight_decay) if regularised else ()
    return setup.shared(("optimiser", *networks), lambda: kind(networks, *regularisers))


def td_metrics(q: tf.Tensor, error: tf.Tensor, moves: tf.Tensor) -> Tensors:
    return {"mean_q": masked_mean(q, moves), "td_error": masked_mean(tf.abs(error), moves)}
