"""Gymnasium's spaces as the trainer needs them: which ones it takes, as flat rows, and as plain values to store."""

import itertools
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple, flatdim

from mappo_tf.core.errors import UserError

_BOUNDLESS = 1e30
"""Some spaces give the largest float where they mean infinity."""


def observation_space(space: Any, subject: str) -> Space[Any]:
    """The Gymnasium form of a space, which may be the old `gym`'s, or a `UserError` if it has no fixed size."""
    kinds = {cls.__name__ for cls in type(space).__mro__}
    if "Box" in kinds:
        return space if isinstance(space, Box) else Box(space.low, space.high, dtype=space.dtype)
    if "Discrete" in kinds:
        return space if type(space) is Discrete else Discrete(int(space.n), start=int(getattr(space, "start", 0)))
    if "MultiDiscrete" in kinds and hasattr(space, "nvec"):
        return MultiDiscrete(space.nvec, space.dtype, start=getattr(space, "start", None))
    if "MultiDiscrete" in kinds:  # the particle environments' class of that name has bounds instead
        return MultiDiscrete(space.high - space.low + 1, start=space.low)
    if isinstance(space, list) and space and isinstance(space[0], int):
        return vector(space[0])  # the MAPPO paper's code gives a size, then its parts
    if "MultiBinary" in kinds:
        return MultiBinary(space.shape)
    if "Tuple" in kinds:
        return Tuple([observation_space(part, _part(subject, i)) for i, part in enumerate(space.spaces)])
    if "Dict" in kinds or isinstance(space, Mapping):
        return Dict([(key, observation_space(part, _part(subject, key))) for key, part in _by_key(space).items()])
    raise UserError(
        f"{subject} is {repr(space)[:100]}, which is not supported. "
        "Use Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of these. "
        "A wrapper can drop a part that is not needed, as gymnasium.wrappers.FilterObservation does."
    )


def action_space(space: Any, subject: str) -> Space[Any]:
    """As `observation_space`, but it also refuses the spaces for which there is no policy head."""
    space = observation_space(space, subject)
    for leaf in _leaves(space):
        if isinstance(leaf, Box) and not np.issubdtype(leaf.dtype or float, np.floating):
            raise UserError(f"{subject} has a Box of {leaf.dtype}. Use MultiDiscrete for whole numbers, or floats.")
    if not flatdim(space):
        raise UserError(f"{subject} is empty. Give an agent that has nothing to choose Discrete(1).")
    return space


def vector(size: int) -> Box:
    """The space of `size` unbounded numbers."""
    return Box(-np.inf, np.inf, (size,), np.float32)


def choices(space: Space[Any]) -> list[int]:
    """How many options each discrete part of an action has; empty for a continuous one."""
    if isinstance(space, Discrete):
        return [int(space.n)]
    if isinstance(space, MultiDiscrete):
        return space.nvec.ravel().tolist()
    if isinstance(space, Dict | Tuple):
        return [size for leaf in _leaves(space) for size in choices(leaf)]
    return [2] * flatdim(space) if isinstance(space, MultiBinary) else []


def continuous(space: Space[Any]) -> Box | None:
    """All the continuous dimensions of an action as one box, or None if it has none."""
    if isinstance(space, Box | Discrete):
        return space if isinstance(space, Box) else None
    boxes = [leaf for leaf in _leaves(space) if isinstance(leaf, Box)]
    if not boxes:
        return None
    low = np.concatenate([box.low.ravel() for box in boxes], dtype=np.float64)
    high = np.concatenate([box.high.ravel() for box in boxes], dtype=np.float64)
    return Box(low, high, dtype=np.float64)


def action_parts(space: Space[Any]) -> int:
    """How many numbers make up an action: an index for each discrete part, and after them the continuous values."""
    return len(choices(space)) + _dimensions(space)


def mask_size(space: Space[Any]) -> int:
    """One column for each option of each discrete part, and after them one for each continuous dimension."""
    return sum(choices(space)) + _dimensions(space)


def first_options(space: Space[Any]) -> list[int]:
    """The value of the first option of each discrete part, which need not be 0."""
    starts = [np.broadcast_to(np.ravel(getattr(leaf, "start", 0)), len(choices(leaf))) for leaf in _leaves(space)]
    return np.concatenate(starts).tolist()


def is_bounded(space: Box) -> bool:
    return bool((np.abs(np.stack([space.low, space.high]).astype(float)) < _BOUNDLESS).all())


def centre_and_reach(space: Box) -> tuple[np.ndarray, np.ndarray]:
    """The middle and half the width of each dimension.

    A dimension that is unbounded or has no width gets the point nearest to 0 as its middle, and a half-width of 1.
    """
    low, high = (np.clip(bound.ravel().astype(float), -_BOUNDLESS, _BOUNDLESS) for bound in (space.low, space.high))
    bounded = (low > -_BOUNDLESS) & (high < _BOUNDLESS) & (low < high)
    centre = np.where(bounded, (low + high) / 2, np.clip(0, low, high))
    reach = np.where(bounded, (high - low) / 2, 1)
    return centre.astype(np.float32), reach.astype(np.float32)


