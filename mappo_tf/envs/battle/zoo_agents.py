"""A team's agents as PettingZoo has them: their names, spaces, observations and actions."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.battle.records import NO_OP, STOP

Observations = dict[str, dict[str, np.ndarray]]
Infos = dict[str, dict[str, Any]]


def agent_names(spec: EnvSpec, prefix: str = "") -> list[str]:
    types = spec.agent_types or ("agent",) * spec.n_agents
    return [f"{prefix}{name}_{types[:agent].count(name)}" for agent, name in enumerate(types)]


def observation_space(spec: EnvSpec) -> Dict:
    return Dict(
        observation=Box(-np.inf, np.inf, (spec.obs_size,), np.float32),
        action_mask=Box(0, 1, (spec.mask_size,), np.int8),
    )


def by_agent(names: Sequence[str], obs: Any, masks: Any) -> Observations:
    rows = zip(names, obs, np.array(masks, np.int8), strict=True)
    return {name: {"observation": row, "action_mask": mask} for name, row, mask in rows}


def check_names(actions: Mapping[str, Any], agents: Sequence[str]) -> None:
    if not agents:
        raise UserError("No episode is under way. Call reset() first.")
    if unknown := [name for name in actions if name not in agents]:
        raise UserError(f"There is no agent called {unknown[0]!r}. The agents are {', '.join(agents)}.")


def legal_actions(actions: Mapping[str, Any], names: Sequence[str], masks: Any, unmasked: bool = False) -> list[int]:
    """The actions to carry out. PettingZoo's clients may ignore the mask, so a masked action is no error."""
    return [_legal(name, actions.get(name), mask, unmasked) for name, mask in zip(names, masks, strict=True)]


def _legal(name: str, action: Any, mask: Sequence[int], unmasked: bool) -> int:
    if mask[NO_OP]:
        return NO_OP
    if action is None or not 0 <= int(action) < len(mask):
        raise UserError(f"The action of {name} is {action}. Give a whole number from 0 to {len(mask) - 1}.")
    if mask[int(action)] or unmasked:
        return int(action)
    warnings.warn("An agent chose an action that its action_mask forbids. Such an agent stops.", stacklevel=1)
    return STOP
