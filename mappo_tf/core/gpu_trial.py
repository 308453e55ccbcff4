"""Trying a small training step on a GPU, before a run relies on it.

TensorFlow lists a GPU that is too new for it, that lacks XLA or its libraries, or whose memory is full. Some of those
faults abort the process, and a GPU cannot be hidden once it has been used. So the trial has a process of its own.
"""

import functools
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from shutil import which
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.core.quiet_import import load_tensorflow

TRIAL_SECONDS = 120
"""For a card that TensorFlow was not built for, the driver would go on compiling for half an hour."""

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from mappo_tf.core.gpu_trial import serve; serve(int(sys.argv[1]))"
_REPORT = "trial: "


class GpuTrial(NamedTuple):
    """The result of a GPU's trial. The step is tried without XLA, and then with it."""

    runs: bool
    runs_xla: bool
    reason: str
    """Why an attempt failed, or empty if none did."""


def fault_of(numbers: Sequence[int], xla: bool) -> str | None:
    """A clause that says which of these GPUs cannot train, with or without XLA, and why. None if all can."""
    for number in numbers:
        trial = try_gpu(number)
        if not trial.runs:
            return f"GPU {number} failed a trial step ({trial.reason})"
        if xla and not trial.runs_xla:
            return f"GPU {number} failed a trial step with XLA ({trial.reason})"
    return None


def auto_takes_gpu(count: int, xla: bool) -> bool:
    """Whether there are GPUs, and the first `count` can train. Without NVIDIA's driver, TensorFlow is not loaded."""
    if "tensorflow" not in sys.modules and not which("nvidia-smi"):
        return False
    numbers = visible_gpus()[:count]
    return bool(numbers) and fault_of(numbers, xla) is None


def visible_gpus() -> list[int]:
    """The numbers of the GPUs that are not hidden from TensorFlow. A number is an index among all physical GPUs."""
    config = load_tensorflow().config
    visible = config.get_visible_devices("GPU")
    return [number for number, gpu in enumerate(config.list_physical_devices("GPU")) if gpu in visible]


def is_tensorflow_running() -> bool:
    """Whether TensorFlow has run an operation, after which its devices are fixed. There is no public way to ask."""
    context = sys.modules.get("tensorflow.python.eager.context")
    return context is not None and context.context()._initialized


@functools.cache
def try_gpu(number: int) -> GpuTrial:
    """Run the trial in a child process, or in this one if TensorFlow is running here and may hold the GPU's memory."""
    reports = list(_attempts(number)) if is_tensorflow_running() else _attempts_in_child(number)
    reason = next((report for report in reports if report != "ok"), "")
    return GpuTrial(runs=reports[:1] == ["ok"], runs_xla=reports[:2] == ["ok", "ok"], reason=reason)


def serve(number: int) -> None:
    """Run the trial as the child process, and print a report of each attempt."""
    config = load_tensorflow().config
    gpus = config.list_physical_devices("GPU")
    if number >= len(gpus):
        print(f"{_REPORT}TensorFlow does not find it")
        return
    config.set_visible_devices(gpus[number], "GPU")
    config.experimental.set_memory_growth(gpus[number], True)
    for report in _attempts(number):
        print(f"{_REPORT}{report}", flush=True)


def _attempts_in_child(number: int) -> list[str]:
    """The child process's reports, followed by the cause if it crashed or timed out."""
    command = [sys.executable, "-c", _PROGRAM, str(number), *sys.path]
    try:
        # In a session of its own, since a Ctrl-C that reached it would pass for a fault of the GPU.
        child = subprocess.run(command, capture_output=True, timeout=TRIAL_SECONDS, start_new_session=True)
    except subprocess.TimeoutExpired as error:
        output = error.stdout or b""
        endings = [f"it took more than {TRIAL_SECONDS} s, as on a card that is newer than TensorFlow"]
    else:
        output = child.stdout
        fatal = re.findall(r"\bF[\d ].*?\] (.+)", child.stderr.decode(errors="replace"))  # as native code logs
        endings = [*fatal, f"its process ended with status {child.returncode}"] if child.returncode else []
    return re.findall(rf"(?m)^{_REPORT}(.+)", output.decode(errors="replace")) + endings


def _attempts(number: int) -> Iterator[str]:
    """For each attempt up to the first that fails, `ok` or the reason."""
    try:
        expected = _train_step("/CPU:0", xla=False)
        for xla in (False, True):
            weights = _train_step(f"/GPU:{visible_gpus().index(number)}", xla)
            if not np.allclose(weights, expected, atol=1e-2):  # a GPU may multiply with 10 bits of precision
                raise ArithmeticError("its result differs from the CPU's")
            yield "ok"
    except Exception as error:
        yield _cause_of(error)


def _train_step(device: str, xla: bool) -> np.ndarray:
    """The weights of a recurrent layer after one gradient step. It needs cuBLAS, and XLA's library of functions."""
    tf = load_tensorflow()
    random = np.random.default_rng(0)
    with tf.device(device):
        inputs = tf.constant(random.normal(size=(64, 32)), tf.float32)
        weights = tf.Variable(random.normal(scale=0.2, size=(32, 32)), dtype=tf.float32)

        def step() -> Any:
            with tf.GradientTape() as tape:
                hidden = inputs
                for _ in range(3):
                    hidden = tf.tanh(inputs + hidden @ weights)
                loss = -tf.reduce_mean(tf.nn.log_softmax(hidden)[:, 0])
            gradient = tape.gradient(loss, weights)
            return weights.assign_sub(gradient / tf.sqrt(tf.reduce_sum(gradient**2)))

        return tf.function(step, jit_compile=xla, autograph=False)().numpy()


def _cause_of(error: Exception) -> str:
    """One line of an error's message, without the stack before it and the operation's name after it."""
    text = re.sub(r"\[\[.*?\]\]|\[Op:.*|\{\{.*?\}\}", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return lines[-1].rstrip(".") if lines else type(error).__name__
