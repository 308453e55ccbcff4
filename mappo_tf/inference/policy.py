"""A trained team, loaded from its run folder."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mappo_tf.algorithms.base import Actor
from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.state import unnest
from mappo_tf.envs import spaces
from mappo_tf.envs.base import Observation
from mappo_tf.envs.packer import ObsPacker
from mappo_tf.inference.alive import alive_agents
from mappo_tf.runs.folder import RunFolder, SavedRun
from mappo_tf.runs.trust import code_of, require_trust
from mappo_tf.runtime.building import make_actor
from mappo_tf.runtime.process_setup import Device, share_gpus

CPU = Device("/CPU:0", xla=False, description="CPU")

Team = Mapping[Any, Any] | Sequence[Any] | np.ndarray
"""One item for each agent: by name, or in order."""


def restore_actor(run: SavedRun) -> Actor:
    """The run's actor with the checkpoint's weights. No learner or buffer is built."""
    algorithm = make_actor(run.config, run.spec)
    algorithm.weights.set_state(unnest("weights", run.checkpoint))
    return algorithm.actor


class Policy:
    """Plays greedily for one team, on the CPU, and keeps the team's memory between steps."""

    def __init__(self, run: SavedRun) -> None:
        self._spec = run.spec
        self._packer = ObsPacker(self._spec)
        share_gpus()
        with CPU.scope():
            self._actor = restore_actor(run)
        self._memory = self._actor.initial_memory(1)
        self.reset()

    def reset(self) -> None:
        """Forget the episode. Call this before each new one."""
        self._first = np.ones(1, bool)

    def act(self, obs: Team, action_mask: Team | None = None) -> Any:
        """Each agent's action, from its observation and, if not everything is legal, its mask.

        A dict by agent gives a dict of actions for the same agents. A list or an array gives an array if all actions
        are `Discrete`, and else a list. An agent that has left, or whose turn it is not, is left out or given None.
        Such an agent sends no messages, and nor does a SMAC unit whose mask shows it to be dead.
        """
        spec = self._spec
        seen = self._by_index(obs, "obs")
        masks = {} if action_mask is None else self._by_index(action_mask, "action_mask")
        acting = np.isin(np.arange(spec.n_agents), list(seen))
        rows, mask = self._packer.pack(seen, masks, acting)
        alive = alive_agents(spec, acting, mask, np.any)
        no_state = np.zeros(0, np.float32)
        observation = Observation(rows, no_state, mask, alive, acting).take(None)
        with CPU.scope():
            joint, self._memory, _ = self._actor.exploit(observation, self._first, self._memory)
        self._first = np.zeros(1, bool)
        actions = list(map(spaces.native_action, spec.action_spaces, joint[0]))
        if isinstance(obs, Mapping):
            return {agent: actions[spec.names.index(str(agent))] for agent in obs if obs[agent] is not None}
        return actions if spec.action_shape else np.array(actions)

    def _by_index(self, team: Team, name: str) -> dict[int, Any]:
        """The items that are not None, by their agents' indices. `name` is what an error calls the argument."""
        names = self._spec.names
        if isinstance(team, Mapping):
            for agent in team:
                if str(agent) not in names:
                    raise UserError(f"{name} names {agent!r}, and there is no such agent. {suggest(str(agent), names)}")
            return {names.index(str(agent)): item for agent, item in team.items() if item is not None}
        if not isinstance(team, list | tuple):
            team = np.atleast_1d(team)
        if len(team) != len(names):
            if len(names) == 1:
                raise UserError(f"{name} must be a list with an item for each agent, even for one. Write [{name}].")
            raise UserError(f"{name} must have one row for each of the {len(names)} agents, not {len(team)} rows.")
        return {i: item for i, item in enumerate(team) if item is not None}


def load_policy(run: str | os.PathLike[str], checkpoint: str | int = "last", *, trust: bool = False) -> Policy:
    """Load the checkpoint `last`, `best`, or at a given step. It takes the run's folder alone, and imports no env.

    `trust` accepts the algorithm that someone else's run names, if it is not a built-in one.
    """
    folder = RunFolder.existing(run)
    require_trust(run, code_of(folder.read_config(), "algo"), trust)
    return Policy(folder.read(checkpoint))
