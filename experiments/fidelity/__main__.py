"""Compare the simulator with recordings and policies from the real game."""

import argparse
from pathlib import Path

from experiments import results
from experiments.fidelity import policies
from experiments.fidelity.one_step import one_step_errors
from experiments.fidelity.replays import against_replays


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.fidelity", description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with episodes/ and policies/.")
    parser.add_argument("--episodes", type=int, default=500)
    results.add_save_flag(parser)
    arguments = parser.parse_args()
    data = arguments.data
    episodes = arguments.episodes
    for needed in ("policies/index.json", "episodes/3m.npz"):
        if not (data / needed).is_file():
            parser.error(f"{data} has no {needed}. docs/fidelity.md says what the folder holds.")

    played = policies.real_policies(data, episodes)
    results.report("fidelity_policies", played, arguments.save)
    results.report("fidelity_gaps", policies.gaps(played), arguments.save)
    results.report("fidelity_one_step", one_step_errors(data), arguments.save)
    results.report("fidelity_replays", against_replays(data, episodes), arguments.save)
    results.report("fidelity_heuristic", policies.heuristic(episodes), arguments.save)


if __name__ == "__main__":
    main()
