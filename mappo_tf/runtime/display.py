"""What the terminal shows during training: one progress bar, or plain lines when the output is piped."""

import sys
import time
from collections.abc import Mapping
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mappo_tf.algorithms.base import Clock
from mappo_tf.runtime.callbacks import Callback, EndEvent, EvaluationEvent, StartEvent, UpdateEvent
from mappo_tf.runtime.progress import RunLength

SECONDS_BETWEEN_LINES = 10


class Display(Callback):
    """Formats a run's speed, its time left and its latest scores as a status line, which a subclass shows."""

    def __init__(self, length: RunLength) -> None:
        self._length = length
        self._clock = Clock(0, 0)
        self._measure = "win rate"
        self._scores = {"train": "-", "eval": "-"}
        self._first_update: tuple[Clock, float] | None = None
        """The clock and the time after the first update. Speed is measured from there, to leave out compilation."""

    def on_start(self, event: StartEvent) -> None:
        self._clock = Clock(event.step, event.episodes)

    def on_update(self, event: UpdateEvent) -> None:
        self._clock = Clock(event.step, event.episodes)
        if self._first_update is None:
            self._first_update = (self._clock, time.monotonic())
        self._note_score("train", event.metrics)
        self._show(self._status(), urgent=False)

    def on_evaluation(self, event: EvaluationEvent) -> None:
        self._note_score("eval", event.metrics)
        self._show(self._status(), urgent=True)

    def _show(self, status: str, urgent: bool) -> None:
        raise NotImplementedError

    def _note_score(self, kind: str, metrics: Mapping[str, float]) -> None:
        """A rollout in which no episode ended has no score."""
        if "win_rate" in metrics:
            self._measure = "win rate"
            self._scores[kind] = f"{metrics['win_rate']:.0%}"
        elif "return" in metrics:
            self._measure = "return"
            self._scores[kind] = f"{metrics['return']:.3g}"

    def _status(self) -> str:
        speed, time_left = self._pace()
        scores = f"{self._measure} {self._scores['train']} (eval {self._scores['eval']})"
        return f"{speed} steps/s  {time_left} left  {scores}"

    def _pace(self) -> tuple[str, str]:
        """Steps a second and the time left, or dashes while they are unknown."""
        if self._first_update is None:
            return "-", "-"
        first_clock, first_time = self._first_update
        if self._clock.steps <= first_clock.steps:
            return "-", "-"
        seconds = max(time.monotonic() - first_time, 1e-6)
        speed = f"{(self._clock.steps - first_clock.steps) / seconds:,.0f}"
        share_done = self._length.share_done(*self._clock)
        share_measured = share_done - self._length.share_done(*first_clock)
        if share_measured <= 0:
            return speed, "-"
        seconds_left = seconds * max(1 - share_done, 0) / share_measured
        return speed, str(timedelta(seconds=round(seconds_left)))


class LineDisplay(Display):
    """Prints a line for each evaluation, and one every few seconds between them."""

    def on_start(self, event: StartEvent) -> None:
        super().on_start(event)
        self._printed_at = time.monotonic()

    def _show(self, status: str, urgent: bool) -> None:
        if not urgent and time.monotonic() - self._printed_at < SECONDS_BETWEEN_LINES:
            return
        place = f"step {self._clock.steps:,}"
        if self._length.total_steps:
            place += f"/{self._length.total_steps:,}"
        if self._length.episodes:
            place += f"  episode {self._clock.episodes:,}/{self._length.episodes:,}"
        print(f"{place}  {status}", flush=True)
        self._printed_at = time.monotonic()


class BarDisplay(Display):
    """Keeps one progress bar up to date."""

    def on_start(self, event: StartEvent) -> None:
        super().on_start(event)
        columns = [BarColumn(bar_width=None), TextColumn("{task.percentage:3.0f}%  {task.description}")]
        # Whatever else is printed meanwhile passes through this console, and is not to be read as markup.
        console = Console(markup=False, emoji=False, highlight=False)
        self._bar = Progress(*columns, console=console, refresh_per_second=2, expand=True)
        self._bar.start()
        self._task = self._bar.add_task("compiling", total=1)
        self._show("compiling", urgent=True)

    def on_end(self, event: EndEvent) -> None:
        self._bar.stop()

    def _show(self, status: str, urgent: bool) -> None:
        share_done = min(self._length.share_done(*self._clock), 1)
        self._bar.update(self._task, completed=share_done, description=status)


def terminal_display(length: RunLength) -> Display:
    return BarDisplay(length) if sys.stdout.isatty() else LineDisplay(length)
