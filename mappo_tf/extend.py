"""All that an algorithm of your own needs: `--algo package.module:builder`. Importing this loads TensorFlow."""

# ruff: noqa: E402
from mappo_tf.runtime.process_setup import load_tensorflow

load_tensorflow()

from mappo_tf.algorithms.base import Algorithm, Clock, Decision
from mappo_tf.config.algorithms import like
from mappo_tf.core.schema import setting
from mappo_tf.networks.layers import Dense
from mappo_tf.networks.parameters import Parameters
from mappo_tf.runtime.building import build

__all__ = ["Algorithm", "Clock", "Decision", "Dense", "Parameters", "build", "like", "setting"]
