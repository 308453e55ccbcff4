"""A run has one trainer at a time, and readers need neither its lock nor a POSIX system."""

import os
import select
import signal
import subprocess
import sys

import pytest

from mappo_tf import UserError, load_policy
from mappo_tf.__main__ import main
from mappo_tf.runs.folder import RunFolder
from tests.helpers import ROOT, contents, python
from tests.reports.folders import write_run

HOLDER = """
import os, subprocess, sys, time
from pathlib import Path
from mappo_tf.runs.folder import RunFolder

with RunFolder(Path(sys.argv[1])).lock():
    spawned = subprocess.Popen(["sleep", "60"], close_fds=False)
    if os.fork() == 0:
        print(spawned.pid, os.getpid(), flush=True)
    time.sleep(60)
"""

WITHOUT_POSIX = """
import os, signal, sys, warnings

warnings.filterwarnings("ignore", "only soft file lock")  # on Windows itself, filelock has a lock of the system's
for name in ("fcntl", "grp", "pwd", "resource", "termios"):
    sys.modules[name] = None
for name in ("O_DIRECTORY", "fork", "killpg", "sched_getaffinity", "setsid", "sysconf"):
    vars(os).pop(name, None)
del signal.SIGHUP, signal.SIGKILL, signal.SIGUSR1

import mappo_tf
from mappo_tf.__main__ import main

assert mappo_tf.load_config(map="8m").map == "8m"
sys.exit(main(["report", *sys.argv[1:]]))
"""


def test_a_killed_trainer_leaves_no_lock_even_if_its_children_live_on(tmp_path):
    folder = RunFolder(tmp_path)
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], stdout=subprocess.PIPE, cwd=ROOT) as holder:
        children = [int(pid) for pid in holder.stdout.readline().split()]
        try:
            assert len(children) == 2
            with pytest.raises(UserError, match=r"Another process is training in .*Stop it first"), folder.lock():
                pass
            holder.kill()
            holder.wait()
            with folder.lock():
                has_ended = select.select([holder.stdout], [], [], 0)[0]
                assert not has_ended  # the children still hold the pipe open
        finally:
            holder.kill()
            for pid in children:
                os.kill(pid, signal.SIGKILL)


def test_a_lock_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / ".lock").mkdir()
    with pytest.raises(UserError, match=r"Cannot write to .*Copy it"), RunFolder(tmp_path).lock():
        pass


def test_reading_a_run_writes_nothing_into_it_and_needs_no_lock(run, tmp_path):
    (run / ".lock").unlink(missing_ok=True)
    before = contents(run)
    modified = run.stat().st_mtime_ns
    assert main(["evaluate", str(run)]) == 0
    assert main(["report", str(run), "--out", str(tmp_path / "report")]) == 0
    load_policy(run)
    assert contents(run) == before
    assert run.stat().st_mtime_ns == modified
    with RunFolder(run).lock():
        load_policy(run)


def test_settings_and_reports_need_nothing_that_windows_lacks(tmp_path):
    run = write_run(tmp_path / "run", [0.5])
    result = python("-c", WITHOUT_POSIX, run, "--out", tmp_path / "report", cwd=ROOT)
    assert (result.returncode, result.stderr) == (0, "")
    assert "50.0%" in result.stdout
