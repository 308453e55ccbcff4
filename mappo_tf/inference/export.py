"""Writing the files of an exported policy."""

import importlib.util
import json
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mappo_tf.core.errors import UserError
from mappo_tf.core.quiet_import import load_tensorflow
from mappo_tf.envs.base import EnvSpec
from mappo_tf.inference.policy import spec_to_play
from mappo_tf.runs.files import write_json
from mappo_tf.runs.folder import SavedRun
from mappo_tf.runtime.fitting import restore_actor
from mappo_tf.runtime.process_setup import device_for_acting

if TYPE_CHECKING:
    from mappo_tf.inference.graph import PolicyGraph

FORMAT = 1
CARD = "policy.json"
SAVED_MODEL = "saved_model"
ONNX = "policy.onnx"


def export(run: SavedRun, out: Path, formats: Collection[str], map_name: str | None = None) -> list[Path]:
    """Write the policy to `out`, and return the paths. An earlier export there is replaced, but no other file is."""
    if "onnx" in formats and not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise UserError(
            "ONNX needs tf2onnx and onnxruntime. "
            "In a clone, run pip install -e '.[onnx]', or export with --format savedmodel."
        )
    spec = spec_to_play(run, map_name)
    _check_vacant(out)
    with device_for_acting("cpu").scope():
        from mappo_tf.inference.graph import PolicyGraph

        policy = PolicyGraph(restore_actor(run, spec), spec, communicates=run.config.comm != "none")
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=out) as scratch_name:
            scratch = Path(scratch_name)
            write_json(scratch / CARD, _card(run, spec, map_name, policy))
            if "savedmodel" in formats:
                _write_saved_model(policy, scratch / SAVED_MODEL)
            if "onnx" in formats:
                from mappo_tf.inference.onnx_file import write_onnx

                write_onnx(policy, spec, scratch / ONNX)
            shutil.rmtree(out / SAVED_MODEL, ignore_errors=True)
            (out / ONNX).unlink(missing_ok=True)
            written = [name for name in (CARD, SAVED_MODEL, ONNX) if (scratch / name).exists()]
            return [(scratch / name).replace(out / name) for name in written]


def _check_vacant(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a folder.")
    try:
        is_earlier_export = json.loads((out / CARD).read_bytes())["made_by"] == "mappo_tf"
    except (OSError, ValueError, KeyError, TypeError):
        is_earlier_export = False
    found = [name for name in (CARD, SAVED_MODEL, ONNX) if (out / name).exists()]
    if found and not is_earlier_export:
        raise UserError(f"{out / found[0]} is not from an earlier export. Move it away, or choose another --out.")


def _card(run: SavedRun, spec: EnvSpec, map_name: str | None, policy: "PolicyGraph") -> dict[str, Any]:
    """The content of `policy.json`."""
    plain = spec.as_plain()
    trained_on = dict(run.checkpoint["progress"]["environments"][-1])
    del trained_on["from_step"]
    return {
        "format": FORMAT,
        "made_by": "mappo_tf",
        "algo": run.config.algo,
        "comm": run.config.comm,
        "step": run.step,
        "trained_on": trained_on,
        **({"map": map_name} if map_name else {}),
        "agents": list(spec.names),
        "inputs": {each.name: {"shape": each.shape.as_list(), "dtype": each.dtype.name} for each in policy.inputs},
        "observation_spaces": plain["observation_spaces"],
        "action_spaces": plain["action_spaces"],
    }


def _write_saved_model(policy: "PolicyGraph", path: Path) -> None:
    tf = load_tensorflow()
    concrete = policy.act.get_concrete_function()
    module = tf.Module()
    module.act = policy.act
    module.weights = list(concrete.variables)
    tf.saved_model.save(module, str(path), signatures=concrete)
