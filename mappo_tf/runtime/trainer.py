"""Starting and resuming a run: every check that can fail, then the wiring of the loop."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from mappo_tf.config.loading import amend, load_config, to_stored
from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State, unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.metrics import Metrics
from mappo_tf.runtime import factory
from mappo_tf.runtime.collector import Collector
from mappo_tf.runtime.devices import choose_device
from mappo_tf.runtime.display import Display, terminal_display
from mappo_tf.runtime.loop import Loop


class Trainer:
    """One run. `config` is what `load_config` returns, or a dict of the settings to give it."""

    _weights: State | None = None
    _checkpoint: State | None = None
    _stop = _has_run = False

    def __init__(self, config: Config | Mapping[str, Any]) -> None:
        config = config if isinstance(config, Config) else load_config(**config)
        self.config, self._folder = config, RunFolder.planned(config)
        if config.init_from is not None:
            checkpoints = RunFolder.existing(config.init_from).checkpoints
            self._weights = unnest("weights", checkpoints.load(checkpoints.find("last")))

    @classmethod
    def resume(
        cls, run: str | os.PathLike[str], file: str | os.PathLike[str] | None = None, /, **settings: Any
    ) -> Self:
        """Carry on from a run's last checkpoint. `steps` is the new total; settings that shape learning are fixed."""
        folder = RunFolder.existing(run)
        stored, step, checkpoint = folder.read("last")
        trainer = cls.__new__(cls)
        trainer.config, trainer._folder, trainer._checkpoint = amend(stored, file, settings), folder, checkpoint
        if trainer.config.total_steps < step:
            raise UserError(f"{run} is already at step {step:,}, and steps is the new total. Ask for more than that.")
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
            with display.training(loop.progress.env_steps, self.config.total_steps):
                return loop.run(display, lambda: self._stop)

    def stop(self) -> None:
        """Have `run` save and return after its current update. Safe in a signal handler or another thread."""
        self._stop = True

    @contextlib.contextmanager
    def _loop(self, display: Display) -> Iterator[Loop]:
        """The folder is touched last, once nothing else can be refused."""
        config = self.config
        with contextlib.ExitStack() as stack:
            env, evaluation_env = (
                stack.enter_context(contextlib.closing(factory.make_env(config, size)))
                for size in (config.envs, min(config.eval.envs, config.eval.episodes))
            )
            display.say(f"Environment: {factory.describe_env(config)}")
            observation = env.reset(derive_seed(config.seed, "training"))
            device = choose_device(config)
            display.say(f"Training:    {config.algo} for {config.total_steps:,} steps on {device.description}")
            stack.enter_context(device.scope())
            algorithm = factory.make_algorithm(config, env.spec, device.xla)
            if self._weights is not None:
                algorithm.weights.set_state(self._weights)
            collector = Collector(env, observation, algorithm.actor, config.seed)
            metrics = Metrics(self.folder, env.spec.statistics)
            loop = Loop(config, algorithm, collector, evaluation_env, self._folder, metrics)
            if self._checkpoint is None:
                self._begin(loop)
            else:
                self._carry_on(loop, self._checkpoint, display)
            yield loop

    def _begin(self, loop: Loop) -> None:
        self._folder.create(self.config)
        loop.metrics.settings(to_stored(self.config))
        loop.progress.environments.append({"from_step": 0, **factory.env_identity(self.config)})

    def _carry_on(self, loop: Loop, checkpoint: State, display: Display) -> None:
        change = factory.env_change(checkpoint, self.config)
        loop.restore(checkpoint, same_env=not change)
        self._folder.write_config(self.config)
        step = loop.progress.env_steps
        display.say(f"Resuming:    from step {step:,}")
        if change:
            warnings.warn(f"{change} The episodes in progress start again; the summary records both.", stacklevel=1)
            loop.progress.environments.append({"from_step": step, **factory.env_identity(self.config)})
