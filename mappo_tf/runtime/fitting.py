"""Whether a saved run fits an environment whose team or state has another size, and if not, what prevents it."""

import contextlib
import re

import numpy as np
from gymnasium.spaces import flatdim

from mappo_tf.algorithms.base import Actor
from mappo_tf.core.state import State, unnest
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import spaces_of
from mappo_tf.envs.registry import make_env
from mappo_tf.runs.folder import SavedRun
from mappo_tf.runtime.building import make_actor

_CRITIC_OR_MIXER = re.compile(r"([^/]*/)?[^/]*(critic|mixer)[^/]*/")
"""The start of the names of a critic's or a mixer's weights."""


def why_actor_misfits(run: SavedRun, spec: EnvSpec) -> str | None:
    """Why the run's actor cannot play for the agents of `spec`, if it cannot. Their number alone is no reason."""
    if run.config.network.general:
        return None if spec.unit_features else "it lacks the lists of units that the general network reads"
    if spec.units and run.spec.units and (misfit := spec.misfit(run.spec)):
        return f"{misfit}, and the run's network fits one map only (with --preset general it fits all)"
    if spec.n_agents == run.spec.n_agents or spec.turn_based != run.spec.turn_based:
        return spec.misfit(run.spec)
    change = f"it has {spec.n_agents} agents, not {run.spec.n_agents}"
    if len({*spaces_of(spec), *spaces_of(run.spec)}) > 1:
        return f"{change}, and their observations or actions differ"
    if run.config.policies not in ("auto", "shared"):
        return f"{change}, and the run's policies belong to particular agents (with --policies shared they do not)"
    if run.config.inputs.agent_id:
        return (
            f"{change}, and the actor reads an agent id as wide as the team (with --inputs.agent-id false it does not)"
        )
    return None


def why_state_misfits(run: SavedRun, spec: EnvSpec) -> str | None:
    """Why the run's critic cannot read the state of `spec`, if it cannot."""
    if run.config.algorithm_uses_state and spec.state_size != run.spec.state_size:
        return f"its state has {spec.state_size:,} numbers, not {run.spec.state_size:,}"
    return None


def weights_for_team(run: SavedRun, spec: EnvSpec, new: State) -> State:
    """The run's weights, fitted to the team of `spec`. `new` holds freshly initialised weights for that team.

    A critic or a mixer whose shapes depend on the size of the team keeps its `new` weights.
    """
    stored = unnest("weights", run.checkpoint)
    if spec.n_agents == run.spec.n_agents:
        return stored
    changed = {name for name in stored | new if np.shape(stored.get(name, ())) != np.shape(new.get(name, ()))}
    replaced = tuple({match[0] for name in changed if (match := _CRITIC_OR_MIXER.match(name))})
    kept = {name: value for name, value in stored.items() if not name.startswith(replaced)}
    return kept | {name: value for name, value in new.items() if name.startswith(replaced)}


def restore_actor(run: SavedRun, spec: EnvSpec | None = None, xla: bool = False) -> Actor:
    """The run's actor with the checkpoint's weights. No learner or buffer is built.

    `spec` is that of the environment to be played, whose team may be of another size.
    """
    if spec is None or (spec.n_agents == run.spec.n_agents and not run.config.network.general):
        spec = run.spec
    algorithm = make_actor(run.config.for_map(run.config.maps[0]), spec, xla)
    algorithm.weights.set_state(weights_for_team(run, spec, algorithm.weights.get_state()))
    return algorithm.actor


def overlooked_its_state(run: SavedRun) -> bool:
    """Whether the run's critic read the joined observations because the version that began it missed `state()`.

    That version stored no `state_space`, and missed a state that was a dict or a tuple, or was on a wrapper.
    """
    config, trained = run.config, run.spec
    is_joined = trained.state_size == sum(map(flatdim, trained.observation_spaces))
    reads_state = config.backend.reads("env_state") and config.env_state is not False
    if not (reads_state and trained.state_space is None and is_joined):
        return False
    with contextlib.closing(make_env(config.environment, 1)) as env:
        return env.spec.state_space is not None and env.spec.state_size != trained.state_size
