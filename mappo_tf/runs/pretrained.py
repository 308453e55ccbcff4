"""The runs that come with the package. Each has its settings and its last weights, and nothing to resume from."""

import os
from pathlib import Path

from mappo_tf.core.errors import UserError

PREFIX = "pretrained:"
FOLDER = Path(__file__).parent.parent / "pretrained"


def is_pretrained(run: str | os.PathLike[str]) -> bool:
    return str(run).strip().lower().startswith(PREFIX)


def folder_of(run: str | os.PathLike[str]) -> Path:
    """The folder of a run that is given as a path, or by a name such as `pretrained:general`."""
    if not is_pretrained(run):
        return Path(run).expanduser()
    names = sorted(path.name for path in FOLDER.iterdir())
    name = str(run).strip().lower().removeprefix(PREFIX)
    if name not in names:
        raise UserError(f"There is no {run}. The package has {', '.join(PREFIX + name for name in names)}.")
    return FOLDER / name
