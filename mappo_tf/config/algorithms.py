"""What `algo` may be, and which settings and environments each algorithm can take."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from gymnasium.spaces import Box

from mappo_tf.config.cooperation import Comm
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_callable, is_import_path
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.policies import spaces_of

Builder = TypeVar("Builder", bound=Callable[..., Any])

Method = Literal[
    "mappo", "ippo", "iql", "vdn", "qmix", "cw-qmix", "ow-qmix", "maddpg", "matd3", "masac",
    "coma", "central-v", "reinforce", "adhoctd", "cons",
]  # fmt: skip
"""A built-in algorithm."""

METHODS: tuple[Method, ...] = typing.get_args(Method)
PPO: tuple[Method, ...] = ("mappo", "ippo")
WEIGHTED: tuple[Method, ...] = ("cw-qmix", "ow-qmix")
MIXED: tuple[Method, ...] = ("qmix", *WEIGHTED)
ADVISED: tuple[Method, ...] = ("adhoctd", "cons")
INDEPENDENT: tuple[Method, ...] = ("iql", *ADVISED)
VALUE_LEARNERS: tuple[Method, ...] = ("iql", "vdn", *MIXED, *ADVISED)
ACTOR_CRITICS: tuple[Method, ...] = ("maddpg", "matd3", "masac")
OFF_POLICY = (*VALUE_LEARNERS, *ACTOR_CRITICS)
POLICY_GRADIENTS: tuple[Method, ...] = ("coma", "central-v", "reinforce")
STATELESS: tuple[Method, ...] = (*INDEPENDENT, "vdn", "reinforce")
"""Those that never read the global state."""

_HAVE_TARGETS: tuple[Method, ...] = (*OFF_POLICY, "coma", "central-v")

ONLY_FOR: dict[str, tuple[tuple[Method, ...], str]] = {
    "ppo": (PPO, "does not make PPO's update; its own settings are under td"),
    "smac.state": (PPO, "has no critic for each agent, and reads SMAC's own state if any"),
    "network.unit_width": (PPO, "reads its inputs flat"),
    "mixer": (MIXED, "has no mixing network"),
    "weighted": (WEIGHTED, "does not weight its errors"),
    "q.double": ((*INDEPENDENT, "vdn", "qmix"), "has no such choice of next action"),
    "q": (VALUE_LEARNERS, "does not act on Q-values"),
    "replay": (OFF_POLICY, "learns from fresh rollouts only"),
    "td": ((*OFF_POLICY, *POLICY_GRADIENTS), "has its own settings under ppo"),
    **dict.fromkeys(("td.td_lambda", "td.target_interval", "td.target_rate"), (_HAVE_TARGETS, "has no critic")),
    "epsilon": ((*VALUE_LEARNERS, "maddpg", "matd3", *POLICY_GRADIENTS), "explores by sampling from its policy"),
    "actor.lr": ((*ACTOR_CRITICS, *POLICY_GRADIENTS), "has no actor that learns by td's optimiser"),
    **dict.fromkeys(("actor.delay", "actor.penalty"), (ACTOR_CRITICS, "has no off-policy actor")),
    "noise.explore": (("maddpg", "matd3"), "adds no noise to its actions"),
    "noise.target": (("matd3",), "does not smooth its targets"),
    "noise.target_clip": (("matd3",), "does not smooth its targets"),
    "sac": (("masac",), "has no temperature"),
    "learners": ((*PPO, *VALUE_LEARNERS), "has no data-parallel update"),
    "pg": (POLICY_GRADIENTS, "does not learn from fresh whole episodes"),
    "pg.critic_width": (("coma", "central-v"), "has no critic"),
    "comm": ((*PPO, *POLICY_GRADIENTS), "has no actor that can talk"),
    "advice": (ADVISED, "takes no advice"),
    "advice.give_scale": (("adhoctd",), "has teachers answer by rule, not by chance"),
    "cons": (("cons",), "does not weigh advice as CONS does"),
}
"""The algorithms that read a setting or section, and why the others do not."""


def reads(method: Method, name: str) -> bool:
    """Whether the algorithm reads the setting or section with this dotted name."""
    return all(method in methods for entry, (methods, _) in ONLY_FOR.items() if f"{name}.".startswith(f"{entry}."))


def proper_name(algo: str) -> str:
    for method in METHODS:
        if algo.strip().lower().replace("_", "-") == method:
            return method
    if is_import_path(algo):
        return algo.strip()
    raise UserError(
        f"There is no algo called {algo!r}. Choose one of {', '.join(METHODS)}, or your own as package.module:builder."
    )


def like(method: Method) -> Callable[[Builder], Builder]:
    """Mark a builder as a variant of a built-in algorithm, whose presets it then starts from."""
    method = schema.convert(Method, method, "The algorithm given to like")

    def mark(builder: Builder) -> Builder:
        builder.algo_like = method  # type: ignore[attr-defined]
        return builder

    return mark


def resolve(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The proper name of `algo`. A user's own is imported, so that the run stores the defaults of its settings."""
    algo = proper_name(chosen.get("algo", "mappo"))
    if algo in METHODS:
        return {"algo": algo}
    builder = import_callable(algo, "algo")
    settings = own_settings(algo, builder, chosen.get("algo_args", {}))
    return {
        "algo": algo,
        "algo_like": chosen.get("algo_like") or getattr(builder, "algo_like", "mappo"),
        "algo_args": {}
        if settings is None
        else schema.convert(dict[str, Any], dataclasses.asdict(settings), "algo_args"),
    }


