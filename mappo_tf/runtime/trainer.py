"""Starting and resuming a run: every check that can fail, then the wiring of the loop."""

import contextlib
import dataclasses
import functools
import os
import signal
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.resuming import fixed_settings, rate_changes
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.output import forgiving_output
from mappo_tf.core.redaction import redact
from mappo_tf.core.state import State, unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.backend import Identity
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.faults import CannotResume
from mappo_tf.envs.registry import make_env, version_change
from mappo_tf.runs.config_files import OPPONENT, as_hparams, load_config, load_resumed, to_stored
from mappo_tf.runs.files import write_atomically
from mappo_tf.runs.folder import RunFolder, SavedRun
from mappo_tf.runs.healers import has_wrong_healers, with_right_healers
from mappo_tf.runs.metrics import Metrics
from mappo_tf.runs.opponents import read_opponent
from mappo_tf.runs.trust import code_of, remember
from mappo_tf.runtime import tracking
from mappo_tf.runtime.announcing import describe_built, describe_rates, describe_training
from mappo_tf.runtime.building import as_built, check_algorithm, make_algorithm
from mappo_tf.runtime.callbacks import Callback, CallbackList, GuardedCallback
from mappo_tf.runtime.checkpointer import Checkpointer
from mappo_tf.runtime.display import terminal_display
from mappo_tf.runtime.evaluation_queue import EvaluationQueue
from mappo_tf.runtime.fitting import overlooked_its_state, weights_for_team, why_actor_misfits, why_state_misfits
from mappo_tf.runtime.footprint import advice_on_memory, check_memory, explaining_lack_of_memory
from mappo_tf.runtime.launcher import Launcher, open_launcher
from mappo_tf.runtime.loop import Loop
from mappo_tf.runtime.picture import PictureUpdater
from mappo_tf.runtime.process_setup import using_device
from mappo_tf.runtime.progress import Counters, Progress, SummaryWriter
from mappo_tf.runtime.signals import stopping_on_signals
from mappo_tf.runtime.user_callbacks import RunHandle, UserCallbacks

Say = Callable[[str], None]


class ResumePoint(NamedTuple):
    """An existing run, as `Trainer.resume` found it."""

    folder: RunFolder
    saved: SavedRun | None
    """Its latest whole checkpoint. A run that was killed before its first has none, and begins again."""
    checkpoint_steps: list[int]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder's lock, unless someone has trained there since."""
        with self.folder.lock():
            if self.folder.checkpoints.steps() != self.checkpoint_steps:
                raise UserError(f"{self.folder.path} has been trained further in the meantime. Resume it again.")
            yield


