"""Choosing a GPU. TensorFlow is told of some that are not there, and runs what is placed on them on the CPU."""

import json
import warnings
from unittest import mock

import pytest
import tensorflow as tf

from mappo_tf import RunError, Trainer, UserError, doctor, load_config, load_policy
from mappo_tf.__main__ import main
from mappo_tf.core import gpu_trial
from mappo_tf.core.gpu_trial import GpuTrial
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.runs.config_files import load_resumed, to_stored
from mappo_tf.runtime import fitting, gpus
from mappo_tf.runtime.process_setup import using_device
from mappo_tf.sweeps import running
from mappo_tf.sweeps.devices import DeviceSharing
from mappo_tf.sweeps.file import read_sweep
from mappo_tf.sweeps.planning import plan
from tests.helpers import tiny

WORKS = GpuTrial(True, True, "")
NO_XLA = GpuTrial(True, False, "no compiler")
BROKEN = GpuTrial(False, False, "no kernel image")
try_gpu = gpu_trial.try_gpu.__wrapped__


class Machine:
    """Three GPUs, in a process in which TensorFlow has not run yet."""

    def __init__(self, monkeypatch):
        self.all = [tf.config.PhysicalDevice(f"/physical_device:GPU:{number}", "GPU") for number in range(3)]
        self.visible = self.all
        self.growing = []
        self.trials = [WORKS] * 3
        self.tried = []
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: self.all)
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: self.visible)
        monkeypatch.setattr(tf.config, "set_visible_devices", lambda kept, kind: setattr(self, "visible", kept))
        monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda gpu, _: self.growing.append(gpu))
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {"device_name": "Stand-in"})
        monkeypatch.setattr(gpus, "is_tensorflow_running", lambda: False)
        for module in (gpu_trial, doctor):
            monkeypatch.setattr(module, "try_gpu", self.try_gpu)

    def try_gpu(self, number):
        self.tried.append(number)
        return self.trials[number]

    def shows(self, *numbers):
        return self.visible == self.growing == [self.all[number] for number in numbers]


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


def chosen(**settings):
    """The device, and the warnings on the way to it."""
    with (
        warnings.catch_warnings(record=True, action="always") as warned,
        mock.patch.object(tf.distribute, "MirroredStrategy"),
        using_device(tiny(preset="default", **settings)) as device,
    ):
        return device, [str(each.message) for each in warned]


@pytest.mark.parametrize(
    ("settings", "numbers", "names", "description"),
    [
        ({}, [0], ["/GPU:0"], "GPU 0 (Stand-in), XLA"),
        ({"device": "GPU: 2"}, [2], ["/GPU:0"], "GPU 2 (Stand-in), XLA"),
        ({"device": "gpu", "xla": False}, [0], ["/GPU:0"], "GPU 0 (Stand-in)"),
        ({"learners": 2, "xla": False}, [0, 1], ["/GPU:0", "/GPU:1"], "GPUs 0, 1 (Stand-in), 2 learners"),
        ({"device": "gpu:2,1", "learners": 2}, [1, 2], ["/GPU:0", "/GPU:1"], "GPUs 2, 1 (Stand-in), XLA for acting"),
        ({"device": "cpu", "threads": 1}, [], ["/CPU:0"], "CPU (1 core)"),
        ({"workers": 1, "learners": 2, "ray": {"learners": True}}, [], ["/CPU:0"], "CPU ("),
    ],
)
def test_only_the_chosen_gpus_are_tried_and_stay_visible(settings, numbers, names, description, machine):
    device, warned = chosen(**settings)
    assert (list(device.names), warned) == (names, [])
    assert device.description.startswith(description)
    assert device.xla == ("XLA" in device.description) == ("XLA" in description)
    assert machine.shows(*numbers)
    assert sorted(set(machine.tried)) == numbers


