"""Keeping a run's `progress.png` up to date while training goes on.

The drawing is done in a child process. In a thread, matplotlib would hold the GIL for half a second at a time,
which acting and the compiled loops need too, and would change the process's warning filters and plotting style.
"""

import contextlib
import pickle
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from mappo_tf.reports.progress import draw_run, render_run
from mappo_tf.runtime.callbacks import Callback, EndEvent, EvaluationEvent, UpdateEvent

PAUSE_SECONDS = 20
"""The least time before the first drawing, and between two. Each takes a core from training for about a second."""
CLOSING_SECONDS = 60
"""How long the end of a run waits for its last picture."""

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from mappo_tf.runtime.picture import serve; serve()"


class PictureUpdater(Callback):
    """Redraws the picture after an evaluation. Evaluations during a drawing or a pause share the next drawing.

    The child only reads the run's files, whose readers allow for a half-written last row. A thread of this process
    writes the picture, so nothing is written once the run has ended or been killed.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._thread = ThreadPoolExecutor(1, "picture")
        self._child: subprocess.Popen[bytes] | None = None
        self._latest: Future[None] | None = None
        self._is_outdated = False
        self._pause_began = time.monotonic()

    def on_update(self, event: UpdateEvent) -> None:
        self._draw_if_due()

    def on_evaluation(self, event: EvaluationEvent) -> None:
        if event.step > 0:  # a single point makes no curve
            self._is_outdated = True
            self._draw_if_due()

    def on_end(self, event: EndEvent) -> None:
        try:
            if not isinstance(event.error, KeyboardInterrupt):
                if self._is_outdated:
                    self._draw()
                if self._latest is not None:
                    wait([self._latest], CLOSING_SECONDS)
        finally:
            self._thread.shutdown(wait=False, cancel_futures=True)
            child = self._child
            if child is not None:
                child.kill()  # the thread may still be waiting for its answer
            self._thread.shutdown()
            self._end_child()

    def _draw_if_due(self) -> None:
        is_drawing = self._latest is not None and not self._latest.done()
        if self._is_outdated and not is_drawing and time.monotonic() - self._pause_began >= PAUSE_SECONDS:
            self._draw()

    def _draw(self) -> None:
        self._is_outdated = False
        self._pause_began = time.monotonic()
        self._latest = self._thread.submit(draw_run, self._folder, self._render_in_child)

    def _render_in_child(self, folder: Path) -> bytes:
        if self._child is None:
            self._child = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # a signal that stops the run must leave it to draw the last picture
            )
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump(folder, self._child.stdin)
            self._child.stdin.flush()
            png, fault = pickle.load(self._child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._end_child()
            raise ChildProcessError("The process that draws it has ended.") from None
        if fault is not None:
            raise ChildProcessError(fault)
        return png

    def _end_child(self) -> None:
        if self._child is not None:
            with contextlib.suppress(OSError), self._child:
                self._child.kill()
            self._child = None


def serve() -> None:
    """The child's side. It answers each folder with a PNG or a fault, until its parent closes the pipe or dies."""
    answers = sys.stdout.buffer
    with contextlib.redirect_stdout(sys.stderr), contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            folder = pickle.load(sys.stdin.buffer)
            answer: tuple[bytes | None, str | None]
            try:
                answer = (render_run(folder), None)
            except Exception as error:
                answer = (None, str(error))
            pickle.dump(answer, answers)
            answers.flush()
