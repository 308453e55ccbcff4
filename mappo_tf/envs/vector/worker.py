"""A child process that hosts environments, and the parent's handle on it.

It is a fresh interpreter: a fork would inherit TensorFlow, and `multiprocessing` would import the user's script again.
"""

import contextlib
import copyreg
import io
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import warnings
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.core.output import forgiving_output
from mappo_tf.envs.faults import CannotResume, Crash, EnvError, Hang, blaming_the_env

CLOSING_SECONDS = 5.0
LOG_LINES = 10

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from mappo_tf.envs.vector.worker import serve; serve(int(sys.argv[1]))"
)
"""The worker's program. Its arguments are the connection's file descriptor, and then the parent's `sys.path`."""
_GUARD = 'exec 3<&0; { read -r _ <&3; kill -s KILL -- "-$1"; rm -rf -- "$2" || { sleep 1; rm -rf -- "$2"; }; } &'
"""The guard's shell script. Once its standard input closes, it kills process group $1 and removes folder $2."""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


_to_parent: Connection | None = None
"""In a worker process, its end of the connection."""


class Launching(Exception):
    """A worker is launching a program in the middle of a call, which will therefore take as long as a start does."""


def announce_launch() -> None:
    """For an environment to call. Outside a worker process it does nothing."""
    if _to_parent is not None:
        _to_parent.send_bytes(pickle.dumps((Launching, "")))


class WorkerProcess:
    """The parent's handle on one child process that hosts a batch of environments.

    The child and everything that it starts are in a process group of their own, which Ctrl-C does not reach.
    A guard shell waits on a pipe from this process. When the pipe closes, in `end` or because this process was killed,
    the guard kills the group and removes its temporary folder. The guard is not a child of this process, since Ray
    kills an actor's children along with it.
    """

    def __init__(self, quiet: bool) -> None:
        """Its output goes to standard error or, if `quiet`, to a log that is shown only after a fault."""
        if os.name != "posix":
            raise UserError("Worker processes need Linux or macOS. On Windows, use WSL.")
        self._quiet = quiet
        folder = tempfile.mkdtemp(prefix="mappo_tf-")
        self._log = Path(folder, "output.log")
        self._connection, child_end = Pipe()
        self._poller = select.poll()  # the connection's own poll builds a selector each time
        self._poller.register(self._connection, select.POLLIN)
        with child_end, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(child_end.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=log if quiet else 2,
                stderr=log if quiet else 2,
                pass_fds=[child_end.fileno()],
                env={**_ONE_THREAD, **os.environ, "TMPDIR": folder},
                start_new_session=True,
            )
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", str(self._process.pid), folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,  # this pipe closes when the guard has finished
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def send(self, method: str, /, *arguments: Any, **keywords: Any) -> None:
        """Have it call a method of its batch, `build` one from `(build, indices)`, or `run` a function."""
        with contextlib.suppress(OSError):  # the worker has died, which `receive` reports
            self._connection.send_bytes(_dumps((method, arguments, keywords)))

    def receive(self, seconds: float) -> Any:
        """The result of the call, or its error. Raises `Crash` if the process has died or does not answer in time.

        If it raises `Launching`, the result is still to come, so call it again.
        """
        error, result = self._next_message(seconds)
        while error is UserWarning:
            if not self._quiet:
                warnings.warn(result, stacklevel=1)
            error, result = self._next_message(seconds)
        if error is UserError:
            raise UserError(result + self.last_output())
        if error:
            raise error(result)
        return result

    def _next_message(self, seconds: float) -> tuple[Any, Any]:
        try:
            if not self._connection.closed and not self._poller.poll(1000 * seconds):
                raise Hang
            return pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise Crash("its process died") from None

    def last_output(self) -> str:
        """The end of its log, as a paragraph to add to a message."""
        with contextlib.suppress(OSError), self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - 4000, 0))
            lines = log.read().decode(errors="replace").strip().splitlines()[-LOG_LINES:]
            if lines:
                return "\nIts last output:\n" + "\n".join(f"  {line}" for line in lines)
        return ""

    def wait(self, seconds: float) -> None:
        """Give it time to exit after `send("close")`. It is not reaped, so that its process id cannot be reused yet."""
        with contextlib.suppress(EOFError, OSError):
            while self._connection.poll(seconds):
                self._connection.recv_bytes()

    def end(self) -> None:
        """Kill the process and all that it has started."""
        if self._guard.returncode is None:
            self._guard.communicate()
        self._process.kill()
        self._process.wait()
        self._connection.close()


def _reduce_array(array: np.ndarray) -> Any:
    """Pickle a numeric array as raw bytes. NumPy's own pickling spends most of a small array's time on its dtype."""
    if array.dtype.kind not in "biuf":
        return array.__reduce__()
    return np.ndarray, (array.shape, array.dtype.str, bytearray(array.tobytes()) or None)


def _dumps(value: Any) -> bytes:
    data = io.BytesIO()
    pickler = pickle.Pickler(data, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, np.ndarray: _reduce_array}  # it replaces copyreg's table
    pickler.dump(value)
    return data.getvalue()


class _Terminated(BaseException):
    """Raised in the child on SIGTERM. It is not a `SystemExit`, since that would be blamed on the environment."""


def _terminate(number: int, frame: object) -> NoReturn:
    raise _Terminated


@forgiving_output()
def serve(descriptor: int) -> None:
    """The child's side: answer calls until told to close."""
    global _to_parent
    os.set_inheritable(descriptor, False)  # a game that held it open would hide this process's death
    signal.signal(signal.SIGTERM, _terminate)
    _to_parent = connection = Connection(descriptor)
    batch = None
    pending: list[str] = []  # warnings go to the parent, which shows each once however many workers give it
    warnings.showwarning = lambda message, *_, **__: pending.append(str(message))
    try:
        while True:
            method, arguments, keywords = pickle.loads(connection.recv_bytes())
            if method == "close":
                break
            try:
                with blaming_the_env():
                    if method == "build":
                        build, indices = arguments
                        batch = build(indices)
                        result = batch.spec
                    elif method == "run":
                        function, *arguments = arguments
                        result = function(*arguments)
                    else:
                        result = getattr(batch, method)(*arguments, **keywords)
                    reply = _dumps((None, result))
            except MemoryError as error:
                reply = pickle.dumps((MemoryError, str(error)))
            except (UserError, EnvError, Crash, CannotResume) as error:
                reply = pickle.dumps((UserError if isinstance(error, UserError) else type(error), str(error)))
            while pending:
                connection.send_bytes(pickle.dumps((UserWarning, pending.pop(0))))
            connection.send_bytes(reply)
    except (EOFError, OSError, _Terminated):
        pass  # the parent has gone, or will notice that this process has
    finally:
        if batch is not None:
            batch.close()
