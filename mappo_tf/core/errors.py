"""The two ways in which a command can end badly, and help with wording their messages."""

import contextlib
import difflib
from collections.abc import Collection, Iterable, Iterator


class UserError(ValueError):
    """A mistake in what the user asked for. The message names the cause and the fix; commands exit with 2.

    `setting` is the dotted name of the setting at fault, by which its line in a file is found. A dataclass that checks
    its own fields gives the name relative to itself. `place` is the file, or the line, that the message already names.
    """

    def __init__(self, message: str, *, setting: str | None = None, place: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting
        self.place = place

    def at(self, place: str) -> "UserError":
        """This error with `place` in front of its message, unless it names one already."""
        return self if self.place else UserError(f"{place}: {self}", setting=self.setting, place=place)


class RunError(RuntimeError):
    """A run that started properly and cannot go on. Commands exit with 1."""


@contextlib.contextmanager
def about_setting(setting: str) -> Iterator[None]:
    """Attribute a `UserError` in this block to `setting`, unless it names another."""
    try:
        yield
    except UserError as error:
        error.setting = error.setting or setting
        raise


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
    """Like `suggest`, for a key or a flag. If only its section is missing, as in `lr`, offer each one that has it."""
    ending = "." + name.removeprefix("--").replace("-", "_")
    with_section = [each for each in known if each.replace("-", "_").endswith(ending)]
    return f"Did you mean {' or '.join(with_section)}?" if with_section else suggest(name, known)


def last_line(error: Exception) -> str:
    """The last line of an error's message, without its full stop. In a traceback, that line is the cause."""
    return str(error).strip().rpartition("\n")[2].rstrip(".")