def test_a_running_tensorflow_keeps_its_devices_and_auto_keeps_to_those(machine, monkeypatch):
    monkeypatch.setattr(gpus, "is_tensorflow_running", lambda: True)
    machine.visible = machine.all[1:]
    assert chosen(device="gpu:2")[0].names == ("/GPU:1",)
    assert chosen()[0].description == "GPU 1 (Stand-in), XLA"
    assert machine.visible == machine.all[1:]
    with pytest.raises(UserError, match=r"has hidden from TensorFlow.*Use a new process"):
        chosen(device="gpu:0")


@pytest.mark.parametrize(
    ("trial", "settings", "on_gpu", "warning"),
    [
        (BROKEN, {}, False, "GPU 0 failed a trial step (no kernel image), so the CPU is used. See mappo-tf doctor."),
        (NO_XLA, {}, False, "with XLA (no compiler), so the CPU is used. --device gpu uses it without XLA."),
        (NO_XLA, {"device": "gpu"}, True, "with XLA (no compiler), so it runs without."),
        (NO_XLA, {"xla": False}, True, None),
    ],
)
def test_a_failed_trial_is_explained_in_one_line(trial, settings, on_gpu, warning, machine):
    machine.trials[0] = trial
    device, warned = chosen(**settings)
    assert (device.is_gpu, device.xla) == (on_gpu, False)
    assert machine.shows(0) if on_gpu else machine.shows()
    assert [warning in line and "\n" not in line for line in warned] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"device": "gpu"}, r"GPU 0 failed a trial step \(no kernel image\).*--device cpu"),
        ({"device": "gpu:1", "xla": True}, r"GPU 1 failed a trial step with XLA.*--xla false"),
        ({"device": "gpu:3"}, "finds only gpu:0, gpu:1, gpu:2"),
    ],
)
def test_a_gpu_that_was_asked_for_and_does_not_work_is_an_error(settings, message, machine):
    machine.trials[:2] = BROKEN, NO_XLA
    with pytest.raises(UserError, match=message):
        chosen(**settings)


def test_the_doctor_reports_each_gpus_trial(machine):
    machine.trials[1:] = NO_XLA, BROKEN
    works, no_xla, broken = doctor._gpu().splitlines()
    assert works == "gpu:0  Stand-in passed a trial step, with XLA."
    assert "only without XLA (no compiler)" in no_xla
    assert "failed a trial step (no kernel image)" in broken
    machine.trials[0] = BROKEN
    with pytest.raises(UserError, match="training will use the CPU"):
        doctor._gpu()


def test_the_trial_takes_a_step_with_xla_and_notices_a_wrong_result(machine, monkeypatch):
    tf.constant(0)  # so that it is made in this process
    assert try_gpu(0) == WORKS
    monkeypatch.setattr(gpu_trial, "_train_step", lambda device, xla: float(xla))
    assert try_gpu(0) == GpuTrial(True, False, "its result differs from the CPU's")


def test_a_failed_trials_reason_is_the_cause_and_not_the_stack(machine, monkeypatch):
    message = "Graph execution error:\n  File x.py\n\nlibdevice not found.\n\t [[{{node a}}]] [Op:__inference_step_9]"
    monkeypatch.setattr(gpu_trial, "_train_step", mock.Mock(side_effect=tf.errors.InternalError(None, None, message)))
    assert list(gpu_trial._attempts(0)) == ["libdevice not found"]


ABORTS = """
import os, sys
print("noise\\ntrial: ok", flush=True)
print("F0000 00:00:1.2  34 asm_compiler.cc:80] ptxas is missing", file=sys.stderr, flush=True)
os._exit(134)
"""


def test_the_trial_outlives_a_process_that_aborts_or_hangs(monkeypatch):
    monkeypatch.setattr(gpu_trial, "is_tensorflow_running", lambda: False)
    monkeypatch.setattr(gpu_trial, "_PROGRAM", ABORTS)
    assert try_gpu(0) == GpuTrial(True, False, "ptxas is missing")
    monkeypatch.setattr(gpu_trial, "_PROGRAM", "import time; time.sleep(60)")
    monkeypatch.setattr(gpu_trial, "TRIAL_SECONDS", 0.1)
    assert try_gpu(0) == GpuTrial(False, False, "it took more than 0.1 s, as on a card that is newer than TensorFlow")


