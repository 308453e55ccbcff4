"""Choosing the GPUs that a process uses, hiding the others, and explaining a GPU whose memory runs out."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mappo_tf.core.device_names import gpu_numbers
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.core.gpu_trial import fault_of, is_tensorflow_running, visible_gpus
from mappo_tf.core.quiet_import import load_tensorflow

_OUT_OF_MEMORY = ("out of memory", "out_of_memory", "alloc_failed", "dst tensor is not initialized")
"""Phrases by which CUDA, cuBLAS and a failed copy report a full GPU, in errors other than `ResourceExhaustedError`."""


class GpuChoice(NamedTuple):
    """The settings `device` and `xla`, resolved for this machine."""

    numbers: list[int]
    """Empty for the CPU."""
    xla: bool


def choose_gpus(device: str, count: int, xla: bool | None) -> GpuChoice:
    """Up to `count` GPUs that have passed a trial. If one fails, `auto` warns and takes the CPU.

    `auto` also takes the CPU if only XLA fails, since without XLA an update is thousands of small operations.
    """
    cpu = GpuChoice([], bool(xla))
    if device == "cpu":
        return cpu
    numbers = gpu_numbers(device) or visible_gpus()[:count]
    if device == "auto" and not numbers:
        return cpu
    _check_present(device, numbers)

    fault = fault_of(numbers, xla is not False)
    if fault is None:
        return GpuChoice(numbers, xla is not False)
    runs_without_xla = fault_of(numbers, xla=False) is None
    if device == "auto":
        advice = "--device gpu uses it without XLA" if runs_without_xla else "See mappo-tf doctor"
        warnings.warn(f"{fault}, so the CPU is used. {advice}.", stacklevel=1)
        return cpu
    if not runs_without_xla:
        raise UserError(f"{fault}. See mappo-tf doctor, or use --device cpu.")
    if xla:
        raise UserError(f"{fault}. Use --xla false, or --device cpu.")
    warnings.warn(f"{fault}, so it runs without. The CPU may well be faster.", stacklevel=1)
    return GpuChoice(numbers, xla=False)


def keep_only(numbers: Sequence[int]) -> list[str]:
    """Hide all other GPUs, on each of which TensorFlow would take some memory. Returns the kept GPUs' device names.

    Once TensorFlow is running, no GPU can be hidden any more.
    """
    if not is_tensorflow_running():
        config = load_tensorflow().config
        gpus = config.list_physical_devices("GPU")
        config.set_visible_devices([gpus[number] for number in sorted(numbers)], "GPU")
        share_gpus()
    return [f"/GPU:{visible_gpus().index(number)}" for number in sorted(numbers)]


def share_gpus() -> None:
    """Take a GPU's memory as it is needed, rather than all of it at the start."""
    config = load_tensorflow().config
    for gpu in config.get_visible_devices("GPU"):
        with contextlib.suppress(RuntimeError, ValueError):  # TensorFlow is running, or the user has split this GPU
            config.experimental.set_memory_growth(gpu, True)


def model_of(number: int) -> str:
    config = load_tensorflow().config
    gpu = config.list_physical_devices("GPU")[number]
    return config.experimental.get_device_details(gpu).get("device_name", gpu.name)


def describe_gpus(numbers: Sequence[int]) -> str:
    """Such as `GPU 1 (NVIDIA A100)`. A machine's only GPU needs no number."""
    models = ", ".join(dict.fromkeys(map(model_of, numbers)))
    if len(load_tensorflow().config.list_physical_devices("GPU")) == 1:
        return f"GPU ({models})"
    return f"{'GPU' if len(numbers) == 1 else 'GPUs'} {', '.join(map(str, numbers))} ({models})"


@contextlib.contextmanager
def explaining_full_gpu() -> Iterator[None]:
    """Turn a failure to allocate on the GPU into one paragraph. Any notes on where the run stands are kept."""
    errors = load_tensorflow().errors
    try:
        yield
    except errors.OpError as error:
        message = error.message.lower()
        if isinstance(error, errors.ResourceExhaustedError):
            is_full = "allocator cpu" not in message
        else:
            is_full = any(words in message for words in _OUT_OF_MEMORY)
        if not is_full:
            raise
        advice = (
            "The GPU has run out of memory. See with nvidia-smi what else uses it, or choose another GPU or the CPU "
            "with --device. Fewer envs, more ppo.minibatches or a smaller replay.batch need less."
        )
        raise RunError(" ".join([advice, *getattr(error, "__notes__", ())])) from error


def _check_present(device: str, numbers: Sequence[int]) -> None:
    found = len(load_tensorflow().config.list_physical_devices("GPU"))
    if not found:
        raise UserError(
            f"The device is {device}, but TensorFlow finds none. On Linux with an NVIDIA driver, "
            "pip install 'tensorflow[and-cuda]' and check CUDA_VISIBLE_DEVICES. Otherwise use --device cpu."
        )
    if any(number >= found for number in numbers):
        choices = ", ".join(f"gpu:{number}" for number in range(found))
        raise UserError(
            f"The device is {device}, but TensorFlow finds only {choices}. "
            "It counts from 0, among the GPUs that CUDA_VISIBLE_DEVICES leaves it."
        )
    if not numbers or not set(numbers) <= set(visible_gpus()):
        raise UserError(
            f"The device is {device}, which this process has hidden from TensorFlow, perhaps for an earlier run on "
            "another device. Use a new process."
        )