def flat_observation(space: Space[Any], value: Any, subject: str) -> np.ndarray:
    """A new `[flatdim(space)]` float32 row, laid out as Gymnasium's `flatten` does, with discrete parts one-hot.

    `flatten` is not used since it checks nothing: it accepts a transposed array, and a negative option.
    """
    try:
        if isinstance(space, Box | MultiBinary):
            return _flat_array(space.shape, value, subject)
        if isinstance(space, Discrete | MultiDiscrete):
            return _one_hots(space, value)
        if isinstance(space, Dict):
            parts: list[tuple[Any, Any, Any]] = [(key, part, value[key]) for key, part in space.spaces.items()]
        else:
            assert isinstance(space, Tuple)
            parts = list(zip(range(len(space)), space.spaces, value, strict=True))
    except UserError:
        raise
    except (TypeError, ValueError, KeyError, IndexError):
        raise UserError(f"{subject} {_shown(value)}, which does not fit {space!r:.200}. Make the two agree.") from None
    rows = [flat_observation(part, item, _part(subject, key)) for key, part, item in parts]
    return np.concatenate(rows) if rows else np.zeros(0, np.float32)


def flat_mask(space: Space[Any], value: Any, subject: str) -> np.ndarray:
    """`[sum(choices(space))]` bool, from one array, or from one for each discrete part, nested as the action is."""
    sizes = choices(space)
    if not sizes:
        raise UserError(f"{subject} is given for continuous actions, which cannot be masked. Leave it out.")
    try:
        mask = _joined_masks(space, value) != 0
    except (TypeError, ValueError):
        mask = np.zeros(0, bool)
    if mask.size != sum(sizes):
        raise UserError(
            f"{subject} must have {sum(sizes)} entries for {space}, not {mask.size}. Give a 0 or 1 for each."
        )
    return mask


def allows_an_action(space: Space[Any], mask: np.ndarray) -> bool:
    """Whether the mask leaves every part of the action a legal option."""
    sizes = choices(space)
    if len(sizes) < 2:
        return bool(mask.any())
    starts = np.cumsum([0, *sizes[:-1]])
    return bool(np.logical_or.reduceat(mask, starts).all())


def native_action(space: Space[Any], row: np.ndarray) -> Any:
    """An agent's row of a joint action (see `EnvSpec.action_shape`), as an element of its own space, in its dtype."""
    if isinstance(space, Discrete):
        option = int(row.flat[0]) + int(space.start)
        return option if space.dtype == np.int64 else np.dtype(space.dtype).type(option)
    if isinstance(space, Dict | Tuple):
        return _nested_action(space, indices=iter(row), values=iter(row[len(choices(space)) :]))
    values = row[: action_parts(space)].reshape(space.shape or ()).astype(space.dtype)
    if isinstance(space, Box):
        return np.clip(values, space.low, space.high, out=values)  # float32 may round a float64 bound outward
    return values + space.start if isinstance(space, MultiDiscrete) else values


def describe(space: Space[Any], bounds: bool, dtypes: bool = False) -> dict[str, Any]:
    """The space as plain values for JSON. `bounds` keeps a box's limits, as text since JSON has no infinity.

    Only actions need limits, and those of a picture would be large. Without them, a box's dtype is kept if it is uint8.
    `dtypes` keeps any unusual dtype of a discrete part, which matters to the environment and not to a network.
    """
    if isinstance(space, Box):
        box: dict[str, Any] = {"kind": "box", "shape": list(space.shape)}
        if bounds:
            box["low"] = [repr(x) for x in space.low.ravel().tolist()]
            box["high"] = [repr(x) for x in space.high.ravel().tolist()]
        if bounds or space.dtype == np.uint8:
            box["dtype"] = str(space.dtype)
        return box
    dtype = {"dtype": str(space.dtype)} if dtypes and space.dtype != np.int64 else {}
    if isinstance(space, Discrete):
        return {"kind": "discrete", "n": int(space.n), "start": int(space.start), **dtype}
    if isinstance(space, MultiDiscrete):
        return {"kind": "multi_discrete", "n": space.nvec.tolist(), "start": space.start.tolist(), **dtype}
    if isinstance(space, MultiBinary):
        return {"kind": "multi_binary", "shape": list(space.shape)}
    if isinstance(space, Tuple):
        return {"kind": "tuple", "parts": [describe(part, bounds, dtypes) for part in space.spaces]}
    assert isinstance(space, Dict)
    parts = {key if isinstance(key, int) else str(key): part for key, part in space.spaces.items()}
    return {"kind": "dict", "parts": [[key, describe(part, bounds, dtypes)] for key, part in parts.items()]}


