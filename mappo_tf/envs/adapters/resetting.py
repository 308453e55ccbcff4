"""Seeding an environment, in whichever way it and its wrappers allow."""

import contextlib
import inspect
from typing import Any

import gymnasium

from mappo_tf.envs.wrappers import layers


def seeded_reset(env: Any, seed: int) -> Any:
    """Seed and reset it: with `reset(seed=n)` if that reaches the environment, and else with the older `seed(n)`."""
    *wrappers, core = layers(env)
    if _takes_seed(core, any_keyword=isinstance(core, gymnasium.Env)):
        if all(_takes_seed(wrapper, any_keyword=True) for wrapper in wrappers):
            return env.reset(seed=seed)
        core.reset(seed=seed)  # the next reset draws from the generator that this one seeds
    elif callable(getattr(core, "seed", None)) and inspect.signature(core.seed).parameters:  # SMAC's is a getter
        with contextlib.suppress(NotImplementedError):
            core.seed(seed)
    return env.reset()


def _takes_seed(env: Any, any_keyword: bool) -> bool:
    parameters = inspect.signature(env.reset).parameters
    return "seed" in parameters or (any_keyword and any(x.kind is x.VAR_KEYWORD for x in parameters.values()))
