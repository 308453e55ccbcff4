"""Check TensorFlow, the GPU, StarCraft II, its maps and the optional packages, and say how to put each right.

With --env, it fails if anything that this back end needs is missing, and then tries it out.
"""

import contextlib
import platform
import subprocess
import sys
import textwrap
from collections.abc import Callable, Sequence
from shutil import which
from typing import NamedTuple

from mappo_tf import __version__
from mappo_tf.command import Parser, run_command
from mappo_tf.config.flags import EnvFlags, add_flags
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.core.gpu_trial import fault_of, try_gpu
from mappo_tf.core.machine import available_cores, total_memory
from mappo_tf.core.quiet_import import load_tensorflow
from mappo_tf.envs.backend import InstallCheck
from mappo_tf.envs.registry import BACKENDS, backend_of, make_env
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.vector.checked import CheckedVecEnv
from mappo_tf.envs.vector.subproc import SubprocVecEnv
from mappo_tf.envs.vector.sync import SyncVecEnv
from mappo_tf.runs.config_files import load_config
from mappo_tf.runtime.gpus import model_of


class Check(NamedTuple):
    """One line of the doctor's report."""

    name: str
    run: Callable[[], str]
    """Says what it found, or raises an error with the remedy."""
    needed: bool
    """Whether the chosen back end cannot do without it."""


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _doctor(argv))


def _doctor(argv: Sequence[str] | None) -> int:
    parser = Parser("doctor", __doc__, "[--env ENV]")
    add_flags(parser, EnvFlags)
    given = parser.parse(argv)
    config = load_config(preset="default", **given)
    passed = [_report(check) for check in _checks(config.environment)]
    healthy = all(passed)
    if healthy and given:
        healthy = _report(Check("A trial", lambda: _trial(config.for_map(config.maps[0]).environment), needed=True))
    print(f"\n{'Ready' if healthy else 'Not ready'} for --env {config.env}.")
    return 0 if healthy else 1


def _checks(config: EnvConfig) -> list[Check]:
    """The machine's checks, then every back end's. A check that two back ends share is listed once."""
    needed = backend_of(config.env).install_checks(config)
    installs: dict[str, InstallCheck] = {}
    for backend in BACKENDS:
        installs |= backend.install_checks(config)
    return [
        Check("mappo_tf", _machine, needed=True),
        Check("TensorFlow", _tensorflow, needed=True),
        Check("GPU", _gpu, needed=False),
        *(Check(name, run, needed=name in needed) for name, run in installs.items()),
    ]


def _report(check: Check) -> bool:
    """Run a check and print its line. Returns False if something that is needed is missing."""
    try:
        text = check.run()
        status = "ok"
    except (UserError, RunError) as error:
        text = str(error)
        status = "FAILED" if check.needed else "absent"
    print(f"{status:8}{check.name:15}{textwrap.indent(text, ' ' * 23).lstrip()}", flush=True)
    return status != "FAILED"


def _machine() -> str:
    gigabytes = total_memory() / 1e9
    return f"{__version__}, Python {platform.python_version()}, {available_cores()} cores, {gigabytes:.0f} GB"


def _tensorflow() -> str:
    """Try it in a process of its own, since a build for another kind of CPU kills the process that loads it."""
    code = "import tensorflow as tf; tf.matmul([[1.0]], [[1.0]]); print(tf.__version__)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if result.returncode:
        lines = result.stderr.strip().splitlines()
        reason = lines[-1] if lines else f"status {result.returncode}"
        raise UserError(f"It does not run ({reason}). Run: pip install --upgrade --force-reinstall tensorflow")
    return result.stdout.strip()


def _gpu() -> str:
    """Each GPU gets the trial that it would get before a run."""
    try:
        count = len(load_tensorflow().config.list_physical_devices("GPU"))
    except Exception:
        raise UserError("Not checked, as TensorFlow does not load.") from None
    if count:
        lines = "\n".join(f"gpu:{number}  {_gpu_verdict(number)}" for number in range(count))
        if fault_of([0], xla=True):
            raise UserError(f"{lines}\nBy default, training will use the CPU.")
        return lines
    if which("nvidia-smi"):
        raise UserError(
            "There is an NVIDIA driver, but TensorFlow finds no GPU. Run: pip install 'tensorflow[and-cuda]', "
            "and check CUDA_VISIBLE_DEVICES. TF_CPP_MIN_LOG_LEVEL=0 shows its reasons."
        )
    raise UserError("Training will use the CPU. A GPU needs NVIDIA's driver and: pip install 'tensorflow[and-cuda]'")


def _gpu_verdict(number: int) -> str:
    trial = try_gpu(number)
    if trial.runs_xla:
        return f"{model_of(number)} passed a trial step, with XLA."
    if trial.runs:
        return f"{model_of(number)} works only without XLA ({trial.reason}), as --device gpu:{number} would use it."
    return (
        f"{model_of(number)} failed a trial step ({trial.reason}). See with nvidia-smi whether it is full, "
        "or run: pip install --upgrade 'tensorflow[and-cuda]'"
    )


def _trial(config: EnvConfig) -> str:
    """Play an episode or, in a user's own environment, do all that `check_env` does."""
    from mappo_tf.envs.adapters.checking import check_batch
    from mappo_tf.runtime.evaluator import FirstLegalActor, play

    backend = backend_of(config.env)
    with contextlib.closing(make_env(config, 1)) as env:
        if backend.runs_user_code:
            assert isinstance(env, SyncVecEnv | SubprocVecEnv | CheckedVecEnv)
            check_batch(env)
        else:
            play(env, FirstLegalActor(), episodes=1, seed=0)
        return backend.describe(backend.identity(config, env), env.spec)


if __name__ == "__main__":
    sys.exit(main())
