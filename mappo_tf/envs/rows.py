"""From what each agent is shown, in its own terms, to the padded rows of an `Observation`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec

MASK = "action_mask"


class Rows:
    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        widths = [spaces.mask_size(space) for space in spec.action_spaces]
        self._all_legal = np.arange(spec.mask_size) < np.array(widths)[:, None]

    def pack(
        self, observations: Mapping[int, Any], masks: Mapping[int, Any], moving: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`[N, O]` observations and `[N, A]` masks. An agent that is left out sees zeros.

        A mask may also be a key of the observation, as in PettingZoo. Those of agents that are `moving` ([N] bool)
        must allow an action.
        """
        spec = self._spec
        obs, mask = np.zeros((spec.n_agents, spec.obs_size), np.float32), self._all_legal.copy()
        for i, seen in observations.items():
            name, space, legal = spec.names[i], spec.observation_spaces[i], masks.get(i)
            if isinstance(seen, Mapping):
                legal = seen.get(MASK) if legal is None else legal
                seen = seen if isinstance(space, Dict) else seen.get("observation", seen)
            row = spaces.flat_observation(space, seen, f"The observation of {name}")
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
