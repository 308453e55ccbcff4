"""Standard output and error that cannot fail. A closed pipe or terminal must not cost a run its work."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TextIO


class _ForgivingStream:
    """A stream that escapes the characters which its encoding lacks, and drops whatever cannot be written."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = getattr(self._stream, "encoding", None) or "utf-8"
        with self._forgiving():
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        with self._forgiving():
            self._stream.flush()

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (BlockingIOError, ValueError):  # it is busy or closed
            pass
        except OSError:
            # What is left in its buffer would fail again as Python exits, and so would native code that writes there.
            with contextlib.suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextlib.contextmanager
def forgiving_output() -> Iterator[None]:
    """Within this block, whatever cannot be written to standard output or error is dropped."""
    with contextlib.ExitStack() as stack:
        for stream, redirect in ((sys.stdout, contextlib.redirect_stdout), (sys.stderr, contextlib.redirect_stderr)):
            if stream is None:  # the process was started without it
                stream = stack.enter_context(open(os.devnull, "w"))  # noqa: PTH123
            forgiving: Any = _ForgivingStream(stream)
            stack.enter_context(redirect(forgiving))
            stack.callback(forgiving.flush)
        yield
