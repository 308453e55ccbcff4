"""From `package.module:factory`, or a name that Gymnasium knows, to a `VecEnv`."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mappo_tf.core.errors import UserError
from mappo_tf.core.streams import small_seed
from mappo_tf.envs.adapters.adapter import Adapter
from mappo_tf.envs.adapters.dicts import parallel_view
from mappo_tf.envs.adapters.factory import (
    Factory,
    call_factory,
    find_factory,
    named_parameters,
    takes_any_keyword,
)
from mappo_tf.envs.adapters.gyms import GymAdapter
from mappo_tf.envs.adapters.pymarl import PymarlAdapter
from mappo_tf.envs.adapters.seeds import FixedSeed
from mappo_tf.envs.adapters.vmas import VmasBatch, is_vmas
from mappo_tf.envs.adapters.zoo import AECAdapter, ParallelAdapter
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.faults import blaming_the_env, close_quietly
from mappo_tf.envs.global_random import GlobalRandom
from mappo_tf.envs.vector.checked import CheckedVecEnv
from mappo_tf.envs.vector.slot import Watcher
from mappo_tf.envs.vector.sync import SyncVecEnv
from mappo_tf.envs.wrapped_battles import with_unit_layout


@dataclass(frozen=True)
class EnvFactory:
    """A user's factory with its arguments. It can be pickled, so that a worker process can make the environments."""

    factory: str | Factory
    arguments: Mapping[str, Any]
    team_reward: bool = False
    limit: int | None = None
    use_state: bool = True
    """Whether an adapter reads the environment's global state. A `VecEnv` always gives its own."""
    same_episodes: bool = False
    """Whether the user intends all copies to play the same episodes, so that a fixed seed is left as it is."""
    fixed_seed: FixedSeed | None = None
    """A seed that would make all copies play the same episodes. Each copy gets one derived from it instead."""

    @blaming_the_env()
    def build(self, seed: int, indices: range, watcher: Watcher | None = None) -> SyncVecEnv | CheckedVecEnv:
        """A factory that takes `num_envs` is called once for the batch, and any other once for each environment."""
        env = self._build(seed, indices, watcher)
        env.spec = with_unit_layout(env, lambda: self._build(seed, range(1)))
        return env

    def _build(self, seed: int, indices: range, watcher: Watcher | None = None) -> SyncVecEnv | CheckedVecEnv:
        factory = find_factory(self.factory)
        if "num_envs" not in named_parameters(factory) or self.arguments.get("num_envs") == 1:
            return SyncVecEnv(partial(self._make_one, factory), seed, self.limit, indices, watcher)
        if "num_envs" in self.arguments:
            raise UserError("num_envs is passed to the factory by the trainer. Leave it out of env_args, and set envs.")
        seed = small_seed(seed, "making", indices.start)
        with GlobalRandom().seeded(seed):
            env = self._call(factory, seed, num_envs=len(indices))
        if is_vmas(env):
            env = VmasBatch(env, self.limit, self.team_reward)
        if not is_batched(env):
            raise UserError(
                f"The factory takes num_envs, but its {type(env).__name__} is not a mappo_tf.envs.VecEnv. If it can "
                "make one ordinary environment, add --env-args num_envs=1, and the trainer makes as many as it needs."
            )
        return CheckedVecEnv(env, indices, self.team_reward, self.limit)

    def build_rendering(self, seed: int, index: int, watcher: Watcher) -> SyncVecEnv | CheckedVecEnv:
        """One environment of the batch, which is asked to render pictures unless its arguments say how it renders."""
        indices = range(index, index + 1)
        factory = find_factory(self.factory)
        rendering = replace(self, arguments={"render_mode": "rgb_array", **self.arguments})
        if "render_mode" in named_parameters(factory):
            return rendering.build(seed, indices, watcher)
        if takes_any_keyword(factory) and "num_envs" not in named_parameters(factory):
            with contextlib.suppress(UserError):  # whatever the keyword is passed on to may not know it
                return rendering.build(seed, indices, watcher)
        return self.build(seed, indices, watcher)

    def _call(self, factory: Factory, seed: int, **more: Any) -> Any:
        make = self.fixed_seed.make_varied if self.fixed_seed else call_factory
        return make(factory, {**self.arguments, **more}, seed)

    def _make_one(self, factory: Factory, seed: int) -> Adapter:
        env = self._call(factory, seed)
        try:
            return adapt(env, self.team_reward, seed, self.use_state)
        except BaseException:
            close_quietly(env)
            raise


def is_batched(env: Any) -> bool:
    """Whether it is a `VecEnv` already."""
    return isinstance(getattr(env, "spec", None), EnvSpec) and hasattr(env, "size")


def adapt(env: Any, team_reward: bool, seed: int, use_state: bool = True) -> Adapter:
    """Wrap an environment in the adapter for its interface. That is recognised mainly by its methods."""
    adapter = _adapter_for(env, team_reward, seed, use_state)
    adapter.user_env = env
    return adapter


def _adapter_for(env: Any, team_reward: bool, seed: int, use_state: bool) -> Adapter:
    kinds = {cls.__name__ for cls in type(env).__mro__}
    if is_batched(env) or is_vmas(env):
        raise UserError(
            "The factory of a batch is told how many environments to make. "
            "Give it a parameter num_envs, and leave that out of env_args."
        )
    if kinds & {"VectorEnv", "VecEnv"}:
        raise UserError(f"{type(env).__name__} is another library's batch. Return one environment from the factory.")
    if hasattr(env, "reset") and hasattr(env, "step") and not isinstance(env, type):
        if hasattr(type(env), "agent_iter"):
            return AECAdapter(env, team_reward, seed, use_state)
        if "ParallelEnv" not in kinds and (view := parallel_view(env, seed)):
            return ParallelAdapter(view, team_reward, seed, use_state)
        if "ParallelEnv" in kinds or hasattr(env, "possible_agents"):
            return ParallelAdapter(env, team_reward, seed, use_state)
        if hasattr(env, "get_env_info") and not hasattr(env, "share_observation_space"):
            return PymarlAdapter(env, team_reward, use_state)
        if hasattr(env, "observation_space") and hasattr(env, "action_space"):
            return GymAdapter(env, team_reward, seed, use_state)
    raise UserError(
        f"The factory returned {repr(env)[:100]}, which is no environment that the trainer knows. Beside reset and "
        "step, it needs possible_agents (PettingZoo), observation_space and action_space (Gymnasium, gym, RLlib), "
        "get_env_info (PyMARL, MARLlib, XuanCe), or spec and size (mappo_tf.envs.VecEnv). "
        "For any other interface, wrap it in a pettingzoo.ParallelEnv, as in docs/own-environment.md."
    )
