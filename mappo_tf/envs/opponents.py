"""The values of the setting `opponent`: scripts, a user's function, a trained run, or `self`."""

import re
from typing import Literal

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.imports import is_import_path

SCRIPTS = ("default", "focus", "persistent", "retreat")
"""The first is the game's built-in AI."""
DEFAULT, MIXED, SELF = "default", "mixed", "self"

Kind = Literal["scripts", "function", "self", "run"]


def proper_opponent(written: str) -> str:
    """The canonical spelling: scripts joined by `+` are in the order of `SCRIPTS`, and all of them are `mixed`.

    Any other name is a function or a run folder. Whether that exists is checked when it is loaded, since a stored
    run's settings must still open after its opponent's folder has gone.
    """
    words = [word.strip() for word in written.lower().split("+")]
    if words in ([MIXED], [SELF]):
        return words[0]
    if set(words) <= set(SCRIPTS):
        return MIXED if set(words) == set(SCRIPTS) else "+".join(name for name in SCRIPTS if name in words)
    if not written.strip() or set(words) & {*SCRIPTS, MIXED, SELF}:
        wrong = next(word for word in words if word not in SCRIPTS)
        raise UserError(f"There is no script called {wrong!r}. {suggest(wrong, SCRIPTS)}", setting="opponent")
    return written.strip()


def kind_of(opponent: str) -> Kind:
    """`opponent` is spelt as `proper_opponent` returns it."""
    if scripts_of(opponent):
        return "scripts"
    if opponent == SELF:
        return "self"
    is_function = is_import_path(opponent) and not re.match(r"pretrained:", opponent, re.IGNORECASE)
    return "function" if is_function else "run"


def scripts_of(opponent: str) -> tuple[str, ...]:
    """The scripts from which each battle draws one. It is empty for any other kind of opponent."""
    names = SCRIPTS if opponent == MIXED else tuple(opponent.split("+"))
    return names if set(names) <= set(SCRIPTS) else ()


def evaluated_against(opponent: str) -> str:
    """The opponent in evaluations. Self-play uses the scripts, since a win rate against oneself says nothing."""
    return MIXED if opponent == SELF else opponent
