"""Train every combination of the maps, methods and seeds in a YAML file, and compare them in a report.

Finished runs are skipped and the others resumed, so the same command carries on after any interruption.
"""

import contextlib
import signal
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mappo_tf.command import Parser, run_command
from mappo_tf.config.cluster import RayConfig
from mappo_tf.config.flags import add_flags
from mappo_tf.core import schema
from mappo_tf.core.device_names import proper_device
from mappo_tf.core.errors import RunError, UserError
from mappo_tf.core.output import forgiving_output
from mappo_tf.core.schema import setting
from mappo_tf.runtime.signals import stopping_on_signals

if TYPE_CHECKING:
    from mappo_tf.sweeps.jobs import Job

REPORT = "report"


@dataclass(frozen=True)
class SweepFlags:
    """Where a sweep's runs are trained."""

    jobs: int | None = setting(None, "The most runs at once; by default as many as fit.", least=1)
    device: str | None = setting(
        None, "Replaces the file's device. With a list such as gpu:0,1 the runs share those GPUs."
    )
    address: str | None = setting(None, "A Ray cluster's HOST:PORT, or auto. Its nodes must share the folder out.")
    cpus: int | None = setting(None, "Cores to set aside for each run; by default as many as it uses.", least=1)
    gpus: float = setting(0.0, "GPUs that each run reserves in the cluster, such as 1 or 0.25.", least=0)

    def __post_init__(self) -> None:
        RayConfig(self.address)  # refuses a malformed address
        if self.device is not None:
            object.__setattr__(self, "device", proper_device(self.device))
        if self.gpus and not self.address:
            raise UserError("--gpus is for a cluster. Add --address, or choose among this machine's with --device.")
        if self.gpus > 1 and self.gpus % 1:
            raise UserError(f"--gpus must be a whole number or a part of one GPU, not {self.gpus}.")


def main(argv: Sequence[str] | None = None) -> int:
    with forgiving_output():
        return run_command(lambda: _sweep(argv))


def _sweep(argv: Sequence[str] | None) -> int:
    parser = Parser("sweep", __doc__, "FILE [--jobs N] [--device DEVICE] [--address HOST:PORT]")
    parser.add_argument("file", metavar="FILE", help="Its keys: out, maps, algos, seeds, settings, grid, variants.")
    parser.add_argument("--dry-run", action="store_true", help="Check the file and print the plan, but start nothing.")
    parser.add_trust_flag()
    add_flags(parser, SweepFlags)
    given = parser.parse(argv)
    file, dry_run, trust = (given.pop(name) for name in ("file", "dry_run", "trust"))
    flags = schema.build(SweepFlags, given)

    from mappo_tf.sweeps.checking import check_rows  # after parsing, so that --help answers at once
    from mappo_tf.sweeps.devices import check_devices
    from mappo_tf.sweeps.display import describe_plan
    from mappo_tf.sweeps.file import read_sweep
    from mappo_tf.sweeps.planning import plan

    sweep = read_sweep(Path(file).expanduser())
    rows = plan(sweep._replace(out=sweep.out.absolute()), trust)
    check_rows(rows, on_this_machine=flags.address is None)
    # Seed by seed, so that all the methods can be compared early.
    jobs = [job for same_seed in zip(*(row.jobs for row in rows), strict=True) for job in same_seed]
    waiting = [job for job in jobs if not job.is_finished()]
    check_devices(waiting, flags.device, flags.address is not None, flags.gpus)
    print(describe_plan(rows), end="\n\n", flush=True)
    if dry_run:
        print(f"{len(waiting)} to train.")
        return 0

    _write_labels(jobs)
    if received := _train(waiting, flags):
        print("Stopped and saved. Give the same command to carry on.")
        return 128 + received[0]
    failed = [job for job in waiting if not job.is_finished()]
    if len(failed) < len(jobs):
        _report([job.folder for job in jobs], sweep.out / REPORT, sweep.format)
    if failed:
        raise RunError(
            f"{len(failed)} of {len(jobs)} runs failed: {', '.join(job.folder.name for job in failed)}. "
            "Their logs say why. The same command tries them again."
        )
    return 0


def _write_labels(jobs: "list[Job]") -> None:
    from mappo_tf.runs.labels import write_label

    for job in jobs:
        job.folder.mkdir(parents=True, exist_ok=True)
        write_label(job.folder, job.label)


def _train(jobs: "list[Job]", flags: SweepFlags) -> list[int]:
    """Train the jobs, and return the signals that stopped the sweep, if any did."""
    from mappo_tf.sweeps import running
    from mappo_tf.sweeps.display import SweepDisplay

    if not jobs:
        print("0 to train.")
        return []
    stopping = threading.Event()
    cpus = flags.cpus or running.cores_for(jobs)
    if flags.address:
        print(f"{len(jobs)} to train, on the cluster at {flags.address}.", flush=True)
        endings = running.train_on_cluster(
            jobs, flags.address, flags.jobs or len(jobs), flags.device, cpus, flags.gpus, stopping.is_set
        )
    else:
        at_once = flags.jobs or running.jobs_at_once(jobs, cpus)
        print(f"{len(jobs)} to train, {at_once} at a time.", flush=True)
        endings = running.train_here(jobs, at_once, flags.device, stopping.is_set)
    display = SweepDisplay(jobs)
    with (
        stopping_on_signals(stopping.set, always=(signal.SIGINT, signal.SIGTERM)) as received,
        display.shown(),
        contextlib.closing(endings),
    ):
        for job, status in endings:
            display.on_end(job, status, stopping.is_set())
    return received


def _report(runs: list[Path], out: Path, format: str) -> None:
    from mappo_tf.reports.files import write_report

    print(f"\n{write_report(runs, out, format=format, strict=False)}")


if __name__ == "__main__":
    sys.exit(main())