class Trainer:
    """One run. `config` is what `load_config` returns, or a dict of the settings to give it."""

    _stop = False

    def __init__(self, config: Config | Mapping[str, Any], *, _resume_point: ResumePoint | None = None) -> None:
        self.config = config if isinstance(config, Config) else load_config(**config)
        self._resume_point = _resume_point
        self._folder = _resume_point.folder if _resume_point else RunFolder.planned(self.config)
        self._saved = _resume_point.saved if _resume_point else None
        self._init_from: SavedRun | None = None
        if self._saved is None and self.config.init_from is not None:
            self._init_from = RunFolder.existing(self.config.init_from).read("last")
        self._opponent = read_opponent(
            self.config.opponent, self.config.parts, self._folder.path if _resume_point else None
        )
        self._spec: EnvSpec | None = None
        self._has_run = False

    @classmethod
    def resume(
        cls,
        run: str | os.PathLike[str],
        file: str | os.PathLike[str] | None = None,
        /,
        *,
        trust: bool = False,
        **settings: Any,
    ) -> Self:
        """Carry on from a run's last checkpoint. `steps` is the new total. Rates may change, but no network can.

        `trust` accepts the code that someone else's run names.
        """
        folder = RunFolder.resumable(run)
        with folder.lock():
            config = load_resumed(folder.path, file, settings, trust)
            point = ResumePoint(folder, folder.read_to_resume(), folder.checkpoints.steps())
        if point.saved:
            _check_new_length(run, point.saved, config)
            if overlooked_its_state(point.saved):
                config = dataclasses.replace(config, env_state=False)
        return cls(config, _resume_point=point)

    @property
    def folder(self) -> Path:
        return self._folder.path

    def run(
        self, callbacks: Sequence[Any] = (), *, quiet: bool = False, drop_callbacks: Collection[str] = ()
    ) -> dict[str, Any]:
        """Train, and return what `summary.json` then holds.

        Each of the `callbacks` has any of `Callback`'s methods. A resumed run must be given those that it depends on
        again, or else their names as `drop_callbacks`.

        A signal that would end the program, such as Ctrl-C, does so once the run is saved.
        """
        if self._has_run:
            raise UserError(f"This trainer has run. Continue with Trainer.resume({str(self.folder)!r}, steps=...).")
        user_callbacks = UserCallbacks(callbacks, drop_callbacks)
        if self._saved:
            user_callbacks.set_state(unnest("callbacks", self._saved.checkpoint))
        with (
            stopping_on_signals(self.stop) as signals,
            forgiving_output(),
            explaining_lack_of_memory(lambda: advice_on_memory(self.config, self._spec)),
            contextlib.ExitStack() as stack,
        ):
            loop = self._set_up(stack, user_callbacks, quiet)
            self._has_run = True
            summary = loop.run()
            self._wrap_up(loop)
        if signals:
            signal.raise_signal(signals[0])
        return summary

    def stop(self) -> None:
        """Have `run` save and return after its current update. Safe in a signal handler or another thread."""
        self._stop = True

    def _set_up(self, stack: contextlib.ExitStack, callbacks: UserCallbacks, quiet: bool) -> Loop:
        """TensorFlow is loaded late and the folder is touched last, once nothing else can be refused."""
        config = self.config
        say: Say = (lambda text: None) if quiet else functools.partial(print, flush=True)
        if config.wandb:
            tracking.check_package()
        if config.backend.allocates_batch_at_once:
            with contextlib.closing(make_env(config.for_map(config.maps[0]).environment, 1)) as env:
                self._check(env.spec)
        if self._resume_point:
            stack.enter_context(self._resume_point.locked())

        launcher = stack.enter_context(open_launcher(config, self._opponent))
        spec = launcher.spec
        self._check(spec)
        identity = launcher.start(self._training_seed())
        say(f"Environment: {config.backend.describe(identity, spec)}")

        device = stack.enter_context(using_device(config))
        for line in describe_training(config, spec, device):
            say(line)
        algorithm = make_algorithm(config, spec, device.xla)
        if not self._saved:
            self.config = config = as_built(config, algorithm, self._opponent.label if self._opponent else None)
        for line in describe_built(config, spec):
            say(line)
        if self._init_from:
            self._load_initial_weights(algorithm, self._init_from, spec)
        loop = self._build_loop(stack, launcher, algorithm, device.xla, callbacks, quiet)

        if self._saved:
            self._restore(loop, _checkpoint_to_resume(self._saved, spec), identity, say)
        else:
            loop.metrics.begin(to_stored(config.redacted()), as_hparams(config))
            loop.progress.environments.append({"from_step": 0, **identity})
        say(describe_rates(config, loop.progress.clock))
        self._folder.note_launch(config, loop.progress.env_steps)
        say(f"Run folder:  {self.folder}")
        return loop

    def _build_loop(
        self,
        stack: contextlib.ExitStack,
        launcher: Launcher,
        algorithm: Algorithm,
        xla: bool,
        callbacks: UserCallbacks,
        quiet: bool,
    ) -> Loop:
        """Wire up the loop, and create the folder of a new run. Each part is given only the settings that it reads."""
        config = self.config
        folder = self._folder
        algorithm, collector, evaluator = launcher.build(algorithm, xla)
        if not self._resume_point:
            stack.enter_context(folder.created(config))
        if self._opponent and not self._saved:
            self._opponent.run.write(folder.path / OPPONENT)
        remember(code_of(config))

        progress = Progress(**self._saved.checkpoint["progress"]) if self._saved else Progress()
        counters = Counters(progress, algorithm.learner, collector, launcher.count_restarts)
        summary = SummaryWriter(folder, progress, counters, config.algo, config.seed)
        metrics = Metrics(folder.path, launcher.spec.statistics, config.episode_log)
        constants = {"settings": redact(fixed_settings(config)), "spec": launcher.spec.as_plain()}
        return Loop(
            length=config,
            rollout_length=config.rollout,
            algorithm=algorithm,
            collector=collector,
            evaluations=EvaluationQueue(config.eval, config.seed, evaluator, progress, folder.checkpoints),
            checkpointer=Checkpointer(
                settings=config.checkpoint,
                folder=folder,
                constants=constants,
                progress=progress,
                algorithm=algorithm,
                collector=collector,
                training_envs=launcher.training_envs,
                evaluation_envs=evaluator,
                callbacks=callbacks,
                metrics=metrics,
                summary=summary,
            ),
            progress=progress,
            counters=counters,
            metrics=metrics,
            summary=summary,
            observers=CallbackList(self._observers(quiet)),
            control=RunHandle(
                callbacks, folder.path, metrics, launcher.spec.statistics, launcher.training_envs, evaluator
            ),
            should_stop=lambda: self._stop,
        )

    def _observers(self, quiet: bool) -> list[Callback]:
        config = self.config
        callbacks: list[Callback] = [GuardedCallback(PictureUpdater(self.folder), "The run's picture")]
        if config.wandb:
            run = tracking.WandbRun(
                project=config.wandb_project,
                entity=config.wandb_entity,
                name=config.wandb_name or config.name or self.folder.absolute().name,
                settings=dataclasses.asdict(config.redacted()),
                has_secrets=bool(config.secrets),
            )
            callbacks.append(GuardedCallback(tracking.WandbLogger(run, self.folder), "W&B"))
        if not quiet:
            callbacks.append(GuardedCallback(terminal_display(config), "The progress display"))
        return callbacks

    def _check(self, spec: EnvSpec) -> None:
        self._spec = spec
        if self._saved and (misfit := spec.misfit(self._saved.spec) or why_state_misfits(self._saved, spec)):
            raise UserError(f"The environment has changed since the checkpoint: {misfit}. Change it back.")
        check_algorithm(self.config, spec)
        check_memory(self.config, spec)

    def _training_seed(self) -> int:
        """The seed of the episodes that begin with this launch. A resumed run must not play its first ones again."""
        return derive_seed(self.config.seed, "training", self._saved.step if self._saved else 0)

    def _load_initial_weights(self, algorithm: Algorithm, source: SavedRun, spec: EnvSpec) -> None:
        try:
            algorithm.weights.set_state(weights_for_team(source, spec, algorithm.weights.get_state()))
        except UserError as error:
            message = str(error)
            if source.config.algo != self.config.algo:
                message = (
                    f"{self.config.init_from} was trained by {source.config.algo}, not {self.config.algo}. {message}"
                )
            elif reason := why_actor_misfits(source, spec) or why_state_misfits(source, spec):
                shapes = message.partition(". ")[0]
                message = (
                    f"{self.config.init_from} does not fit this environment: {reason}. {shapes}. "
                    "Use the one that it was trained on, or leave --init-from out."
                )
            raise UserError(message) from None
        depends_on_team_size = self.config.algorithm_uses_state and not self.config.network.general
        if spec.n_agents != source.spec.n_agents and depends_on_team_size:
            warnings.warn(
                f"{self.config.init_from} had {source.spec.n_agents} agents, not {spec.n_agents}. Its actor is taken "
                "over, and a critic or mixer that depends on the team's size starts anew.",
                stacklevel=1,
            )

    def _restore(self, loop: Loop, checkpoint: State, identity: Identity, say: Say) -> None:
        """Carry on from a checkpoint, setting aside all that was logged or saved since.

        In an environment that has changed, the episodes start again and so does the search for the best checkpoint.
        """
        progress = loop.progress
        step = progress.env_steps
        notice = None
        loop.checkpointer.restore_persistent_state(checkpoint)
        if change := version_change(progress.environments[-1], identity):
            progress.best = None
            progress.environments.append({"from_step": step, **identity})
            loop.collector.restart(self._training_seed())
            notice = f"{change} The episodes in progress start again; the summary records both."
        else:
            try:
                loop.checkpointer.restore_episodes(checkpoint)
            except CannotResume as reason:
                loop.collector.restart(self._training_seed())
                notice = f"The episodes in progress restart, since {reason}. All else carries on."
        loop.checkpointer.restore_algorithm(checkpoint)
        if aside := loop.checkpointer.rewind_logs(checkpoint):
            say(f"Set aside:   what was logged after this checkpoint, in {aside}")
        loop.evaluations.resume()
        loop.checkpointer.mark_best()
        self._folder.checkpoints.set_aside_after(step)

        say(f"Resuming:    from step {step:,}")
        for rate_change in rate_changes(checkpoint["settings"], self.config, step):
            progress.rate_changes.append(rate_change)
            say("Changed:     {setting} from {was} to {is}".format(**rate_change))
        if notice:
            warnings.warn(notice, stacklevel=1)

    def _wrap_up(self, loop: Loop) -> None:
        if not loop.algorithm.learner.updates and not self._stop and not loop.control.stopped_by:
            warnings.warn(
                "The run ended before its first update. Make it longer, or lower replay.warmup or pg.episodes.",
                stacklevel=1,
            )
        if self.config.smac.save_replay and (replay := loop.evaluations.evaluator.replay()):
            write_atomically(self.folder / f"evaluations-{loop.progress.env_steps}.SC2Replay", replay)


