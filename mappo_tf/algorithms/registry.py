"""The built-in algorithms: one record for each. No other module lists them, and this one loads no TensorFlow.

To add one, write its builder in a folder of its own, and add its record to `ALGORITHMS`. docs/architecture.md has
the steps for one with settings of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from gymnasium.spaces import Box, Space

from mappo_tf.core.errors import UserError
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import spaces_of


@dataclass(frozen=True, kw_only=True)
class AlgorithmSpec:
    """All that the settings, the presets and the runtime need to know about an algorithm."""

    name: str
    """The value of `--algo`."""
    builder: str
    """`module:function`, imported when it is needed. It is called with a `Setup`, the `sections` and the `options`."""
    sections: tuple[str, ...]
    """The sections of the settings that the builder is given, as keywords. On rollouts, the first has `minibatches`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further keywords, which set it apart from the other algorithms of the same builder."""
    ignores: tuple[str, ...] = ()
    """Other `OPTIONAL_SETTINGS` that it refuses. A section that is not among its `sections` is refused already."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Why it refuses a setting, where the reason in `OPTIONAL_SETTINGS` is not its own."""
    presets: str
    """The family of preset files that it starts from."""
    buffer: Literal["rollout", "episodes", "replay"]
    """What it learns from: the latest rollout, fresh whole episodes, or replay."""
    continuous_actions: Literal["none", "bounded", "any"]
    """With "any", they may also be mixed with discrete parts in one agent's action."""
    takes_turns: bool = True
    """Whether it can learn where agents move one at a time."""
    acts_centrally: bool = False
    """Whether choosing an action needs the other agents' observations. If so, execution is not decentralised."""
    uses_state: bool = True
    """Whether it reads the global state. If not, a buffer of episodes does not store it."""
    has_only_an_actor: bool = False
    """If so, `td.lr` is the actor's learning rate unless `actor.lr` is set."""
    shares_advice: bool = False
    parts: tuple[str, ...] = ("encoder", "auxiliary")
    """The keywords of `extend.build` that it takes."""
    weight_settings: tuple[str, ...] = ()
    """Its own settings that decide the shapes of its weights. `--init-from` takes them over."""
    joiner: str | None = None
    """If it fits any team, the `module:function` that makes one buffer and one learner of those of several maps.

    It is called with the maps' algorithms and the `sections`.
    """

    def reads(self, setting: str) -> bool:
        """Whether it reads the setting or section with this dotted name."""
        section = setting.partition(".")[0]
        if section in SECTIONS and section not in self.sections:
            return False
        if setting == "network.general":
            return self.joiner is not None
        return section not in self.ignores and setting not in self.ignores

    def check_env(self, spec: EnvSpec, comm: str) -> None:
        """Refuse an environment in which it cannot work."""
        for agent, space in zip(spec.names, spec.action_spaces, strict=True):
            if (box := spaces.continuous(space)) is not None:
                self._check_continuous(agent, space, box)
        if spec.n_agents == 1 and (comm != "none" or self.shares_advice):
            cause = f"--comm {comm}" if comm != "none" else f"--algo {self.name}"
            raise UserError(f"{cause} needs at least two agents, and this environment has one. Leave it out.")
        if spec.turn_based and not self.takes_turns:
            others = [other.name for other in ALGORITHMS.values() if other.takes_turns]
            raise UserError(
                f"{self.name} is for agents that act at once, and these take turns. Use one of {', '.join(others)}."
            )
        if comm != "none" and spec.turn_based:
            raise UserError(f"--comm {comm} is for agents that act at once, and these take turns. Leave it out.")
        if self.shares_advice and (len(set(spaces_of(spec))) > 1 or spec.action_shape):
            raise UserError(
                f"With {self.name} a teacher stands in its student's place and names one action, so all agents need "
                f"equal spaces and a Discrete action. Pad them to that, or use {IQL.name}."
            )

    def _check_continuous(self, agent: str, space: Space[Any], box: Box) -> None:
        """`box` holds the continuous dimensions of `space`."""
        if spaces.choices(space) and self.continuous_actions != "any":
            others = [other.name for other in ALGORITHMS.values() if other.continuous_actions == "any"]
            raise UserError(
                f"{self.name} cannot learn an action that mixes discrete and continuous parts, as that of {agent} "
                f"does: {space}. Use one of {', '.join(others)}."
            )
        if self.continuous_actions == "none":
            others = [other.name for other in ALGORITHMS.values() if other.continuous_actions != "none"]
            raise UserError(
                f"{self.name} chooses from a finite set of actions, but those of {agent} are continuous: {space}. "
                f"Use one of {', '.join(others)}, or give the environment discrete actions."
            )
        if self.continuous_actions == "bounded" and not spaces.is_bounded(box):
            raise UserError(
                f"{self.name} squashes actions into their box, but that of {agent} has no bounds: {space}. "
                f"Give it finite bounds, or use {MAPPO.name}."
            )


