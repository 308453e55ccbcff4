"""Recording chosen episodes of an evaluation.

Which ones were lost is known only afterwards, and recording them all would be slow. But an episode depends only on its
environment's seed and the actions, so each chosen one is played again, in that environment alone.
"""

import dataclasses
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mappo_tf.algorithms.base import Actor, Decision
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.envs.adapters.adapter import Adapter
from mappo_tf.envs.base import Episode, Observation, VecEnv
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.records import LOOPS_PER_SECOND
from mappo_tf.envs.battle.vec_env import BattleVecEnv
from mappo_tf.envs.faults import EnvError
from mappo_tf.envs.registry import SIMULATOR
from mappo_tf.envs.smac_backends import version_of
from mappo_tf.envs.starcraft.vec_env import StarCraftVecEnv
from mappo_tf.envs.user_backend import UserBackend
from mappo_tf.envs.vector.checked import CheckedVecEnv
from mappo_tf.envs.vector.single import SingleEnv
from mappo_tf.inference.environments import AssessmentEnvs
from mappo_tf.inference.preferences import preferences_of
from mappo_tf.runtime.evaluator import GreedyActor, play
from mappo_tf.viewer.choices import Choices
from mappo_tf.viewer.files import REPLAY, RecordRequest
from mappo_tf.viewer.recording import Recorder, Recording, recording_of_trace
from mappo_tf.viewer.video import WRITERS, GifWriter, Mp4Writer, as_image

DEFAULT_RATE = 10
"""Frames a second, for an environment whose metadata has none."""

StepWatcher = Callable[[Observation, np.ndarray, Arrays, np.ndarray], None]
"""Called at each step with the actor's observation, `first` and memory, and with its action."""


class WatchedActor:
    """Acts greedily, and calls `watch` at each step of one episode: the one in this `row` after `skip` earlier ones."""

    def __init__(self, actor: GreedyActor, watch: StepWatcher, row: int = 0, skip: int = 0) -> None:
        self._actor = actor
        self._watch = watch
        self._row = row
        self._starts_to_come = skip + 1

    def initial_memory(self, size: int) -> Arrays:
        return self._actor.initial_memory(size)

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        decision = self._actor.exploit(observation, first, memory)
        if first[self._row]:
            self._starts_to_come -= 1
        if self._starts_to_come == 0:
            self._watch(observation, first, memory, decision.action)
        return decision


class RowActor:
    """Acts for a single team exactly as the actor did when the team was in this `row` of a batch of `size`.

    A matrix product is rounded differently for another number of rows, which is enough to change an episode. So the
    team is copied into every row of such a batch.
    """

    def __init__(self, actor: GreedyActor, row: int, size: int) -> None:
        self._actor = actor
        self._row = row
        self._copies = np.zeros(size, int)

    def initial_memory(self, size: int) -> Arrays:
        return self._actor.initial_memory(len(self._copies))

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        action, memory, _ = self._actor.exploit(observation.take(self._copies), first[self._copies], memory)
        return Decision(action[self._row, None], memory, {})


class Camera:
    """Collects the pictures of one episode of an environment, after `skip` others."""

    def __init__(self, writer: type[GifWriter | Mp4Writer], skip: int) -> None:
        self._writer = writer
        self._starts_to_come = skip + 1
        self._video: GifWriter | Mp4Writer | None = None

    def watch(self, env: SingleEnv, is_reset: bool) -> None:
        assert isinstance(env, Adapter)
        if is_reset:
            self._starts_to_come -= 1
        if self._starts_to_come == 0:
            self.add(env.render(), env.frames_per_second)

    def add(self, rendered: Any, rate: float | None = None) -> None:
        image = as_image(rendered)
        if self._video is None:
            self._video = self._writer(rate or DEFAULT_RATE)
            self._size = image.size
        self._video.add(image.resize(self._size))

    def finish(self) -> bytes:
        assert self._video
        return self._video.finish()


def check_request(request: RecordRequest, envs: AssessmentEnvs, episodes: int) -> None:
    """Refuse an impossible request before the evaluation is played, such as one for an env that cannot render."""
    request.check(envs.backend, episodes)
    if not isinstance(envs.backend, UserBackend):
        return
    try:
        with envs.rendering(0, _check_picture) as env:
            env.reset(envs.seed)
            if isinstance(env, CheckedVecEnv):
                as_image(env.call("render")[0])
    except EnvError as error:
        advice = "If it needs a display to render and this machine has none, put xvfb-run before the command."
        raise EnvError(f"{error}\n{advice}") from error.__cause__


