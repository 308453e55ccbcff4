"""Methods compared over several maps at once, as Agarwal et al. (2021) and Gorsane et al. (2022) recommend."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mappo_tf.config.schedules import RUN_LENGTH
from mappo_tf.reports import statistics
from mappo_tf.reports.budgets import TaskResults, differing_rewards, metrics_of_all
from mappo_tf.reports.groups import SeedGroup
from mappo_tf.reports.naming import differing
from mappo_tf.reports.statistics import Estimate
from mappo_tf.reports.tasks import Environment

MEASURES = {"win_rate": "win rate", "return": "normalised return"}
"""What each metric is called across maps."""
THRESHOLDS = np.arange(101) / 100
"""The scores at which a performance profile is computed."""
SHARES = np.arange(21) / 20
"""The shares of each map's budget at which a sample-efficiency curve is computed."""

_MOST_SHOWN = 14
_MOST_FOR_ALL_PAIRS = 5
_OF_THE_TASK = ("map", "scenario", "env_args", "hanabi.players", *RUN_LENGTH)


@dataclass(frozen=True, eq=False)
class AcrossMaps:
    """The methods that were all trained on the same maps of one environment, each at its map's common budget."""

    tasks: list[TaskResults]
    methods: dict[str, list[SeedGroup]]
    """Each method's groups, one for each task, by the method's name."""

    @property
    def environment(self) -> Environment:
        return self.tasks[0].task.environment

    @property
    def maps(self) -> str:
        return ", ".join(results.task.name for results in self.tasks)

    @functools.cached_property
    def metrics(self) -> list[str]:
        """The metrics that all maps have, but not the return if the methods are rewarded differently."""
        shared = metrics_of_all(self.tasks)
        has_same_rewards = not any(map(differing_rewards, zip(*self.methods.values(), strict=True)))
        return shared if has_same_rewards else shared[:1]

    @functools.cached_property
    def shown(self) -> list[str]:
        """The methods that get all statistics and figures. In a large grid only the best do."""
        ranked = sorted(self.methods, key=lambda name: -float(self.interquartile_mean(name, self.metrics[0]).value))
        return [name for name in self.methods if name in ranked[:_MOST_SHOWN]]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The pairs in tables and figures. With many methods, only the first is paired with the others."""
        first, *others = self.shown
        if len(self.shown) > _MOST_FOR_ALL_PAIRS:
            return [(first, other) for other in others]
        return list(itertools.combinations(self.shown, 2))

    def n_runs(self, method: str) -> int:
        return sum(len(group.curves) for group in self.methods[method])

    def varying(self, method: str) -> list[str]:
        """The settings that were tuned for each map."""
        names = differing([group.settings for group in self.methods[method]])
        return [name for name in names if not name.startswith(_OF_THE_TASK)]

    def interquartile_mean(self, method: str, metric: str) -> Estimate:
        return self._interquartile_means[method, metric]

    def improvement(self, method: str, other: str, metric: str) -> Estimate:
        return statistics.probability_of_improvement(self._scores[method, metric], self._scores[other, metric])

    def profile(self, method: str, metric: str) -> Estimate:
        """The share of its runs that score above each of `THRESHOLDS`."""
        return statistics.performance_profile(self._scores[method, metric], THRESHOLDS)

    def efficiency(self, method: str, metric: str) -> Estimate:
        """The interquartile mean at each of `SHARES`."""
        return self._efficiency[method, metric]

    @functools.cached_property
    def _scores(self) -> dict[tuple[str, str], list[np.ndarray]]:
        """For each method and metric, an array of the seeds' scores on each map."""
        return {
            (method, metric): [
                self._normalised(np.array(list(group.scores(metric).values())), metric, index)
                for index, group in enumerate(groups)
            ]
            for method, groups in self.methods.items()
            for metric in self.metrics
        }

    @functools.cached_property
    def _interquartile_means(self) -> dict[tuple[str, str], Estimate]:
        return {key: statistics.interquartile_mean(maps) for key, maps in self._scores.items()}

    @functools.cached_property
    def _efficiency(self) -> dict[tuple[str, str], Estimate]:
        estimates = {}
        for method, metric in itertools.product(self.shown, self.metrics):
            maps = []
            for index, (results, group) in enumerate(zip(self.tasks, self.methods[method], strict=True)):
                times = SHARES * results.budget
                seeds = [np.interp(times, curve[results.axis], curve[metric]) for curve in group.curves.values()]
                maps.append(self._normalised(np.stack(seeds, axis=-1), metric, index))
            estimates[method, metric] = statistics.interquartile_mean(maps)
        return estimates

    @functools.cached_property
    def _ranges_of_returns(self) -> list[tuple[float, float]]:
        """On each map, the lowest and the highest return in any of these methods' evaluations."""
        ranges = []
        for groups in zip(*self.methods.values(), strict=True):
            returns = np.concatenate([curve["return"] for group in groups for curve in group.curves.values()])
            ranges.append((returns.min(), returns.max()))
        return ranges

    def _normalised(self, values: np.ndarray, metric: str, index: int) -> np.ndarray:
        """Returns on the map at `index` are scaled to lie between 0 and 1, as win rates do already."""
        if metric == "win_rate":
            return values
        lowest, highest = self._ranges_of_returns[index]
        return (values - lowest) / (highest - lowest or 1)


