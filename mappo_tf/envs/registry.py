"""The list of back ends, one for each kind of environment that `env` can name. No other module lists them."""

from collections.abc import Mapping
from typing import Any

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.envs import small
from mappo_tf.envs.adapters.registered import nearest_name
from mappo_tf.envs.backend import Backend, Identity
from mappo_tf.envs.base import VecEnv
from mappo_tf.envs.hanabi_backend import HanabiBackend
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.smac_backends import DEFAULT_MAP, SimulatorBackend, StarCraftBackend
from mappo_tf.envs.small_backend import SmallGamesBackend
from mappo_tf.envs.user_backend import UserBackend

SIMULATOR = SimulatorBackend()
"""The default."""

BACKENDS: tuple[Backend, ...] = (
    SIMULATOR,
    StarCraftBackend(package="smac", title="SMAC", default_map=DEFAULT_MAP),
    StarCraftBackend(package="smacv2", title="SMACv2", default_map="protoss_5_vs_5"),
    HanabiBackend(),
    UserBackend(),
    SmallGamesBackend(),
)

ENV_HELP = (
    f"battle (the simulator), smac, smacv2, hanabi, {', '.join(small.GAMES)}, "
    "a Gymnasium name such as CartPole-v1 or rware:rware-tiny-2ag-v2, or package.module:factory."
)


def backend_of(env: str) -> Backend:
    """The back end that a value of the setting `env` names, or a `UserError` with the nearest name."""
    for backend in BACKENDS:
        if backend.serves(env):
            return backend
    built_in = [backend.name for backend in BACKENDS if backend.serves(backend.name)]
    registered = nearest_name(env)
    advice = f"Did you mean {registered}?" if registered else suggest(env, [*built_in, *small.GAMES])
    raise UserError(
        f"There is no env called {env!r}. {advice} For your own, write package.module:factory, "
        "or its name in Gymnasium with the version."
    )


def resolve_env(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """`Backend.resolve`, by the back end that the user has chosen."""
    env = chosen.get("env", SIMULATOR.name)
    return backend_of(env).resolve({**chosen, "env": env})


def make_env(config: EnvConfig, which: int | range, seed: int = 0) -> VecEnv:
    """Make some of a run's environments. `which` is their number, or their indices."""
    indices = range(which) if isinstance(which, int) else which
    return backend_of(config.env).make(config, indices, seed)


def count_processes(config: EnvConfig, *sizes: int) -> int:
    """The worker processes that batches of these sizes take together."""
    return sum(backend_of(config.env).count_processes(config, size) for size in sizes)


def check_machine(config: EnvConfig, *sizes: int) -> None:
    """Refuse batches of these sizes if their processes would not fit into memory, or their packages are missing."""
    backend = backend_of(config.env)
    if config.pool.processes:
        check_importable(config)
    processes = count_processes(config, *sizes)
    follows_setting = processes == sum(min(size, config.pool.processes) for size in sizes)
    config.pool.check_memory(processes, "Lower pool.processes" if follows_setting else "Lower envs, or eval.envs")
    if processes and config.env.startswith("__main__:"):
        raise UserError(
            "Copies of this environment disturb each other, so each needs a process of its own, and that cannot "
            "import __main__. Move the factory to a module of its own, and name that."
        )
    backend.check_install(config)


def check_importable(config: EnvConfig) -> None:
    """Refuse a factory that another process could not import."""
    if config.env.startswith("__main__:") or config.opponent.startswith("__main__:"):
        raise UserError("A worker cannot import __main__. Move the factory to a module of its own, and name that.")


def version_change(trained: Identity, now: Identity) -> str | None:
    """A warning if the environment's version has changed since the run was trained, or else None."""
    for key, subject in (("rules_version", "the simulator's rules"), ("game_version", "the game")):
        if key in trained and key in now and trained[key] != now[key]:
            return (
                f"This run was trained under version {trained[key]} of {subject}, and this is version {now[key]}, "
                "so new results are not comparable with its earlier ones."
            )
    return None
