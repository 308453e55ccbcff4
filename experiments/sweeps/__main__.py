"""Run sweeps from this folder, and measure the last checkpoint of each run on 500 episodes that training never saw.

The same command carries on after an interruption. With --save, it also rewrites the tables of docs/results.md, and
runs of an unchanged preset become its reference curve in the package.
"""

import argparse
import shutil
from pathlib import Path
from unittest.mock import patch

from experiments import results, trials
from experiments.learning import EPISODES, save_reference
from experiments.sweeps import publish
from mappo_tf import sweep
from mappo_tf.envs.battle import RULES_VERSION
from mappo_tf.envs.battle.scenario import EnemyOrder
from mappo_tf.envs.smac.v2 import V2Scenario
from mappo_tf.runs.folder import RunFolder
from mappo_tf.sweeps.file import read_sweep
from mappo_tf.sweeps.jobs import Job
from mappo_tf.sweeps.planning import plan

FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def measure(job: Job, with_other_enemy: bool) -> results.Row:
    """A run whose own last evaluation was large enough keeps that, so that its row agrees with the sweep's report."""
    summary = RunFolder(job.folder).read_summary()
    if job.config.eval.episodes >= EPISODES:
        win_percent = 100 * summary["last_evaluation"]["win_rate"]
    else:
        win_percent = trials.win_percent(job.folder)
    row = {
        "map": job.config.map,
        "algo": job.config.algo,
        "seed": job.config.seed,
        "steps": summary["env_steps"],
        "win_percent": win_percent,
        "minutes": summary["seconds"] / 60,
    }
    if with_other_enemy:
        row["against_hunt_percent"] = against_hunt(job.folder)
    return row


def against_hunt(run: Path) -> float:
    """The win rate if SMACv2's enemy chooses its targets as SMAC's does, which shows how much rests on that rule."""
    with patch.object(V2Scenario, "order", EnemyOrder("hunt")):
        return trials.win_percent(run)


def run(name: str, save: bool) -> None:
    if status := sweep.main([str(FILES[name])]):
        raise SystemExit(status)
    study = read_sweep(FILES[name])
    planned = plan(study._replace(out=study.out.absolute()))
    rows = [measure(job, with_other_enemy=name == "smacv2") for row in planned for job in row.jobs]
    results.report(f"sweep_{name}", rows, save)
    if save:
        for row in planned:
            save_reference([job.folder for job in row.jobs])
        if name in publish.FIGURES:
            shutil.copy(study.out / sweep.REPORT / f"battle-v{RULES_VERSION}-iqm.png", publish.FIGURES[name])
        publish.write_page()


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.sweeps", description=__doc__)
    parser.add_argument("names", nargs="+", choices=FILES)
    results.add_save_flag(parser)
    arguments = parser.parse_args()
    for name in arguments.names:
        run(name, arguments.save)


if __name__ == "__main__":
    main()
