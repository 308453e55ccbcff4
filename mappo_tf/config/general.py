"""The settings that the general network rules out."""

from mappo_tf.algorithms.q.settings import QConfig
from mappo_tf.core.errors import UserError
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.networks.settings import AgentConfig


def check_general(agents: AgentConfig, smac: SmacOptions, q: QConfig) -> None:
    """Refuse the first setting that would tie the network's weights to one map."""
    inputs, network = agents.inputs, agents.network
    conflicts = [
        ("inputs.frames", inputs.frames, inputs.frames > 1),
        ("inputs.normalise", inputs.normalise, inputs.normalise),
        ("network.unit_width", network.unit_width, not network.unit_width),
        ("network.pool_units", network.pool_units, not network.pool_units),
        ("inputs.agent_id", inputs.agent_id, inputs.agent_id),
        ("policies", agents.policies, agents.policies not in ("auto", "shared")),
        ("q.action_input", q.action_input, q.action_input),
    ]
    if option := smac.tied_to_one_map:  # first, since it may be the reason why unit_width is 0
        conflicts.insert(0, (f"smac.{option}", getattr(smac, option), True))
    for name, value, is_conflict in conflicts:
        if is_conflict:
            raise UserError(
                f"With {name} at {value}, the network fits one map only. "
                "Use --preset general without it, or train one map with --preset default."
            )
