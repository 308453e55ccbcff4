"""Evaluation outside training: of a saved run or of the scripted baseline, with a recording if one is wanted."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from mappo_tf.algorithms.base import Actor
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.base import VecEnv
from mappo_tf.envs.battle.vec_env import Heuristic
from mappo_tf.envs.registry import SIMULATOR, check_machine, make_env, version_change
from mappo_tf.inference.policy import restore_actor
from mappo_tf.runs.folder import SavedRun
from mappo_tf.runs.metrics import average
from mappo_tf.runtime.env_extras import RestartsProcesses
from mappo_tf.runtime.evaluator import FirstLegalActor, play
from mappo_tf.runtime.process_setup import using_device
from mappo_tf.viewer.files import check_destination, start_recording


def of_run(run: SavedRun, config: Config, record: str | None, per_episode: bool = False) -> dict[str, Any]:
    """`config` says where to play, on which seed and for how many episodes."""
    with _environment(config, record) as env:
        if misfit := env.spec.misfit(run.spec):
            raise UserError(f"The run's team cannot play this environment: {misfit}. Use the one that it trained on.")
        with using_device(config):
            metrics = _measure(config, env, restore_actor(run), record, per_episode)
        identity = config.backend.identity(config.environment, env)
    if change := version_change(run.checkpoint["progress"]["environments"][-1], identity):
        warnings.warn(change, stacklevel=1)
    result = dict(identity)
    if run.config.env != config.env:
        result["trained_env"] = run.config.env
    if run.config.map != config.map:
        result["trained_map"] = run.config.map
    result["algo"] = run.config.algo
    if run.config.comm != "none":
        result["comm"] = run.config.comm
    return {**result, "step": run.step, **metrics}


def of_heuristic(config: Config, heuristic: Heuristic, record: str | None, per_episode: bool = False) -> dict[str, Any]:
    if config.backend is not SIMULATOR:
        raise UserError(f"The heuristic plays in the simulator only, not in {config.env}. Use --env battle.")
    with _environment(config, record, heuristic) as env:
        metrics = _measure(config, env, FirstLegalActor(), record, per_episode)
        return {**config.backend.identity(config.environment, env), "algo": f"{heuristic} heuristic", **metrics}


@contextlib.contextmanager
def _environment(config: Config, record: str | None, heuristic: Heuristic | None = None) -> Iterator[VecEnv]:
    if record is not None:
        check_destination(record, config.backend)
    check_machine(config.environment, config.eval.size)
    if heuristic:
        env = SIMULATOR.make(config.environment, range(config.eval.size), _seed(config), heuristic)
    else:
        env = make_env(config.environment, config.eval.size, _seed(config))
    with contextlib.closing(env):
        yield env


def _measure(config: Config, env: VecEnv, actor: Actor, record: str | None, per_episode: bool) -> dict[str, Any]:
    save_recording = None if record is None else start_recording(env, str(config.map), record)
    episodes = play(env, actor, config.eval.episodes, _seed(config), by_agent=per_episode)
    if save_recording:
        save_recording(episodes[0])
    metrics: dict[str, Any] = {**average(episodes), "episodes": len(episodes), "seed": config.seed}
    if isinstance(env, RestartsProcesses):
        metrics["restarts"] = env.restarts
    if per_episode:
        metrics["per_episode"] = [{"episode": number, **episode} for number, episode in enumerate(episodes, 1)]
    return metrics


def _seed(config: Config) -> int:
    return derive_seed(config.seed, "assessment")
