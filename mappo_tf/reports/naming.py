"""What the methods of a report are called. A method has one name on all maps, and that name pools it across them."""

import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mappo_tf.config.schedules import RUN_LENGTH, SCALED
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.yaml_files import read_yaml
from mappo_tf.envs.opponents import SELF
from mappo_tf.reports.results import TRAINED_ON, Run, preset_settings
from mappo_tf.reports.styles import to_colour
from mappo_tf.reports.tasks import Task
from mappo_tf.reports.words import format_settings, printable
from mappo_tf.runs.labels import Label

REWARD_SETTINGS = ("smac.reward_",)
"""Returns under different values of these are in different units."""
TASK_SETTINGS = (
    *REWARD_SETTINGS,
    "smac.step_mul",
    "smac.move_amount",
    "smac.use_unit_ranges",
    "smac.min_attack_range",
    "team_reward",
    "episode_limit",
    "env_same_episodes",
)
"""These change what a score means, so a name includes them even if they differ only between algorithms."""

_LONGEST_NAME = 60
_USUAL_START = {"preset": "default", "init_from": None, TRAINED_ON: None}
"""An algorithm's name includes these settings whenever they have other values."""


@dataclass(frozen=True)
class NamedMethod:
    """An algorithm or a named variant, with the settings that tell it from others of its kind."""

    name: str
    default_name: str
    """The name that it has without the user's file of methods."""
    settings: dict[str, Any]
    colour: str | None
    """The user's choice."""
    order: tuple[Any, ...]
    """Tables and legends are sorted by it."""

    def is_plain(self, algorithm: str) -> bool:
        """Whether it is this algorithm and no variant of it, whatever the file of methods calls it."""
        return self.default_name.lower() == algorithm


def name_methods(experiments: Sequence[Run], chosen: Mapping[str, Label], notes: list[str]) -> dict[Run, NamedMethod]:
    """`experiments` has one run of each. Those that differ only in their length get the same method."""
    settings = _settings_in_names(experiments)
    numbers: dict[str, list[str]] = defaultdict(list)
    methods = {}
    for run in sorted(experiments, key=lambda run: (run.method, _sortable(settings[run]))):
        text = format_settings(settings[run])
        if text not in numbers[run.method]:
            numbers[run.method].append(text)
        number = numbers[run.method].index(text) + 1
        suffix = f" ({text})" if text else ""
        if text and len(run.method + suffix) > _LONGEST_NAME:
            suffix = f" #{number}"
            notes.append(f"{run.method}{suffix} has {text}.")
        methods[run] = _method(run, suffix, number, settings[run], chosen)

    _refuse_duplicate_names(methods, settings)
    known = {run.method for run in experiments} | {method.default_name for method in methods.values()}
    for name in chosen:
        if name not in known:
            notes.append(printable(f"The file of methods lists {name}, which has no runs here. {suggest(name, known)}"))
    return methods


def read_methods(path: Path) -> dict[str, Label]:
    """The user's choices, by the name that the report would give. An entry is a name, or a `name` and a `colour`."""
    chosen = {}
    for position, (name, entry) in enumerate(read_yaml(path).items()):
        try:
            label = schema.build(Label, entry if isinstance(entry, dict) else {"name": entry}, name)
            if isinstance(entry, dict) and entry.get("colour", "") is None:
                raise UserError(f'{name} has an empty colour. Put it in quotes, as in "#0072B2": # begins a comment.')
            colour = label.colour and to_colour(label.colour)
        except UserError as error:
            raise error.at(str(path)) from None
        chosen[printable(name)] = Label(label.name and printable(label.name), colour, position)
    return chosen


