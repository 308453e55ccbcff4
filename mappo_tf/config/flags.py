"""A flag for every setting."""

import argparse
import typing
from dataclasses import dataclass, field
from typing import Any

from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting
from mappo_tf.core.spellings import UnquotedText
from mappo_tf.core.yaml_files import parse_yaml
from mappo_tf.envs.hanabi import HanabiOptions
from mappo_tf.envs.registry import ENV_HELP
from mappo_tf.envs.starcraft.options import Difficulty
from mappo_tf.envs.vector.subproc import PoolOptions

_METAVARS = {bool: "BOOL", int: "N", float: "X", str: "TEXT"}


@dataclass(frozen=True)
class GameFlags:
    """The settings of StarCraft II that can be chosen outside training."""

    difficulty: Difficulty | None = setting(None, "The enemy's level.")
    game_version: str | None = setting(None, "A version such as 4.10.")


@dataclass(frozen=True)
class EnvFlags:
    """The settings that choose an environment outside training."""

    env: str | None = setting(None, ENV_HELP)
    map: str | None = setting(None, "Its map, or several with commas between them.")
    env_args: dict[str, Any] = field(default_factory=dict, metadata={"help": "Keywords for your own env's factory."})
    env_state: bool | None = setting(None, "Your own env: read its state(); if false, join the observations instead.")
    env_same_episodes: bool | None = setting(None, "Your own env: keep a fixed seed that makes all copies play alike.")
    episode_limit: int | None = setting(None, "Your own env: cut an episode short after this many steps.", least=1)
    smac: GameFlags = field(default_factory=GameFlags)
    hanabi: HanabiOptions = field(default_factory=HanabiOptions)
    pool: PoolOptions = field(default_factory=PoolOptions)


def flag_of(name: str) -> str:
    return f"--{name}".replace("_", "-")


def add_flags(parser: argparse.ArgumentParser, cls: type, prefix: str = "") -> None:
    """Add `--section.name` flags. They yield text, and only if given: `schema` converts it, as it does a file's."""
    group = parser.add_argument_group(prefix.rstrip(".") or "settings")
    for name, (entry, hint) in schema.fields_of(cls).items():
        flag = flag_of(prefix + name)
        if schema.is_section(hint):
            add_flags(parser, hint, f"{prefix}{name}.")
        elif typing.get_origin(hint) is dict and "help" in entry.metadata:
            group.add_argument(
                flag,
                default=argparse.SUPPRESS,
                action=_KeyValueAction,
                nargs="+",
                metavar="KEY=VALUE",
                help=entry.metadata["help"],
            )
        elif "help" in entry.metadata:
            metavar = _metavar(hint)
            default = "" if entry.default is None else f" [{str(entry.default).lower()}]"
            group.add_argument(
                flag,
                dest=prefix + name,
                default=argparse.SUPPRESS,
                metavar=metavar,
                type=_read_value if dict[str, Any] in typing.get_args(hint) else str,
                help=entry.metadata["help"] + default,
                nargs="?" if metavar == "BOOL" else None,
                const="true" if metavar == "BOOL" else None,
            )


class _KeyValueAction(argparse.Action):
    """Gathers `KEY=VALUE` words, or whole mappings such as `{"KEY": VALUE}`."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, words: Any, flag: Any = None
    ) -> None:
        pairs = vars(namespace).setdefault(self.dest, {})
        for word in words:
            key, equals, text = word.partition("=")
            new = None
            if word.startswith("{"):
                new = _read_value(word)
            elif equals:
                new = {key.replace("-", "_"): _read_value(text)}
            if not isinstance(new, dict):
                parser.error(f"{flag} takes KEY=VALUE, not {word!r}")
            if repeated := pairs.keys() & new.keys():
                parser.error(f"{flag} has {min(repeated)} twice. Keep one of them")
            pairs |= new


def _read_value(text: str) -> Any:
    """Read a list, a mapping or quoted text as YAML. Anything else stays text."""
    try:
        return parse_yaml(text, text) if text.startswith(("[", "{", "'", '"')) else UnquotedText(text)
    except UserError as error:
        raise argparse.ArgumentError(None, str(error)) from None


def _metavar(hint: Any) -> str:
    arguments = typing.get_args(hint)
    if typing.get_origin(hint) is typing.Literal:
        return "|".join(arguments)
    return _metavar(arguments[0]) if arguments else _METAVARS[hint]
