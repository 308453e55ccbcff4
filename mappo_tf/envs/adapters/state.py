"""Reading an environment's global state, whether it is an array, a dict or a tuple."""

import traceback
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box, Dict, Space, Tuple, flatdim

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.faults import Crash
from mappo_tf.envs.wrappers import layers

WITHOUT_STATE = "--env-state false"
_ALTERNATIVE = f"Or train with {WITHOUT_STATE}, which gives the critic the agents' observations instead."


class StateReader:
    """Calls an environment's method for its global state, and flattens the result by `space`.

    In a state that is a dict by agent, those of `agents` that are absent get zeros.
    """

    def __init__(self, method: Callable[[], Any], space: Space[Any], agents: Collection[Any] = ()) -> None:
        self.space = space
        self._method = method
        self._is_by_agent = isinstance(space, Dict) and all(key in agents for key in space)

    @classmethod
    def find(cls, env: Any, agents: Collection[Any] = (), names: Collection[str] = ("state",)) -> Self | None:
        """A reader for the first method of these `names`, or None if there is no state. `env` must have been reset."""
        method = _own_method(env, names)
        if method is None:
            return None
        try:
            value = method()
        except NotImplementedError:
            return None
        except (UserError, Crash, MemoryError):
            raise
        except Exception as error:
            raise _failure(error) from error
        if value is None:
            return None
        try:
            space = _declared_space(env, value) or _inferred_space(value, agents)
        except (TypeError, ValueError):
            warnings.warn(
                f"The environment's state is {value!r:.100}, which is not made of numbers, so the critic gets the "
                "agents' observations instead. Return an array, or a dict or tuple of arrays.",
                stacklevel=1,
            )
            return None
        return cls(method, space, agents) if flatdim(space) else None

    def read(self) -> np.ndarray:
        """`[flatdim(space)]` float32."""
        try:
            value = self._method()
        except (UserError, Crash, MemoryError):
            raise
        except Exception as error:
            raise _failure(error) from error
        try:
            if self._is_by_agent and isinstance(value, Mapping):
                return self._joined(value)
            return spaces.flat_observation(self.space, value, "The state")
        except UserError as error:
            raise UserError(f"{error} {_ALTERNATIVE}") from None

    def _joined(self, by_agent: Mapping[Any, Any]) -> np.ndarray:
        assert isinstance(self.space, Dict)
        for agent in by_agent:
            if agent not in self.space.spaces:
                raise UserError(f"The state has a part for {agent!r}, which it lacked at first. Declare a state_space.")
        rows = [
            spaces.flat_observation(part, by_agent[agent], f"The state of {agent}")
            if agent in by_agent
            else np.zeros(flatdim(part), np.float32)
            for agent, part in self.space.spaces.items()
        ]
        return np.concatenate(rows)


def _own_method(env: Any, names: Collection[str]) -> Callable[[], Any] | None:
    """The outermost method of one of these names that the environment or a wrapper defines.

    An attribute of that name that holds data is skipped. So are PettingZoo's own methods: they only pass the call on,
    to a stub that raises the wrong error if the environment has no metadata.
    """
    for name in names:
        for layer in (*layers(env), getattr(env, "unwrapped", env)):
            method = getattr(layer, name, None)
            if callable(method) and not (getattr(method, "__module__", None) or "").startswith("pettingzoo.utils"):
                return method
    return None


def _declared_space(env: Any, value: Any) -> Space[Any] | None:
    """The environment's `state_space`, if `value` fits it. Wrappers often change the state and leave its space."""
    for layer in layers(env):
        try:
            space = spaces.observation_space(getattr(layer, "state_space", None), "The state space")
            if isinstance(space, Dict):
                fits = set(value) <= set(space)
            else:
                fits = isinstance(space, Tuple) or (np.shape(value) == space.shape and np.size(value) == flatdim(space))
            if not fits:
                continue
            spaces.flat_observation(space, value, "The state")
        except (UserError, NotImplementedError, TypeError, ValueError):
            continue
        return space
    return None


def _inferred_space(value: Any, agents: Collection[Any] = ()) -> Space[Any]:
    """The space that `value` suggests. Raises a `TypeError` or `ValueError` if it holds anything but numbers."""
    if isinstance(value, Mapping):
        parts = {key: _inferred_space(item) for key, item in value.items()}
        first = next(iter(parts.values()), None)
        if first is not None and all(key in agents and part == first for key, part in parts.items()):
            parts = dict.fromkeys(agents, first)  # room for those that join later
        return Dict(list(parts.items()))
    if isinstance(value, tuple | list) and not _is_one_array(value):
        return Tuple([_inferred_space(item) for item in value])
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" and (array.dtype != object or np.isnan(array.astype(np.float32)).any()):
        raise TypeError
    if array.dtype == np.uint8:
        return Box(0, 255, array.shape, np.uint8)
    return Box(-np.inf, np.inf, array.shape, np.float32)


def _is_one_array(items: Sequence[Any]) -> bool:
    """Whether they are the numbers or the rows of one array. A tuple of arrays is taken for parts that differ."""
    try:
        array = np.asarray(items, np.float32)
    except (TypeError, ValueError):
        return False
    return isinstance(items, list) or array.ndim == 1


def _failure(error: Exception) -> UserError:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return UserError(
        f"Reading the environment's state raised {error!r:.200} at {place.filename}:{place.lineno}. "
        f"Have it give a state at every step, also when agents have left. {_ALTERNATIVE}"
    )
