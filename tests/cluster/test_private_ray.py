"""The Ray that a run starts for itself. It must not inherit the loopback settings of the tests' own cluster."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from mappo_tf import Trainer
from tests.helpers import TINY_FLAGS, checkpoint, python, rows
from tests.processes import descendants, is_running, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_a_private_ray_stays_on_loopback_saves_on_sigterm_to_its_group_and_leaves_no_process(
    tmp_path, finished_run, fake_update
):
    command = [sys.executable, "-m", "mappo_tf.train", *TINY_FLAGS, "--steps", "1M", "--workers", "1"]
    with subprocess.Popen([*command, "--out", tmp_path], stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            wait_until(lambda: (tmp_path / "train.csv").exists() and len(rows(tmp_path, "train")) > 10, 200)
            family = [process.pid, *descendants(process.pid)]
            hosts = {
                each.laddr.ip for pid in family if is_running(pid) for each in psutil.Process(pid).net_connections()
            }
            os.killpg(process.pid, signal.SIGTERM)
            output, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert {"127.0.0.1"} <= hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert (process.returncode, "--resume" in output) == (143, True)
    wait_until(lambda: not any(map(is_running, family)))
    assert rows(tmp_path, "train")[:10] == [row | {"policy_lag": "0"} for row in rows(finished_run, "train")]

    # Without workers it goes on too, and makes the evaluations that were still open.
    step = checkpoint(tmp_path)["progress"]["env_steps"]
    with pytest.warns(UserWarning, match="the number of workers has changed"):
        assert Trainer.resume(tmp_path, workers=0, steps=step + 64).run(quiet=True)["finished"]
    assert rows(tmp_path, "eval")[:3] == rows(finished_run, "eval")[:3]


WITH_TWO_GPUS = """
import contextlib, json, os
from unittest import mock
import ray
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from mappo_tf import load_config
from mappo_tf.runtime.cluster.launcher import RayLauncher
from mappo_tf.runtime.cluster.tasks import run_tasks
from mappo_tf.runtime.cluster.workers import LearnerWorker

def visible(_):
    return os.environ["CUDA_VISIBLE_DEVICES"]

config = load_config(env="lever", workers=1, learners=2, ray={"learners": True, "place_timeout": 60})
with (
    mock.patch.object(NvidiaGPUAcceleratorManager, "get_current_node_num_accelerators", lambda: 2),
    contextlib.ExitStack() as stack,
):
    launcher = RayLauncher(config, None, stack)
    launcher._start_pool(LearnerWorker, "learner", range(2))
    seen = [sorted(pool.ask("__ray_call__", visible)) for pool in launcher._pools]
    without = ray.remote(num_cpus=0)(LearnerWorker).remote(launcher._worker_config, 0)
    seen.append([ray.get(without.__ray_call__.remote(visible))])
    seen.append([result for _, result in run_tasks(visible, [0], 1, cpus=0, gpus=0, should_stop=lambda: False)])
print(json.dumps(dict(zip(["worker", "evaluator", "learners", "learner on a CPU", "task"], seen))))
"""


def test_a_private_ray_gives_each_learner_a_gpu_and_shows_the_others_none():
    result = python("-c", WITH_TWO_GPUS, env=os.environ | {"CUDA_VISIBLE_DEVICES": "3,5"}, timeout=300)
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    assert seen == {"worker": [""], "evaluator": [""], "learners": ["3", "5"], "learner on a CPU": [""], "task": [""]}
