"""A private copy of the global random generators, for an environment that draws from them."""

import random
from typing import Self

import numpy as np
from numpy.random import mtrand


class GlobalRandom:
    """Within `with`, the functions of `random` and `np.random` draw from this object's streams.

    Many environments use those functions. If they shared the global streams, their episodes would depend on each other,
    on evaluation, and on the user's script.
    """

    def __init__(self) -> None:
        self._numpy: np.random.BitGenerator = np.random.MT19937(0)
        self._python = random.getstate()
        self._seed: int | None = None

    def seeded(self, seed: int) -> Self:
        """Seed the streams at the start of the next `with` block."""
        self._seed = seed
        return self

    def __enter__(self) -> None:
        self._swap()
        if self._seed is not None:
            random.seed(self._seed)
            np.random.seed(self._seed)
            self._seed = None

    def __exit__(self, *error: object) -> None:
        self._swap()

    def _swap(self) -> None:
        numpy = mtrand.get_bit_generator()
        python = random.getstate()
        mtrand.set_bit_generator(self._numpy)
        random.setstate(self._python)
        self._numpy = numpy
        self._python = python
