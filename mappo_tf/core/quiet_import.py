"""Loading TensorFlow quietly, once something needs it."""

import contextlib
import gc
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from types import ModuleType


def load_tensorflow() -> ModuleType:
    """Import TensorFlow without its start-up messages. Setting TF_CPP_MIN_LOG_LEVEL=0 brings them back.

    oneDNN is switched off, since it prepares and keeps a kernel for each shape that it meets. TensorFlow reads both
    variables only while it loads.
    """
    if "tensorflow" not in sys.modules:
        is_verbose = os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0"
        with (
            default_variables(TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3"),
            contextlib.nullcontext() if is_verbose else _hiding_stderr(),
            _deferring_keras(),
            _without_collecting_garbage(),
        ):
            tf = importlib.import_module("tensorflow")
            tf.config.list_physical_devices()
            tf.get_logger().setLevel("INFO" if is_verbose else "ERROR")
    return sys.modules["tensorflow"]


@contextlib.contextmanager
def default_variables(**values: str) -> Iterator[None]:
    """Within this block, each of these environment variables has the given value, unless the user has set it."""
    added = {name: value for name, value in values.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextlib.contextmanager
def _deferring_keras() -> Iterator[None]:
    """TensorFlow spends a third of its import on Keras, unless that import fails. `tf.keras` still loads on use."""
    name = "keras.src.optimizers"
    sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules[name] is None:
            del sys.modules[name]


@contextlib.contextmanager
def _without_collecting_garbage() -> Iterator[None]:
    """TensorFlow's import makes many objects and little garbage. The collector would scan them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # these two calls move all objects to the oldest generation, without a scan
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _hiding_stderr() -> Iterator[None]:
    """Hold back standard error, and show it only if the block fails.

    Native code logs before it reads its log level, so the file descriptor itself is redirected.
    """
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
