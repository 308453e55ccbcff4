"""A child process that hosts environments, and the parent's handle on it.

It is a fresh interpreter: a fork would inherit TensorFlow, and `multiprocessing` would import the user's script again.
"""

import contextlib
import io
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.envs.faults import CannotResume, Crash, EnvError, Hang, blaming_the_env

CLOSING_SECONDS = 5.0
LOG_LINES = 10

_START = "import sys; sys.path[:] = sys.argv[2:]; from mappo_tf.envs.worker import serve; serve(int(sys.argv[1]))"
_GUARD = 'read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2" || { sleep 1; rm -rf -- "$2"; }'
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Worker:
    """The process leads a group of its own, which holds all that it starts and which Ctrl-C does not reach.

    Beside it a shell waits on a pipe from this process. When that closes, be it by `end` or because this process was
    killed, the shell kills the group and removes its temporary folder.
    """

    def __init__(self, quiet: bool) -> None:
        """Its output goes to standard error or, if `quiet`, to a log that is shown only after a fault."""
        if os.name != "posix":
            raise UserError("Worker processes need Linux or macOS. On Windows, use WSL.")
        folder = tempfile.mkdtemp(prefix="mappo_tf-")
        self._log = Path(folder, "output.log")
        self._connection, theirs = Pipe()
        self._poller = select.poll()  # the connection's own poll builds a selector each time
        self._poller.register(self._connection, select.POLLIN)
        with theirs, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=log if quiet else 2,
                stderr=log if quiet else 2,
                pass_fds=[theirs.fileno()],
                env={**_ONE_THREAD, **os.environ, "TMPDIR": folder},
                start_new_session=True,
            )
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", str(self._process.pid), folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def send(self, method: str, *arguments: Any) -> None:
        """Have it call a method of its batch, or `build` one from `(build, indices)`."""
        with contextlib.suppress(OSError):  # it has died, as `receive` will tell
            self._connection.send_bytes(_dumps((method, arguments)))

    def receive(self, seconds: float) -> Any:
        """The result of the call, or its error. Raises `Crash` if the process has died or does not answer in time."""
        try:
            if not self._connection.closed and not self._poller.poll(1000 * seconds):
                raise Hang
            error, result = pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise Crash("its process died") from None
        if error is UserError:
            raise UserError(result + self.last_output())
        if error:
            raise error(result)
        return result

    def last_output(self) -> str:
        """The end of its log, as a paragraph to add to a message."""
        with contextlib.suppress(OSError), self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - 4000, 0))
            if lines := log.read().decode(errors="replace").strip().splitlines()[-LOG_LINES:]:
                return "\nIts last output:\n" + "\n".join(f"  {line}" for line in lines)
        return ""

    def wait(self, seconds: float) -> None:
        """Give it time to exit after `send("close")`. It is not reaped, so that its number cannot be reused yet."""
        with contextlib.suppress(EOFError, OSError):
            while self._connection.poll(seconds):
                self._connection.recv_bytes()

    def end(self) -> None:
        if self._guard.returncode is None:
            self._guard.communicate()
        self._process.kill()
        self._process.wait()
        self._connection.close()


def _reduce_array(array: np.ndarray) -> Any:
    """NumPy's own pickling spends most of a small array's time on its dtype."""
    if array.dtype.kind not in "biuf":
        return array.__reduce__()
    return np.ndarray, (array.shape, array.dtype.str, bytearray(array.tobytes()) or None)


def _dumps(value: Any) -> bytes:
    pickler = pickle.Pickler(data := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {np.ndarray: _reduce_array}
    pickler.dump(value)
    return data.getvalue()


def serve(descriptor: int) -> None:
    """The child's side: answer calls until told to close."""
    os.set_inheritable(descriptor, False)  # a game that held it open would hide this process's death
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    connection, batch = Connection(descriptor), None
    try:
        while (request := pickle.loads(connection.recv_bytes()))[0] != "close":
            method, arguments = request
            try:
                with blaming_the_env():
                    if method == "build":
                        build, indices = arguments
                        batch = build(indices)
                        result = batch.spec
                    else:
                        result = getattr(batch, method)(*arguments)
                    reply = _dumps((None, result))
            except (UserError, EnvError, Crash, CannotResume) as error:
                reply = pickle.dumps((UserError if isinstance(error, UserError) else type(error), str(error)))
            connection.send_bytes(reply)
    except (EOFError, OSError):
        pass  # the parent has gone
    finally:
        if batch is not None:
            batch.close()
