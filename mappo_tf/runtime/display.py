"""What the terminal shows during training: one progress bar, or plain lines when the output is piped."""

import contextlib
import sys
import time
from collections.abc import Iterator
from datetime import timedelta

from rich.progress import BarColumn, Progress, TextColumn

from mappo_tf.runs.metrics import Figures

SECONDS_BETWEEN_LINES = 10


class Display:
    """Shows nothing."""

    def say(self, text: str) -> None:
        pass

    @contextlib.contextmanager
    def training(self, steps: int, total: int) -> Iterator[None]:
        yield

    def trained(self, steps: int, episodes: Figures) -> None:
        pass

    def evaluated(self, steps: int, result: Figures) -> None:
        pass


class Lines(Display):
    """A line for each evaluation, and one every few seconds between them."""

    def say(self, text: str) -> None:
        print(text, flush=True)

    @contextlib.contextmanager
    def training(self, steps: int, total: int) -> Iterator[None]:
        self._total = total
        self._scores = dict.fromkeys(("train", "eval"), "-")
        self._measure = "win rate"
        self._origin: tuple[int, float] | None = None
        self._shown = time.monotonic()
        yield

    def trained(self, steps: int, episodes: Figures) -> None:
        self._origin = self._origin or (steps, time.monotonic())  # the first update's compiling would distort the rate
        self._report("train", steps, episodes)

    def evaluated(self, steps: int, result: Figures) -> None:
        self._report("eval", steps, result)

    def _report(self, kind: str, steps: int, figures: Figures) -> None:
        if figures:
            self._scores[kind] = f"{figures['win_rate']:.0%}" if "win_rate" in figures else f"{figures['return']:.3g}"
            self._measure = "win rate" if "win_rate" in figures else "return"
        speed = left = "-"
        if self._origin and steps > self._origin[0]:
            rate = (steps - self._origin[0]) / max(time.monotonic() - self._origin[1], 1e-6)
            speed, left = f"{rate:,.0f}", str(timedelta(seconds=round((self._total - steps) / rate)))
        scores = f"{self._measure} {self._scores['train']} (eval {self._scores['eval']})"
        self._show(steps, f"{speed} steps/s  {left} left  {scores}", urgent=kind == "eval")

    def _show(self, steps: int, status: str, urgent: bool) -> None:
        if urgent or time.monotonic() - self._shown >= SECONDS_BETWEEN_LINES:
            self.say(f"step {steps:,}/{self._total:,}  {status}")
            self._shown = time.monotonic()


class Bar(Lines):
    @contextlib.contextmanager
    def training(self, steps: int, total: int) -> Iterator[None]:
        columns = BarColumn(bar_width=None), TextColumn("{task.percentage:3.0f}%  {task.description}")
        with super().training(steps, total), Progress(*columns, refresh_per_second=2, expand=True) as self._bar:
            self._task = self._bar.add_task("compiling", completed=steps, total=total)
            yield

    def _show(self, steps: int, status: str, urgent: bool) -> None:
        self._bar.update(self._task, completed=steps, description=status)


def terminal_display() -> Display:
    return Bar() if sys.stdout.isatty() else Lines()