OPTIONAL_SETTINGS = {
    "ppo": "does not make PPO's update; its own settings are under td",
    "ppo.critic_lr": "trains its policy and its values with one optimiser",
    "mat": "has no transformer",
    "qplex": "has no duplex dueling mixer",
    "pqn": "does not make PQN's update",
    "network.general": "has weights for each agent or action of one map",
    "smac.state": "has no critic for each agent, and reads SMAC's own state if any",
    "mixer": "has no mixing network",
    "weighted": "does not weight its errors",
    "q.double": "has no such choice of next action",
    "q": "does not act on Q-values",
    "replay": "learns from fresh rollouts only",
    "td": "has its own settings under ppo",
    "td.td_lambda": "has no critic",
    "td.target_interval": "has no critic",
    "td.target_rate": "has no critic",
    "epsilon": "explores by sampling from its policy",
    "actor.lr": "has no actor that learns by td's optimiser",
    "actor.delay": "has no off-policy actor",
    "actor.penalty": "has no off-policy actor",
    "noise.explore": "adds no noise to its actions",
    "noise.target": "does not smooth its targets",
    "noise.target_clip": "does not smooth its targets",
    "sac": "has no temperature",
    "learners": "has no data-parallel update",
    "pg": "does not learn from fresh whole episodes",
    "pg.critic_width": "has no critic",
    "comm": "asks teachers for their values in a student's place, where they would hear no messages",
    "advice": "takes no advice",
    "advice.give_scale": "has teachers answer by rule, not by chance",
    "cons": "does not weigh advice as CONS does",
}
"""The settings that only some algorithms read. The others refuse them: "... does not apply to --algo X, which ..."."""

MAPPO = AlgorithmSpec(
    name="mappo",
    builder="mappo_tf.algorithms.ppo.builder:build",
    sections=("ppo",),
    options={"central_critic": True},
    presets="ppo",
    buffer="rollout",
    continuous_actions="any",
    parts=("encoder", "auxiliary", "critic"),
    joiner="mappo_tf.algorithms.ppo.maps:join",
)
IPPO = replace(MAPPO, name="ippo", options={"central_critic": False}, uses_state=False)
HAPPO = replace(
    MAPPO,
    name="happo",
    builder="mappo_tf.algorithms.happo.builder:build",
    options={},
    ignores=("comm",),
    reasons={"comm": "updates one actor at a time, and messages would tie them together"},
    takes_turns=False,
    parts=("encoder",),
    joiner=None,
)
MAT = replace(
    HAPPO,
    name="mat",
    builder="mappo_tf.algorithms.mat.builder:build",
    sections=("ppo", "mat"),
    ignores=("comm", "smac.state", "ppo.critic_lr"),
    reasons={"comm": "shows each agent all observations already", "smac.state": "reads no state"},
    acts_centrally=True,
    uses_state=False,
    weight_settings=("mat.blocks", "mat.heads"),
)

QMIX = AlgorithmSpec(
    name="qmix",
    builder="mappo_tf.algorithms.q.builder:build_qmix",
    sections=("q", "td", "replay", "epsilon", "mixer"),
    ignores=("smac.state",),
    presets="q",
    buffer="replay",
    continuous_actions="none",
    parts=("encoder", "auxiliary", "mixer"),
    weight_settings=("q.action_input", "mixer.width", "mixer.hyper_width"),
)
VDN = replace(
    QMIX,
    name="vdn",
    builder="mappo_tf.algorithms.q.builder:build_vdn",
    sections=("q", "td", "replay", "epsilon"),
    uses_state=False,
    parts=("encoder", "auxiliary"),
    weight_settings=("q.action_input",),
    joiner="mappo_tf.algorithms.q.maps:join",
)
IQL = replace(VDN, name="iql", builder="mappo_tf.algorithms.q.builder:build_iql")
CW_QMIX = replace(
    QMIX,
    name="cw-qmix",
    builder="mappo_tf.algorithms.q.builder:build_weighted_qmix",
    sections=(*QMIX.sections, "weighted"),
    options={"weighting": "central"},
    ignores=(*QMIX.ignores, "q.double"),
    weight_settings=(*QMIX.weight_settings, "weighted.width"),
)
OW_QMIX = replace(CW_QMIX, name="ow-qmix", options={"weighting": "optimistic"})
QPLEX = replace(
    QMIX,
    name="qplex",
    builder="mappo_tf.algorithms.qplex.builder:build",
    sections=(*VDN.sections, "qplex"),
    reasons={"mixer": "has a mixer of its own, whose settings are under qplex"},
    parts=VDN.parts,
    weight_settings=(*VDN.weight_settings, "qplex.kernels", "qplex.width"),
)
PQN = AlgorithmSpec(
    name="pqn",
    builder="mappo_tf.algorithms.pqn.builder:build",
    sections=("pqn", "td", "epsilon"),
    ignores=("smac.state", "td.target_interval", "td.target_rate"),
    reasons={
        **dict.fromkeys(("td.target_interval", "td.target_rate"), "has no target network"),
        "q": "has one plain form of Q-network, and no target network",
    },
    presets="pqn",
    buffer="rollout",
    continuous_actions="none",
    takes_turns=False,
    uses_state=False,
    parts=("encoder",),
    joiner="mappo_tf.algorithms.pqn.maps:join",
)

