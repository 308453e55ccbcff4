"""Trained opponents, and the results of a run against the opponents that `evaluate` was given."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mappo_tf.core import schema
from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.state import digest_of, unnest
from mappo_tf.envs.opponents import MIXED, SCRIPTS, SELF, kind_of
from mappo_tf.runs.config_files import OPPONENT, opponent_folder
from mappo_tf.runs.files import write_json
from mappo_tf.runs.folder import RunFolder, SavedRun
from mappo_tf.runs.migrations import FORMAT, check_format

RESULTS = "evaluations"


class TrainedOpponent(NamedTuple):
    """A run that plays the enemy's side."""

    run: SavedRun
    label: str
    """Its name and a digest of its weights, such as `rival@3fa91c`. Paths do not tell opponents apart."""


def read_opponent(opponent: str, parts: Mapping[str, Any], run: Path | None = None) -> TrainedOpponent | None:
    """The trained opponent that this setting names, if any. A copy in the folder `run` is preferred.

    Once a run has trained against it, `parts` holds its label, and other weights are refused.
    """
    if kind_of(opponent) != "run":
        return None
    folder = opponent_folder(opponent, run)
    if not folder.exists():
        advice = suggest(opponent, [*SCRIPTS, MIXED, SELF])
        raise UserError(f"There is no opponent called {opponent!r}, and no run folder there. {advice}")
    found = as_opponent(RunFolder.existing(folder).read("last"), opponent)
    label = parts.get("opponent", found.label)
    if label.rpartition("@")[2] != found.label.rpartition("@")[2]:
        raise UserError(
            f"The opponent was {label}, and {folder} now has other weights. "
            f"Restore the run's folder {OPPONENT}, or start a new run with --opponent."
        )
    return found._replace(label=label)


def as_opponent(run: SavedRun, name: str) -> TrainedOpponent:
    weights = unnest("weights", run.checkpoint)
    return TrainedOpponent(run.for_acting(), f"{Path(name).name or name}@{digest_of(weights)[:6]}")


@dataclass(frozen=True)
class OpponentResult:
    """What `evaluate --opponent` measured on one map."""

    map: str
    opponent: str
    is_trained: bool
    step: int
    rules_version: int
    win_rate: float
    episodes: int


def save_result(folder: Path, result: OpponentResult) -> None:
    """Write one file for each map, opponent and step, so that evaluations can run side by side."""
    key = hashlib.sha256(json.dumps([result.map, result.opponent, result.step]).encode()).hexdigest()[:16]
    try:
        (folder / RESULTS).mkdir(exist_ok=True)
        write_json(folder / RESULTS / f"{key}.json", {"format": FORMAT, **asdict(result)})
    except OSError as error:
        warnings.warn(f"The result is not kept for reports: {folder}: {error.strerror}.", stacklevel=1)


def read_results(folder: Path) -> list[OpponentResult]:
    results = []
    for path in sorted((folder / RESULTS).glob("*.json")):
        try:
            stored: dict[str, Any] = json.loads(path.read_bytes())
            found = int(stored.pop("format"))
            if found <= FORMAT:
                results.append(schema.build(OpponentResult, stored))
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{path} is damaged. Remove it, and evaluate the run again.") from None
        check_format(found, path)
    return results