WITH_A_GPU = """
import sys; sys.path[:] = sys.argv[2:]
from unittest import mock
from mappo_tf.core.quiet_import import load_tensorflow
config = load_tensorflow().config
config.list_physical_devices = config.get_visible_devices = lambda kind: ["a GPU"]
config.set_visible_devices = config.experimental.set_memory_growth = mock.Mock()
"""


@pytest.mark.slow
def test_the_trial_passes_in_its_own_process(monkeypatch):
    monkeypatch.setattr(gpu_trial, "is_tensorflow_running", lambda: False)
    monkeypatch.setattr(gpu_trial, "_PROGRAM", WITH_A_GPU + gpu_trial._PROGRAM)
    assert try_gpu(0) == WORKS


@pytest.mark.parametrize(
    "error",
    [
        tf.errors.ResourceExhaustedError(None, None, "Out of memory while trying to allocate 9 bytes"),
        tf.errors.InternalError(None, None, "Failed copying input tensor: Dst tensor is not initialized."),
    ],
)
def test_a_full_gpu_ends_a_run_with_advice_and_a_checkpoint(error, machine, run, fake_update):
    fake_update(mock.Mock(side_effect=error))
    with pytest.raises(RunError, match=r"^The GPU has run out of memory.*--device.*Continue with --resume"):
        Trainer.resume(run, steps=704, device="gpu", xla=False).run(quiet=True)


def test_other_faults_are_not_blamed_on_the_gpus_memory(machine):
    for error in (
        tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor on /device:CPU:0 by allocator cpu"),
        tf.errors.InvalidArgumentError(None, None, "Incompatible shapes"),
    ):
        with pytest.raises(type(error)), using_device(tiny(device="gpu")):
            raise error


def test_evaluate_and_load_policy_use_xla_on_a_gpu(machine, finished_run, monkeypatch, capsys):
    make_actor = mock.Mock(wraps=fitting.make_actor)
    monkeypatch.setattr(fitting, "make_actor", make_actor)
    load_policy(finished_run)
    assert (machine.visible, machine.tried) == (machine.all, [])
    load_policy(finished_run, device="gpu:1")
    assert machine.visible == [machine.all[1]]
    results = []
    for device in ("gpu:1", "cpu"):
        assert main(["evaluate", str(finished_run), "--device", device, "--json"]) == 0
        results.append(json.loads(capsys.readouterr().out))
    assert results[0] == results[1]
    assert [call.args[2] for call in make_actor.call_args_list] == [False, True, True, False]
    assert machine.visible == []


def updates(config):
    return config.steps / config.rollout_steps


@pytest.mark.parametrize("name", ["3m", "5m_vs_6m", "MMM2", "27m_vs_30m"])
def test_a_gpu_gets_larger_batches_and_as_many_updates_and_evaluations(name, machine):
    cpu, gpu = load_config(map=name, device="cpu"), load_config(map=name)
    assert (cpu.preset, gpu.preset, gpu.overlap) == ("default", "gpu", True)
    assert gpu.envs in (2 * cpu.envs, 4 * cpu.envs)
    assert gpu.envs * sum(group.count for group in built_in_maps()[name].allies) <= 4096
    assert (updates(gpu), gpu.ppo.minibatches, gpu.ppo.lr) == (updates(cpu), cpu.ppo.minibatches, cpu.ppo.lr)
    for length in ("eval.interval", "ppo.lr_decay_steps", "ppo.entropy_decay_steps"):
        section, setting = length.split(".")
        on_cpu, on_gpu = (getattr(getattr(config, section), setting) / config.steps for config in (cpu, gpu))
        assert on_gpu == pytest.approx(on_cpu)


@pytest.mark.parametrize(("times", "factor"), [(0.1, 1), (1.9, 1), (2, 2), (100, 4)])
def test_a_chosen_length_is_never_left_with_fewer_updates(times, factor, machine):
    cpu = load_config(device="cpu")
    steps = int(times * cpu.steps)
    config = load_config(steps=steps)
    assert (config.steps, config.envs) == (steps, factor * cpu.envs)
    assert config.ppo.lr_decay_steps == load_config(steps=steps, device="cpu").ppo.lr_decay_steps


