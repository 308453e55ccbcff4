"""From each agent's observation, as its own space defines it, to the padded rows of an `Observation`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec

MASK = "action_mask"


def all_legal_mask(spec: EnvSpec) -> np.ndarray:
    """`[N, A]` bool: the mask that allows every action. It is false only in the padding."""
    widths = np.array([spaces.mask_size(space) for space in spec.action_spaces])
    return np.arange(spec.mask_size) < widths[:, None]


class ObsPacker:
    """Flattens and checks the agents' observations and action masks, and pads them to the widest agent's."""

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._all_legal = all_legal_mask(spec)

    def pack(
        self, observations: Mapping[int, Any], masks: Mapping[int, Any], moving: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`[N, O]` observations and `[N, A]` masks. An agent that is left out sees zeros.

        A mask may also be a key of the observation, as in PettingZoo. Those of agents that are `moving` ([N] bool)
        must allow an action.
        """
        spec = self._spec
        obs = np.zeros((spec.n_agents, spec.obs_size), np.float32)
        mask = self._all_legal.copy()
        for i, observation in observations.items():
            name = spec.names[i]
            space = spec.observation_spaces[i]
            legal = masks.get(i)
            if isinstance(observation, Mapping):
                if legal is None:
                    legal = observation.get(MASK)
                if not isinstance(space, Dict):
                    observation = observation.get("observation", observation)
            row = spaces.flat_observation(space, observation, f"The observation of {name}")
            obs[i, : len(row)] = row
            if legal is not None:
                row = spaces.flat_mask(spec.action_spaces[i], legal, f"The action mask of {name}")
                if spaces.allows_an_action(spec.action_spaces[i], row):
                    mask[i, : len(row)] = row
                elif moving[i]:
                    raise UserError(
                        f"{name} has no legal action. Allow it one that does nothing, or leave the agent out."
                    )
        return obs, mask
