"""Reading and writing YAML.

A file is read as dicts, lists and *text*: `schema.build` then converts each value to the type that its field asks for.
So `5e-4`, `no` and `010` mean what the field needs rather than what YAML 1.1 guesses, and no tag can run code.
Only where a field takes any value is the type guessed, by `Bare.guess`.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from mappo_tf.core.errors import UserError

MAX_BYTES = 1_000_000
MAX_NODES = 100_000

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "null": None}


class Bare(str):
    """Text that was written without quotes."""

    def guess(self) -> bool | int | float | str | None:
        if self.lower() in _WORDS or self == "None":
            return _WORDS.get(self.lower())
        if re.fullmatch(r"[-+]?\d{1,100}(_\d{3}){0,30}", self):
            return int(self)
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", self):
            return float(self)
        return float(self.replace(".", "")) if re.fullmatch(r"[-+]?\.?inf", self) else str(self)


class Key(str):
    """A mapping key that remembers where it was written, for error messages."""

    origin: str
    written: Any


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file that holds one mapping. An empty file is an empty mapping."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES:,} bytes, too large for a file of settings. Check the path.")
    content = parse_yaml(data, str(path))
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must consist of `key: value` lines.")
    return content or {}


def parse_yaml(data: str | bytes, path: str) -> Any:
    """`path` names the text's origin in error messages."""
    try:
        root = yaml.compose(data, Loader=yaml.SafeLoader)
        return None if root is None else _Reader(path).read(root)
    except yaml.reader.ReaderError:
        raise UserError(f"{path} is not UTF-8 text. Save it again with that encoding.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line} is not valid YAML: {error.problem}. Correct it and try again.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply or refers to itself. Write its values out.") from None


def to_yaml(values: dict[str, Any]) -> str:
    """Write plain values in the order given, with short lists of numbers on one line."""
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Reader:
    def __init__(self, path: str) -> None:
        self.path = path
        self.nodes = self.characters = 0

    def read(self, node: yaml.Node) -> Any:
        self.nodes += 1
        if self.nodes > MAX_NODES:
            raise UserError(f"{self.path} expands to over {MAX_NODES:,} values. Remove its aliases.")
        self.characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if self.characters > MAX_BYTES:
            raise UserError(f"{self.path} expands to over {MAX_BYTES:,} characters. Remove its aliases.")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise UserError(f"{self.where(node)}: tags such as {node.tag} are not supported. Write a plain value.")
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self.read_mapping(node)
        return None if node.tag.endswith(":null") else node.value if getattr(node, "style", "") else Bare(node.value)

    def read_mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = Key(written := self.read(key_node))
            key.origin, key.written = self.where(key_node), written
            if key in mapping:
                raise UserError(f"{key.origin}: {key} is given twice. Keep one of them.")
            mapping[key] = self.read(value_node)
        return mapping

    def where(self, node: yaml.Node) -> str:
        return f"{self.path}, line {node.start_mark.line + 1}"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_tuple(self, items: tuple[Any, ...]) -> yaml.Node:
        numbers = all(isinstance(item, int | float) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=numbers)

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if Bare(text).guess() == text else "'")


_Dumper.add_representer(tuple, _Dumper.represent_tuple)
_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(dict, _Dumper.represent_dict)