def rebuild(values: Mapping[str, Any]) -> Space[Any]:
    """The inverse of `describe`."""
    match values["kind"]:
        case "box" if "low" in values:
            low = np.array(values["low"], values["dtype"]).reshape(values["shape"])
            high = np.array(values["high"], values["dtype"]).reshape(values["shape"])
            return Box(low, high, dtype=values["dtype"])
        case "box" if values.get("dtype") == "uint8":
            return Box(0, 255, tuple(values["shape"]), np.uint8)
        case "box":
            return Box(-np.inf, np.inf, tuple(values["shape"]), np.float32)
        case "discrete" if "dtype" in values:
            return Discrete(values["n"], start=values["start"], dtype=values["dtype"])
        case "discrete":
            return Discrete(values["n"], start=values["start"])
        case "multi_discrete":
            return MultiDiscrete(values["n"], values.get("dtype", np.int64), start=values["start"])
        case "multi_binary":
            return MultiBinary(values["shape"])
        case "tuple":
            return Tuple([rebuild(part) for part in values["parts"]])
    return Dict([(key, rebuild(part)) for key, part in values["parts"]])


def looks_like(space: Space[Any], trained: Space[Any]) -> bool:
    """Whether a network that was trained on observations from `trained` can read those from `space`.

    Bytes may stand in for other numbers, but not the reverse: a network that was given bytes may scale them.
    """
    if isinstance(space, Box) and isinstance(trained, Box):
        return space.shape == trained.shape and (space.dtype == np.uint8 or trained.dtype != np.uint8)
    if isinstance(space, Tuple) and isinstance(trained, Tuple):
        return len(space) == len(trained) and all(map(looks_like, space.spaces, trained.spaces))
    if isinstance(space, Dict) and isinstance(trained, Dict):
        same_keys = list(map(str, space)) == list(map(str, trained))
        return same_keys and all(map(looks_like, space.values(), trained.values()))
    return describe(space, bounds=False) == describe(trained, bounds=False)


def _leaves(space: Space[Any]) -> list[Space[Any]]:
    """The spaces within a `Dict` or `Tuple`, at any depth and in order, or else the space itself."""
    if not isinstance(space, Dict | Tuple):
        return [space]
    parts = space.values() if isinstance(space, Dict) else space.spaces
    return [leaf for part in parts for leaf in _leaves(part)]


def _dimensions(space: Space[Any]) -> int:
    return sum(leaf.low.size for leaf in _leaves(space) if isinstance(leaf, Box))


def _nested_action(space: Space[Any], indices: Iterator[Any], values: Iterator[Any]) -> Any:
    """Each discrete part takes the next of `indices`, and each box the next of `values`."""
    if isinstance(space, Dict):
        return {key: _nested_action(part, indices, values) for key, part in space.spaces.items()}
    if isinstance(space, Tuple):
        return tuple(_nested_action(part, indices, values) for part in space.spaces)
    numbers = itertools.islice(values if isinstance(space, Box) else indices, action_parts(space))
    return native_action(space, np.array(list(numbers)))


def _joined_masks(space: Space[Any], value: Any) -> np.ndarray:
    """A part whose mask is None or left out has every option legal, as in Gymnasium's `sample`."""
    if value is None or isinstance(space, Box):
        return np.ones(sum(choices(space)), np.float32)
    if isinstance(value, np.ndarray) or isinstance(space, Discrete):
        return np.asarray(value, np.float32).ravel()
    if isinstance(space, Dict) and isinstance(value, Mapping):
        if not set(value) <= set(space):
            raise ValueError
        return np.concatenate([_joined_masks(part, value.get(key)) for key, part in space.spaces.items()])
    if isinstance(space, Tuple) and len(value) == len(space) and not all(map(np.isscalar, value)):
        return np.concatenate([_joined_masks(part, item) for part, item in zip(space.spaces, value, strict=True)])
    return np.hstack(value).astype(np.float32).ravel()


def _flat_array(shape: tuple[int, ...], value: Any, subject: str) -> np.ndarray:
    array = np.asarray(value).astype(np.float32)
    if array.shape != shape:
        given, declared = ([n for n in axes if n != 1] for axes in (array.shape, shape))
        if array.size != math.prod(shape) or (given != declared and len(given) > 1 and len(declared) > 1):
            raise ValueError
        if given != declared:  # one of the two is flat, so there is no doubt about the order
            warnings.warn(f"{subject} has shape {array.shape}, not {shape}. It is read row by row.", stacklevel=1)
    if not np.isfinite(array).all():
        raise UserError(f"{subject} holds NaN or infinity. Give finite numbers.")
    return array.ravel()


def _one_hots(space: Discrete | MultiDiscrete, value: Any) -> np.ndarray:
    sizes = choices(space)
    row = np.zeros(sum(sizes), np.float32)
    offset = 0
    options, starts = np.asarray(value).ravel().tolist(), space.start.ravel().tolist()
    for option, start, size in zip(options, starts, sizes, strict=True):
        if not start <= option < start + size or option != int(option):
            raise ValueError
        row[offset + int(option) - start] = 1
        offset += size
    return row


def _by_key(space: Any) -> Mapping[Any, Any]:
    """The parts of a `Dict` space, or of a plain dict of spaces."""
    return getattr(space, "spaces", space)


def _part(subject: str, key: Any) -> str:
    return f"{subject}[{key!r}]"


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"has the keys {list(value)!r:.100}"
    return f"has shape {value.shape}" if isinstance(value, np.ndarray) and value.ndim else f"is {value!r:.100}"
