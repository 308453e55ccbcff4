"""Settings that suit a back end and a map. A file has a block for `all` maps, then some for lists of maps."""

import re
from pathlib import Path
from typing import Any

from mappo_tf.config.backends import Backend, backend_of
from mappo_tf.config.settings import Config
from mappo_tf.core import schema
from mappo_tf.core.errors import UserError
from mappo_tf.core.yaml_files import read_yaml

FOLDER = Path(__file__).parent

_FILES: dict[tuple[Backend, str], list[str]] = {
    ("battle", "default"): ["ppo-battle"],
    ("battle", "paper"): ["ppo-smac-paper"],
    ("smac", "default"): ["ppo-smac-paper", "game"],
    ("smac", "paper"): ["ppo-smac-paper", "game"],
    ("smacv2", "default"): ["ppo-smac-paper", "game", "ppo-smacv2"],
    ("hanabi", "default"): ["ppo-hanabi"],
    ("hanabi", "paper"): ["ppo-hanabi-paper"],
    ("own", "default"): ["ppo-own"],
}


def find(preset: str, env: str, map_name: str | None) -> dict[str, Any]:
    """Later files win, and later blocks within a file. A user's env goes by its module's name, less any version."""
    backend, map_name = backend_of(env), map_name or re.sub(r"(_v\d+)?:.*", "", env)
    if (backend, preset) not in _FILES:
        raise UserError(f"The preset {preset} is for battle, smac and hanabi. Leave it out.")
    blocks = [block for name in _FILES[backend, preset] for block in read_yaml(FOLDER / f"{name}.yaml").items()]
    chosen = [block for maps, block in blocks if maps == "all" or map_name in maps.split(", ")]
    return schema.merge(*(schema.check(Config, block) for block in chosen))
