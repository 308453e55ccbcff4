import gc
import os
import shutil
from unittest import mock

import pytest

from mappo_tf import Trainer
from mappo_tf.core.quiet_import import load_tensorflow
from mappo_tf.reports.progress import draw_run
from mappo_tf.runtime import picture
from mappo_tf.runtime.callbacks import Callback
from tests.helpers import SHARED, train

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime would report to Microsoft
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # runs are compared bit for bit, and with the sizes for a CPU
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"  # in each of the tests' many processes, its idle threads would spin
gc.set_threshold(200_000)  # see one_collection_of_garbage
load_tensorflow()  # as the commands do, so that their runs equal those made here bit for bit


@pytest.fixture(autouse=True)
def one_collection_of_garbage():
    """Tracing makes a great many objects, which Python's collector would look through again and again.

    So it collects seldom during a test and once after it, and never looks again at what is left then.
    """
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_record_of_trust(tmp_path_factory):
    """What the tests train with must not become trusted by whoever runs them."""
    with mock.patch.dict(os.environ, XDG_DATA_HOME=str(tmp_path_factory.mktemp("data"))):
        yield


@pytest.fixture(scope="session", autouse=True)
def no_pictures():
    """Drawing a run's picture takes longer than the rest of a tiny run does. A test that needs it takes `pictures`."""
    with mock.patch.object(picture, "draw_run"):
        yield


@pytest.fixture
def pictures(monkeypatch):
    monkeypatch.setattr(picture, "draw_run", draw_run)


@pytest.fixture
def add_callback(monkeypatch):
    """`add_callback(on_update=f)` has every later run in the test call `f(event)`."""
    added = []
    built_in = Trainer._observers
    monkeypatch.setattr(Trainer, "_observers", lambda *arguments: [*built_in(*arguments), *added])

    def add_callback(**methods):
        callback = Callback()
        for name, method in methods.items():
            assert hasattr(callback, name)
            setattr(callback, name, method)
        added.append(callback)

    return add_callback


@pytest.fixture
def fake_update(monkeypatch):
    """PPO's update, which takes seconds to trace, only counts. `fake_update(f)` also has it call `f(learner, step)`."""
    from mappo_tf.algorithms.ppo.learner import PPOLearner

    def fake_update(action):
        def update(learner, batch, clock):
            metrics = action(learner, clock.steps)
            learner.updates += 1
            return metrics or {}

        monkeypatch.setattr(PPOLearner, "update", update)

    fake_update(lambda learner, step: None)
    return fake_update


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
