import os
import shutil
from unittest import mock

import pytest

from mappo_tf.reports import draw_run
from mappo_tf.runtime import loop
from mappo_tf.runtime.process_setup import load_tensorflow
from tests.helpers import SHARED, train

load_tensorflow()  # as the commands do, so that their runs equal those made here bit for bit


@pytest.fixture(scope="session", autouse=True)
def own_record_of_trust(tmp_path_factory):
    """What the tests train with must not become trusted by whoever runs them."""
    with mock.patch.dict(os.environ, XDG_DATA_HOME=str(tmp_path_factory.mktemp("data"))):
        yield


@pytest.fixture(scope="session", autouse=True)
def no_pictures():
    """Drawing a run's picture takes longer than the rest of a tiny run does. A test that needs it takes `pictures`."""
    with mock.patch.object(loop, "draw_run"):
        yield


@pytest.fixture
def pictures(monkeypatch):
    monkeypatch.setattr(loop, "draw_run", draw_run)


@pytest.fixture(scope="session")
def shared():
    """Recordings and reference cases, which are kept outside the project."""
    if not (SHARED / "smac-reference").is_dir():
        pytest.skip(f"no reference data in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A tiny finished run on 3m. Tests that change it take `run`, a copy."""
    return train(tmp_path_factory.mktemp("finished") / "run", steps=640)


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "moved run")
