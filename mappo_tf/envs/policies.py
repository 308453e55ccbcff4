"""From the setting `policies` to the agents of each policy."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec

Grouping = Literal["auto", "shared", "agent", "type"]

Policies = dict[str, list[int]]
"""The indices of each policy's agents. A policy's name is part of the names of its weights."""


def assign(setting: Grouping | Mapping[str, Any], spec: EnvSpec) -> Policies:
    """Divide the agents among policies. Each agent must be in exactly one, with agents of equal spaces."""
    shapes = spaces_of(spec)
    if not isinstance(setting, str):
        policies = _explicit(setting, spec)
    elif setting == "agent":
        policies = {f"agent_{i}": [i] for i in range(spec.n_agents)}
    elif setting == "type":
        if not spec.agent_types:
            raise UserError("This env's agents have no fixed types. Set policies to auto, agent or a map of your own.")
        policies = _grouped(re.sub(r"[^\w-]", "_", name) for name in spec.agent_types)
    elif setting == "shared" or len(set(shapes)) == 1:
        policies = {"shared": list(range(spec.n_agents))}
    else:
        policies = {f"group_{k}": agents for k, agents in enumerate(_grouped(shapes).values())}
    for name, (first, *others) in policies.items():
        for other in others:
            if shapes[other] != shapes[first]:
                raise UserError(
                    f"The agents of the policy {name} need equal spaces, but {_spaces_in_words(first, spec)}, while "
                    f"{_spaces_in_words(other, spec)}. Set policies to auto or agent, or give them different policies."
                )
    return policies


def spaces_of(spec: EnvSpec) -> list[str]:
    """Each agent's spaces as text. Two agents have equal text if one network could serve both."""
    return [
        repr((spaces.describe(observed, bounds=False), spaces.describe(actions, bounds=True)))
        for observed, actions in zip(spec.observation_spaces, spec.action_spaces, strict=True)
    ]


def _spaces_in_words(agent: int, spec: EnvSpec) -> str:
    return f"{spec.names[agent]} sees {spec.observation_spaces[agent]} and acts in {spec.action_spaces[agent]}"


def _grouped(keys: Iterable[Hashable]) -> dict[Any, list[int]]:
    """Given a key for each agent, the agents of each key."""
    groups = defaultdict(list)
    for agent, key in enumerate(keys):
        groups[key].append(agent)
    return dict(groups)


def _explicit(setting: Mapping[str, Any], spec: EnvSpec) -> Policies:
    policies: Policies = {}
    owners: dict[int, str] = {}
    for name, members in setting.items():
        if not re.fullmatch(r"[\w-]{1,100}", name):
            raise UserError(f"The policy {name!r} needs a name of letters, digits, - and _. Rename it.")
        if members in (None, []):
            raise UserError(f"The policy {name} has no agents. Give it some, or remove it.")
        listed = members if isinstance(members, list) else [members]
        policies[name] = sorted(_agent_index(agent, spec) for agent in listed)
        for agent in policies[name]:
            if agent in owners:
                where = f"twice in {name}" if owners[agent] == name else f"in both {owners[agent]} and {name}"
                raise UserError(f"{spec.names[agent]} is {where}. List every agent once in policies.")
            owners[agent] = name
    if missing := [name for agent, name in enumerate(spec.names) if agent not in owners]:
        raise UserError(f"No policy has {', '.join(missing)}. List every agent once in policies.")
    return policies


def _agent_index(agent: Any, spec: EnvSpec) -> int:
    """Look an agent up by its name or, failing that, by its number."""
    if str(agent) in spec.names:
        return spec.names.index(str(agent))
    if str(agent).isdecimal() and int(agent) < spec.n_agents:
        return int(agent)
    raise UserError(
        f"policies lists {agent!r}, and there is no such agent. {suggest(str(agent), spec.names)} "
        f"The numbers 0 to {spec.n_agents - 1} work too."
    )
