"""Training one job in a process of its own, which is this module.

The job is sent through the process's standard input, and the pipe then stays open. When it closes, the run saves and
ends. The system closes it if the sweep is killed, so no run outlives its sweep.
"""

import contextlib
import dataclasses
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import filelock

from mappo_tf.command import run_command
from mappo_tf.config.resuming import fixed_settings
from mappo_tf.config.schedules import SCALED
from mappo_tf.core.output import forgiving_output
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runtime.callbacks import Callback, StartEvent
from mappo_tf.runtime.trainer import Trainer
from mappo_tf.sweeps.edits import write_request
from mappo_tf.sweeps.jobs import Job, flat

POLL_SECONDS = 0.1


def train(job: Job, cwd: str, should_stop: Callable[[], bool] = lambda: False) -> int | None:
    """Start or resume the run, and return its process's exit status, or None if it was not started.

    However this ends, it waits until the run has saved. `cwd` is where the sweep was started.
    """
    if should_stop():
        return None
    with job.log.open("ab", buffering=0) as log:
        log.write(f"--- {datetime.now():%Y-%m-%d %H:%M:%S}\n".encode())
        process = subprocess.Popen(
            [sys.executable, "-m", "mappo_tf.sweeps.process"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=cwd if Path(cwd).is_dir() else None,  # a cluster's node may lack it
        )
    assert process.stdin is not None
    try:
        with contextlib.suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(pickle.dumps(job))
            pipe.flush()
            while process.poll() is None and not should_stop():
                time.sleep(POLL_SECONDS)
    finally:
        process.wait()
    return process.returncode


class _RequestWriter(Callback):
    """Records the job's request once the run has stored the settings that follow from it."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def on_start(self, event: StartEvent) -> None:
        write_request(self._job.folder, self._job.request)


def _main() -> int:
    job: Job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_when_closed, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # the user's code must not wait for input
    with _after_earlier_process(job.folder):
        if not job.is_finished():
            _trainer(job).run(callbacks=[_RequestWriter(job)])
    return 0


def _after_earlier_process(run: Path) -> contextlib.AbstractContextManager[object]:
    """Lock the run, waiting if the process of a killed sweep is still saving it. A trainer itself would not wait."""
    lock = filelock.FileLock(run / ".sweep.lock")
    try:
        return lock.acquire(blocking=False)
    except filelock.Timeout:
        print(f"Waiting for the process that holds {lock.lock_file}.", flush=True)
        return lock.acquire()


def _trainer(job: Job) -> Trainer:
    if not job.has_begun():
        return Trainer(dataclasses.replace(job.config, out=str(job.folder)))
    stored = flat(RunFolder(job.folder).read_config())
    fixed = fixed_settings(job.config).keys() - SCALED
    changes = {
        name: value for name, value in flat(job.config).items() if name not in fixed and value != stored.get(name)
    }
    if changes:  # pass both limits, since setting one of them alone clears the other
        changes |= {"steps": job.config.steps, "episodes": job.config.episodes}
    return Trainer.resume(job.folder, trust=True, **changes)  # the plan has checked the code that it names


def _stop_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    with forgiving_output():
        sys.exit(run_command(_main))
