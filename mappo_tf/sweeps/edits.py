"""Telling an edit of the sweep file from a change of the presets.

A run keeps the settings that it began with, whatever the presets have become. So each run records its *request*: which
settings the file gave it, and which of them the sweep rounded. For a run without that record, only the settings
that the file gives now are compared.
"""

import json
from pathlib import Path
from typing import Any

from mappo_tf.config.resuming import fixed_settings
from mappo_tf.config.schedules import SCALED
from mappo_tf.core.errors import UserError
from mappo_tf.core.redaction import redact
from mappo_tf.runs.files import write_json
from mappo_tf.runs.folder import RunFolder
from mappo_tf.sweeps.file import Settings
from mappo_tf.sweeps.jobs import BegunRun, Experiment, flat

REQUEST = ".request.json"

_ALWAYS_ASKED = ("env", "map", "scenario", "opponent", "algo", "comm", "preset", "init_from")
"""No preset sets these, so a file that leaves one out asks for its default."""
_ROUNDED = ("steps", "eval.interval")


def request_of(given: Settings, used: Settings) -> dict[str, Any]:
    rounded = {name: [given[name], used[name]] for name in _ROUNDED if name in given and given[name] != used[name]}
    return {"given": sorted(given), "rounded": rounded}


def write_request(run: Path, request: dict[str, Any]) -> None:
    write_json(run / REQUEST, request)


def read_begun(experiment: Experiment, seed: int) -> BegunRun:
    """Read a run's stored settings, and find those that the sweep file has changed since."""
    folder = experiment.folder(seed)
    try:
        config = RunFolder(folder).read_config()
    except UserError as error:
        raise error.at(str(folder)) from None
    before = flat(config)
    given, rounded = _read_request(folder)
    for name, (asked, used) in rounded.items():
        if before[name] == used:
            before[name] = asked
    now = flat(experiment.config) | {"seed": seed}
    scenarios = [name for name in now if name.startswith("scenarios.")]
    names = dict.fromkeys([*_ALWAYS_ASKED, *scenarios, "seed", *experiment.given, *given])
    changes = {name: now.get(name) for name in names if now.get(name) != before.get(name)}
    if "steps" in given and "steps" not in experiment.given:  # it now gets the length that its map's methods share
        changes["steps"] = now["steps"]
    changes.pop("name", None)
    return BegunRun(folder, config, changes)


def conflict_of(run: BegunRun) -> str | None:
    """The name of the first changed setting that a resumed run cannot take. Schedules may change with the length."""
    fixed = {*fixed_settings(run.config), *_ALWAYS_ASKED}
    for name in run.changes:
        is_fixed = name in fixed or name.startswith(("env_args.", "algo_args.", "policies", "scenarios."))
        if is_fixed and (run.keeps_length or name not in SCALED):
            return name
    return None


def refuse_conflict(run: BegunRun) -> None:
    name = conflict_of(run)
    if name is None:
        return
    if name.startswith("scenario"):
        change = "on another scenario"
    else:
        was, now = (redact({name: value})[name] for value in (flat(run.config).get(name), run.changes[name]))
        change = f"with {name}: {was}, and the sweep now asks for {now}"
    raise UserError(
        f"{run.folder} was begun {change}. "
        "Change that back and try the new value as a variant, or choose another out, or remove the runs."
    )


def _read_request(run: Path) -> tuple[list[str], dict[str, list[int]]]:
    path = run / REQUEST
    if not path.exists():
        return [], {}
    try:
        request = json.loads(path.read_bytes())
        return request["given"], request["rounded"]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged. Remove it.") from None
