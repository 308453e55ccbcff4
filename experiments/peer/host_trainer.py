"""Run the peer's training script with Hydra overrides, and print `steps win_rate` after each update.

Usage: python host_trainer.py SCRIPT WIDTH [OVERRIDE ...]
"""

import sys
import types
from pathlib import Path
from typing import Any


def main(script: str, width: str, *overrides: str) -> None:
    sizes: dict[str, int] = {}

    def log(metrics: dict[str, Any]) -> None:
        print("update", int(metrics["env_step"]) + sizes["rollout"], float(metrics["win_rate"]), flush=True)

    def init(config: dict[str, Any], **_: Any) -> None:
        sizes["rollout"] = config["NUM_ENVS"] * config["NUM_STEPS"]

    sys.modules["wandb"] = tracker = types.ModuleType("wandb")
    vars(tracker).update(init=init, log=log)
    sys.argv = [
        script,
        f"FC_DIM_SIZE={width}",
        f"GRU_HIDDEN_DIM={width}",
        "--config-dir",
        str(Path(script).parent / "config"),
    ]
    sys.argv[1:1] = overrides
    source = Path(script).read_text().replace(", 128)", f", {width})")  # it has the size of its first memory written in
    exec(compile(source, script, "exec"), {"__name__": "__main__", "__file__": script})


if __name__ == "__main__":
    main(*sys.argv[1:])
