"""How the methods that are compared on a task differ in what a fair comparison would hold equal."""

from typing import Any, NamedTuple, get_args

from mappo_tf.algorithms.registry import spec_of
from mappo_tf.networks.settings import Comm
from mappo_tf.reports.budgets import TaskResults
from mappo_tf.reports.groups import SeedGroup
from mappo_tf.reports.naming import TASK_SETTINGS, differing

_OWN_NETWORKS = ("q.action_input", "mixer.", "weighted.width", "pg.critic_width", "commnet.", "g2anet.")
"""These shape networks that only some methods have, and are compared among those."""
_NETWORK = ("network.", "policies", "comm", "parts.", "init_from", *_OWN_NETWORKS)
_INPUTS = (
    "inputs.",
    "env_state",
    "hanabi.critic",
    "smac.observation",
    "smac.obs_",
    "smac.state",
    "smac.add_",
    "smac.death_masking",
    "smac.conic_fov",
    "smac.num_fov_actions",
    "smac.fully_observable",
    "smac.prob_obs_enemy",
    "smac.action_mask",
)
_CHANGED_BY_BUILDER = "parts.settings."


class Differences(NamedTuple):
    """One method's values of the settings in which the methods on its task differ."""

    group: SeedGroup
    """The method's group, up to the end of its own training rather than the common budget."""
    network: dict[str, Any]
    inputs: dict[str, Any]
    rules: dict[str, Any]
    """The rewards, and whatever else changes the game itself."""


def differences(results: TaskResults) -> list[Differences]:
    """A row for each compared method, or none if all have the same network, inputs, rules and length."""
    compared = {group.label for group in results.compared}
    groups = [group for group in results.groups if group.label in compared]
    settings = {group: _as_built(group) for group in groups}
    names = differing(list(settings.values()))
    for name in [name for name in names if name.startswith(_OWN_NETWORKS)]:
        if len({own[name] for own in settings.values() if name in own}) == 1:
            names.remove(name)

    def values(group: SeedGroup, prefixes: tuple[str, ...]) -> dict[str, Any]:
        own = settings[group]
        return {name.removeprefix("parts."): own[name] for name in names if name.startswith(prefixes) and name in own}

    rows = [
        Differences(group, values(group, _NETWORK), values(group, _INPUTS), values(group, TASK_SETTINGS))
        for group in groups
    ]
    # A group that was cut to the budget is in `compared` only as a copy.
    are_equally_long = all(group in results.compared for group in groups)
    return [] if are_equally_long and not any(row.network or row.inputs or row.rules for row in rows) else rows


def _as_built(group: SeedGroup) -> dict[str, Any]:
    """Its settings after a user's builder has changed them, without those of networks that it lacks."""
    settings = dict(group.settings)
    for name in group.settings:
        if name.startswith(_CHANGED_BY_BUILDER):
            settings[name.removeprefix(_CHANGED_BY_BUILDER)] = settings.pop(name)
    if settings["algo_like"] and not any(name.startswith("parts.") for name in group.settings):
        settings["parts.builder"] = settings["algo"]  # nothing is known of the networks that it makes
    algorithm = spec_of(settings["algo"], settings["algo_like"])

    def has(name: str) -> bool:
        section = name.partition(".")[0]
        return section == settings["comm"] if section in get_args(Comm) else algorithm.reads(name)

    return {name: x for name, x in settings.items() if not name.startswith(_OWN_NETWORKS) or has(name)}
