"""Mirroring a run to Weights & Biases. A thread of its own does all the talking, so training never waits for it."""

import contextlib
import dataclasses
import importlib.util
import json
import os
import queue
import secrets
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path

from mappo_tf.config.settings import Config
from mappo_tf.core.errors import UserError
from mappo_tf.runs.files import write_json

FORMAT = 1
RECORD = "wandb.json"
MOST_QUEUED = 10_000
CLOSING_SECONDS = 20


def check_package() -> None:
    if importlib.util.find_spec("wandb") is None:
        raise UserError("wandb is not installed. Run pip install '.[wandb]', or leave --wandb out.")


class WandbLogger:
    def __init__(self, config: Config, folder: Path) -> None:
        self._config, self._folder, self._id = config, folder.absolute(), _run_id(folder / RECORD)
        self._rows: queue.Queue[Mapping[str, float] | None] = queue.Queue(MOST_QUEUED)
        self._thread = threading.Thread(target=self._serve, name="wandb", daemon=True)
        self._thread.start()

    def log(self, table: str, row: Mapping[str, float]) -> None:
        with contextlib.suppress(queue.Full):
            self._rows.put_nowait({name if name == "step" else f"{table}/{name}": x for name, x in row.items()})

    def close(self) -> None:
        with contextlib.suppress(queue.Full):
            self._rows.put_nowait(None)
        self._thread.join(CLOSING_SECONDS)
        if self._thread.is_alive():
            warnings.warn(f"W&B is behind. Send the rest with: wandb sync {self._folder}/wandb/*run-*", stacklevel=1)

    def _serve(self) -> None:
        config = self._config
        try:
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
            import wandb

            run = wandb.init(
                project=config.wandb_project,
                entity=config.wandb_entity,
                name=config.wandb_name or config.name or self._folder.name,
                id=self._id,
                resume="allow",
                dir=self._folder,
                config=json.loads(json.dumps(dataclasses.asdict(config.redacted()))),
                allow_val_change=True,
                reinit="create_new",
                # Its metadata has the command line.
                settings=wandb.Settings(
                    console="off", quiet=True, login_timeout=1, x_disable_meta=bool(config.secrets)
                ),
            )
            # W&B drops a row whose own step goes back, as that of a resumed run or a parallel evaluation may.
            run.define_metric("*", step_metric="step")
            for row in iter(self._rows.get, None):
                run.log(dict(row))
            run.finish()
        except Exception as error:
            warnings.warn(f"W&B failed, and training goes on without it: {error}", stacklevel=1)


def _run_id(path: Path) -> str:
    try:
        return str(json.loads(path.read_bytes())["id"])
    except (OSError, ValueError, KeyError, TypeError):
        write_json(path, {"format": FORMAT, "id": (new := secrets.token_hex(8))})
        return new
