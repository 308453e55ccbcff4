import importlib.util
from pathlib import Path

import pytest

from mappo_tf import UserError
from mappo_tf.envs.starcraft import install
from tests.starcraft import stand_in


def needs(package):
    try:
        install.check_package(package)
    except UserError:
        pytest.skip(f"{package} is not installed")


@pytest.fixture
def game(tmp_path, monkeypatch):
    """The folder of a stand-in for the game."""
    if not importlib.util.find_spec("pysc2"):
        pytest.skip("pysc2 is not installed")
    monkeypatch.setenv("SC2PATH", str(tmp_path / "game"))
    return stand_in.install(tmp_path / "game")


@pytest.fixture
def double(game, monkeypatch):
    """A double of the package `smac`. It plays its battles itself, so the stand-in need not."""
    (game / "no-battle").touch()
    folder = str(Path(__file__).parent / "double")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", folder)


@pytest.fixture(params=["double", "real"])
def smac(request, game):
    """Each test runs on the double, and on the real package if that is installed."""
    if request.param == "double":
        request.getfixturevalue("double")
    needs("smac")
