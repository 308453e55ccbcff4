"""Evaluation outside training: of a saved run or of the scripted baseline, with a recording if one is wanted."""

import contextlib
import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from mappo_tf.algorithms.base import Actor
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.state import unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.base import Episode, VecEnv
from mappo_tf.envs.battle.vec_env import Heuristic
from mappo_tf.envs.opponents import DEFAULT
from mappo_tf.envs.registry import SIMULATOR, version_change
from mappo_tf.envs.smac.encoding import STATISTICS
from mappo_tf.envs.starcraft.vec_env import StarCraftVecEnv
from mappo_tf.inference.environments import AssessmentEnvs
from mappo_tf.inference.replays import check_request, follow_game, record_again
from mappo_tf.runs.config_files import trust_opponent
from mappo_tf.runs.folder import SavedRun
from mappo_tf.runs.metrics import average
from mappo_tf.runs.opponents import TrainedOpponent, read_opponent
from mappo_tf.runs.trust import code_of, require_trust
from mappo_tf.runtime.env_extras import RestartsProcesses
from mappo_tf.runtime.evaluator import FirstLegalActor, play
from mappo_tf.runtime.fitting import restore_actor, why_actor_misfits
from mappo_tf.runtime.process_setup import using_device
from mappo_tf.viewer.files import RecordRequest


class Match(NamedTuple):
    """The battles against one opponent."""

    configs: list[Config]
    """The settings for each map."""
    opponent: TrainedOpponent | None

    @classmethod
    def read(cls, configs: list[Config], own: Path | None, trust: bool) -> Self:
        """`own` is the run's folder if this is the opponent that it trained against, or None if the user named one."""
        config = configs[0]
        if own:
            require_trust(own, code_of(config, "opponent"), trust)
        trust_opponent(config, own, trust)
        return cls(configs, read_opponent(config.opponent, config.parts, own))


def of_run(
    run: SavedRun,
    config: Config,
    record: RecordRequest | None,
    per_episode: bool = False,
    opponent: TrainedOpponent | None = None,
) -> dict[str, Any]:
    """Evaluate a run's team. `config` says where to play, on which seed and for how many episodes."""
    is_own_task = (config.env, config.env_args) == (run.config.env, run.config.env_args)
    persistent = unnest("persistent/evaluation", run.checkpoint) if is_own_task else {}
    environment = dataclasses.replace(config.environment, algorithm_uses_state=run.config.algorithm_uses_state)
    envs = AssessmentEnvs(environment, config.eval.size, _seed(config), opponent=opponent, persistent=persistent)
    identity, metrics = _assess(config, envs, run, record, per_episode)
    if change := version_change(run.checkpoint["progress"]["environments"][-1], identity):
        warnings.warn(change, stacklevel=1)
    result = dict(identity)
    if run.config.env != config.env:
        result["trained_env"] = run.config.env
    if run.config.map != config.map:
        result["trained_map"] = run.config.map
    if run.config.backend is config.backend and run.config.opponent != config.opponent:
        result["trained_against"] = run.config.parts.get("opponent", run.config.opponent)
    result["algo"] = run.config.algo
    if run.config.comm != "none":
        result["comm"] = run.config.comm
    return {**result, "step": run.step, **metrics}


def of_heuristic(
    config: Config,
    heuristic: Heuristic,
    record: RecordRequest | None,
    per_episode: bool = False,
    opponent: TrainedOpponent | None = None,
) -> dict[str, Any]:
    """Evaluate SMAC's scripted baseline."""
    if config.backend is not SIMULATOR:
        raise UserError(f"The heuristic plays in the simulator only, not in {config.env}. Use --env battle.")
    envs = AssessmentEnvs(config.environment, config.eval.size, _seed(config), heuristic, opponent)
    identity, metrics = _assess(config, envs, None, record, per_episode)
    return {**identity, "algo": f"{heuristic} heuristic", **metrics}


def over_maps(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The results of several maps as one: each map's under `maps`, and their means, in which the maps weigh equally."""
    statistics = ("return", "episode_length", *STATISTICS)
    by_map = {result["map"]: {name: result[name] for name in statistics} for result in results}
    common = {name: value for name, value in results[0].items() if all(x.get(name) == value for x in results)}
    return {**common, "map": ",".join(by_map), **average(list(by_map.values())), "maps": by_map}


def over_opponents(results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The results against several opponents, each under its name. They have no mean."""
    by_opponent = {result.get("opponent", DEFAULT): result for result in results}
    common = ("checkpoint", "env", "map", "rules_version", "algo", "step", "episodes", "seed")
    return {**{name: x for name, x in results[0].items() if name in common}, "opponents": by_opponent}


def _assess(
    config: Config, envs: AssessmentEnvs, run: SavedRun | None, record: RecordRequest | None, per_episode: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Play the episodes, and return the environment's identity and the metrics. Without a `run`, a heuristic plays."""
    count = config.eval.episodes
    if record:
        check_request(record, envs, count)
    with contextlib.ExitStack() as stack:
        with envs.batch() as env:
            actor: Actor = FirstLegalActor()
            if run:
                if misfit := why_actor_misfits(run, env.spec):
                    raise UserError(
                        f"The run's team cannot play this environment: {misfit}. Use the one that it trained on."
                    )
                device = stack.enter_context(using_device(config))
                actor = restore_actor(run, env.spec, device.xla)
            elif envs.opponent:
                stack.enter_context(using_device(config))
            if record and isinstance(env, StarCraftVecEnv):
                watched, save = follow_game(record, envs, env, actor)
                episodes = play(env, watched, count, envs.seed, by_agent=per_episode)
                save(episodes[0])
                record = None
            else:
                episodes = play(env, actor, count, envs.seed, by_agent=per_episode)
            identity = config.backend.identity(config.environment, env)
            if envs.opponent:
                identity["opponent"] = envs.opponent.label
            metrics = _metrics(config, env, episodes, per_episode)
        if record:  # the batch is closed first, as its simulator may allow no other beside it
            record_again(record, envs, actor, episodes)
    return identity, metrics


def _metrics(config: Config, env: VecEnv, episodes: list[Episode], per_episode: bool) -> dict[str, Any]:
    metrics: dict[str, Any] = {**average(episodes), "episodes": len(episodes), "seed": config.seed}
    if isinstance(env, RestartsProcesses):
        metrics["restarts"] = env.restarts
    if per_episode:
        metrics["per_episode"] = [{"episode": number, **episode} for number, episode in enumerate(episodes, 1)]
    return metrics


def _seed(config: Config) -> int:
    return derive_seed(config.seed, "assessment")
