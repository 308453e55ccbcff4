"""Loading TensorFlow quietly, and choosing where it runs."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.machine import available_cores


@dataclass(frozen=True)
class Device:
    name: str
    """TensorFlow's, such as `/GPU:0`."""
    xla: bool
    description: str

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        return load_tensorflow().device(self.name)


def load_tensorflow() -> ModuleType:
    """Import TensorFlow without its start-up messages. Setting TF_CPP_MIN_LOG_LEVEL=0 brings them back."""
    if "tensorflow" not in sys.modules:
        wanted = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0"
        with contextlib.nullcontext() if wanted else _stderr_held_back():
            import tensorflow as tf

            tf.config.list_physical_devices()
    return sys.modules["tensorflow"]


def choose_device(config: Config) -> Device:
    """Set TensorFlow up for this process. Where it is already running, its threads and memory stay as they are."""
    tf = load_tensorflow()
    gpus = tf.config.list_physical_devices("GPU")
    if config.device == "gpu" and not gpus:
        raise UserError(
            "The device is gpu, but TensorFlow finds none. On Linux with an NVIDIA driver, "
            "pip install 'tensorflow[and-cuda]' and check CUDA_VISIBLE_DEVICES. Otherwise use --device cpu."
        )
    on_gpu = bool(gpus) and config.device != "cpu"
    cores = config.threads or available_cores()
    with contextlib.suppress(RuntimeError):
        # The actor and the critic train side by side, each on half the cores.
        tf.config.threading.set_inter_op_parallelism_threads(min(cores, 2))
        tf.config.threading.set_intra_op_parallelism_threads(max(cores // 2, 1))
    share_gpus()
    if config.deterministic:
        tf.config.experimental.enable_op_determinism()

    xla = on_gpu if config.xla is None else config.xla
    if on_gpu:
        parts = [f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name', gpus[0].name)})"]
    else:
        parts = [f"CPU ({cores} {'core' if cores == 1 else 'cores'})"]
    parts += ["XLA"] * xla + ["deterministic operations"] * config.deterministic
    return Device("/GPU:0" if on_gpu else "/CPU:0", xla, ", ".join(parts))


def share_gpus() -> None:
    """Take a GPU's memory as it is needed, rather than all of it at the start."""
    tf = load_tensorflow()
    for gpu in tf.config.list_physical_devices("GPU"):
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)


@contextlib.contextmanager
def _stderr_held_back() -> Iterator[None]:
    """Native code logs before it reads its log level, so the descriptor itself is redirected. A failure shows all."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except BaseException:
            held.seek(0)
            os.write(original, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
