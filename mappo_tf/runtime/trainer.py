"""Starting and resuming a run: every check that can fail, then the wiring of the loop."""

import contextlib
import os
import signal
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.resuming import rate_changes
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.output import forgiving_output
from mappo_tf.core.state import unnest
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.registry import Identity, make_env, version_change
from mappo_tf.runs import tracking
from mappo_tf.runs.config_files import load_config, load_resumed, to_stored
from mappo_tf.runs.files import write_atomically
from mappo_tf.runs.folder import RunFolder, SavedRun
from mappo_tf.runs.healers import has_wrong_healers, with_right_healers
from mappo_tf.runs.metrics import Metrics
from mappo_tf.runs.trust import code_of, remember
from mappo_tf.runtime.announcing import describe_rates, describe_training
from mappo_tf.runtime.building import check_algorithm, make_algorithm
from mappo_tf.runtime.display import Display, terminal_display
from mappo_tf.runtime.footprint import check_memory, explaining_lack_of_memory, largest_size
from mappo_tf.runtime.launcher import open_site
from mappo_tf.runtime.loop import Loop, training_seed
from mappo_tf.runtime.process_setup import choose_device
from mappo_tf.runtime.signals import stopping_on_signals


class Trainer:
    """One run. `config` is what `load_config` returns, or a dict of the settings to give it."""

    _source: SavedRun | None = None
    _saved: SavedRun | None = None
    _spec: EnvSpec | None = None
    _known: list[int]
    """The checkpoints that there were when `_saved` was chosen."""
    _stop = _has_run = _resuming = False

    def __init__(self, config: Config | Mapping[str, Any]) -> None:
        config = config if isinstance(config, Config) else load_config(**config)
        self.config, self._folder = config, RunFolder.planned(config)
        self._read_source()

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
        trainer, folder = cls.__new__(cls), RunFolder.existing(run)
        trainer._folder, trainer._resuming = folder, True
        with folder.lock():
            trainer.config = config = load_resumed(folder.path, file, settings, trust)
            trainer._saved = saved = folder.read_to_resume()
            trainer._known = folder.checkpoints.steps()
        if saved is None:
            trainer._read_source()
            return trainer
        episodes = saved.checkpoint["progress"]["episodes"]
        if config.total_steps and config.total_steps < (step := saved.step):
            raise UserError(f"{run} is already at step {step:,}, and steps is the new total. Ask for more than that.")
        if config.episodes and config.episodes != saved.config.episodes and config.episodes < episodes:
            raise UserError(f"{run} has already had {episodes:,} episodes, and that is the new total. Ask for more.")
        changes = rate_changes(saved.checkpoint["settings"], config, saved.step)
        if changes and config.share_done(saved.step, episodes) >= 1:
            raise UserError(
                f"{run} has no steps left, so a new {changes[0]['setting']} would change nothing. "
                f"Raise --steps too, or set it back to {changes[0]['was']}."
            )
        return trainer

    @property
    def folder(self) -> Path:
        return self._folder.path

    def run(self, *, quiet: bool = False) -> dict[str, Any]:
        """Train, and return what `summary.json` then holds.

        A signal that would end the program, such as Ctrl-C, does so once the run is saved.
        """
        if self._has_run:
            raise UserError(f"This trainer has run. Continue with Trainer.resume({str(self.folder)!r}, steps=...).")
        with (
            stopping_on_signals(self.stop) as signals,
            forgiving_output(),
            explaining_lack_of_memory(lambda: largest_size(self.config, self._spec)),
        ):
            summary = self._train(Display() if quiet else terminal_display())
        if signals:
            signal.raise_signal(signals[0])
        return summary

    def stop(self) -> None:
        """Have `run` save and return after its current update. Safe in a signal handler or another thread."""
        self._stop = True

    def _train(self, display: Display) -> dict[str, Any]:
        with self._loop(display) as loop:
            self._has_run = True
            display.say(f"Run folder:  {self.folder}")
            with display.training(loop.progress.clock, self.config):
                summary = loop.run()
            if self.config.smac.save_replay and (replay := loop.evaluator.replay()):
                write_atomically(self.folder / f"evaluations-{loop.progress.env_steps}.SC2Replay", replay)
            return summary

    @contextlib.contextmanager
    def _loop(self, display: Display) -> Iterator[Loop]:
        """TensorFlow is loaded late and the folder is touched last, once nothing else can be refused."""
        config, saved, folder = self.config, self._saved, self._folder
        if config.wandb:
            tracking.check_package()
        if config.backend.allocates_batch_at_once:
            with contextlib.closing(make_env(config.environment, 1)) as env:
                self._check(env.spec)
        with contextlib.ExitStack() as stack:
            if self._resuming:
                stack.enter_context(folder.lock())
                if folder.checkpoints.steps() != self._known:
                    raise UserError(f"{self.folder} has been trained further in the meantime. Resume it again.")
            site = stack.enter_context(open_site(config))
            self._check(spec := site.spec)
            identity = site.start(training_seed(config, saved.step if saved else 0))
            display.say(f"Environment: {config.backend.describe(identity, spec)}")
            device = choose_device(config)
            for line in describe_training(config, spec, device):
                display.say(line)
            stack.enter_context(device.scope())
            algorithm = make_algorithm(config, spec, device.xla)
            self._take_weights(algorithm)
            parts = site.employ(algorithm)
            if not self._resuming:
                stack.enter_context(folder.created(config))
            remember(code_of(config))
            metrics = Metrics(self.folder, spec.statistics, config.episode_log)
            loop = Loop(config, spec, *parts, folder, metrics, display, lambda: self._stop)
            if saved:
                self._carry_on(loop, saved, identity)
            else:
                metrics.begin(to_stored(config.redacted()))
                loop.progress.environments.append({"from_step": 0, **identity})
            display.say(describe_rates(config, loop.progress.clock))
            folder.note_launch(config, loop.progress.env_steps)
            if config.wandb:
                metrics.mirror = stack.enter_context(contextlib.closing(tracking.WandbLogger(config, self.folder)))
            yield loop

    def _check(self, spec: EnvSpec) -> None:
        config, self._spec = self.config, spec
        if self._saved and (misfit := spec.misfit(self._saved.spec)):
            raise UserError(f"The environment has changed since the checkpoint: {misfit}. Change it back.")
        check_algorithm(config, spec)
        check_memory(config, spec)

    def _read_source(self) -> None:
        if self.config.init_from is not None:
            self._source = RunFolder.existing(self.config.init_from).read("last")

    def _take_weights(self, algorithm: Algorithm) -> None:
        if self._source is None:
            return
        try:
            algorithm.weights.set_state(unnest("weights", self._source.checkpoint))
        except UserError as error:
            theirs, ours = self._source.config.algo, self.config.algo
            other = f"{self.config.init_from} was trained by {theirs}, not {ours}. "
            raise UserError(f"{other * (theirs != ours)}{error}") from None

    def _carry_on(self, loop: Loop, saved: SavedRun, identity: Identity) -> None:
        checkpoint = saved.checkpoint
        if has_wrong_healers(saved, loop.spec):
            checkpoint = with_right_healers(saved, loop.spec)
            warnings.warn(
                f"Up to step {saved.step:,} this run took the wrong agent for a healer, and scored some targets from "
                "the wrong units. It goes on with the right one, but train anew for a result to report.",
                stacklevel=1,
            )
        change = version_change(checkpoint["progress"]["environments"][-1], identity)
        reason = loop.restore(checkpoint, same_env=not change)
        step = loop.progress.env_steps
        self._folder.checkpoints.set_aside_after(step)
        loop.display.say(f"Resuming:    from step {step:,}")
        for each in rate_changes(checkpoint["settings"], self.config, step):
            loop.progress.rate_changes.append(each)
            loop.display.say("Changed:     {setting} from {was} to {is}".format(**each))
        if change:
            warnings.warn(f"{change} The episodes in progress start again; the summary records both.", stacklevel=1)
            loop.progress.environments.append({"from_step": step, **identity})
        elif reason:
            warnings.warn(f"The episodes in progress restart, since {reason}. All else carries on.", stacklevel=1)
