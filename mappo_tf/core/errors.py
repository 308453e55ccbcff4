"""The two ways in which a command can end badly."""

import difflib
from collections.abc import Collection, Iterable


class UserError(ValueError):
    """A mistake in what the user asked for. The message names the cause and the fix; commands exit with 2."""


class RunError(RuntimeError):
    """A run that started properly and cannot go on. Commands exit with 1."""


def newer_format(what: object, found: int, known: int) -> UserError:
    return UserError(f"{what} has format {found}, and this version reads {known}. Upgrade mappo_tf.")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of `choices`, or lists them all when none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]}?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def suggest_setting(name: str, known: Collection[str]) -> str:
    """`suggest` for a key or a flag, which may lack only its section."""
    ending = "." + name.removeprefix("--").replace("-", "_")
    sectioned = [each for each in known if each.replace("-", "_").endswith(ending)]
    return f"Did you mean {' or '.join(sectioned)}?" if sectioned else suggest(name, known)


def last_line(error: Exception) -> str:
    """As a clause. Of a message that holds a traceback, it is the cause."""
    return str(error).strip().rpartition("\n")[2].rstrip(".")
