"""What `algo` may be, and which settings and environments each algorithm can take."""

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from gymnasium.spaces import Box

from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_callable, is_import_path
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec

Builder = TypeVar("Builder", bound=Callable[..., Any])

Method = Literal["mappo", "ippo", "iql", "vdn", "qmix", "cw-qmix", "ow-qmix", "maddpg", "matd3", "masac"]
"""A built-in algorithm."""

METHODS: tuple[Method, ...] = typing.get_args(Method)
PPO: tuple[Method, ...] = ("mappo", "ippo")
WEIGHTED: tuple[Method, ...] = ("cw-qmix", "ow-qmix")
MIXED: tuple[Method, ...] = ("qmix", *WEIGHTED)
VALUE_LEARNERS: tuple[Method, ...] = ("iql", "vdn", *MIXED)
ACTOR_CRITICS: tuple[Method, ...] = ("maddpg", "matd3", "masac")
OFF_POLICY = (*VALUE_LEARNERS, *ACTOR_CRITICS)

ONLY_FOR: dict[str, tuple[tuple[Method, ...], str]] = {
    "ppo": (PPO, "does not make PPO's update; its own settings are under td and replay"),
    "smac.state": (PPO, "has no critic for each agent, and reads SMAC's own state if any"),
    "mixer": (MIXED, "has no mixing network"),
    "weighted": (WEIGHTED, "does not weight its errors"),
    "q.double": (("iql", "vdn", "qmix"), "has no such choice of next action"),
    "q": (VALUE_LEARNERS, "does not act on Q-values"),
    "replay": (OFF_POLICY, "learns from fresh rollouts only"),
    "td": (OFF_POLICY, "has its own settings under ppo"),
    "epsilon": ((*VALUE_LEARNERS, "maddpg", "matd3"), "explores by sampling from its policy"),
    "actor": (ACTOR_CRITICS, "has no off-policy actor"),
    "noise.explore": (("maddpg", "matd3"), "adds no noise to its actions"),
    "noise.target": (("matd3",), "does not smooth its targets"),
    "noise.target_clip": (("matd3",), "does not smooth its targets"),
    "sac": (("masac",), "has no temperature"),
}
"""The algorithms that read a setting or section, and why the others do not."""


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


def check_actions(method: Method, spec: EnvSpec) -> None:
    """Refuse actions that the algorithm cannot learn."""
    for name, space in zip(spec.names, spec.action_spaces, strict=True):
        if isinstance(space, Box) and method in VALUE_LEARNERS:
            raise UserError(
                f"{method} takes the best of a finite set of actions, but those of {name} are continuous: {space}. "
                f"Use {', '.join(ACTOR_CRITICS)} or mappo, or give the environment discrete actions."
            )
        if isinstance(space, Box) and method in ACTOR_CRITICS and not spaces.is_bounded(space):
            raise UserError(
                f"{method} squashes actions into their box, but that of {name} has no bounds: {space}. "
                "Give it finite bounds, or use mappo."
            )
