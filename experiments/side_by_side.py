"""Train several methods with their default presets for one number of steps, each once and on one core."""

import argparse
import tempfile
from pathlib import Path

from experiments import learning, results

MAPS = ("5m_vs_6m", "protoss_5_vs_5")
ALGORITHMS = ("mappo", "happo", "mat", "qmix", "qplex", "pqn")
STEPS = "500k"
SEED = 10


def measure(map_name: str, algo: str) -> results.Row:
    with tempfile.TemporaryDirectory() as run:
        row = learning.measure(map_name, algo, SEED, ["--steps", STEPS, "--threads", "1"], Path(run))
    return {"algo": algo, **{name: row[name] for name in ("task", "steps", "win_percent", "core_seconds")}}


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.side_by_side", description=__doc__)
    parser.add_argument("maps", nargs="*", metavar="MAP", default=MAPS)
    results.add_save_flag(parser)
    arguments = parser.parse_args()
    for name in arguments.maps:
        results.report(f"side_by_side_{name}", [measure(name, algo) for algo in ALGORITHMS], arguments.save)


if __name__ == "__main__":
    main()
