"""Real Ray: a cluster of two nodes on this machine."""

import json
import os
import signal
import subprocess

import numpy as np
import pytest
import ray

from mappo_tf import RunError, Trainer, UserError
from mappo_tf.config.cluster import RayConfig
from mappo_tf.core.state import unnest
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.registry import make_env
from mappo_tf.envs.vector.worker import WorkerProcess
from mappo_tf.inference.policy import restore_actor
from mappo_tf.runs.folder import RunFolder
from mappo_tf.runs.metrics import average
from mappo_tf.runtime.cluster.connection import connected
from mappo_tf.runtime.cluster.workers import EvaluationWorker, LearnerWorker, RolloutWorker
from mappo_tf.runtime.evaluator import play
from tests.cluster.conftest import NODE
from tests.helpers import arrays, checkpoint, python, rows, train
from tests.parts.users import EVERY_PART
from tests.processes import descendants, is_running, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
FLAT = {"network": {"cell": "none"}}


def at_steps(actions):
    return lambda event: actions.pop(event.step, lambda: None)()


def actors(*classes):
    """The process ids and nodes of the living ones."""
    names = [each.__name__ for each in classes]
    table = ray._private.state.actors(actor_state_name="ALIVE").values()
    found = sorted((each["Pid"], each["Address"]["NodeID"]) for each in table if each["ActorClassName"] in names)
    assert found
    return found


def numbers(run, table, columns):
    return [[float(row[name] or 0) for name in columns] for row in rows(run, table)]


def weights(run):
    return np.concatenate([x.ravel() for _, x in sorted(unnest("weights", checkpoint(run)).items())])


def test_two_workers_and_two_learners_across_nodes_match_one_process_though_a_learner_is_killed(
    cluster, tmp_path, add_callback
):
    settings = {"steps": 384, "policies": {"a": [0, 2], "b": [1]}, "eval": {"interval": 128}, "rollout": 32, **FLAT}
    local = train(tmp_path / "local", **settings)
    nodes = set()

    def kill_a_learner():
        nodes.update(node for _, node in actors(RolloutWorker, EvaluationWorker, LearnerWorker))
        os.kill(actors(LearnerWorker)[1][0], signal.SIGKILL)

    add_callback(on_update=at_steps({256: kill_a_learner}))
    options = {**cluster.options, "learners": True, "evaluators": 2}
    cluster.add_node(**NODE)
    with pytest.warns(UserWarning, match="Replacing learner"):
        spread = train(tmp_path / "spread", **settings, workers=2, learners=2, ray=options)
    assert len(nodes) > 1
    np.testing.assert_allclose(weights(spread), weights(local), 0, 1e-5)
    for table, columns in (("train", ["step", "episodes", "updates", "return"]), ("eval", ["step", "return"])):
        np.testing.assert_allclose(numbers(spread, table, columns), numbers(local, table, columns))
    assert rows(spread, "train")[-1]["restarts"] == "1"


@pytest.mark.parametrize("opponent", ["self", "pretrained:general"])
def test_workers_play_several_maps_and_trained_opponents_as_one_process_does(cluster, tmp_path, opponent):
    settings = {"map": "2m,1s1z", "eval": {"maps": "3m"}, "opponent": opponent, "network": {"unit_width": 4}}
    settings |= {"steps": 256, **({"self_play": {"pool": 2, "interval": 64}} if opponent == "self" else {})}
    local = train(tmp_path / "local", **settings)
    spread = train(tmp_path / "spread", **settings, workers=2, ray=cluster.options)
    assert arrays(checkpoint(spread), "weights") == arrays(checkpoint(local), "weights")
    assert rows(spread, "eval") == rows(local, "eval")


def test_an_asynchronous_run_keeps_its_lag_resumes_exactly_and_saves_the_weights_that_were_best(cluster, tmp_path):
    settings = {"algo": "cons", "advice": {"start": 0}, "eval": {"interval": 192}, "checkpoint": {"keep": 1}, **FLAT}
    settings |= {"workers": 1, "ray": {**cluster.options, "lag": 2}}
    straight = train(tmp_path / "straight", steps=768, **settings)
    resumed = train(tmp_path / "resumed", steps=448, **settings)
    Trainer.resume(resumed, steps=768).run(quiet=True)
    assert [row["policy_lag"] for row in rows(straight, "train")] == ["0", "1"] + ["2"] * 10
    assert arrays(checkpoint(resumed)) == arrays(checkpoint(straight))
    for table in ("train", "eval"):
        assert rows(resumed, table) == rows(straight, table)

    best = RunFolder(resumed).read("best")
    results = {int(row["step"]): row for row in rows(resumed, "eval")}
    assert list(results) == [0, 192, 384, 576, 768]
    again = play(make_env(best.config.environment, 3), restore_actor(best), 3, derive_seed(0, "evaluation", best.step))
    assert average(again)["return"] == max(float(row["return"]) for row in results.values())


