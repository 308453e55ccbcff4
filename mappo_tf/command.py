"""What the commands share: how they parse flags and how they end."""

import argparse
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from mappo_tf.core.errors import RunError, UserError, suggest_setting


class Parser(argparse.ArgumentParser):
    """A command's parser. It takes underscores for hyphens and no abbreviations, and raises `UserError`s."""

    def __init__(self, command: str, description: str | None, usage: str, add_help: bool = True) -> None:
        super().__init__(f"mappo-tf {command}", f"%(prog)s {usage}", description, allow_abbrev=False, add_help=add_help)

    def parse(self, argv: Sequence[str] | None) -> dict[str, Any]:
        """The value of each flag by name. Without `argv` it reads the process's own arguments."""
        words = list(_in_standard_form(sys.argv[1:] if argv is None else argv))
        flags = [flag for action in self._actions for flag in action.option_strings]
        given = dict.fromkeys(word.partition("=")[0] for word in words if word.startswith("--"))
        problems = [f"There is no flag {flag}. {suggest_setting(flag, flags)}" for flag in given if flag not in flags]
        problems += _advice_on_pymarl_syntax(words, flags)
        if problems:
            self.error("\n".join(problem.strip() for problem in problems))
        return vars(self.parse_args(words))

    def print_help_on(self, is_shown: Callable[[str], bool], ending: str | None = None) -> None:
        """Print the help with only the flags whose names `is_shown` accepts."""
        for action in self._actions:
            if not is_shown(action.dest):
                action.help = argparse.SUPPRESS
        self.epilog = ending
        self.print_help()

    def add_trust_flag(self) -> None:
        self.add_argument("--trust", action="store_true", help="Allow the code that someone else's run names.")

    def error(self, message: str) -> NoReturn:
        sentence = message[0].upper() + message[1:] + ("" if message.endswith((".", "?")) else ".")
        raise UserError(f"{sentence} See {self.prog} --help.")


def run_command(action: Callable[[], int]) -> int:
    """Return the exit status: 2 for the user's mistake and 1 for a failed run, each with one paragraph to say why."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return action()
    except (UserError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt as interrupt:
        for note in getattr(interrupt, "__notes__", ()):
            print(note, file=sys.stderr)
        return 130


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print a warning without its file and line, and without Gymnasium's colours and prefix."""
    text = re.sub(r"\x1b\[\d+m|WARN: ", "", str(message))
    print(f"warning: {text}", file=sys.stderr)


def _advice_on_pymarl_syntax(words: Sequence[str], flags: Sequence[str]) -> Iterator[str]:
    """If the command line has PyMARL's `with KEY=VALUE`, say which flags to use instead."""
    after_with = words[words.index("with") :] if "with" in words else []
    keys = [word.partition("=")[0] for word in after_with if "=" in word and not word.startswith("-")]
    if keys:
        yield "PyMARL's `with KEY=VALUE` is --KEY VALUE here."
    for key in keys:
        if advice := suggest_setting(key.removeprefix("env_args."), flags):
            yield f"For {key}: {advice}"


def _in_standard_form(argv: Sequence[str]) -> Iterator[str]:
    """Flags get hyphens, and `--env-args.KEY VALUE`, written like a section's flag, becomes `--env-args=KEY=VALUE`."""
    words = iter(argv)
    for word in words:
        flag, equals, value = word.partition("=")
        section, dot, key = flag.partition(".")
        section = section.replace("_", "-")
        if dot and section in ("--env-args", "--algo-args"):
            if not equals:
                value = next(words, "--")
            has_value = not value.startswith("--")
            yield f"{section}={key}={value}" if has_value else f"{section}={key}"
        elif word.startswith("--"):
            yield flag.replace("_", "-") + equals + value
        else:
            yield word
