"""From seeds' scores to the statistics that papers report, each with a 95% interval.

`maps` holds one array for each map, whose last axis runs over its seeds. Each map weighs the same, whatever its number
of seeds. `experiments.coverage` measures how often the intervals hold the true value.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.stats on first use, as that takes most of a second

FEWEST_SEEDS = 3
"""With fewer on any map, there is no interval."""
ENOUGH_SEEDS = 10
"""With fewer, a report warns that its intervals miss more often than they claim."""

_RESAMPLES = 1000
_UPPER_QUANTILE = 0.975


class Estimate(NamedTuple):
    """A statistic and the ends of its interval, as arrays of one shape. With too few seeds the ends are NaN."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def has_interval(self) -> bool:
        return not np.isnan(self.lower).any()


class Spread(NamedTuple):
    """The centre and the spread of several seeds' scores on one map."""

    median: float
    lower_quartile: float
    upper_quartile: float
    mean: float
    half_width: float | None
    """Half the width of the mean's interval, before its ends are kept within bounds. None with too few seeds."""
    lower: float | None
    upper: float | None


def spread(scores: Sequence[float], bounds: tuple[float, float] = (-math.inf, math.inf)) -> Spread:
    """The interval is Student's, t(0.975, n − 1) s / √n. For three seeds t is 4.30, not the normal 1.96."""
    median, lower_quartile, upper_quartile = np.quantile(scores, [0.5, 0.25, 0.75]).tolist()
    mean = float(np.mean(scores))
    if len(scores) < FEWEST_SEEDS:
        return Spread(median, lower_quartile, upper_quartile, mean, None, None, None)
    t = scipy.stats.t.ppf(_UPPER_QUANTILE, len(scores) - 1)
    half_width = float(t * np.std(scores, ddof=1) / math.sqrt(len(scores)))
    lower, upper = np.clip([mean - half_width, mean + half_width], *bounds).tolist()
    return Spread(median, lower_quartile, upper_quartile, mean, half_width, lower, upper)


def interquartile_mean(maps: Sequence[np.ndarray]) -> Estimate:
    """The mean of the middle half of all scores, which lie between 0 and 1 (Agarwal et al., 2021).

    The standard error comes from a stratified bootstrap, which draws each map's seeds again. The bootstrap's own
    percentiles would make too narrow an interval from few seeds, for two reasons: resampling n seeds shrinks their
    variance by (n − 1) / n, and that variance is itself uncertain. So the interval is

        IQM ± t(0.975, df) √(n / (n − 1)) × standard error

    with Welch and Satterthwaite's degrees of freedom, which are few if one map has most of the variance.
    """
    value = _middle_half_mean(*maps)
    fewest = min(_seeds(maps))
    if fewest < FEWEST_SEEDS:
        return _without_interval(value)
    resampled = scipy.stats.bootstrap(
        maps,
        _middle_half_mean,
        n_resamples=_RESAMPLES,
        batch=100,
        axis=-1,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    t = scipy.stats.t.ppf(_UPPER_QUANTILE, _degrees_of_freedom(maps))
    half_width = t * math.sqrt(fewest / (fewest - 1)) * resampled.standard_error
    return Estimate(value, np.clip(value - half_width, 0, 1), np.clip(value + half_width, 0, 1))


def probability_of_improvement(maps: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> Estimate:
    """The chance that a run beats one of another method on a random map, with a tie as half (Mann and Whitney's U).

    A bootstrap would claim certainty whenever three seeds beat three others, which equal methods do once in twenty
    times. So the interval is Wilson's. Between equal methods, m and n seeds give U / mn the variance
    (m + n + 1) / 12mn, which is that of 3mn / (m + n + 1) tosses of a coin.
    """
    chances = [np.mean(np.sign(x[:, None] - y) + 1) / 2 for x, y in zip(maps, others, strict=True)]
    value = np.mean(chances, axis=0)
    if min(*_seeds(maps), *_seeds(others)) < FEWEST_SEEDS:
        return _without_interval(value)
    return _wilson(value, [3 * m * n / (m + n + 1) for m, n in zip(_seeds(maps), _seeds(others), strict=True)])


def performance_profile(maps: Sequence[np.ndarray], thresholds: np.ndarray) -> Estimate:
    """The share of runs that score above each threshold, with Wilson's interval at each."""
    value = np.mean([np.mean(scores > thresholds[:, None], axis=-1) for scores in maps], axis=0)
    if min(_seeds(maps)) < FEWEST_SEEDS:
        return _without_interval(value)
    return _wilson(value, _seeds(maps))


def _middle_half_mean(*maps: np.ndarray, axis: int = -1) -> np.ndarray:
    """With equally many seeds on each map, this is `trim_mean`, which rounds a quarter of the runs down.

    Otherwise it is what `trim_mean` would give if scores were repeated until each map had equally many.
    """
    scores = np.concatenate(maps, axis=axis)
    seeds = _seeds(maps)
    if len(set(seeds)) == 1:
        return scipy.stats.trim_mean(scores, 0.25, axis=axis)
    repeated = len(maps) * math.lcm(*seeds)
    cut = repeated // 4 / repeated
    order = np.argsort(scores, axis=axis)
    weights = np.repeat([1 / (n * len(maps)) for n in seeds], seeds)[order]
    kept = np.diff(np.clip(np.cumsum(weights, axis=axis), cut, 1 - cut), axis=axis, prepend=cut)
    return np.average(np.take_along_axis(scores, order, axis), axis=axis, weights=kept)


def _degrees_of_freedom(maps: Sequence[np.ndarray]) -> np.ndarray:
    """(Σ v)² / Σ (v² / (n − 1)), where v is the variance of a map's mean. The small constant avoids 0 / 0."""
    seeds = np.array(_seeds(maps))
    variances = np.stack([np.var(scores, axis=-1, ddof=1) for scores in maps], axis=-1) / seeds + 1e-20
    return np.sum(variances, axis=-1) ** 2 / np.sum(variances**2 / (seeds - 1), axis=-1)


def _wilson(share: np.ndarray, trials: Sequence[float]) -> Estimate:
    """Wilson's interval for the mean of the maps' shares, given their trials. It is too wide if the maps differ."""
    n = len(trials) * scipy.stats.hmean(trials)
    z = scipy.stats.norm.ppf(_UPPER_QUANTILE)
    centre = (n * share + z**2 / 2) / (n + z**2)
    half_width = z * np.sqrt(n * share * (1 - share) + z**2 / 4) / (n + z**2)
    return Estimate(share, np.clip(centre - half_width, 0, share), np.clip(centre + half_width, share, 1))


def _without_interval(value: np.ndarray) -> Estimate:
    unknown = np.full_like(value, np.nan)
    return Estimate(value, unknown, unknown)


def _seeds(maps: Sequence[np.ndarray]) -> list[int]:
    return [scores.shape[-1] for scores in maps]
