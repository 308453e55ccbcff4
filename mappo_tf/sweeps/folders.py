"""Naming the folders of a sweep's runs. A sweep finds its earlier runs by these names, so they must never change."""

import hashlib
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from mappo_tf.envs.battle.maps import find_map, is_scenario_file, split_maps, v2_file
from mappo_tf.envs.smac.v2 import AnyScenario
from mappo_tf.runs.config_files import CONFIG, read_stored
from mappo_tf.sweeps.edits import conflict_of, read_begun
from mappo_tf.sweeps.file import Combination, Settings
from mappo_tf.sweeps.jobs import Experiment, in_words

_MOST_BYTES = 160


def stem_of(combination: Combination, task: str) -> str:
    """A run's folder without its seed, such as `3m-qmix` or `3m-qmix-td.lr=0.001`."""
    method = combination.method
    point = in_words({name: value for name, value in combination.point.items() if name != "env"})
    parts = [_ascii(task), _readable(method.name) if method.is_variant else _ascii(method.name), _readable(point)]
    return "-".join(filter(None, parts)).encode()[:_MOST_BYTES].decode(errors="ignore") or "run"


def begun_seeds(experiment: Experiment, seeds: list[int]) -> list[int]:
    return [seed for seed in seeds if (experiment.folder(seed) / CONFIG).exists()]


def separate_folders(experiments: list[Experiment], seeds: list[int]) -> None:
    """Add a digest to a stem that experiments share. An experiment whose runs already have the plain stem keeps it."""
    counts = Counter(experiment.stem for experiment in experiments)
    taken = set()
    for experiment in experiments:
        stem = experiment.stem
        combination = experiment.combination
        point = sorted(combination.point.items())
        identity = repr((experiment.config.env, experiment.config.map, combination.method.name, point))
        with_digest = stem.with_name(f"{stem.name}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}")
        keeps_stem = counts[stem] == 1 or (stem not in taken and _has_own_runs(experiment, seeds))
        if begun_seeds(replace(experiment, stem=with_digest), seeds) or not keeps_stem:
            experiment.stem = with_digest
        taken.add(experiment.stem)


def _has_own_runs(experiment: Experiment, seeds: list[int]) -> bool:
    return any(conflict_of(read_begun(experiment, seed)) is None for seed in begun_seeds(experiment, seeds))


def with_scenarios_apart(combinations: list[Combination], out: Path) -> list[Combination]:
    """A scenario is named after its file. Where files share a name, add their folders to it, as in `easy-fight`."""
    maps = {combination.common.get("map") or "" for combination in combinations if "scenario" not in combination.common}
    scenarios = {
        file: find_map(file)[1] for file in sorted(maps) if is_scenario_file(file) and split_maps(file) == [file]
    }
    # SMACv2's files may differ in their settings alone.
    contents = {file: v2_file(file) or scenario for file, scenario in scenarios.items()}
    renamed: dict[str | None, Settings] = {}
    for file, scenario in scenarios.items():
        names = _names_for(file)
        others = [other for other in scenarios if contents[other] != contents[file]]
        taken = {name for other in others for name in _names_for(other)}
        # A run that has begun is recognised by its scenario, which cannot tell apart files that have the same one.
        ambiguous = {name for other in others if scenarios[other] == scenario for name in _names_for(other)}
        begun = [name for name in names if name not in ambiguous and _is_begun(out, name, scenario)]
        name = next(iter(begun + [name for name in names if name not in taken]), Path(file).name)
        if name != names[0]:
            renamed[file] = {"map": name, "scenario": scenario}
    return [replace(each, common=each.common | renamed.get(each.common.get("map"), {})) for each in combinations]


def _names_for(file: str) -> list[str]:
    """The names that a scenario file could get, the shortest first: `fight`, `easy-fight`, and so on."""
    parts = [*Path(file).expanduser().resolve().parent.parts[1:], Path(file).stem]
    return ["-".join(parts[start:]) for start in reversed(range(len(parts)))]


def _is_begun(out: Path, name: str, scenario: AnyScenario) -> bool:
    stored = map(read_stored, out.glob(f"{_ascii(name)}*/{CONFIG}"))
    return any(config.map in (name, f"{name}-custom") and config.scenario == scenario for config in stored)


def _ascii(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")


def _readable(text: str) -> str:
    return re.sub(r"[^\w.=+-]+", "-", text.lower()).strip("-.")
