"""A trained team, loaded from its run folder."""

import os

import numpy as np
from gymnasium.spaces import flatdim
from numpy.typing import ArrayLike

from mappo_tf.algorithms.base import Actor
from mappo_tf.core.errors import UserError
from mappo_tf.core.state import unnest
from mappo_tf.runs.folder import RunFolder, SavedRun
from mappo_tf.runtime import factory
from mappo_tf.runtime.devices import Device, share_gpus

CPU = Device("/CPU:0", xla=False, description="CPU")


def restore_actor(run: SavedRun) -> Actor:
    algorithm = factory.make_algorithm(run.config, factory.env_spec(run.config))
    algorithm.weights.set_state(unnest("weights", run.checkpoint))
    return algorithm.actor


class Policy:
    """Plays greedily for one team, on the CPU, and keeps the team's memory between steps."""

    def __init__(self, run: SavedRun) -> None:
        spec = factory.env_spec(run.config)
        self._obs_shape = (spec.n_agents, flatdim(spec.observation_spaces[0]))
        self._mask_shape = (spec.n_agents, flatdim(spec.action_spaces[0]))
        share_gpus()
        with CPU.scope():
            self._actor = restore_actor(run)
        self._memory = self._actor.initial_memory(1)
        self.reset()

    def reset(self) -> None:
        """Forget the episode. Call this before each new one."""
        self._first = np.ones(1, bool)

    def act(self, obs: ArrayLike, action_mask: ArrayLike | None = None) -> np.ndarray:
        """From `[N, O]` observations and an `[N, A]` mask (by default, everything is legal) to `[N]` actions."""
        obs = _checked("obs", obs, self._obs_shape)
        mask = _checked(
            "action_mask", np.ones(self._mask_shape) if action_mask is None else action_mask, self._mask_shape
        )
        if not mask.any(axis=1).all():
            raise UserError(f"Agent {mask.any(axis=1).argmin()} has no legal action. Allow a dead agent its no-op.")
        with CPU.scope():
            action, self._memory, _ = self._actor.exploit(obs[None], mask[None] != 0, self._first, self._memory)
        self._first = np.zeros(1, bool)
        return action[0]


def load_policy(run: str | os.PathLike[str], checkpoint: str | int = "best") -> Policy:
    """Load the checkpoint `best`, `last`, or at a given step. Nothing is needed but the run's folder."""
    return Policy(RunFolder.existing(run).read(checkpoint))


def _checked(name: str, values: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    try:
        array = np.asarray(values, np.float32)
    except (TypeError, ValueError):
        raise UserError(f"{name} must be numbers of shape {shape}: one row for each agent.") from None
    if array.shape != shape:
        raise UserError(
            f"{name} must have shape {shape}, one row for each agent, not {array.shape}. "
            "Use the map and the smac settings in the run's config.yaml."
        )
    if not np.isfinite(array).all():
        raise UserError(f"{name} holds NaN or infinity. Give finite numbers.")
    return array
