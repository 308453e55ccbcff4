"""Settings that suit an algorithm, a back end and a map.

A file's blocks are headed `all`, or by a list of maps, back ends, algorithms or channels, or by several lists joined by
`on`. `smacv2` also stands for SMACv2's scenarios in the simulator.
An algorithm's own file, ALGORITHM-PRESET.yaml, comes after those of its family. The default one serves `general`.
Schedules are written for the preset's own length. One that counts `episodes` says in `steps` how long those take.
"""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mappo_tf.algorithms.registry import OPTIONAL_SETTINGS, AlgorithmSpec, readers_of
from mappo_tf.core.errors import UserError
from mappo_tf.core.yaml_files import read_yaml
from mappo_tf.envs.registry import backend_of

FOLDER = Path(__file__).parent

_FILES: dict[str, dict[tuple[str, str], list[str]]] = {
    "ppo": {
        ("battle", "default"): ["ppo-battle"],
        ("battle", "paper"): ["ppo-smac-paper"],
        ("battle", "general"): ["ppo-general"],
        **{(backend, "general"): ["ppo-general", "game"] for backend in ("smac", "smacv2")},
        ("smac", "default"): ["ppo-smac-paper", "game"],
        ("smac", "paper"): ["ppo-smac-paper", "game"],
        ("smacv2", "default"): ["ppo-smac-paper", "game", "ppo-smacv2"],
        ("smacv2", "paper"): ["ppo-smac-paper", "game"],
        ("hanabi", "default"): ["ppo-hanabi"],
        ("hanabi", "paper"): ["ppo-hanabi-paper"],
        ("own", "default"): ["ppo-own"],
        ("small", "default"): ["ppo-own", "ppo-small"],
    },
    "q": {
        ("battle", "default"): ["q-smac-paper", "q-battle"],
        ("battle", "paper"): ["q-smac-paper", "q-smacv2-paper"],
        ("battle", "general"): ["q-smac-paper", "q-battle"],
        **{(backend, "general"): ["q-smac-paper", "game", "q-game"] for backend in ("smac", "smacv2")},
        ("smac", "default"): ["q-smac-paper", "game", "q-game"],
        ("smac", "paper"): ["game", "q-smac-paper"],
        ("smacv2", "default"): ["q-smac-paper", "game", "q-game"],
        ("smacv2", "paper"): ["game", "q-smac-paper", "q-smacv2-paper"],
        ("hanabi", "default"): ["q-hanabi"],
        ("hanabi", "paper"): ["q-hanabi-paper"],
        ("own", "default"): ["q-own"],
        ("small", "default"): ["q-own", "q-small"],
        ("small", "paper"): ["q-own", "q-small", "q-small-paper"],
    },
    "pqn": {
        **{(backend, "default"): [] for backend in ("battle", "hanabi", "own", "small")},
        **{(backend, preset): ["game"] for backend in ("smac", "smacv2") for preset in ("default", "general", "paper")},
        **{("battle", preset): [] for preset in ("general", "paper")},
    },
    "ac": {
        ("battle", "default"): ["ac", "ac-battle"],
        ("smac", "default"): ["ac", "ac-battle", "game"],
        ("smacv2", "default"): ["ac", "ac-battle", "game"],
        ("hanabi", "default"): ["ac"],
        ("own", "default"): ["ac", "ac-own"],
        ("small", "default"): ["ac", "ac-own"],
    },
    "pg": {
        ("battle", "default"): ["pg", "pg-battle"],
        ("battle", "paper"): ["pg-smac-paper"],
        ("smac", "default"): ["pg", "pg-battle", "game"],
        ("smac", "paper"): ["game", "pg-smac-paper"],
        ("smacv2", "default"): ["pg", "pg-battle", "game"],
        ("smacv2", "paper"): ["game", "pg-smac-paper"],
        ("hanabi", "default"): ["pg"],
        ("own", "default"): ["pg", "pg-own"],
        ("small", "default"): ["pg", "pg-small"],
    },
}
"""Each family's files, by back end and preset."""

_AGENT_FILES = {
    ("battle", "default"): ["agents-battle"],
    ("smac", "default"): ["agents-smac"],
    ("smacv2", "default"): ["agents-smac", "agents-smacv2"],
    **{(backend, "general"): ["agents-general"] for backend in ("battle", "smac", "smacv2")},
}
"""The files that follow those of every family."""


def blocks_for(preset: str, algorithm: AlgorithmSpec, comm: str, chosen: Mapping[str, Any]) -> list[Any]:
    """The blocks of settings that apply, in order: a later one beats an earlier one.

    `chosen` has the user's settings, with `env` and `map` resolved.
    """
    backend, files = backend_of(chosen["env"]).name, _FILES[algorithm.presets]
    if preset == "general" and not algorithm.joiner:
        raise UserError(
            f"{algorithm.name} {OPTIONAL_SETTINGS['network.general']}, so it has no preset general and takes no other "
            f"maps. Use {' or '.join(readers_of('network.general'))}."
        )
    if (backend, preset) not in files:
        known = [backend.replace("small", "the small games") for backend, name in files if name == preset]
        where = f"is for {', '.join(known[:-1])} and {known[-1]}" if known else f"does not exist for {algorithm.name}"
        raise UserError(f"The preset {preset} {where}. Leave it out.")
    names = {"all", algorithm.name, comm, backend, *backend_of(chosen["env"]).preset_names(chosen)}
    own_file = f"{algorithm.name}-{'default' if preset == 'general' else preset}"
    own_files = [own_file] if (FOLDER / f"{own_file}.yaml").exists() else []
    return [
        block
        for file in files[backend, preset] + _AGENT_FILES.get((backend, preset), []) + own_files
        for heading, block in _read(file).items()
        if _applies(heading, names)
    ]


@functools.cache
def _read(file: str) -> dict[str, Any]:
    return read_yaml(FOLDER / f"{file}.yaml")


def _applies(heading: str, names: set[str]) -> bool:
    return all(names.intersection(listed.split(", ")) for listed in heading.split(" on "))
