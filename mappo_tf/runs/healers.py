"""Resuming a run of format 1 that took the wrong agents for healers.

Those runs numbered healers in the order in which the scenario was written, where agents are sorted by type. This is
not a migration, because evaluation must play their policies as they were trained. Only resuming corrects the healers.
"""

import re

import numpy as np

from mappo_tf.core.state import State
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import assign
from mappo_tf.runs.folder import SavedRun


def has_wrong_healers(run: SavedRun, spec: EnvSpec) -> bool:
    """`spec` is that of the environment today."""
    trained = run.spec.units
    return bool(run.config.network.unit_width and trained and spec.units and trained.healers != spec.units.healers)


def with_right_healers(run: SavedRun, spec: EnvSpec) -> State:
    """The checkpoint with each actor's head, and its optimiser's state, laid out for the healers of `spec`.

    After its logits, a head has columns for each kind of unit that the policy's agents aim at: enemies, allies or
    both. Those that it keeps stay as they are, and new ones start at zero.
    """
    assert run.spec.units and spec.units
    state = dict(run.checkpoint)
    actions = spec.mask_size
    for policy, agents in assign(run.config.policies, spec).items():
        before = list(run.spec.units.aims(agents, actions))
        after = list(spec.units.aims(agents, actions))
        edges = np.cumsum([actions, *(block.width for block in before[:-1])])
        for name, array in run.checkpoint.items():
            if re.search(f"/{policy}/actor/head/(kernel|bias)", name):
                logits, *parts = np.split(array, edges, axis=-1)
                columns = {block: np.zeros((*array.shape[:-1], block.width), array.dtype) for block in after}
                columns |= dict(zip(before, parts, strict=True))
                state[name] = np.concatenate([logits, *(columns[block] for block in after)], axis=-1)
    return state
