"""From evaluations to the statistics that papers report."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from mappo_tf.reports.curves import Curve


class Spread(NamedTuple):
    """The centre and the spread of several seeds' scores."""

    median: float
    lower_quartile: float
    upper_quartile: float
    mean: float
    half_width: float | None
    """Half the width of the mean's 95% interval. One seed has none."""


def score(final: Curve, metric: str) -> float:
    """`final` has a run's evaluations in the last tenth of training."""
    return float(np.median(final[metric]))


def spread(scores: Sequence[float]) -> Spread:
    """The interval is Student's, t(0.975, n − 1) s / √n. For three seeds t is 4.30, not the normal 1.96."""
    median, lower, upper = np.quantile(scores, [0.5, 0.25, 0.75]).tolist()
    half_width = None
    if len(scores) > 1:
        _, t = stats.t.interval(0.95, df=len(scores) - 1)  # given a scale of 0, as for equal scores, it returns NaN
        half_width = float(t * stats.sem(scores))
    return Spread(median, lower, upper, float(np.mean(scores)), half_width)


def interquartile_mean(maps: Sequence[Sequence[float]]) -> float:
    """The mean of the middle half of all seeds' scores on all maps. Scores are repeated until the maps weigh alike."""
    size = math.lcm(*map(len, maps))
    pooled = np.concatenate([np.repeat(scores, size // len(scores)) for scores in maps])
    return float(stats.trim_mean(pooled, 0.25))
