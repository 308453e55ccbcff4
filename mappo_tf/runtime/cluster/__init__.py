"""Collecting, evaluating and learning on Ray. Only a run with `workers` imports this."""

import contextlib
import importlib.util

from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.runtime.launcher import Site


def open_cluster(config: Config, stack: contextlib.ExitStack) -> Site:
    if importlib.util.find_spec("ray") is None:
        raise UserError("workers needs Ray, which is not installed. Run pip install '.[ray]', or leave workers out.")
    from mappo_tf.runtime.cluster.launcher import Cluster

    return Cluster(config, stack)
