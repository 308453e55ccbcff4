"""What can go wrong with an environment, beyond the user's own mistakes."""

import contextlib
import itertools
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from mappo_tf.core.errors import RunError, UserError

_WRAPPER_FILES = (str(Path(__file__).parent), contextlib.__file__)
"""The files whose frames lead up to the environment's own code."""


class EnvError(RunError):
    """The environment has failed, and a restart will not help. The weights are unharmed."""


class Crash(Exception):
    """A fault that restarting the process may cure. The message is a clause, such as "the game crashed"."""


class Hang(Crash):
    """A process is still running, but does not answer in time."""


class MatchOver(Crash):
    """The game has ended its match. It needs a new launch, but nothing is wrong with it."""


class CannotResume(Exception):
    """`set_state` cannot bring back the episodes in progress. The message completes "... restart, since"."""


@contextlib.contextmanager
def blaming_the_env(place: Callable[[], str | None] = lambda: None) -> Iterator[None]:
    """Turn any other exception into an `EnvError` whose text has the traceback, so that a worker can send it.

    After a fault, `place()` gives the episode and step. That is added to the message, even of a `UserError`.
    """
    try:
        yield
    except UserError as error:
        if where := place():
            raise UserError(f"{error} This was in {where}.") from error.__cause__
        raise
    except (EnvError, Crash, CannotResume, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        env_frames = list(itertools.dropwhile(lambda frame: frame.filename.startswith(_WRAPPER_FILES), report.stack))
        if env_frames:
            report.stack = traceback.StackSummary.from_list(env_frames)
        what = "called sys.exit()" if isinstance(error, SystemExit) else "raised an exception"
        if where := place():
            what += f" in {where}"
        raise EnvError(f"The environment {what}.\n{''.join(report.format()).rstrip()}") from error


def close_quietly(env: object) -> None:
    """Close a user's environment, if it has a `close`. A failure only warns, so a finished run keeps its result."""
    try:
        getattr(env, "close", lambda: None)()
    except NotImplementedError:
        pass
    except (Exception, SystemExit) as error:
        warnings.warn(f"The environment could not be closed: {error!r}", stacklevel=1)
