"""Collecting the next rollout while the learner updates on this one."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.buffers.maps import AnyRollout, rollout_from_state
from mappo_tf.core.quiet_import import load_tensorflow
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.runtime.collector import RolloutSource


class OverlappingCollector:
    """Keeps one rollout ahead of the learner, as Ray's workers do with a lag of 1.

    `collector` acts with `acting`, a second copy of the algorithm, which takes the `learning` one's weights before each
    rollout. Its thread works only within `collecting_ahead`, so callbacks and checkpoints find the environments at
    rest. Without `has_thread` the rollouts are the same, and are collected after the update.
    """

    def __init__(self, collector: RolloutSource, acting: Algorithm, learning: Algorithm, has_thread: bool) -> None:
        self._collector = collector
        self._acting = acting
        self._learning = learning
        self._has_thread = has_thread
        self._device = load_tensorflow().identity(0.0).device
        self._ahead: AnyRollout | None = None
        self._latest_lag = 0
        self.dropped = 0

    def collect(self, length: int, clock: Clock) -> AnyRollout:
        rollout, self._ahead = self._ahead, None
        self._latest_lag = int(rollout is not None)
        if rollout is None:
            self._take_weights()
            rollout = self._collector.collect(length, clock)
        self.dropped += int(rollout.aborted.sum())
        return rollout

    @contextlib.contextmanager
    def collecting_ahead(self, length: int, clock: Clock) -> Iterator[None]:
        self._take_weights()
        if not self._has_thread:
            yield
            self._ahead = self._collector.collect(length, clock)
            return
        with ThreadPoolExecutor(1, thread_name_prefix="collector") as thread:
            ahead = thread.submit(self._collect_on_device, length, clock)
            yield
            self._ahead = ahead.result()

    def restart(self, seed: int) -> None:
        self._ahead = None
        self._collector.restart(seed)

    def metrics(self) -> dict[str, float]:
        return {"policy_lag": self._latest_lag}

    def get_state(self) -> State:
        return self._collector.get_state() | (nest("ahead", self._ahead.as_state()) if self._ahead else {})

    def set_state(self, state: State) -> None:
        self._collector.set_state(state)
        ahead = unnest("ahead", state)
        self._ahead = rollout_from_state(ahead) if ahead else None

    def _collect_on_device(self, length: int, clock: Clock) -> AnyRollout:
        """TensorFlow's device scope is per thread, so the collecting thread enters it again."""
        with load_tensorflow().device(self._device):
            return self._collector.collect(length, clock)

    def _take_weights(self) -> None:
        self._acting.weights.set_state(self._learning.weights.get_state())
        self._acting.briefing.set_state(self._learning.briefing.get_state())
