"""Settings in files: a run's own `config.yaml`, and whatever is given as `--config`."""

import dataclasses
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mappo_tf.config.loading import resolve_config
from mappo_tf.config.resuming import fixed_settings, resume_config
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError, suggest_setting
from mappo_tf.core.other_trainers import ENVIRONMENTS
from mappo_tf.core.places import naming_lines
from mappo_tf.core.yaml_files import read_yaml, to_yaml
from mappo_tf.envs.battle.maps import is_scenario_file, split_maps
from mappo_tf.envs.opponents import SELF, kind_of
from mappo_tf.envs.registry import SIMULATOR, backend_of
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.runs.migrations import FORMAT, migrate
from mappo_tf.runs.pretrained import folder_of
from mappo_tf.runs.trust import code_in, code_of, require_trust

CONFIG = "config.yaml"
SUMMARY = "summary.json"
OPPONENT = "opponent"
"""The folder in which a run keeps its copy of a trained opponent."""

_ALWAYS_STORED = ("map", "algo", "seed", "ppo", "network", "smac")


def load_config(file: str | os.PathLike[str] | None = None, /, *, trust: bool = False, **settings: Any) -> Config:
    """Resolve the settings of a new run, as the command line does.

    Keywords are the flags' names, with a dict for a section: `load_config(map="8m", ppo={"epochs": 8})`.
    `trust` accepts the code that someone else's run names, if `file` or `init_from` is of such a run.
    """
    written = {} if file is None else read_yaml(Path(file))
    from_flags = as_layer(settings)
    with naming_lines(written, overridden=schema.flatten(from_flags)):
        from_file = {} if file is None else _trusted_settings(written, Path(file), from_flags, trust)
        if file is not None and from_file.get("parts", {}).get("opponent"):
            from_file = _with_kept_opponent(from_file, Path(file).parent, "opponent" in from_flags)
        return load_layers(from_file, from_flags, trust)


def _with_kept_opponent(stored: dict[str, Any], run: Path, is_replaced: bool) -> dict[str, Any]:
    """Point a run's stored settings at its own copy of its opponent, unless a flag has replaced the opponent."""
    if is_replaced:
        return stored | {"parts": {name: x for name, x in stored["parts"].items() if name != "opponent"}}
    return stored | {"opponent": str(run / OPPONENT)} if (run / OPPONENT / CONFIG).is_file() else stored


