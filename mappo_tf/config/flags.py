"""A flag for every setting."""

import argparse
import typing
from typing import Any

from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.yaml_files import Bare, parse_yaml

_METAVARS = {bool: "BOOL", int: "N", float: "X", str: "TEXT"}


def add_flags(parser: argparse.ArgumentParser, cls: type, prefix: str = "") -> None:
    """Add `--section.name` flags. They yield text, and only if given: `schema` converts it, as it does a file's."""
    group = parser.add_argument_group(prefix.rstrip(".") or "settings")
    for name, (field, hint) in schema.fields_of(cls).items():
        if schema.is_section(hint):
            add_flags(parser, hint, f"{prefix}{name}.")
        elif typing.get_origin(hint) is dict:
            flag, text = f"--{prefix}{name}".replace("_", "-"), field.metadata["help"]
            group.add_argument(
                flag, default=argparse.SUPPRESS, action=_Pairs, nargs="+", metavar="KEY=VALUE", help=text
            )
        elif "help" in field.metadata:
            metavar = _metavar(hint)
            default = "" if field.default is None else f" [{str(field.default).lower()}]"
            group.add_argument(
                f"--{prefix}{name}".replace("_", "-"),
                dest=prefix + name,
                default=argparse.SUPPRESS,
                metavar=metavar,
                type=_value if dict[str, Any] in typing.get_args(hint) else str,
                help=field.metadata["help"] + default,
                nargs="?" if metavar == "BOOL" else None,
                const="true" if metavar == "BOOL" else None,
            )


class _Pairs(argparse.Action):
    """Gathers `KEY=VALUE` words, or whole mappings such as `{"KEY": VALUE}`."""

    def __call__(
        self, parser: argparse.ArgumentParser, found: argparse.Namespace, words: Any, flag: Any = None
    ) -> None:
        pairs = vars(found).setdefault(self.dest, {})
        for word in words:
            key, equals, text = word.partition("=")
            new = _value(word) if word.startswith("{") else {key.replace("-", "_"): _value(text)} if equals else None
            if not isinstance(new, dict):
                parser.error(f"{flag} takes KEY=VALUE, not {word!r}")
            if repeated := pairs.keys() & new.keys():
                parser.error(f"{flag} has {min(repeated)} twice. Keep one of them")
            pairs |= new


def _value(text: str) -> Any:
    """A list, a mapping or quoted text is read as YAML."""
    try:
        return parse_yaml(text, text) if text.startswith(("[", "{", "'", '"')) else Bare(text)
    except UserError as error:
        raise argparse.ArgumentError(None, str(error)) from None


def _metavar(hint: Any) -> str:
    arguments = typing.get_args(hint)
    if typing.get_origin(hint) is typing.Literal:
        return "|".join(arguments)
    return _metavar(arguments[0]) if arguments else _METAVARS[hint]
