"""Starting and resuming a run: every check that can fail, then the wiring of the loop."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from mappo_tf.algorithms.base import Algorithm
from mappo_tf.config.loading import amend, load_config, to_stored
from mappo_tf.config.policies import assign
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State, unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.pool import Pool
from mappo_tf.runs.files import write_atomically
from mappo_tf.runs.folder import RunFolder, SavedRun
from mappo_tf.runs.metrics import Metrics
from mappo_tf.runtime import factory
from mappo_tf.runtime.collector import Collector
from mappo_tf.runtime.devices import choose_device
from mappo_tf.runtime.display import Display, terminal_display
from mappo_tf.runtime.loop import Loop, training_seed


class Trainer:
    """One run. `config` is what `load_config` returns, or a dict of the settings to give it."""

    _weights: State | None = None
    _saved: SavedRun | None = None
    _stop = _has_run = False

    def __init__(self, config: Config | Mapping[str, Any]) -> None:
        config = config if isinstance(config, Config) else load_config(**config)
        self.config, self._folder = config, RunFolder.planned(config)
        if config.init_from is not None:
            checkpoints = RunFolder.existing(config.init_from).checkpoints
            source = checkpoints.load(checkpoints.find("last"))
            self._weights, self._trained_by = unnest("weights", source), source["settings"]["algo"]

    @classmethod
    def resume(
        cls, run: str | os.PathLike[str], file: str | os.PathLike[str] | None = None, /, **settings: Any
    ) -> Self:
        """Carry on from a run's last checkpoint. `steps` is the new total; settings that shape learning are fixed."""
        folder = RunFolder.existing(run)
        saved = folder.read("last")
        trainer = cls.__new__(cls)
        trainer.config, trainer._folder, trainer._saved = amend(saved.config, file, settings), folder, saved
        config, episodes = trainer.config, saved.checkpoint["progress"]["episodes"]
        if config.total_steps and config.total_steps < (step := saved.step):
            raise UserError(f"{run} is already at step {step:,}, and steps is the new total. Ask for more than that.")
        if config.episodes and config.episodes != saved.config.episodes and config.episodes < episodes:
            raise UserError(f"{run} has already had {episodes:,} episodes, and that is the new total. Ask for more.")
        return trainer

    @property
    def folder(self) -> Path:
        return self._folder.path

    def run(self, *, quiet: bool = False) -> dict[str, Any]:
        """Train, and return what `summary.json` then holds."""
        if self._has_run:
            raise UserError(f"This trainer has run. Continue with Trainer.resume({str(self.folder)!r}, steps=...).")
        display = Display() if quiet else terminal_display()
        with self._loop(display) as loop:
            self._has_run = True
            display.say(f"Run folder:  {self.folder}")
            with display.training(loop.progress.clock, self.config):
                return loop.run(display, lambda: self._stop)

    def stop(self) -> None:
        """Have `run` save and return after its current update. Safe in a signal handler or another thread."""
        self._stop = True

    @contextlib.contextmanager
    def _loop(self, display: Display) -> Iterator[Loop]:
        """TensorFlow is loaded late and the folder is touched last, once nothing else can be refused."""
        config, saved = self.config, self._saved
        factory.check_machine(config, config.envs, config.eval.size)
        factory.check_algorithm(config)
        with contextlib.ExitStack() as stack:
            env, evaluation_env = (
                stack.enter_context(contextlib.closing(factory.make_env(config, size, derive_seed(config.seed, role))))
                for role, size in (("training", config.envs), ("evaluation", config.eval.size))
            )
            if saved and (misfit := env.spec.misfit(saved.spec)):
                raise UserError(f"The environment has changed since the checkpoint: {misfit}. Change it back.")
            policies = assign(config.policies, env.spec)
            observation = env.reset(training_seed(config, saved.step if saved else 0))
            identity = factory.env_identity(config, env)
            display.say(f"Environment: {factory.describe_env(identity, env.spec)}")
            if len(policies) > 1:
                teams = (", ".join(env.spec.names[i] for i in agents) for agents in policies.values())
                display.say(f"Policies:    {len(policies)}, for {'; '.join(teams)}")
            device = choose_device(config)
            algo = config.algo if config.comm == "none" else f"{config.algo} with {config.comm}"
            plan = f"{algo} for {config.length} in {config.envs} environment{'s' * (config.envs > 1)}"
            display.say(f"Training:    {plan}, on {device.description}")
            stack.enter_context(device.scope())
            algorithm = factory.make_algorithm(config, env.spec, device.xla)
            if self._weights is not None:
                self._take_weights(algorithm, self._weights)
            collector = Collector(env, observation, algorithm.actor, config.seed)
            metrics = Metrics(self.folder, env.spec.statistics, config.episode_log)
            loop = Loop(config, algorithm, collector, evaluation_env, self._folder, metrics)
            if saved:
                self._carry_on(loop, saved.checkpoint, identity, display)
            else:
                self._begin(loop, identity)
            yield loop
            if (
                config.smac.save_replay
                and isinstance(evaluation_env, Pool)
                and (replay := evaluation_env.ask("replay"))
            ):
                write_atomically(self.folder / f"evaluations-{loop.progress.env_steps}.SC2Replay", replay)

    def _take_weights(self, algorithm: Algorithm, weights: State) -> None:
        try:
            algorithm.weights.set_state(weights)
        except UserError as error:
            other = f"{self.config.init_from} was trained by {self._trained_by}, not {self.config.algo}. "
            raise UserError(f"{other * (self._trained_by != self.config.algo)}{error}") from None

    def _begin(self, loop: Loop, identity: factory.Identity) -> None:
        self._folder.create(self.config)
        loop.metrics.settings(to_stored(self.config))
        loop.progress.environments.append({"from_step": 0, **identity})

    def _carry_on(self, loop: Loop, checkpoint: State, identity: factory.Identity, display: Display) -> None:
        change = factory.env_change(checkpoint, identity)
        reason = loop.restore(checkpoint, same_env=not change)
        self._folder.write_config(self.config)
        step = loop.progress.env_steps
        display.say(f"Resuming:    from step {step:,}")
        if change:
            warnings.warn(f"{change} The episodes in progress start again; the summary records both.", stacklevel=1)
            loop.progress.environments.append({"from_step": step, **identity})
        elif reason:
            warnings.warn(f"The episodes in progress restart, since {reason}. All else carries on.", stacklevel=1)
