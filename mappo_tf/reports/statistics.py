"""From evaluations to the figures that papers report."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit  # scipy.stats takes three times as long to import

from mappo_tf.reports.curves import Curve


class Spread(NamedTuple):
    median: float
    lower_quartile: float
    upper_quartile: float
    mean: float
    half_width: float | None
    """Of the mean's 95% interval. One seed has none."""


def score(final: Curve, metric: str) -> float:
    """`final` has a run's evaluations in the last tenth of training."""
    return float(np.median(final[metric]))


def spread(scores: Sequence[float]) -> Spread:
    """The interval is Student's, t(0.975, n − 1) s / √n. For three seeds t is 4.30, not the normal 1.96."""
    median, lower, upper = np.quantile(scores, [0.5, 0.25, 0.75]).tolist()
    n = len(scores)
    half_width = float(stdtrit(n - 1, 0.975) * np.std(scores, ddof=1) / math.sqrt(n)) if n > 1 else None
    return Spread(median, lower, upper, float(np.mean(scores)), half_width)


def interquartile_mean(maps: Sequence[Sequence[float]]) -> float:
    """The mean of the middle half of all seeds' scores on all maps. A map with more seeds weighs no more."""
    size = math.lcm(*map(len, maps))
    pooled = np.sort(np.concatenate([np.repeat(scores, size // len(scores)) for scores in maps]))
    quarter = len(pooled) // 4
    return float(pooled[quarter : len(pooled) - quarter].mean())
