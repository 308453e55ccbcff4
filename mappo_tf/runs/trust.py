"""Which of the code that a run folder names this user has agreed to run.

A run's settings can name any importable function, with arguments. As Jupyter does with notebooks, we remember what the
user has trained with or agreed to, outside the run folder, and refuse the rest. Each entry is an empty file named for
its digest, so processes need no lock and no argument is stored.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import platformdirs

from mappo_tf.algorithms.registry import ALGORITHMS
from mappo_tf.core.errors import UserError
from mappo_tf.core.redaction import redact
from mappo_tf.envs.opponents import DEFAULT, kind_of
from mappo_tf.envs.registry import backend_of


class HasSettings(Protocol):
    """Anything that gives a run's settings as nested dicts, as a `Config` does."""

    def as_layer(self) -> Mapping[str, Any]: ...


class Code(NamedTuple):
    """An import path with its arguments, or the address of a Ray cluster, whose answers are pickles."""

    setting: str
    name: str
    arguments: Mapping[str, Any]

    def __str__(self) -> str:
        text = f"{self.setting} {self.name!r}"
        return f"{text} with {redact(self.arguments)!r}" if self.arguments else text

    @property
    def record(self) -> Path:
        """The file that exists if the user trusts this code."""
        text = json.dumps(json.loads(json.dumps(self)), sort_keys=True)  # the first pass makes all keys text
        return platformdirs.user_data_path("mappo_tf") / "trusted" / hashlib.sha256(text.encode()).hexdigest()


def code_of(config: HasSettings, *settings: str) -> list[Code]:
    """The code that these settings name. By default all count: `env`, `algo`, `opponent` and `ray.address`."""
    return [code for code in code_in(config.as_layer()) if not settings or code.setting in settings]


def code_in(layer: Mapping[str, Any]) -> list[Code]:
    """The code that a layer of settings names. A setting that it leaves out is at its default, which names none."""
    found = []
    if "env" in layer and backend_of(layer["env"]).runs_user_code:
        found.append(Code("env", layer["env"], layer.get("env_args", {})))
    if "algo" in layer and layer["algo"] not in ALGORITHMS:
        found.append(Code("algo", layer["algo"], layer.get("algo_args", {})))
    if kind_of(layer.get("opponent", DEFAULT).strip()) == "function":
        found.append(Code("opponent", layer["opponent"].strip(), {}))
    address = layer.get("ray", {}).get("address")
    if address not in (None, "auto"):
        found.append(Code("ray.address", address, {}))
    return found


def require_trust(origin: object, codes: Iterable[Code], trust: bool) -> None:
    """Refuse code that the user has not agreed to. With `trust` they do so now, for good."""
    unknown = [code for code in codes if not os.path.exists(code.record)]  # noqa: PTH110  (it raises no error)
    if unknown and trust is not True:
        raise UserError(
            f"{origin} names code that you have not trained with here: {'; '.join(map(str, unknown))}. "
            "It could do anything that you can. If you trust it, add --trust once, or trust=True in Python."
        )
    remember(unknown)


def remember(codes: Iterable[Code]) -> None:
    """Record this code as trusted."""
    for code in codes:
        try:
            code.record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            code.record.touch()
        except OSError as error:
            warnings.warn(
                f"Cannot write to {code.record.parent} ({error.strerror}), so {code.name} will need --trust each time. "
                "Set XDG_DATA_HOME to a folder of yours.",
                stacklevel=1,
            )