ADHOCTD = replace(
    IQL,
    name="adhoctd",
    builder="mappo_tf.algorithms.advice.builder:build_adhoctd",
    sections=(*IQL.sections, "advice"),
    ignores=(*IQL.ignores, "comm"),
    shares_advice=True,
    joiner=None,
)
CONS = replace(
    ADHOCTD,
    name="cons",
    builder="mappo_tf.algorithms.advice.builder:build_cons",
    sections=(*ADHOCTD.sections, "cons"),
    ignores=(*ADHOCTD.ignores, "advice.give_scale"),
)

MATD3 = AlgorithmSpec(
    name="matd3",
    builder="mappo_tf.algorithms.actor_critic.builder:build_deterministic",
    sections=("actor", "td", "replay", "epsilon", "noise"),
    options={"twin_critics": True, "smooth_targets": True},
    ignores=("smac.state", "learners"),
    presets="ac",
    buffer="replay",
    continuous_actions="bounded",
)
MADDPG = replace(
    MATD3,
    name="maddpg",
    options={"twin_critics": False, "smooth_targets": False},
    ignores=(*MATD3.ignores, "noise.target", "noise.target_clip"),
)
MASAC = replace(
    MATD3,
    name="masac",
    builder="mappo_tf.algorithms.actor_critic.builder:build_soft",
    sections=("actor", "td", "replay", "sac"),
    options={},
)

COMA = AlgorithmSpec(
    name="coma",
    builder="mappo_tf.algorithms.pg.builder:build",
    sections=("pg", "actor", "td", "epsilon"),
    options={"critic": "counterfactual"},
    ignores=("smac.state", "learners", "actor.delay", "actor.penalty"),
    presets="pg",
    buffer="episodes",
    continuous_actions="none",
    weight_settings=("pg.critic_width",),
)
CENTRAL_V = replace(COMA, name="central-v", options={"critic": "state value"}, parts=MAPPO.parts)
REINFORCE = replace(
    COMA,
    name="reinforce",
    options={"critic": None},
    ignores=(*COMA.ignores, "td.td_lambda", "td.target_interval", "td.target_rate", "pg.critic_width"),
    uses_state=False,
    has_only_an_actor=True,
    weight_settings=(),
)

ALGORITHMS = {
    algorithm.name: algorithm
    for family in (
        (MAPPO, IPPO),
        (IQL, VDN, QMIX, CW_QMIX, OW_QMIX),
        (MADDPG, MATD3, MASAC),
        (COMA, CENTRAL_V, REINFORCE),
        (ADHOCTD, CONS),
        (HAPPO, MAT, QPLEX, PQN),
    )
    for algorithm in family
}
"""An algorithm's place decides its colour in reports, so a new one goes at the end."""

DEFAULT = MAPPO
"""What a run trains, and what a user's own algorithm is like, unless they say otherwise."""

SECTIONS = {section for algorithm in ALGORITHMS.values() for section in algorithm.sections}

if TYPE_CHECKING:
    AlgorithmName = str
else:
    AlgorithmName = Literal[tuple(ALGORITHMS)]


def spec_of(algo: str, like: str | None = None) -> AlgorithmSpec:
    """The built-in algorithm `algo` or, for a user's own, the one that it is like."""
    if algo in ALGORITHMS:
        return ALGORITHMS[algo]
    return ALGORITHMS[like] if like else DEFAULT


def readers_of(setting: str) -> list[str]:
    """The names of the algorithms that read a setting."""
    return [name for name, algorithm in ALGORITHMS.items() if algorithm.reads(setting)]