def differing(all_settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The names whose values are not the same in all, or that some lack."""
    names = dict.fromkeys(itertools.chain.from_iterable(all_settings))
    return [name for name in names if len({_written(settings, name) for settings in all_settings}) > 1]


def _method(run: Run, suffix: str, number: int, settings: dict[str, Any], chosen: Mapping[str, Label]) -> NamedMethod:
    """A choice for the whole name beats one for its stem, the part before the settings, which beats the run's label.

    A colour that was chosen for a stem goes to the first of its methods.
    """
    own_name = run.method + suffix
    for_whole = chosen.get(own_name, Label())
    for_stem = chosen.get(run.method, Label())
    name = for_whole.name or (for_stem.name or run.method) + suffix
    colour = for_whole.colour or ((for_stem.colour or run.label.colour) if number == 1 else None)
    positions = [for_stem.position if for_whole.position is None else for_whole.position, run.label.position]
    order = (*(float("inf") if position is None else position for position in positions), run.method, number)
    return NamedMethod(name, own_name, settings, colour, order)


def _refuse_duplicate_names(methods: Mapping[Run, NamedMethod], settings: Mapping[Run, Mapping[str, Any]]) -> None:
    """One name may join methods on different maps, but not on the same."""
    seen: dict[tuple[Task, str], Run] = {}
    for run, method in methods.items():
        other = seen.setdefault((run.task, method.name), run)
        if (other.method, settings[other]) != (run.method, settings[run]):
            raise UserError(
                f"{other.name} and {run.name} are different methods on {run.task.name}, and both would be called "
                f"{method.name}. Give one of them another name."
            )


def _settings_in_names(experiments: Sequence[Run]) -> dict[Run, dict[str, Any]]:
    """For each experiment, the settings that its name includes.

    Presets differ in many settings. So all settings are compared only within a family: the experiments with the same
    algorithm and preset, or with the same name from a sweep.
    """
    on_task = defaultdict(list)
    families = defaultdict(list)
    for run in experiments:
        on_task[run.task].append(run)
        families[run.task.environment, run.method, None if run.label.name else run.settings["preset"]].append(run)
    between_algorithms = {
        task: [name for name in differing([run.settings for run in runs]) if name.startswith(TASK_SETTINGS)]
        for task, runs in on_task.items()
    }

    in_names: dict[Run, dict[str, Any]] = {}
    for family in families.values():
        names = set(_varied(family))
        named: dict[Run, set[str]] = {run: set() for run in family}
        for run in family:
            if not run.label.name:
                names.update(between_algorithms[run.task])
                named[run].update(name for name, usual in _USUAL_START.items() if run.settings.get(name) != usual)
                if run.settings["opponent"] == SELF:  # its task names the opponent that it was evaluated against
                    named[run].add("opponent")
        for name in names:
            for run in _runs_that_name(name, family):
                named[run].add(name)
        settings = {run: {name: x for name, x in run.settings.items() if name in named[run]} for run in family}
        in_names |= _with_whole_ablations(settings)
    return in_names


def _varied(family: Sequence[Run]) -> list[str]:
    """The settings that differ between these experiments on any one task, except the length and its schedules."""
    on_task = defaultdict(list)
    for run in family:
        on_task[run.task].append(run.settings)
    return [
        name
        for settings in on_task.values()
        for name in differing(settings)
        if name not in RUN_LENGTH and not _scales_with_length(name, settings)
    ]


def _runs_that_name(name: str, family: Sequence[Run]) -> list[Run]:
    """The runs whose names include this setting: either all, or those that depart from the usual value for their map.

    A grid has the same values on all maps, whatever their presets, and is pooled by those values. An ablation stands
    beside a baseline whose value may change from map to map. The choice that gives fewer methods is taken.
    """
    values = {run: _written(run.settings, name) for run in family if name in run.settings}
    on_task = defaultdict(set)
    tasks_with = defaultdict(set)
    for run, value in values.items():
        on_task[run.task].add(value)
        tasks_with[value].add(run.task)

    def is_usual(run: Run) -> bool:
        is_tuned_for_its_map = len(on_task) > 1 and len(on_task[run.task]) == len(tasks_with[values[run]]) == 1
        return is_tuned_for_its_map or values[run] == _written(preset_settings(run), name)

    departing = [run for run in values if not is_usual(run)]
    methods_if_departing = len({values[run] for run in departing})
    if len(departing) < len(values):
        methods_if_departing += 1  # the baseline
    is_from_a_sweep = all(run.label.position is not None for run in family)
    is_a_grid = is_from_a_sweep and all(len(each) == len(tasks_with) > 1 for each in on_task.values())
    return list(values) if is_a_grid or len(tasks_with) < methods_if_departing else departing


def _with_whole_ablations(in_names: Mapping[Run, dict[str, Any]]) -> dict[Run, dict[str, Any]]:
    """Give an ablation of two settings the same name on all maps.

    Where a map's preset already has one of the two values, the name would otherwise include only the other setting.
    """
    completed = dict(in_names)
    for run, own in in_names.items():
        on_its_task = [settings for other, settings in in_names.items() if other.task == run.task]
        for settings in in_names.values():
            is_its_own = all(name in run.settings and run.settings[name] == x for name, x in settings.items())
            if own and own.keys() < settings.keys() and is_its_own and settings not in on_its_task:
                completed[run] = settings
    return completed


def _scales_with_length(name: str, all_settings: Sequence[Mapping[str, Any]]) -> bool:
    """Whether this is a schedule that takes the same share of runs of different lengths, but for rounding."""
    if name not in SCALED:
        return False
    pairs = {(settings["steps"] or settings["episodes"], settings[name] or 0) for settings in all_settings}
    longest, longest_schedule = max(pairs)
    is_proportional = all(abs(schedule - longest_schedule * length / longest) <= 1 for length, schedule in pairs)
    has_one_for_each_length = len({length for length, _ in pairs}) == len(pairs)
    return is_proportional and has_one_for_each_length


def _written(settings: Mapping[str, Any], name: str) -> str | None:
    """A setting's value in a form that can be hashed, or None if there is no such setting."""
    return json.dumps(settings[name]) if name in settings else None


def _sortable(settings: Mapping[str, Any]) -> list[tuple[str, float, str]]:
    """Numbers are sorted by size, so that a width of 64 comes before one of 128."""
    return [(name, x if isinstance(x, int | float) else 0, json.dumps(x)) for name, x in settings.items()]
