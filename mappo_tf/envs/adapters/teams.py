"""Whether a Gymnasium environment's `Tuple` of action spaces is a team, or the parts of one agent's action."""

import numbers
import warnings
from collections.abc import Callable, Sized
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from mappo_tf.core.errors import UserError
from mappo_tf.envs.wrappers import find_method, layers

_COUNTS = ("n_agents", "num_agents", "agent_num", "num_agent", "agents", "players")
"""The attributes in which environments keep their number of agents, or the agents themselves."""


class Team(NamedTuple):
    """Each agent's spaces, as the environment gives them."""

    observation_spaces: list[Any]
    action_spaces: list[Any]


def team_spaces(env: Any, steps_as_a_team: Callable[[Team], bool]) -> Team | None:
    """The team's spaces, or None if there is just one agent.

    A list of spaces is a team. A `Tuple` is a team if the environment declares that many agents, or if
    `steps_as_a_team` finds that a step returns a value for each. Failing that, a global state suggests a team, and
    parts of different kinds in both the observation and the action suggest one agent.
    """
    actions = _parts(env.action_space)
    observations = _parts(env.observation_space) or _rows(env.observation_space, len(actions))
    team = Team(observations, actions)
    count = _declared_count(env)
    if not actions or (count == 1 and len(actions) > 1):
        return None
    is_declared = count == len(actions) or isinstance(env.action_space, list | tuple)
    if len(observations) != len(actions):
        if not is_declared or (count == 1 and not isinstance(env.action_space, list | tuple)):
            return None
        raise UserError(
            f"The environment has {len(actions)} action spaces and {len(observations) or 1} for observations. "
            "Give each agent one of both."
        )
    has_state = find_method(env, "state", "get_state") is not None
    is_mixed = all(len({type(part) for part in parts}) > 1 for parts in team)
    if is_declared or len(actions) == 1 or (has_state and not is_mixed) or steps_as_a_team(team):
        return team
    if is_mixed and not has_state:
        return None
    _refuse_unless_alike(team)
    return team


def _refuse_unless_alike(team: Team) -> None:
    """With no other evidence, equal parts are taken for agents, with a warning. Unequal parts are refused."""
    count = len(team.action_spaces)
    doubt = (
        f"The environment has a Tuple of {count} action spaces, an observation of {count} parts, and one reward. "
        f"That may be one agent or {count}"
    )
    advice = f"Say which with an attribute: n_agents = 1 or n_agents = {count}."
    if not all(part == parts[0] for parts in team for part in parts):
        raise UserError(f"{doubt}. {advice}")
    warnings.warn(f"{doubt}, and is taken for {count}. {advice}", stacklevel=1)


def _declared_count(env: Any) -> int | None:
    for name in _COUNTS:
        for layer in layers(env):
            value = getattr(layer, name, None)
            if isinstance(value, numbers.Integral):
                return int(value)
            if isinstance(value, Sized) and len(value):
                return len(value)
    return None


def _parts(space: Any) -> list[Any]:
    """The spaces in a list or a `Tuple`, or none."""
    parts = space if isinstance(space, list | tuple) else getattr(space, "spaces", ())
    return list(parts) if isinstance(parts, list | tuple) else []


def _rows(space: Any, count: int) -> list[Any]:
    """A space for each row of a box that has `count` rows, or none."""
    shape: Any = getattr(space, "shape", None) or ()
    if len(shape) < 2 or shape[0] != count:
        return []
    row = Box(0, 255, shape[1:], np.uint8) if space.dtype == np.uint8 else Box(-np.inf, np.inf, shape[1:])
    return [row] * count
