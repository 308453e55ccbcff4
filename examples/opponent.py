"""An opponent of your own: python -m mappo_tf.train --map 2s3z --opponent examples.opponent:ranged_first"""

import numpy as np

FIRST_TARGET = 6


def ranged_first(own: np.recarray, foes: np.recarray, noise: np.ndarray) -> np.ndarray:
    """Every unit attacks the nearest of the foes that shoot furthest."""
    distance = np.hypot(own.x[:, :, None] - foes.x[:, None], own.y[:, :, None] - foes.y[:, None])
    cost = np.where(foes.health[:, None] > 0, distance - 100 * foes.range[:, None], np.inf)
    return FIRST_TARGET + cost.argmin(axis=2)
