"""Every setting that holds for a whole process: TensorFlow's devices and threads, BLAS and malloc.

A library call uses `using_device`, which afterwards undoes all that can be undone. A process that is ours alone, such
as one of Ray's workers, may use `choose_device` and keep the settings.
"""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import threadpoolctl

from mappo_tf.config.cluster import RayConfig
from mappo_tf.core.device_names import gpu_numbers, proper_device
from mappo_tf.core.errors import UserError
from mappo_tf.core.machine import available_cores
from mappo_tf.core.quiet_import import load_tensorflow
from mappo_tf.runtime.gpus import choose_gpus, describe_gpus, explaining_full_gpu, keep_only, share_gpus

_MALLOC_OPTIONS = {"mmap_threshold": (-3, 32), "trim_threshold": (-1, 512), "top_pad": (-2, 64)}
"""For each of glibc's options, its number in `mallopt` and our value in MiB."""


class DeviceSettings(Protocol):
    """The settings that say where TensorFlow runs."""

    @property
    def device(self) -> str: ...

    @property
    def threads(self) -> int | None: ...

    @property
    def xla(self) -> bool | None: ...

    @property
    def deterministic(self) -> bool: ...

    @property
    def learners(self) -> int: ...

    @property
    def ray(self) -> RayConfig: ...


@dataclass(frozen=True)
class Device:
    """Where the networks run."""

    names: tuple[str, ...]
    """TensorFlow's device names, such as `/GPU:0`. There is one for each learner that shares an update."""
    xla: bool
    description: str

    @property
    def is_gpu(self) -> bool:
        return "GPU" in self.names[0]

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        """Variables that are made within this are placed on the device, or mirrored on all of them."""
        tf = load_tensorflow()
        if len(self.names) == 1:
            return tf.device(self.names[0])
        reduction = None if self.is_gpu else tf.distribute.ReductionToOneDevice()
        return tf.distribute.MirroredStrategy(list(self.names), reduction).scope()

    def explaining_faults(self) -> contextlib.AbstractContextManager[Any]:
        return explaining_full_gpu() if self.is_gpu else contextlib.nullcontext()


@contextlib.contextmanager
def using_device(settings: DeviceSettings) -> Iterator[Device]:
    """Set the process up and enter the device's scope. Afterwards BLAS's threads and op determinism are as before."""
    with contextlib.ExitStack() as undo:
        device = _set_up(settings, undo)
        with device.explaining_faults(), device.scope():
            yield device


def choose_device(settings: DeviceSettings) -> Device:
    """Set the process up for good."""
    return _set_up(settings, undo=contextlib.ExitStack())


def device_for_acting(name: str | None) -> Device:
    """Choose a device, and leave threads and memory alone. Without a `name` it is the CPU, and no GPU is hidden."""
    if name is None:
        share_gpus()
        return _CPU
    name = proper_device(name)
    if len(gpu_numbers(name)) > 1:
        raise UserError(f"The device is {name}, and a policy plays on one GPU. Choose one.")
    numbers, xla = choose_gpus(name, 1, xla=None)
    names = keep_only(numbers)
    return Device(tuple(names), xla, describe_gpus(numbers)) if numbers else _CPU


def hide_gpus() -> None:
    """Keep this process and its children off the GPUs, for good. Call it before TensorFlow is loaded."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


_CPU = Device(("/CPU:0",), xla=False, description="CPU")


def _set_up(settings: DeviceSettings, undo: contextlib.ExitStack) -> Device:
    """Where TensorFlow is already running, its threads, its devices and their memory stay as they are."""
    tf = load_tensorflow()
    learns_here = not settings.ray.learners
    replicas = settings.learners if learns_here else 1
    numbers, xla = choose_gpus(settings.device if learns_here else "cpu", replicas, settings.xla)
    cores = settings.threads or available_cores()

    with contextlib.suppress(RuntimeError):
        # The actor and the critic train side by side, each on half the cores.
        tf.config.threading.set_inter_op_parallelism_threads(min(cores, 2 * replicas))
        tf.config.threading.set_intra_op_parallelism_threads(max(cores // (2 * replicas), 1))
    _keep_freed_memory()
    _limit_blas(undo)
    names = keep_only(numbers)
    if not numbers:
        names = _split_cpu(replicas)
    elif len(numbers) < replicas:
        names = _logical_gpus(replicas)
    if settings.deterministic:
        _make_ops_deterministic(undo)

    parts = [describe_gpus(numbers) if numbers else f"CPU ({cores} {'core' if cores == 1 else 'cores'})"]
    if xla:
        parts.append("XLA" if replicas == 1 else "XLA for acting only")
    if settings.deterministic:
        parts.append("deterministic operations")
    if replicas > 1:
        parts.append(f"{replicas} learners")
    return Device(tuple(names), xla, ", ".join(parts))


def _keep_freed_memory() -> None:
    """Have glibc reuse large blocks. It would hand each back to the system, and fault in its pages again.

    glibc cannot report the earlier values, so this is never undone. It is left out if the user has set any of them.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    for name in _MALLOC_OPTIONS:
        if f"MALLOC_{name.upper()}_" in os.environ or f"glibc.malloc.{name}=" in tunables:
            return
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # another C library
            for option, mebibytes in _MALLOC_OPTIONS.values():
                ctypes.CDLL(None).mallopt(option, mebibytes * 2**20)


def _limit_blas(undo: contextlib.ExitStack) -> None:
    """Keep BLAS to one thread. More would compete with ours, and could change the initial weights that it computes."""
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    undo.callback(blas.limit(limits=1).restore_original_limits)


def _make_ops_deterministic(undo: contextlib.ExitStack) -> None:
    """TensorFlow's public interface can switch this on, but can neither read it nor switch it off."""
    from tensorflow.python.framework import config

    if not config.is_op_determinism_enabled():
        load_tensorflow().config.experimental.enable_op_determinism()
        undo.callback(config.disable_op_determinism)


def _logical_gpus(count: int) -> list[str]:
    """There are fewer GPUs than learners, which will do if the user has split them into logical devices."""
    found = len(load_tensorflow().config.list_logical_devices("GPU"))
    if found < count:
        raise UserError(
            f"{count} learners need a GPU each, and TensorFlow finds {found}. Lower learners, or use --device cpu."
        )
    return [f"/GPU:{index}" for index in range(count)]


def _split_cpu(count: int) -> list[str]:
    """Split the CPU into `count` logical devices, and return their names."""
    config = load_tensorflow().config
    if count > 1:
        with contextlib.suppress(RuntimeError):
            parts = [config.LogicalDeviceConfiguration()] * count
            config.set_logical_device_configuration(config.list_physical_devices("CPU")[0], parts)
        if len(config.list_logical_devices("CPU")) < count:
            raise UserError("TensorFlow is already running, and cannot split the CPU for learners. Use a new process.")
    return [f"/CPU:{index}" for index in range(count)]