def as_layer(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Check and convert some of a run's settings, as a user wrote them."""
    return schema.check(Config, settings)


def load_layers(from_file: dict[str, Any], from_flags: dict[str, Any], trust: bool = False) -> Config:
    """Like `load_config`, from two results of `as_layer`."""
    _refuse_other_trainers_values(from_file | from_flags)
    config = resolve_config(from_file, from_flags, _source_config(from_file | from_flags, trust))
    trust_opponent(config, None, trust)
    return config


def opponent_folder(opponent: str, run: Path | None) -> Path:
    """Where a trained opponent is read from: the copy in the run folder `run` if there is one, or else its own."""
    if run and (run / OPPONENT / CONFIG).is_file():
        return run / OPPONENT
    return folder_of(opponent)


def trust_opponent(config: Config, run: Path | None, trust: bool) -> None:
    """A trained opponent may have an algorithm of its own, whose code then builds its actor."""
    if kind_of(config.opponent) == "run" and (path := opponent_folder(config.opponent, run) / CONFIG).is_file():
        require_trust(path.parent, code_of(read_stored(path), "algo"), trust)


def load_resumed(
    run: Path, file: str | os.PathLike[str] | None, settings: Mapping[str, Any], trust: bool = False
) -> Config:
    """A run's own settings, with the changes that were given beside `--resume`."""
    stored = read_stored(run / CONFIG)
    from_flags = as_layer(settings)
    from_file = {} if file is None else _trusted_settings(read_yaml(Path(file)), Path(file), from_flags, trust)
    config = resume_config(stored, from_file, from_flags)
    require_trust(run, [code for code in code_of(stored) if code in code_of(config)], trust)
    trust_opponent(config, run, trust)
    return config


def read_stored(path: Path) -> Config:
    """Read a run's own settings. No preset applies, since presets change between releases."""
    values = _settings_in(read_yaml(path), path)
    if missing := [name for name in _ALWAYS_STORED if name not in values]:
        raise UserError(f"{path} is damaged: it lacks {missing[0]}. Restore it; TensorBoard's Text tab has a copy.")
    return schema.build(Config, values)


def to_stored(config: Config) -> str:
    """The YAML that `read_stored` reads. It leaves out `out`, as a run folder may move."""
    values = {"format": FORMAT, **dataclasses.asdict(config)}
    del values["out"]
    return to_yaml(values)


def as_hparams(config: Config) -> dict[str, bool | int | float | str]:
    """The settings to sort runs by: those that decide the result, and that this algorithm and back end read."""
    settings = fixed_settings(config.redacted()) | {
        "steps": config.steps,
        "episodes": config.episodes,
        "preset": config.preset,
    }

    def is_read(name: str) -> bool:
        section = name.partition(".")[0]
        if section in ("commnet", "g2anet"):
            return section == config.comm
        if section == "self_play":
            return config.opponent == SELF
        if section in schema.fields_of(EnvConfig) and section != "env" and not config.backend.reads(name):
            return False
        return section not in ("scenario", "scenarios", "episode_log") and config.algorithm.reads(name)

    return {
        name: value if isinstance(value, bool | int | float | str) else json.dumps(value, ensure_ascii=False)
        for name, value in settings.items()
        if value is not None and is_read(name)
    }


def _refuse_other_trainers_values(chosen: Mapping[str, Any]) -> None:
    """Refuse other trainers' names for StarCraft II and recurrent PPO, and SMAC's options in PyMARL's `env_args`."""
    env = chosen.get("env", SIMULATOR.name)
    if ours := ENVIRONMENTS.get(env.strip().lower()):
        raise UserError(f"There is no env called {env!r}. Did you mean {ours}?", setting="env")
    if chosen.get("algo", "").strip().lower() == "rmappo":
        raise UserError("There is no algo called 'rmappo'. Leave it out, and add --network.cell gru.", setting="algo")
    if chosen.get("env_args") and not backend_of(env).reads("env_args"):
        key = next(iter(chosen["env_args"]))
        known = [name for name in schema.names(Config) if backend_of(env).reads(name) or name == "seed"]
        if advice := suggest_setting(key, known):
            raise UserError(f"env_args does not apply to --env {env}, nor does its {key}. {advice}", setting="env_args")


def _source_config(chosen: Mapping[str, Any], trust: bool) -> Config | None:
    """The settings of the run `init_from`, if there is one."""
    run = chosen.get("init_from")
    if run is None:
        return None
    path = folder_of(run) / CONFIG
    if not path.is_file():
        return None
    source = read_stored(path)
    if source.algo_args and chosen.get("algo", "").strip() == source.algo:  # the new run inherits those arguments
        require_trust(run, code_of(source, "algo"), trust)
    return source


def _settings_in(written: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """A file's settings as a layer, in today's format. A scenario file that it names is looked for beside it."""
    if "t_max" in written and "capability_config" in (written.get("env_args") or ()):
        raise UserError(f"{path} is one of SMACv2's scenario files. Give it as --map, not as --config.")
    values = dict(written)
    found = schema.convert(int, values.pop("format", FORMAT), f"{path}: format")
    settings = as_layer(migrate("config", values, found, path))
    for section, key in ((settings, "map"), (settings.get("eval", {}), "maps")):
        if section.get(key):
            section[key] = _beside(path.parent, section[key])
    return settings


def _beside(folder: Path, maps: str) -> str:
    """The list of maps, with the paths of scenario files taken as relative to `folder`."""
    names = split_maps(maps, folder)
    if not any(map(is_scenario_file, names)):
        return maps
    return ",".join(str(folder / Path(name).expanduser()) if is_scenario_file(name) else name for name in names)


def _trusted_settings(
    written: Mapping[str, Any], path: Path, from_flags: Mapping[str, Any], trust: bool
) -> dict[str, Any]:
    """The settings in a `--config` file. If a run wrote it, code that it names needs trust, unless flags replace it.

    A file that the user wrote is trusted as their flags are.
    """
    settings = _settings_in(written, path)
    is_complete = all(name in settings for name in _ALWAYS_STORED)
    is_from_a_run = "format" in written or (path.name == CONFIG and (is_complete or path.with_name(SUMMARY).exists()))
    if is_from_a_run:
        flagged = schema.flatten(from_flags)
        in_use = {code.setting for code in code_in(schema.merge(settings, from_flags))}
        named_by_file = [code for code in code_in(settings) if code.arguments or code.setting not in flagged]
        require_trust(path, [code for code in named_by_file if code.setting in in_use], trust)
    return settings
