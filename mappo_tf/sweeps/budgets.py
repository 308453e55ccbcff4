"""One length and one evaluation schedule for all the methods on a map.

A run stops, and is evaluated, only between rollouts, and methods differ in the size of their rollouts. So the length
and the interval are rounded to a common multiple of those sizes, and all methods are evaluated at the same steps.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

from mappo_tf.config.schedules import RUN_LENGTH
from mappo_tf.sweeps.file import Settings
from mappo_tf.sweeps.jobs import Experiment, flat

EVALUATIONS = 20
"""The fewest evaluations in a run, unless the file sets an interval. A score needs some in the run's last tenth."""

_INTERVAL = ("eval.interval", "eval.interval_episodes")
BUDGET = (*RUN_LENGTH, *_INTERVAL, "eval.episodes")


def budgets(experiments: list[Experiment]) -> Iterator[tuple[Experiment, Settings]]:
    """The settings of `BUDGET` for each experiment. An experiment with its own length in the file keeps that length.

    A method that is added to a map whose runs have begun gets their budget.
    """
    compared = defaultdict(list)
    for each in experiments:
        compared[each.config.env, each.task, each.given.get("steps"), each.given.get("episodes")].append(each)
    for group in compared.values():
        rollouts = {each.config.rollout_steps for each in group}
        length = _of_begun_runs(group, RUN_LENGTH) or _common_length(group, rollouts)
        unit = _unit(rollouts, length["steps"] or 0)
        without_interval = [each for each in group if each.given.keys().isdisjoint(_INTERVAL)]
        interval = _of_begun_runs(without_interval, _INTERVAL) or _common_interval(without_interval, length, unit)
        without_size = [each for each in group if "eval.episodes" not in each.given]
        size = _of_begun_runs(without_size, ("eval.episodes",)) or _largest_evaluation(without_size)
        for each in group:
            given = {name: value for name, value in each.given.items() if name in (*_INTERVAL, "eval.episodes")}
            if given.get("eval.interval") and len(rollouts) > 1:
                given["eval.interval"] = max(round(given["eval.interval"] / unit), 1) * unit
            yield each, length | interval | size | given


def _of_begun_runs(group: list[Experiment], names: tuple[str, ...]) -> Settings:
    """These settings of the longest run that has begun and keeps its length, or nothing if there is no such run."""
    begun = [run.config for each in group for run in each.begun.values() if run.keeps_length]
    if not begun:
        return {}
    longest = flat(max(begun, key=lambda config: (config.steps or 0, config.episodes or 0)))
    return {name: longest[name] for name in names}


def _common_length(group: list[Experiment], rollouts: set[int]) -> Settings:
    """The file's length, or else the longest of the presets', in steps unless all count episodes."""
    steps = max(each.config.steps or 0 for each in group)
    if not steps:
        return {"steps": None, "episodes": max(each.config.episodes or 0 for each in group)}
    if len({_rounded_up(steps, rollout) for rollout in rollouts}) > 1:
        steps = _rounded_up(steps, _unit(rollouts, steps))
    return {"steps": steps, "episodes": group[0].given.get("episodes")}


def _common_interval(group: list[Experiment], length: Settings, unit: int) -> Settings:
    """The shortest of the presets' intervals, or less if a short run would then have too few evaluations."""
    presets = [each.config.eval for each in group]
    if not length["steps"]:
        intervals = [preset.interval_episodes for preset in presets if preset.interval_episodes]
        return {"eval.interval_episodes": min([max(length["episodes"] // EVALUATIONS, 1), *intervals])}
    intervals = [preset.interval for preset in presets if preset.interval and not preset.interval_episodes]
    interval = min([length["steps"] // EVALUATIONS, *intervals])
    return {"eval.interval": max(interval // unit, 1) * unit, "eval.interval_episodes": None}


def _largest_evaluation(group: list[Experiment]) -> Settings:
    return {"eval.episodes": max(each.config.eval.episodes for each in group)} if group else {}


def _unit(rollouts: set[int], steps: int) -> int:
    """The least common multiple of the rollouts' sizes, or the largest size if that would leave too few evaluations."""
    common = math.lcm(*rollouts)
    return common if common * EVALUATIONS <= steps else max(rollouts)


def _rounded_up(steps: int, unit: int) -> int:
    return math.ceil(steps / unit) * unit
