"""The parts of a sweep's plan: experiments, and a job for each of their seeds."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mappo_tf.config.schedules import RUN_LENGTH
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.redaction import redact
from mappo_tf.runs.config_files import CONFIG
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.labels import Label
from mappo_tf.sweeps.file import Combination, Settings


class BegunRun(NamedTuple):
    """A run that is already in the sweep's folder."""

    folder: Path
    config: Config
    changes: Settings
    """The settings that the sweep file has changed since the run was last started, with their new values."""

    @property
    def keeps_length(self) -> bool:
        return self.changes.keys().isdisjoint(RUN_LENGTH)


@dataclass
class Experiment:
    """A combination with its settings resolved. Its seeds are a row of the report."""

    combination: Combination
    config: Config
    """What `train` would make of the file's settings today."""
    stem: Path
    """The path of its runs' folders, without the seed at the end."""
    begun: dict[int, BegunRun] = field(default_factory=dict)
    """Its runs that are already in the sweep's folder, by seed."""

    @property
    def given(self) -> Settings:
        return self.combination.settings

    @property
    def task(self) -> str:
        """What it plays: the map, or else the environment, with any arguments."""
        config = self.config
        arguments = config.backend.task_arguments(flat(config.redacted()))
        name = config.map or config.env
        return f"{name} ({in_words(arguments)})" if arguments else name

    @property
    def method(self) -> str:
        """The method's name, with its values of the grid's settings, except those that `task` shows."""
        method = self.combination.method
        name = method.label.name or method.name
        point = {setting: value for setting, value in self.combination.point.items() if not self._is_in_task(setting)}
        return f"{name} ({in_words(point)})" if point else name

    def folder(self, seed: int) -> Path:
        return self.stem.with_name(f"{self.stem.name}-{seed}")

    def _is_in_task(self, setting: str) -> bool:
        """Whether `task` shows this setting's value. It leaves out the section, so `env_args.size` is `size` there."""
        config = self.config
        if setting == "env":
            return not config.map
        section, _, key = setting.partition(".")
        settings = flat(config.redacted())
        shown = config.backend.task_arguments(settings).items()
        return section in config.backend.settings and (key or section, settings.get(setting)) in shown


class Job(NamedTuple):
    """One run, with the settings that it is to finish with."""

    folder: Path
    config: Config
    label: Label
    request: dict[str, Any]
    """What the sweep file asked of it: see `edits.py`."""

    @property
    def log(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.log")

    def counts(self) -> tuple[int, int]:
        """The steps and the episodes that it has saved."""
        summary = self._summary()
        return summary.get("env_steps", 0), summary.get("episodes", 0)

    def has_begun(self) -> bool:
        return (self.folder / CONFIG).exists()

    def is_finished(self) -> bool:
        return bool(self._summary().get("finished")) and self.config.share_done(*self.counts()) >= 1

    def _summary(self) -> dict[str, Any]:
        try:
            return RunFolder(self.folder).read_summary()
        except (OSError, UnicodeDecodeError, json.JSONDecodeError, KeyError, TypeError):  # resuming writes it anew
            return {}


def flat(config: Config) -> Settings:
    return schema.flatten(config.as_layer())


def in_words(settings: Settings) -> str:
    """Such as `network.cell=gru, ppo.clip=0.1`: in order of name, and without secrets. Folders are named with it."""

    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=asdict)

    return ", ".join(f"{name}={text(value)}" for name, value in sorted(redact(settings).items()))