def own_settings(algo: str, builder: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    """An instance of the dataclass with which a builder annotates its third parameter, or None if it has only two."""
    parameters = list(inspect.signature(builder, eval_str=True).parameters.values())
    if len(parameters) == 2:
        if values:
            raise UserError(f"{algo} has no settings, so algo_args.{min(values)} does not apply. Leave it out.")
        return None
    if len(parameters) != 3 or not schema.is_section(parameters[2].annotation):
        raise UserError(
            f"{algo} is not a builder. Define it as (config, spec), or as (config, spec, settings: YourDataclass)."
        )
    return schema.build(parameters[2].annotation, values, "algo_args.")


def check_spec(method: Method, comm: Comm, spec: EnvSpec) -> None:
    """Refuse an environment in which the algorithm cannot work."""
    _check_actions(method, spec)
    if spec.n_agents == 1 and (comm != "none" or method in ADVISED):
        cause = f"--comm {comm}" if comm != "none" else f"--algo {method}"
        raise UserError(f"{cause} needs at least two agents, and this environment has one. Leave it out.")
    if comm != "none" and spec.turn_based:
        raise UserError(f"--comm {comm} is for agents that act at once, and these take turns. Leave it out.")
    if method in ADVISED and (len(set(spaces_of(spec))) > 1 or spec.action_shape):
        raise UserError(
            f"With {method} a teacher stands in its student's place and names one action, so all agents need equal "
            "spaces and a Discrete action. Pad them to that, or use iql."
        )


def _check_actions(method: Method, spec: EnvSpec) -> None:
    for name, space in zip(spec.names, spec.action_spaces, strict=True):
        if isinstance(space, Box) and method in (*VALUE_LEARNERS, *POLICY_GRADIENTS):
            raise UserError(
                f"{method} chooses from a finite set of actions, but those of {name} are continuous: {space}. "
                f"Use {', '.join(ACTOR_CRITICS)} or mappo, or give the environment discrete actions."
            )
        if isinstance(space, Box) and method in ACTOR_CRITICS and not spaces.is_bounded(space):
            raise UserError(
                f"{method} squashes actions into their box, but that of {name} has no bounds: {space}. "
                "Give it finite bounds, or use mappo."
            )
