"""Mirroring a run to Weights & Biases."""

import contextlib
import importlib.util
import json
import queue
import secrets
import shlex
import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mappo_tf.core.errors import UserError
from mappo_tf.core.quiet_import import default_variables
from mappo_tf.runs.files import write_json
from mappo_tf.runtime.callbacks import Callback, EndEvent, EvaluationEvent, StartEvent, UpdateEvent

FORMAT = 1
RECORD = "wandb.json"
MOST_QUEUED = 10_000
CLOSING_SECONDS = 20


@dataclass(frozen=True)
class WandbRun:
    """Where a run appears in W&B, and what is shown about it."""

    project: str
    entity: str | None
    name: str
    settings: dict[str, Any]
    """With any secrets hidden."""
    has_secrets: bool
    """If so, W&B is not to record its own metadata, which has the command line."""


def check_package() -> None:
    if importlib.util.find_spec("wandb") is None:
        raise UserError("wandb is not installed. In a clone, run pip install -e '.[wandb]', or leave --wandb out.")


class WandbLogger(Callback):
    """Sends each row of `train.csv` and `eval.csv` to W&B. A thread does that, so training never waits for it."""

    def __init__(self, run: WandbRun, folder: Path) -> None:
        self._run = run
        self._folder = folder.absolute()
        self._sync_command = f"wandb sync {shlex.quote(str(self._folder))}/wandb/*run-*"
        self._rows: queue.Queue[Mapping[str, float] | None] = queue.Queue(MOST_QUEUED)

    def on_start(self, event: StartEvent) -> None:
        run_id = _run_id(self._folder / RECORD)
        self._thread = threading.Thread(target=self._serve, args=[run_id], name="wandb", daemon=True)
        self._thread.start()

    def on_update(self, event: UpdateEvent) -> None:
        self._queue("train", event.metrics)

    def on_evaluation(self, event: EvaluationEvent) -> None:
        self._queue("eval", event.metrics)

    def on_end(self, event: EndEvent) -> None:
        with contextlib.suppress(queue.Full):
            self._rows.put_nowait(None)
        self._thread.join(CLOSING_SECONDS)
        if self._thread.is_alive():
            warnings.warn(f"W&B is behind. Send the rest with: {self._sync_command}", stacklevel=1)

    def _queue(self, table: str, row: Mapping[str, float]) -> None:
        named = {name if name == "step" else f"{table}/{name}": value for name, value in row.items()}
        with contextlib.suppress(queue.Full):
            self._rows.put_nowait(named)

    def _serve(self, run_id: str) -> None:
        try:
            with default_variables(WANDB_ERROR_REPORTING="false"):
                self._send_rows(run_id)
        except Exception as error:
            warnings.warn(f"W&B failed, and training goes on without it: {error}", stacklevel=1)

    def _send_rows(self, run_id: str) -> None:
        import wandb

        # Without a key, init would ask for one in the terminal and wait for ever: it ignores its own login_timeout.
        is_online = wandb.setup().settings.mode not in ("offline", "dryrun", "disabled")
        logged_out = is_online and wandb.run is None and not wandb.login(prompt=False, verify=False)
        if logged_out:
            warnings.warn(
                "You are not logged in to W&B, so it logs this run offline. "
                f"To send it, run wandb login, and then: {self._sync_command}",
                stacklevel=1,
            )
        run = wandb.init(
            mode="offline" if logged_out else None,
            project=self._run.project,
            entity=self._run.entity,
            name=self._run.name,
            id=run_id,
            resume="allow",
            dir=self._folder,
            config=json.loads(json.dumps(self._run.settings)),
            allow_val_change=True,
            reinit="create_new",
            settings=wandb.Settings(console="off", quiet=True, x_disable_meta=self._run.has_secrets),
        )
        # W&B drops a row whose own step goes back, as that of a resumed run or a parallel evaluation may.
        run.define_metric("*", step_metric="step")
        for row in iter(self._rows.get, None):
            run.log(dict(row))
        run.finish()


def _run_id(path: Path) -> str:
    """A resumed run keeps the id that it was given at first."""
    try:
        return str(json.loads(path.read_bytes())["id"])
    except (OSError, ValueError, KeyError, TypeError):
        run_id = secrets.token_hex(8)
        write_json(path, {"format": FORMAT, "id": run_id})
        return run_id
