"""Loading TensorFlow quietly, and choosing where it runs."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import threadpoolctl

from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.machine import available_cores, keep_freed_memory


@dataclass(frozen=True)
class Device:
    name: str
    """TensorFlow's, such as `/GPU:0`."""
    xla: bool
    description: str
    replicas: int = 1
    """How many devices of its kind share each update."""

    def scope(self) -> contextlib.AbstractContextManager[Any]:
        tf, kind = load_tensorflow(), self.name.removesuffix(":0")
        if self.replicas == 1:
            return tf.device(self.name)
        reduction = tf.distribute.ReductionToOneDevice() if kind == "/CPU" else None
        return tf.distribute.MirroredStrategy([f"{kind}:{k}" for k in range(self.replicas)], reduction).scope()


def load_tensorflow() -> ModuleType:
    """Import TensorFlow without its start-up messages. Setting TF_CPP_MIN_LOG_LEVEL=0 brings them back."""
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # it prepares and keeps a kernel for each shape it meets
        wanted = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0"
        with contextlib.nullcontext() if wanted else _stderr_held_back(), _keras_put_off():
            import tensorflow as tf

            tf.config.list_physical_devices()
            tf.get_logger().setLevel("INFO" if wanted else "ERROR")
    return sys.modules["tensorflow"]


def choose_device(config: Config) -> Device:
    """Set TensorFlow up for this process. Where it is already running, its threads and memory stay as they are."""
    tf = load_tensorflow()
    gpus = tf.config.list_physical_devices("GPU")
    replicas = 1 if config.ray.learners else config.learners
    if config.device == "gpu" and not gpus and not config.ray.learners:
        raise UserError(
            "The device is gpu, but TensorFlow finds none. On Linux with an NVIDIA driver, "
            "pip install 'tensorflow[and-cuda]' and check CUDA_VISIBLE_DEVICES. Otherwise use --device cpu."
        )
    on_gpu = bool(gpus) and config.device != "cpu" and not config.ray.learners
    cores = config.threads or available_cores()
    with contextlib.suppress(RuntimeError):
        # The actor and the critic train side by side, each on half the cores.
        tf.config.threading.set_inter_op_parallelism_threads(min(cores, 2 * replicas))
        tf.config.threading.set_intra_op_parallelism_threads(max(cores // (2 * replicas), 1))
    keep_freed_memory()
    _limit_blas()
    share_gpus()
    if replicas > 1:
        _provide(replicas, on_gpu)
    if config.deterministic:
        tf.config.experimental.enable_op_determinism()

    xla = on_gpu if config.xla is None else config.xla
    if on_gpu:
        parts = [f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name', gpus[0].name)})"]
    else:
        parts = [f"CPU ({cores} {'core' if cores == 1 else 'cores'})"]
    parts += ["XLA"] * xla + ["deterministic operations"] * config.deterministic
    parts += [f"{replicas} learners"] * (replicas > 1)
    return Device("/GPU:0" if on_gpu else "/CPU:0", xla, ", ".join(parts), replicas)


def _limit_blas() -> None:
    """The compiled loops multiply small matrices, on several of TensorFlow's threads at once."""
    import scipy.linalg.cython_blas  # noqa: F401  (numba's, which must be loaded to be limited)

    threadpoolctl.threadpool_limits(1, "blas")


def _provide(replicas: int, on_gpu: bool) -> None:
    """A device for each learner. The CPU is split into that many."""
    config = load_tensorflow().config
    if on_gpu and (found := len(config.list_logical_devices("GPU"))) < replicas:
        raise UserError(f"{replicas} learners need a GPU each, and TensorFlow finds {found}. Lower learners.")
    if not on_gpu:
        with contextlib.suppress(RuntimeError):
            parts = [config.LogicalDeviceConfiguration()] * replicas
            config.set_logical_device_configuration(config.list_physical_devices("CPU")[0], parts)
        if len(config.list_logical_devices("CPU")) < replicas:
            raise UserError("TensorFlow is already running, and cannot split the CPU for learners. Use a new process.")


def share_gpus() -> None:
    """Take a GPU's memory as it is needed, rather than all of it at the start."""
    tf = load_tensorflow()
    for gpu in tf.config.list_physical_devices("GPU"):
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)


@contextlib.contextmanager
def _keras_put_off() -> Iterator[None]:
    """TensorFlow spends a third of its import on Keras, unless that import fails. `tf.keras` still loads on use."""
    name = "keras.src.optimizers"
    sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules[name] is None:
            del sys.modules[name]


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
