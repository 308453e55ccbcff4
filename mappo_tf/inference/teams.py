"""Converting between one team's values in their environment's form and the padded arrays that an actor works on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.envs.packer import ObsPacker
from mappo_tf.inference.alive import alive_agents

Team = Mapping[Any, Any] | Sequence[Any] | np.ndarray
"""One item for each agent: by name, or in order."""

Keys = list[Any] | None
"""The agents that a dict gave observations for, as it called them. None stands for a list or an array."""


class TeamConverter:
    """Packs a team's observations, and gives its results back in the form that those came in."""

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._packer = ObsPacker(spec)

    def observation(self, obs: Team, action_mask: Team | None) -> Observation:
        """One team's `Observation`, without the batch axis."""
        seen = self._by_index(obs, "obs")
        masks = {} if action_mask is None else self._by_index(action_mask, "action_mask")
        acting = np.isin(np.arange(self._spec.n_agents), list(seen))
        rows, mask = self._packer.pack(seen, masks, acting)
        alive = alive_agents(self._spec, acting, mask, np.any)
        no_state = np.zeros(0, np.float32)
        return Observation(rows, no_state, mask, alive, acting)

    def actions(self, joint: np.ndarray, keys: Keys) -> Any:
        actions = list(map(spaces.native_action, self._spec.action_spaces, joint))
        if keys is not None:
            return self._by_key(actions, keys)
        return actions if self._spec.action_shape else np.array(actions)

    def options(self, rows: np.ndarray, keys: Keys) -> Any:
        """`[N, A]` values, one for each option of an action. In a dict they lose their padding."""
        if keys is None:
            return rows
        widths = map(spaces.mask_size, self._spec.action_spaces)
        return self._by_key([row[:width] for row, width in zip(rows, widths, strict=True)], keys)

    def _by_key(self, items: Sequence[Any], keys: list[Any]) -> dict[Any, Any]:
        return {agent: items[self._spec.names.index(str(agent))] for agent in keys}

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


def keys_of(obs: Team) -> Keys:
    return [agent for agent, item in obs.items() if item is not None] if isinstance(obs, Mapping) else None
