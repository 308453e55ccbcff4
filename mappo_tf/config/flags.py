"""A flag for every setting."""

import argparse
import typing
from typing import Any

from mappo_tf.core import schema

_METAVARS = {bool: "BOOL", int: "N", float: "X", str: "TEXT"}


def add_flags(parser: argparse.ArgumentParser, cls: type, prefix: str = "") -> None:
    """Add `--section.name` flags. They yield text, and only if given: `schema` converts it, as it does a file's."""
    group = parser.add_argument_group(prefix.rstrip(".") or "settings")
    for name, (field, hint) in schema.fields_of(cls).items():
        if schema.is_section(hint):
            add_flags(parser, hint, f"{prefix}{name}.")
        elif "help" in field.metadata:
            metavar = _metavar(hint)
            default = "" if field.default is None else f" [{str(field.default).lower()}]"
            group.add_argument(
                f"--{prefix}{name}".replace("_", "-"),
                dest=prefix + name,
                default=argparse.SUPPRESS,
                metavar=metavar,
                help=field.metadata["help"] + default,
                nargs="?" if metavar == "BOOL" else None,
                const="true" if metavar == "BOOL" else None,
            )


def _metavar(hint: Any) -> str:
    arguments = typing.get_args(hint)
    if typing.get_origin(hint) is typing.Literal:
        return "|".join(arguments)
    return _METAVARS[arguments[0] if arguments else hint]
