"""Reading and writing YAML, with ruamel.yaml.

A file is read as dicts, lists and *text*: `schema` then converts each value to the type that its field asks for. So
`4.10`, `no` and `010` mean what the field needs rather than what YAML would guess, and no tag can run code.
"""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.scanner import Scanner

from mappo_tf.core.errors import UserError
from mappo_tf.core.places import FileKey
from mappo_tf.core.spellings import UnquotedText

MAX_BYTES = 1_000_000
MAX_NODES = 100_000
MAX_DEPTH = 100

_STANDARD_TAG = "tag:yaml.org,2002:"


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file that holds one mapping. An empty file is an empty mapping."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_BYTES:
        raise _bad_file(str(path), f"is over {MAX_BYTES:,} bytes, too large for a file of settings. Check the path.")
    content = parse_yaml(data, str(path))
    if not isinstance(content, dict | None):
        raise _bad_file(str(path), "must consist of `key: value` lines.")
    return content or {}


def parse_yaml(data: str | bytes, source: str) -> Any:
    """`source` is what error messages call the text."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _Scanner
    try:
        root = yaml.compose(data)
    except ReaderError:
        raise _bad_file(source, "is not UTF-8 text. Save it again with that encoding.") from None
    except MarkedYAMLError as error:
        place = f"{source}, line {error.problem_mark.line + 1}" if error.problem_mark else source
        raise _bad_file(place, f"is not valid YAML: {error.problem}. {_advice_on_syntax(data)}") from None
    except (AssertionError, OverflowError, ValueError) as error:  # an unknown %YAML version, or an impossible escape
        raise _bad_file(source, f"is not valid YAML: {error}. Correct it and try again.") from None
    except RecursionError:
        raise _too_deep(source) from None
    return None if root is None else _Expansion(source).value_of(root)


def to_yaml(values: dict[str, Any]) -> str:
    """Write plain values in the order given, with tuples of numbers on one line."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = MAX_BYTES
    yaml.version = (1, 1)  # readers of either version understand it: 1.2 would write `1e-05`, which to 1.1 is text
    text = io.StringIO()
    yaml.dump(values, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip()


def _advice_on_syntax(data: str | bytes) -> str:
    """Text that was copied from a web page often has no-break spaces, which look right and are not."""
    text = data if isinstance(data, str) else data.decode(errors="replace")
    if "\N{NO-BREAK SPACE}" in text:
        return "Replace its no-break spaces by ordinary ones, and try again."
    return "Correct it and try again."


def _bad_file(place: str, problem: str) -> UserError:
    return UserError(f"{place} {problem}", place=place)


def _too_deep(source: str) -> UserError:
    return _bad_file(source, "is nested too deeply or refers to itself. Write its values out.")


class _Scanner(Scanner):
    """Reads `{at:[3, 4]}` as YAML specifies. ruamel.yaml would take that colon for part of the key."""

    def scan_plain(self) -> Any:
        token = super().scan_plain()
        reader = self.reader
        if self.flow_level and len(token.value) > 1 and token.value.endswith(":") and reader.peek() in ",[]{}":
            token.value = token.value[:-1].rstrip()
            reader.pointer -= 1
            reader.index -= 1
            reader.column -= 1
        return token


class _Expansion:
    """Turns one document's nodes into values. An alias is written out each time it is used, up to the limits."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._nodes = 0
        self._characters = 0

    def value_of(self, node: Node, depth: int = 0) -> Any:
        self._check_limits(node, depth)
        tag = str(node.tag)
        if not tag.startswith(_STANDARD_TAG) or "python/" in tag:
            raise UserError(f"tags such as {tag} are not supported. Write a plain value.").at(self._place(node))
        if isinstance(node, SequenceNode):
            return [self.value_of(item, depth + 1) for item in node.value]
        if isinstance(node, MappingNode):
            return self._mapping_of(node, depth + 1)
        if tag == f"{_STANDARD_TAG}null":
            return None
        return node.value if isinstance(node, ScalarNode) and node.style else UnquotedText(node.value)

    def _mapping_of(self, node: MappingNode, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            written = self.value_of(key_node, depth)
            key = FileKey(written)
            key.written = written
            key.place = self._place(key_node)
            if key in mapping:
                raise UserError(f"{key} is given twice. Keep one of them.").at(key.place)
            mapping[key] = self.value_of(value_node, depth)
        return mapping

    def _check_limits(self, node: Node, depth: int) -> None:
        self._nodes += 1
        if isinstance(node, ScalarNode):
            self._characters += len(node.value)
        if depth > MAX_DEPTH:
            raise _too_deep(self._source)
        if self._nodes > MAX_NODES:
            raise _bad_file(self._source, f"expands to over {MAX_NODES:,} values. Remove its aliases.")
        if self._characters > MAX_BYTES:
            raise _bad_file(self._source, f"expands to over {MAX_BYTES:,} characters. Remove its aliases.")

    def _place(self, node: Node) -> str:
        return f"{self._source}, line {node.start_mark.line + 1}"


class _Representer(SafeRepresenter):
    """Writes values so that `read_yaml` gives them back, and without aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_tuple(self, items: tuple[Any, ...]) -> Node:
        are_numbers = all(isinstance(item, int | float) for item in items)
        return self.represent_sequence(f"{_STANDARD_TAG}seq", items, flow_style=are_numbers)

    def represent_text(self, text: str) -> Node:
        quote = None
        if not text.isascii() or not text.replace("\n", "").isprintable():
            quote = '"'  # these allow escapes, whether ruamel.yaml writes them or an output that is limited to ASCII
        elif UnquotedText(text).guess_value() != text:
            quote = "'"
        return self.represent_scalar(f"{_STANDARD_TAG}str", text, style=quote)


_Representer.add_representer(tuple, _Representer.represent_tuple)
_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_multi_representer(dict, _Representer.represent_dict)
