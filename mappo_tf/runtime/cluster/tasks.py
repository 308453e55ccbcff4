"""Calling one function on many items, as Ray's tasks."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar
from unittest import mock

import ray

from mappo_tf.core.errors import RunError, UserError, last_line

Item = TypeVar("Item")
Result = TypeVar("Result")

POLL_SECONDS = 0.2


def run_tasks(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    at_once: int,
    cpus: int,
    gpus: float,
    should_stop: Callable[[], bool],
) -> Iterator[tuple[Item, Result | None]]:
    """Each item with its result, as they become ready. A task whose node is lost starts again on another.

    Stopping raises `KeyboardInterrupt` in the tasks under way, and waits for them. Their results are then None.
    """
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        raise UserError(f"No node of the cluster has {cpus} CPUs and {gpus:g} GPUs. Lower --cpus or --gpus.")

    def call(item: Item) -> Result:
        # Ray cancels a task by this signal, which a node ignores if a script started it in the background.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # Ray shows a task only the GPUs that it reserved, but all if it reserved none.
        with mock.patch.dict(os.environ, {} if gpus else {"CUDA_VISIBLE_DEVICES": ""}):
            return function(item)

    task: Any = ray.remote(num_cpus=cpus, num_gpus=gpus)(call)
    waiting = deque(items)
    pending: dict[Any, Item] = {}
    try:
        while (waiting or pending) and not should_stop():
            while waiting and len(pending) < at_once:
                item = waiting.popleft()
                pending[task.remote(item)] = item
            ready, _ = ray.wait(list(pending), timeout=POLL_SECONDS)
            for reference in ready:
                yield pending.pop(reference), _result(reference)
    finally:
        for reference in reversed(pending):  # queued tasks first, or they would start as the running ones end
            ray.cancel(reference)
        if pending:
            ray.wait(list(pending), num_returns=len(pending))
    for item in pending.values():
        yield item, None


def _result(reference: Any) -> Any:
    """The task's result, or None if Ray has given up restarting it."""
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, UserError):
            raise error.cause from None
        raise RunError(f"A task failed on the cluster: {last_line(error)}.") from None
    except ray.exceptions.RayError:
        return None
