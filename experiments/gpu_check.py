"""Check a GPU: that the networks are placed on it, how fast it trains beside the CPU, and that it learns.

With --rehearse it runs the GPU's configuration (XLA) on the CPU instead, which tests this script and no GPU.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

from experiments import learning, results
from mappo_tf import UserError, load_config
from mappo_tf.envs.registry import make_env
from mappo_tf.runtime.building import make_algorithm
from mappo_tf.runtime.process_setup import choose_device


def misplaced_weights(device_kind: str) -> list[str]:
    config = load_config(device=device_kind)
    device = choose_device(config)
    print(f"Checking: {device.description}")
    with device.scope():
        weights = make_algorithm(config, make_env(config.environment, 1).spec, xla=True).weights
    variables = weights.variables  # type: ignore[attr-defined]
    return [name for name, variable in variables.items() if device_kind.upper() not in variable.device]


def steady_speed(run: Path) -> float:
    """Steps per second from the first update to the last."""
    with (run / "train.csv").open() as file:
        first, *_, last = csv.DictReader(file)
    return (int(last["step"]) - int(first["step"])) / (float(last["seconds"]) - float(first["seconds"]))


def main() -> int:
    parser = argparse.ArgumentParser("python -m experiments.gpu_check", description=__doc__)
    parser.add_argument("--map", default="3m")
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    device = "cpu" if arguments.rehearse else "gpu"
    try:
        misplaced = misplaced_weights(device)
    except UserError as error:
        parser.error(str(error))

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, flags in (("accelerated", ["--device", device, "--xla"]), ("plain", ["--device", "cpu"])):
            run = Path(scratch, name)
            result = learning.measure(arguments.map, "mappo", 0, flags, run)
            rows.append({**result, "steps_per_second": steady_speed(run)})
    results.report("gpu_check", rows)
    accelerated, plain = rows
    learns = accelerated["win_percent"] >= plain["win_percent"] - 10
    placement = f"FAILED for {misplaced}" if misplaced else f"all weights are on the {device.upper()}"
    print(f"\nPlacement: {placement}")
    print(f"Speed:     {accelerated['steps_per_second'] / plain['steps_per_second']:.2f} times that of the plain CPU")
    print(f"Learning:  {'within 10 points of the plain CPU, or better' if learns else 'FAILED'}")
    return 0 if learns and not misplaced else 1


if __name__ == "__main__":
    sys.exit(main())
