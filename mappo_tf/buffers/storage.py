"""How a buffer of episodes stores a step, and so how much memory it takes.

An episode of T steps is T + 1 rows. The last holds only the final observation.
"""

import math
from collections.abc import Mapping

import numpy as np

from mappo_tf.buffers.pixels import CompactObservations
from mappo_tf.buffers.ring import Column
from mappo_tf.buffers.rollout import Arrays, Rollout
from mappo_tf.core.errors import RunError
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec, Observation

OUTCOME = ("action", "reward", "terminated", "truncated", "team_terminated")
"""The columns that follow from acting. The others are known before the agents act."""


class StorageSpec:
    """The columns of a stored step, each in its most compact type, and the conversion to and from them."""

    def __init__(
        self,
        spec: EnvSpec,
        *,
        with_state: bool = True,
        half_precision: bool = False,
        with_pictures: bool = True,
        extras: Mapping[str, tuple[int, ...]] | None = None,
    ) -> None:
        """`extras` has the shape of each of the actor's float extras that is to be stored too.

        If `with_pictures` is true, a field that has uint8 pictures is stored as compact rows.
        """
        self._spec = spec
        fields = CompactObservations(spec).fields if with_pictures else {}
        stored = ("obs", "state") if with_state else ("obs",)
        self._compact = {name: fields[name] for name in stored if name in fields}
        self._extras = dict(extras or {})
        self.no_outcome = dict.fromkeys(OUTCOME, 0.0) | dict.fromkeys(self._extras, 0.5)
        """What a row holds where no step was taken. An extra may be a probability or noise, so it is inside (0, 1)."""
        n = spec.n_agents
        real = np.float16 if half_precision else np.float32
        most_options = max(size for space in spec.action_spaces for size in spaces.choices(space) or [0])
        action = np.min_scalar_type(most_options - 1) if spec.action_dtype is np.int32 else np.float32
        columns = {
            "obs": ((n, spec.obs_size), real),
            "state": ((spec.state_size if with_state else 0,), real),
            "action_mask": ((n, math.ceil(spec.mask_size / 8)), np.uint8),
            "alive": ((n,), bool),
            "acting": ((n,), bool),
            "action": ((n, *spec.action_shape), action),
            "reward": ((n,), np.float32),
            "terminated": ((n,), bool),
            "truncated": ((n,), bool),
            "team_terminated": ((), bool),
            **{name: (shape, np.float32) for name, shape in self._extras.items()},
        }
        for name, rows in self._compact.items():
            columns[name] = ((*columns[name][0][:-1], rows.width), np.uint8)
        self.columns = {name: Column(shape, np.dtype(dtype)) for name, (shape, dtype) in columns.items()}
        self.row_bytes = sum(column.nbytes for column in self.columns.values())

    def steps(self, rollout: Rollout) -> Arrays:
        """`[T, B, ...]` rows. Each agent's `terminated` and `truncated` include the episode's."""
        terminated, truncated = rollout.ends_by_agent
        return self.observation_rows(rollout.observation.take(slice(-1))) | {
            "action": rollout.action.astype(self.columns["action"].dtype),
            "reward": rollout.reward,
            "terminated": terminated,
            "truncated": truncated & ~terminated,
            "team_terminated": rollout.terminated,
            **{name: rollout.extras[name] for name in self._extras},
        }

    def observation_rows(self, observation: Observation) -> Arrays:
        """Rows that hold only an observation."""
        rows = observation.alive.shape[:-1]
        return {
            "obs": self._encode("obs", observation.obs),
            "state": self._encode("state", observation.state),
            "action_mask": np.packbits(observation.action_mask, axis=-1),
            "alive": observation.alive,
            "acting": observation.acting,
            **{
                name: np.full((*rows, *self.columns[name].shape), blank, self.columns[name].dtype)
                for name, blank in self.no_outcome.items()
            },
        }

    def decode(self, rows: Arrays) -> Arrays:
        """Convert stored rows back to the types of an `Observation` and a `Step`."""
        return rows | {
            "obs": self._decode("obs", rows["obs"]),
            "state": self._decode("state", rows["state"]),
            "action_mask": np.unpackbits(rows["action_mask"], axis=-1, count=self._spec.mask_size).view(bool),
            "action": rows["action"].astype(self._spec.action_dtype),
        }

    def _decode(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self._compact[name].expand(rows) if name in self._compact else rows.astype(np.float32, copy=False)

    def _encode(self, name: str, values: np.ndarray) -> np.ndarray:
        if name in self._compact:
            return self._compact[name].compact(values)
        column = self.columns[name]
        try:
            with np.errstate(over="raise"):
                return values[..., : column.shape[-1]].astype(column.dtype, copy=False)
        except FloatingPointError:
            raise RunError(
                f"The environment's {name} holds {np.abs(values).max():g}, and half precision ends at 65,504. "
                "Scale it down, or start a new run without replay.half_precision."
            ) from None
