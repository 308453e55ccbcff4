"""What a sweep shows: its plan, and how its runs are getting on."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text
from tabulate import tabulate

from mappo_tf.sweeps.jobs import Job
from mappo_tf.sweeps.planning import PlanRow

_TAIL_BYTES = 8192


def describe_plan(rows: list[PlanRow]) -> str:
    """A line for each experiment, and then the notes on them."""
    lines = []
    notes = []
    for experiment, jobs, remarks in rows:
        config = jobs[0].config
        states = Counter(map(_state, jobs))
        lines.append(
            [
                experiment.task,
                experiment.method,
                config.length,
                f"{config.eval.episodes:,} episodes {_how_often(jobs[0])}",
                ", ".join(f"{count} {state}" for state, count in states.items()),
            ]
        )
        notes += [f"{experiment.method} on {experiment.task}: {remark}" for remark in remarks]
    table = tabulate(lines, ["Map", "Method", "Length", "Evaluation", "Seeds"], disable_numparse=True)
    return "\n\n".join(filter(None, [table, "\n".join(notes)]))


def _state(job: Job) -> str:
    if job.is_finished():
        return "finished"
    return "to resume" if job.has_begun() else "to start"


def _how_often(job: Job) -> str:
    schedule = job.config.eval
    if schedule.interval_episodes:
        return f"every {schedule.interval_episodes:,} episodes"
    return f"every {schedule.interval:,} steps" if schedule.interval else "at the end"


class SweepDisplay:
    """Prints a line as each run ends. A terminal also gets a bar for each run under way, and one for them all.

    It reads the runs' files, and so needs no messages from the machines that train them.
    """

    def __init__(self, jobs: list[Job]) -> None:
        self._total = len(jobs)
        self._pending = {job.folder: job for job in jobs}
        self._log_sizes = {job.folder: _size(job.log) for job in jobs}

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        if not sys.stdout.isatty():
            yield
            return
        with Live(console=Console(file=sys.stdout), get_renderable=self._bars, refresh_per_second=1, transient=True):
            yield

    def on_end(self, job: Job, status: int | None, is_stopping: bool) -> None:
        if is_stopping and not job.is_finished():
            if self._was_launched(job) and job.has_begun():
                print(f"{job.folder.name}: stopped at step {job.counts()[0]:,}", flush=True)
            return
        del self._pending[job.folder]
        outcome = "finished" if job.is_finished() else f"failed. {_cause(job, status)} See {job.log}"
        print(f"[{self._total - len(self._pending)}/{self._total}] {job.folder.name}: {outcome}", flush=True)

    def _was_launched(self, job: Job) -> bool:
        """Whether this sweep has started the job's process, which makes its log grow."""
        return _size(job.log) != self._log_sizes[job.folder]

    def _bars(self) -> RenderableType:
        pending = list(self._pending.values())
        shares = {job.folder.name: _share_done(job) for job in pending if self._was_launched(job)}
        ended = self._total - len(pending)
        shares[f"{ended} of {self._total} runs"] = (ended + sum(shares.values())) / self._total
        table = Table.grid(padding=(0, 2))
        for name, share in shares.items():
            table.add_row(Text(name), ProgressBar(total=1, completed=share, width=30), f"{share:4.0%}")
        return table


def _share_done(job: Job) -> float:
    """The share of its length that a run has done, from the steps and episodes in the last row of `train.csv`."""
    try:
        steps, episodes = _last_lines(job.folder / "train.csv")[-1].split(",")[:2]
        return min(job.config.share_done(int(steps), int(episodes)), 1)
    except (IndexError, ValueError):
        return 0


def _cause(job: Job, status: int | None) -> str:
    """Why a run failed, in a sentence or two."""
    if status is None:
        return "The cluster lost it."
    if status < 0:
        return f"It was ended by signal {-status}."
    latest_launch = "\n".join(_last_lines(job.log)).rpartition("\n--- ")[2]
    message = latest_launch.partition("\nerror: ")[2].splitlines()[:1]
    frames_and_error = latest_launch.partition("\nTraceback")[2].splitlines()[1:]
    exception = [line for line in frames_and_error if not line.startswith(" ")][:1]
    return " ".join(f"{line.rstrip('.')}." for line in message + exception) or f"It exited with status {status}."


def _last_lines(path: Path) -> list[str]:
    """The whole lines near the end of a file, if there is one."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        return file.read().decode(errors="replace").split("\n")[:-1]
    return []


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
