"""Settings in files: a run's own `config.yaml`, and whatever is given as `--config`."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mappo_tf.config.loading import resolve_config
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.yaml_files import read_yaml, to_yaml
from mappo_tf.envs.battle.maps import is_scenario_file
from mappo_tf.runs.migrations import FORMAT, migrate

CONFIG = "config.yaml"

_ALWAYS_STORED = ("map", "algo", "seed", "ppo", "network", "smac")


def load_config(file: str | os.PathLike[str] | None = None, /, **settings: Any) -> Config:
    """Resolve the settings of a new run, as the command line does.

    Keywords are the flags' names, with a dict for a section: `load_config(map="8m", ppo={"epochs": 8})`.
    """
    written = {} if file is None else read_yaml(Path(file))
    with schema.naming_lines(written):
        from_file = {} if file is None else _settings_in(written, Path(file))
        from_flags = schema.check(Config, settings)
        return resolve_config(from_file, from_flags, _source(from_file | from_flags))


def read_settings(path: Path) -> dict[str, Any]:
    """The settings that a file gives, and no others."""
    return _settings_in(read_yaml(path), path)


def read_stored(path: Path) -> Config:
    """Read a run's own settings. No preset applies, since presets change between releases."""
    values = read_settings(path)
    if missing := [name for name in _ALWAYS_STORED if name not in values]:
        raise UserError(f"{path} is damaged: it lacks {missing[0]}. Restore it; TensorBoard's Text tab has a copy.")
    return schema.build(Config, values)


def to_stored(config: Config) -> str:
    """The YAML that `read_stored` reads. It leaves out `out`, as a run folder may move."""
    values = {"format": FORMAT, **dataclasses.asdict(config)}
    del values["out"]
    return to_yaml(values)


def _settings_in(written: Mapping[str, Any], path: Path) -> dict[str, Any]:
    values = dict(written)
    found = schema.convert(int, values.pop("format", FORMAT), f"{path}: format")
    settings = schema.check(Config, migrate("config", values, found, path))
    if is_scenario_file(settings.get("map") or ""):
        settings["map"] = str(path.parent / Path(settings["map"]).expanduser())
    return settings


def _source(chosen: Mapping[str, Any]) -> Config | None:
    """The settings of the run `init_from`, if there is one."""
    run = chosen.get("init_from")
    if run is None or not (path := Path(run).expanduser() / CONFIG).is_file():
        return None
    return read_stored(path)