def test_a_run_outlives_a_worker_and_a_node_and_gives_up_on_repeated_failure(
    cluster, tmp_path, monkeypatch, add_callback, fake_update
):
    """The environment is in a folder that only this process knows. Each process that hosts it has its own trigger."""
    code = tmp_path / "code"
    code.mkdir()
    (code / "sibling.py").write_text("from tests.own.examples import Faulty")
    (code / "doomed.py").write_text(
        "import os, sibling\n"
        "def make(trigger):\n"
        "    if os.path.exists(trigger + ' for good'): raise ConnectionError('it is down')\n"
        "    return sibling.Faulty(f'{trigger} {os.getpid()}', 'hang')\n"
    )
    monkeypatch.syspath_prepend(code)
    run = tmp_path / "run"
    settings = {"env": "doomed:make", "env_args": {"trigger": tmp_path / "trigger"}, "eval": {"interval": 0}, **FLAT}
    with pytest.raises(UserError, match="cannot place this run: with its evaluators it needs 5 CPUs, of which 4 are"):
        train(run, **settings, workers=4, ray={**cluster.options, "place_timeout": 1})

    def hang_a_worker():
        pid, _ = actors(RolloutWorker)[0]
        (tmp_path / f"trigger {pid}").touch()

    def kill_the_node():
        (node,) = cluster.worker_nodes
        assert node.node_id in {place for _, place in actors(RolloutWorker, EvaluationWorker)}
        cluster.remove_node(node, allow_graceful=False)

    def doom():
        (tmp_path / "trigger for good").touch()
        for pid, _ in actors(RolloutWorker, EvaluationWorker):
            os.kill(pid, signal.SIGKILL)

    add_callback(on_update=at_steps({128: hang_a_worker, 256: kill_the_node, 384: doom}))
    options = {**cluster.options, "timeout": 8, "place_timeout": 5, "restarts": 1}
    gave_up = r"Gave up on worker \d after replacement 1 in a row.*it is down.*\n.*saved at step 384"
    with (
        pytest.warns(UserWarning, match="Replacing worker") as warned,
        pytest.raises(RunError, match=gave_up),
    ):
        train(run, **settings, steps=640, workers=2, ray=options)
    for words in ("gave no answer in", "its process or its node died", "2 episodes that were under way are dropped"):
        assert any(words in str(each.message) for each in warned), words
    assert [row["step"] for row in rows(run, "train")] == [str(64 * k) for k in range(1, 7)]
    assert json.loads((run / "summary.json").read_text())["dropped_episodes"] >= 4
    assert checkpoint(run)["progress"]["env_steps"] == 384


def test_workers_act_with_the_keras_weights_that_the_learner_has_trained(cluster, tmp_path):
    settings = {**EVERY_PART, "steps": 192, "ppo": {"lr": 0.01}}
    local = train(tmp_path / "local", **settings)
    spread = train(tmp_path / "spread", **settings, workers=1, ray=cluster.options)
    assert [row["return"] for row in rows(spread, "train")] == [row["return"] for row in rows(local, "train")]
    assert weights(spread) == pytest.approx(weights(local), abs=1e-4)


def test_an_actor_that_ray_kills_leaves_no_worker_process_or_folder(cluster):
    """As a game does, the worker's child lives in the worker's process group."""

    class Host:
        def start(self):
            self.worker = WorkerProcess(quiet=True)
            self.worker.send("build", subprocess.Popen, ["sleep", "1000"])
            wait_until(lambda: descendants(self.worker._process.pid))
            return descendants(self.worker._process.pid), self.worker._log.parent

    with connected(RayConfig(cluster.address), 0):
        host = ray.remote(Host).remote()
        (child,), folder = ray.get(host.start.remote())
        assert is_running(child) and folder.exists()
        ray.kill(host)
        wait_until(lambda: not is_running(child) and not folder.exists())


JOIN = """
import sys
from mappo_tf.command import run_command
from mappo_tf.config.cluster import RayConfig
from mappo_tf.runtime.cluster.connection import connected

sys.exit(run_command(lambda: connected(RayConfig(sys.argv[1]), 0).__enter__()))
"""


@pytest.mark.parametrize("token", [{}, {"RAY_AUTH_TOKEN": "another"}], ids=["none", "another"])
def test_a_machine_without_the_clusters_token_is_told_how_to_get_it(token, cluster, tmp_path):
    variables = {name: x for name, x in os.environ.items() if not name.startswith("RAY_AUTH")}
    result = python("-c", JOIN, cluster.address, env=variables | token | {"HOME": str(tmp_path)}, timeout=60)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert "do not have the same token. Run `ray get-auth-token`" in result.stderr.splitlines()[-1]
