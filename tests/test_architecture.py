"""Imports point one way, and the public names stay few."""

import ast

import pytest

import mappo_tf
from mappo_tf import extend
from tests.helpers import ROOT, python

LAYERS = [
    {"core"},
    {"envs"},
    {"networks", "buffers"},
    {"algorithms"},
    {"config"},
    {"runs"},
    {"viewer", "reports"},
    {"runtime"},
    {"inference"},
    {"command", "extend"},
    {"train", "evaluate", "report", "export", "doctor", "__main__", "__init__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in sorted(names)}
PACKAGE = ROOT / "mappo_tf"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("part", LEVEL)
def test_a_part_imports_only_what_lies_below_it(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    assert files
    for path in files:
        for top, *rest in imports(path):
            if top == "mappo_tf" and rest[0] not in (part, "__version__"):
                assert LEVEL[rest[0]] < LEVEL[part], f"{path} imports {rest[0]}"
            if part in ("core", "envs", "config", "buffers"):
                assert top not in ("tensorflow", "keras"), path


def test_every_part_has_its_layer():
    parts = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert parts == set(LEVEL)


def test_the_public_names():
    assert mappo_tf.__all__ == ["RunError", "Trainer", "UserError", "check_env", "envs", "load_config", "load_policy"]
    assert mappo_tf.envs.__all__ == ["BattleEnv", "EnvSpec", "Observation", "Step", "VecEnv", "check_env"]
    assert extend.__all__ == ["Algorithm", "Clock", "Decision", "Dense", "Parameters", "build", "like", "setting"]
    assert all(getattr(mappo_tf, name) for name in mappo_tf.__all__)


@pytest.mark.slow
def test_keras_is_not_loaded_with_tensorflow_until_it_is_used():
    program = (
        "import sys; from mappo_tf.runtime.process_setup import load_tensorflow; load_tensorflow(); "
        "print('keras' in sys.modules); from tensorflow.keras.optimizers import Adam; print('keras' in sys.modules)"
    )
    assert python("-c", program).stdout.split() == ["False", "True"]