def record_again(request: RecordRequest, envs: AssessmentEnvs, actor: Actor, episodes: Sequence[Episode]) -> None:
    """Record from the simulator or a user's environment, once the evaluation has had these `episodes`."""
    chosen = request.choose(episodes)
    if envs.backend is not SIMULATOR:
        for k in chosen:
            request.write(_film(request, envs, actor, k, episodes[k]), [k + 1])
    elif chosen:
        request.write_battles([_record_battle(envs, actor, k, episodes[k]) for k in chosen])


def follow_game(
    request: RecordRequest, envs: AssessmentEnvs, env: StarCraftVecEnv, actor: Actor
) -> tuple[GreedyActor, Callable[[Episode], None]]:
    """The real game does not repeat itself, so its first episode is recorded during the evaluation.

    Returns the actor to play with, and a function that writes the file, given that episode's result.
    """
    choices = _empty_choices(envs)

    def save_replay(episode: Episode) -> None:
        if replay := env.replay():
            request.write(replay)
        else:
            request.warn_unwritten("the game returned no replay")

    def save_trace(episode: Episode) -> None:
        if (trace := env.trace()) is not None:
            recording = recording_of_trace(str(envs.config.map), episode, trace)
            request.write_battles([dataclasses.replace(recording, choices=choices)])
        else:
            request.warn_unwritten("the recording was lost with a crashed game")

    if request.format == REPLAY.lower():
        return actor, save_replay
    env.start_trace()
    return WatchedActor(actor, _choice_recorder(choices, envs, actor, row=0)), save_trace


def _record_battle(envs: AssessmentEnvs, actor: Actor, k: int, measured: Episode) -> Recording:
    skip, row = divmod(k, envs.size)
    choices = _empty_choices(envs)
    with envs.single(row) as env:
        assert isinstance(env, BattleVecEnv)
        recorder = Recorder(env.simulator, skip)
        watched = WatchedActor(actor, _choice_recorder(choices, envs, actor, row), row, skip)
        episode = _play_again(envs, env, watched, k, measured)
    return dataclasses.replace(recorder.recording(str(envs.config.map), episode), number=k + 1, choices=choices)


def _film(request: RecordRequest, envs: AssessmentEnvs, actor: GreedyActor, k: int, measured: Episode) -> bytes:
    skip, row = divmod(k, envs.size)
    camera = Camera(WRITERS[request.format], skip)
    with envs.rendering(row, camera.watch) as env:
        if isinstance(env, CheckedVecEnv):  # it resets by itself, so it can be seen only before each step
            actor = WatchedActor(actor, lambda *_: camera.add(env.call("render")[0]), row, skip)
        _play_again(envs, env, actor, k, measured)
    return camera.finish()


def _play_again(envs: AssessmentEnvs, env: VecEnv, actor: GreedyActor, k: int, measured: Episode) -> Episode:
    """Play episode k of the evaluation again, after those that came before it in the same environment."""
    skip, row = divmod(k, envs.size)
    episode = play(env, RowActor(actor, row, envs.size), skip + 1, envs.seed)[-1]
    if not all(math.isclose(episode[name], measured[name], rel_tol=1e-6) for name in ("return", "episode_length")):
        warnings.warn(
            f"Episode {k + 1} went differently when it was played again for the recording: its return is "
            f"{episode['return']:.6g} in {episode['episode_length']:.0f} steps, "
            f"and was {measured['return']:.6g} in {measured['episode_length']:.0f}.",
            stacklevel=1,
        )
    return episode


def _empty_choices(envs: AssessmentEnvs) -> Choices:
    """An empty record of the agents' decisions, for the viewer."""
    options = envs.config.smac.for_version(version_of(envs.config.map, envs.config.scenario))
    sight = {unit.letter: options.ranges_of(unit).sight for unit in unit_types().values()}
    has_other_view = options.hides_enemies or options.fully_observable or options.conic_fov or not options.obs_starcraft
    return Choices(
        step_seconds=options.step_mul / LOOPS_PER_SECOND,
        sight={} if has_other_view else sight,
        turns=options.num_fov_actions if options.conic_fov else 0,
    )


def _choice_recorder(choices: Choices, envs: AssessmentEnvs, actor: Actor, row: int) -> StepWatcher:
    """A watcher that adds each decision of the team in this `row` to `choices`."""

    def note(observation: Observation, first: np.ndarray, memory: Arrays, action: np.ndarray) -> None:
        preferences = {kind: x[row] for kind, x in preferences_of(actor, observation, first, memory).items()}
        choices.add(observation.action_mask[row], preferences, None if envs.heuristic else action[row])

    return note


def _check_picture(env: SingleEnv, is_reset: bool) -> None:
    assert isinstance(env, Adapter)
    as_image(env.render())