def across_maps(tasks: Sequence[TaskResults], notes: list[str]) -> list[AcrossMaps]:
    """The comparisons within one environment, the one with most results first.

    Only results on the same maps can be ranked. So there is one comparison for each set of maps that some method was
    trained on, and one for the maps that they share. Each has all the methods that were trained on all its maps.
    """
    groups: dict[str, dict[int, SeedGroup]] = defaultdict(dict)
    for index, results in enumerate(tasks):
        for group in results.compared:
            groups[group.label][index] = group
    groups = dict(sorted(groups.items(), key=lambda item: min(group.method.order for group in item[1].values())))
    if len(tasks) == 1:
        return [AcrossMaps(list(tasks), {name: [own[0]] for name, own in groups.items()})] if len(groups) > 1 else []

    trained_on = {frozenset(own) for own in groups.values() if len(own) > 1}
    shared = frozenset(range(len(tasks))).intersection(*trained_on)
    comparisons = []
    for maps in sorted(map(sorted, trained_on | {shared})):
        methods = {name: [own[index] for index in maps] for name, own in groups.items() if own.keys() >= set(maps)}
        if len(maps) > 1 and methods:
            comparisons.append(AcrossMaps([tasks[index] for index in maps], methods))
    comparisons.sort(key=lambda across: -len(across.tasks) * len(across.methods))
    notes.extend(_notes(comparisons, tasks, groups))
    return comparisons


def _notes(
    comparisons: Sequence[AcrossMaps], tasks: Sequence[TaskResults], groups: dict[str, dict[int, SeedGroup]]
) -> Iterator[str]:
    if not comparisons:
        yield f"Nothing is compared across the maps of {tasks[0].task.environment.key}: no method has several."
    for across in comparisons:
        for name, own in groups.items():
            present = {group.task for group in own.values()}
            missing = ", ".join(results.task.name for results in across.tasks if results.task not in present)
            if missing:
                yield f"{name} is left out of the comparison across {across.maps}: it has no score on {missing}."
        for name in across.methods:
            if varying := across.varying(name):
                yield f"Across maps, {name} varies in {', '.join(varying)}."
        if "win_rate" not in across.metrics and any("win_rate" in results.metrics for results in across.tasks):
            yield f"Only returns are compared across {across.maps}, since not all of them have a win rate."
    if comparisons:
        covered = {results.task for across in comparisons for results in across.tasks}
        for results in tasks:
            if results.task not in covered:
                yield f"{results.task.name} is in no comparison across maps: its methods have no other map."