def _check_new_length(run: str | os.PathLike[str], saved: SavedRun, config: Config) -> None:
    """Refuse a total that the run has passed, and a new rate for which no steps are left."""
    episodes = saved.checkpoint["progress"]["episodes"]
    if config.total_steps and config.total_steps < saved.step:
        raise UserError(f"{run} is already at step {saved.step:,}, and steps is the new total. Ask for more than that.")
    if config.episodes and config.episodes != saved.config.episodes and config.episodes < episodes:
        raise UserError(f"{run} has already had {episodes:,} episodes, and that is the new total. Ask for more.")
    changes = rate_changes(saved.checkpoint["settings"], config, saved.step)
    if changes and config.share_done(saved.step, episodes) >= 1:
        raise UserError(
            f"{run} has no steps left, so a new {changes[0]['setting']} would change nothing. "
            f"Raise --steps too, or set it back to {changes[0]['was']}."
        )


def _checkpoint_to_resume(saved: SavedRun, spec: EnvSpec) -> State:
    if not has_wrong_healers(saved, spec):
        return saved.checkpoint
    checkpoint = with_right_healers(saved, spec)
    warnings.warn(
        f"Up to step {saved.step:,} this run took the wrong agent for a healer, and scored some targets from "
        "the wrong units. It goes on with the right one, but train anew for a result to report.",
        stacklevel=1,
    )
    return checkpoint
