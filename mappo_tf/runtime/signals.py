"""Turning the signals that would end the process into an orderly stop."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator

_NAMES = "INT TERM HUP QUIT USR1 USR2 ALRM VTALRM PROF XCPU IO PWR STKFLT"
_REAL_TIME = range(signal.SIGRTMIN, signal.SIGRTMAX + 1) if hasattr(signal, "SIGRTMIN") else ()

ENDING_SIGNALS: tuple[int, ...] = (
    *(getattr(signal, f"SIG{name}") for name in _NAMES.split() if hasattr(signal, f"SIG{name}")),
    *_REAL_TIME,
)
"""The signals that can be caught and that end a process by default, except those of a crash in native code."""

ECHO_SECONDS = 1.0
"""A second Ctrl-C within this time counts as the first, since a launcher such as `timeout` forwards a copy of it."""


@contextlib.contextmanager
def stopping_on_signals(stop: Callable[[], None], always: tuple[int, ...] = ()) -> Iterator[list[int]]:
    """Call `stop` on a signal, and yield the list of those received. A second Ctrl-C raises `KeyboardInterrupt`.

    Other signals may come again, as terminals and schedulers send several. One that is ignored, as under `nohup`,
    or that has a handler of someone else's, is left alone unless it is among `always`.
    """
    received: list[int] = []
    first_at = 0.0

    def handle(number: int, frame: object) -> None:
        nonlocal first_at
        if not received:
            first_at = time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - first_at > ECHO_SECONDS:
            raise KeyboardInterrupt
        received.append(number)
        stop()

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in ENDING_SIGNALS:
            if number in always or signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                previous[number] = signal.signal(number, handle)
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
