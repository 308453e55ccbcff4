"""The record of each launch of a run: its time, its command and the commits of its code."""

import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mappo_tf.core.redaction import redact_text


def this_launch(step: int, secrets: list[Any]) -> dict[str, Any]:
    """`commit` is that of the working folder, and `mappo_tf_commit` is this package's if it runs from a clone."""
    clone = Path(__file__).parents[2]
    return {
        "from_step": step,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": shlex.join(redact_text(word, secrets) for word in sys.orig_argv),
        "commit": _commit(Path()),
        "mappo_tf_commit": _commit(clone) if (clone / ".git").exists() else None,
    }


def _commit(folder: Path) -> str | None:
    """The commit's hash, with `-dirty` if tracked files have changed. None outside a repository, or without git."""
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return result.stdout.strip() or None
