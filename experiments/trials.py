"""Training and evaluating in this process, on one core, for benchmarks that have many short runs."""

from pathlib import Path
from typing import Any

from experiments.learning import EPISODES, EVALUATION_SEED
from mappo_tf import Trainer
from mappo_tf.inference.contest import Contest


def trained(run: Path, **settings: Any) -> Path:
    """A run that is already there is kept, so that a benchmark carries on where it was stopped."""
    trainer = Trainer.resume(run) if run.exists() else Trainer({"out": run, "threads": 1, **settings})
    trainer.run(quiet=True)
    return run


def win_percent(run: Path | str | None, episodes: int = EPISODES, **settings: Any) -> float:
    """That of the run's last checkpoint or, without a run, that of SMAC's scripted baseline."""
    settings |= {"eval": {"episodes": episodes}, "seed": EVALUATION_SEED, "threads": 1}
    if run is None:
        contest = Contest.of_heuristic(None, "plain", settings, trust=False)
    else:
        contest = Contest.of_run(str(run), "last", settings, trust=False)
    return 100 * contest.play(record=None, per_episode=False)["win_rate"]
