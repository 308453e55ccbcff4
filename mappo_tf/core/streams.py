"""Explicit random streams. Nothing in the package draws from a global generator."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

# SplitMix64 (Steele, Lea and Flood, 2014): a counter and a hash, so that a stream's whole state is one integer.
INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def scramble(z: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, for uint64 arrays and, once compiled, for scalars."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def derive_seed(seed: int, *purpose: str | int) -> int:
    """A 64-bit seed for one purpose, unrelated to that of any other purpose or seed."""
    label = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), "little")


def small_seed(seed: int, *purpose: str | int) -> int:
    """Like `derive_seed`, but in 31 bits, which is all that some environments accept."""
    return derive_seed(seed, *purpose) % 2**31


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, *purpose))


def stream_states(seed: int, purpose: str, indices: Iterable[int]) -> np.ndarray:
    """The first state of each environment's stream, which depends on the seed and its own index alone."""
    return np.array([derive_seed(seed, purpose, index) for index in indices], np.uint64)


class Streams:
    """One stream for each environment, drawn from all at once."""

    def __init__(self, states: np.ndarray, indices: Sequence[int] | None = None) -> None:
        self.states = states
        self.indices = range(len(states)) if indices is None else indices
        """The environments' indices among all those of the run."""

    @classmethod
    def of(cls, seed: int, purpose: str, indices: Sequence[int]) -> Self:
        return cls(stream_states(seed, purpose, indices), indices)

    def fork(self, purpose: str) -> Self:
        """New streams, derived from the current states and `purpose`. Drawing from them does not advance these."""
        return type(self)(scramble(self.states ^ np.uint64(derive_seed(0, purpose))), self.indices)

    def uniform(self, *shape: int) -> np.ndarray:
        """Return `[B, *shape]` float32 strictly between 0 and 1."""
        counters = self.states[:, None] + INCREMENT * np.arange(1, math.prod(shape) + 1, dtype=np.uint64)
        self.states = counters[:, -1].copy()
        top_bits = (scramble(counters) >> np.uint64(41)).astype(np.float32)
        return ((top_bits + 0.5) * 2.0**-23).reshape(len(self.states), *shape)
