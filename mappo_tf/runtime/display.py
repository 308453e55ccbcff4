"""What the terminal shows during training: one progress bar, or plain lines when the output is piped."""

import contextlib
import sys
import time
import warnings
from collections.abc import Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mappo_tf.algorithms.base import Clock
from mappo_tf.config.settings import Config
from mappo_tf.runs.metrics import Figures

SECONDS_BETWEEN_LINES = 10


class Display:
    """Shows nothing."""

    def say(self, text: str) -> None:
        pass

    @contextlib.contextmanager
    def training(self, clock: Clock, config: Config) -> Iterator[None]:
        yield

    def trained(self, clock: Clock, episodes: Figures) -> None:
        pass

    def evaluated(self, clock: Clock, result: Figures) -> None:
        pass


class Lines(Display):
    """A line for each evaluation, and one every few seconds between them."""

    def say(self, text: str) -> None:
        print(text, flush=True)

    @contextlib.contextmanager
    def training(self, clock: Clock, config: Config) -> Iterator[None]:
        self._config = config
        self._scores = dict.fromkeys(("train", "eval"), "-")
        self._measure = "win rate"
        self._origin: tuple[Clock, float] | None = None
        self._shown = time.monotonic()
        yield

    def trained(self, clock: Clock, episodes: Figures) -> None:
        self._origin = self._origin or (clock, time.monotonic())  # the first update's compiling would distort the rate
        self._report("train", clock, episodes)

    def evaluated(self, clock: Clock, result: Figures) -> None:
        self._report("eval", clock, result)

    def _report(self, kind: str, clock: Clock, figures: Figures) -> None:
        if figures:
            self._scores[kind] = f"{figures['win_rate']:.0%}" if "win_rate" in figures else f"{figures['return']:.3g}"
            self._measure = "win rate" if "win_rate" in figures else "return"
        speed = left = "-"
        if self._origin and clock.steps > self._origin[0].steps:
            origin, seconds = self._origin[0], max(time.monotonic() - self._origin[1], 1e-6)
            speed = f"{(clock.steps - origin.steps) / seconds:,.0f}"
            if (done := self._config.share_done(*clock)) > (before := self._config.share_done(*origin)):
                left = str(timedelta(seconds=round(seconds * max(1 - done, 0) / (done - before))))
        scores = f"{self._measure} {self._scores['train']} (eval {self._scores['eval']})"
        self._show(clock, f"{speed} steps/s  {left} left  {scores}", urgent=kind == "eval")

    def _show(self, clock: Clock, status: str, urgent: bool) -> None:
        if urgent or time.monotonic() - self._shown >= SECONDS_BETWEEN_LINES:
            steps, episodes = self._config.total_steps, self._config.episodes
            place = f"step {clock.steps:,}" + (f"/{steps:,}" if steps else "")
            self.say(place + (f"  episode {clock.episodes:,}/{episodes:,}" if episodes else "") + f"  {status}")
            self._shown = time.monotonic()


class Bar(Lines):
    @contextlib.contextmanager
    def training(self, clock: Clock, config: Config) -> Iterator[None]:
        columns = BarColumn(bar_width=None), TextColumn("{task.percentage:3.0f}%  {task.description}")
        # Whatever else is printed meanwhile passes through this console, and is not to be read as markup.
        console = Console(markup=False, emoji=False, highlight=False)
        self._bar = Progress(*columns, console=console, refresh_per_second=2, expand=True)
        with super().training(clock, config), self._bar:
            self._task = self._bar.add_task("compiling", total=1)
            self._show(clock, "compiling", urgent=True)
            yield

    def _show(self, clock: Clock, status: str, urgent: bool) -> None:
        self._bar.update(self._task, completed=min(self._config.share_done(*clock), 1), description=status)


class Guarded(Display):
    """Training goes on if the display fails, with one warning."""

    def __init__(self, display: Display) -> None:
        self._display, self._has_warned = display, False

    def say(self, text: str) -> None:
        with self._guard():
            self._display.say(text)

    @contextlib.contextmanager
    def training(self, clock: Clock, config: Config) -> Iterator[None]:
        stack = contextlib.ExitStack()
        try:
            with self._guard():
                stack.enter_context(self._display.training(clock, config))
            yield
        finally:
            with self._guard():
                stack.close()

    def trained(self, clock: Clock, episodes: Figures) -> None:
        with self._guard():
            self._display.trained(clock, episodes)

    def evaluated(self, clock: Clock, result: Figures) -> None:
        with self._guard():
            self._display.evaluated(clock, result)

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(f"The progress display failed, and training goes on: {error!r}", stacklevel=1)


def terminal_display() -> Display:
    return Guarded(Bar() if sys.stdout.isatty() else Lines())
