"""Spreading a batch of battles over cores. Battles share nothing, so the results do not depend on how it is split."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

MIN_SHARE = 200e-6
"""Seconds of work below which waking another thread costs more than it saves."""


class Threads:
    """Runs a compiled kernel over a batch on up to `count` threads, of which the caller's is one."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._pool = ThreadPoolExecutor(count - 1, thread_name_prefix="battle") if count > 1 else None
        self._seconds: dict[Callable[..., None], float] = {}
        """How long each kernel's last call would have taken on one thread."""

    def run(self, kernel: Callable[..., None], batched: tuple[np.ndarray, ...], shared: tuple[Any, ...]) -> None:
        """Call `kernel(*batched, *shared)` on as many slices of the batch as its last call showed to be worthwhile."""
        if self._pool is None:
            kernel(*batched, *shared)
            return
        size = len(batched[0])
        worthwhile = int(self._seconds.get(kernel, 0) / MIN_SHARE)
        parts = max(1, min(self._count, size, worthwhile))
        ends = [size * part // parts for part in range(parts + 1)]
        slices = [[array[start:end] for array in batched] for start, end in itertools.pairwise(ends)]
        futures = [self._pool.submit(kernel, *arrays, *shared) for arrays in slices[1:]]
        began = time.perf_counter()
        kernel(*slices[0], *shared)
        self._seconds[kernel] = (time.perf_counter() - began) * parts
        for future in futures:
            future.result()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()
