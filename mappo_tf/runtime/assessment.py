"""Evaluation outside training: of a saved run or of the scripted baseline, with a recording if one is wanted."""

import contextlib
import dataclasses
import warnings
from dataclasses import dataclass
from typing import Any, Literal

from mappo_tf.algorithms.base import Actor
from mappo_tf.config.settings import Config
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.battle.vec_env import Heuristic
from mappo_tf.runs.folder import SavedRun
from mappo_tf.runs.metrics import average
from mappo_tf.runtime import factory
from mappo_tf.runtime.devices import choose_device
from mappo_tf.runtime.evaluator import Bystander, play
from mappo_tf.runtime.policy import restore_actor
from mappo_tf.viewer.files import check_destination, save
from mappo_tf.viewer.recording import Recorder


@dataclass(frozen=True)
class Request:
    episodes: int | None = None
    seed: int = 0
    device: Literal["auto", "cpu", "gpu"] = "auto"
    threads: int | None = None
    record: str | None = None

    def __post_init__(self) -> None:
        if self.record is not None:
            check_destination(self.record)


def of_run(run: SavedRun, request: Request) -> dict[str, Any]:
    config = dataclasses.replace(run.config, device=request.device, threads=request.threads)
    if change := factory.env_change(run.checkpoint, config):
        warnings.warn(change, stacklevel=1)
    with choose_device(config).scope():
        figures = _measure(config, restore_actor(run), None, request)
    return {**factory.env_identity(config), "algo": config.algo, "step": run.step, **figures}


def of_heuristic(config: Config, heuristic: Heuristic, request: Request) -> dict[str, Any]:
    figures = _measure(dataclasses.replace(config, threads=request.threads), Bystander(), heuristic, request)
    return {**factory.env_identity(config), "algo": f"{heuristic} heuristic", **figures}


def _measure(config: Config, actor: Actor, heuristic: Heuristic | None, request: Request) -> dict[str, Any]:
    episodes = request.episodes or config.eval.episodes
    seed = derive_seed(request.seed, "assessment")
    with contextlib.closing(factory.make_env(config, min(episodes, config.eval.envs), heuristic)) as env:
        recorder = Recorder(env.simulator) if request.record else None
        results = play(env, actor, episodes, seed)
    if recorder and request.record:
        save(recorder.recording(config.map, results[0]), request.record)
    return {"seed": request.seed, "episodes": episodes, **average(results)}
