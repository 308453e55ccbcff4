"""A sweep's `--device`, which replaces that of its file and may spread the runs over several GPUs."""

import contextlib
import dataclasses
import threading
from collections import Counter
from collections.abc import Iterator

from mappo_tf.core.device_names import gpu_numbers, names_gpu
from mappo_tf.core.errors import UserError
from mappo_tf.sweeps.jobs import Job


class DeviceSharing:
    """Gives each job the `device` or, if that lists GPUs, those of them that have the fewest runs under way."""

    def __init__(self, device: str | None) -> None:
        self._device = device
        self._runs = Counter(dict.fromkeys(gpu_numbers(device or ""), 0))
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def placed(self, job: Job) -> Iterator[Job]:
        """Yield the job with its device set. Its GPUs count as in use until the block ends."""
        with self._lock:
            gpus = sorted(self._runs, key=self._runs.__getitem__)[: job.config.learners]
            self._runs.update(gpus)
        device = f"gpu:{','.join(map(str, gpus))}" if gpus else self._device or job.config.device
        try:
            yield job._replace(config=dataclasses.replace(job.config, device=device))
        finally:
            with self._lock:
                self._runs.subtract(gpus)


def check_devices(jobs: list[Job], device: str | None, on_cluster: bool, reserved_gpus: float) -> None:
    """Refuse a device that a run could not be given. On a cluster, a run sees only the GPUs that it reserves."""
    for job in jobs:
        with DeviceSharing(device).placed(job) as placed:
            name = placed.config.device
        if on_cluster and gpu_numbers(name):
            raise UserError(f"The device is {name}, but a cluster hands out its GPUs itself. Use gpu, with --gpus.")
        if on_cluster and names_gpu(name) and not reserved_gpus:
            raise UserError("The device is gpu, and the runs reserve none in the cluster. Add --gpus 1, or a part.")
