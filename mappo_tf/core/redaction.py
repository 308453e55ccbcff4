"""Keeping the tokens, keys and passwords among a user's arguments out of whatever is shown or shared."""

import re
from collections.abc import Callable, Mapping
from typing import Any

HIDDEN = "<hidden>"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET = re.compile(
    r"\w*(token|password|passwd|passphrase|secret|credential)|(api|access|app|auth|licen[cs]e|private|secret|ssh)?key"
    r"|auth|authorization|pass|pwd"
)


def is_secret(name: str, value: Any) -> bool:
    """Whether a word of the argument's name, such as `token` or `key`, marks its value as a secret.

    For a number only the last word counts, and only in the singular, so `key_dim=32` and `max_tokens=64` are shown.
    """
    words = [word.lower() for word in _WORD.findall(name)]
    if isinstance(value, bool | None):
        return False
    if isinstance(value, int | float):
        return bool(words and _SECRET.fullmatch(words[-1]))
    return any(_SECRET.fullmatch(word) or _SECRET.fullmatch(word.removesuffix("s")) for word in words)


def hide(name: str, secret: Any) -> str:
    """The usual replacement for a secret."""
    return HIDDEN


def redact(values: Any, replace: Callable[[str, Any], Any] = hide) -> Any:
    """A copy in which each secret, at any depth, is what `replace` makes of it. If that is None, it is left out."""
    if isinstance(values, list | tuple):
        return type(values)(redact(item, replace) for item in values)
    if not isinstance(values, Mapping):
        return values
    kept = {}
    for name, value in values.items():
        if not is_secret(str(name), value):
            kept[name] = redact(value, replace)
            continue
        replacement = replace(str(name), value)
        if replacement is not None:
            kept[name] = replacement
    return kept


def secrets_in(values: Any) -> list[Any]:
    """The values that `redact` would hide."""
    found: list[Any] = []
    redact(values, lambda name, secret: found.append(secret))
    return found


def redact_text(text: str, secret: Any) -> str:
    """Hide a secret, or all the parts of one that is a list or a mapping, wherever it stands as a word of its own."""
    if isinstance(secret, Mapping | list):
        for part in secret.values() if isinstance(secret, Mapping) else secret:
            text = redact_text(text, part)
        return text
    return re.sub(rf"(?<!\w){re.escape(str(secret))}(?!\w)", HIDDEN, text) if secret != "" else text