@pytest.mark.parametrize(
    "settings",
    [
        {"envs": 16},
        {"ppo": {"minibatches": 2}},
        {"ppo": {"lr_decay_steps": 1000}},
        {"episodes": 100},
        {"preset": "paper"},
        {"preset": "default"},
        {"map": "100m"},
        {"algo": "qmix"},
        {"env": "lever"},
    ],
)
def test_a_gpu_leaves_the_sizes_of_these_alone(settings, machine):
    gpu, cpu = (load_config(**settings, device=device) for device in ("gpu", "cpu"))
    assert (gpu.envs, gpu.steps, gpu.ppo, gpu.eval) == (cpu.envs, cpu.steps, cpu.ppo, cpu.eval)


def test_a_chosen_lag_beats_the_gpus_overlap(machine):
    assert load_config(overlap=False).lag == 0
    assert load_config(workers=1, ray={"lag": 0}).lag == 0


def test_a_users_own_algorithm_gets_no_lag_that_it_did_not_ask_for(machine):
    config = load_config(algo="examples.curiosity:curious")
    assert (config.preset, config.lag) == ("gpu", 0)


def test_a_gpu_that_fails_its_trial_gets_the_cpus_sizes(machine):
    machine.trials[0] = NO_XLA
    assert load_config().preset == "default"


def test_a_run_resumes_with_its_own_sizes_on_any_device(machine, tmp_path):
    for first, then in (("gpu", "cpu"), ("cpu", "gpu")):
        begun = load_config(device=first)
        (tmp_path / "config.yaml").write_text(to_stored(begun))
        resumed = load_resumed(tmp_path, None, {"device": then})
        assert (resumed.envs, resumed.steps, resumed.preset) == (begun.envs, begun.steps, begun.preset)


@pytest.fixture
def sweep(tmp_path):
    def sweep(**settings):
        path = tmp_path / "sweep.yaml"
        path.write_text(json.dumps({"out": str(tmp_path / "out"), "maps": ["3m"], "settings": settings}))
        return path

    return sweep


def test_only_a_sweeps_file_decides_on_its_sizes(machine, sweep):
    def envs(**settings):
        return plan(read_sweep(sweep(**settings)))[0].jobs[0].config.envs

    assert envs() == envs(device="gpu") == load_config(device="cpu").envs == envs(preset="gpu") / 4


def test_a_sweeps_runs_take_the_gpus_with_the_fewest_runs(sweep):
    job = plan(read_sweep(sweep()))[0].jobs[0]
    sharing = DeviceSharing("gpu:1,3")
    with sharing.placed(job) as first:
        with sharing.placed(job) as second:
            pass
        with sharing.placed(job) as third, sharing.placed(job) as fourth:
            assert [each.config.device for each in (first, second, third, fourth)] == [
                "gpu:1",
                "gpu:3",
                "gpu:3",
                "gpu:1",
            ]


def test_a_sweeps_flag_replaces_the_files_device(sweep, monkeypatch):
    devices = []
    monkeypatch.setattr(running, "train", lambda job, *_: devices.append(job.config.device))
    assert main(["sweep", str(sweep(device="cpu")), "--device", "GPU:2"]) == 1  # as nothing was trained
    assert devices == ["gpu:2"] * 3


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"learners": 2}, "--device gpu:1", "one GPU for each learner"),
        ({"device": "gpu:1"}, "--address auto --gpus 1", "hands out its GPUs itself"),
        ({}, "--address auto --device gpu", "Add --gpus 1"),
    ],
)
def test_a_sweep_refuses_a_device_that_its_runs_cannot_have(settings, flags, message, sweep, capsys):
    assert main(["sweep", str(sweep(**settings)), "--dry-run", *flags.split()]) == 2
    assert message in capsys.readouterr().err
