import json

import pytest

from experiments import sweep
from mappo_tf import Trainer, UserError
from mappo_tf.core import schema
from tests.helpers import TINY, checkpoint


@pytest.fixture
def file(tmp_path):
    def file(steps=64, **axes):
        settings = {**TINY, "steps": steps, "network": {**TINY["network"], "cell": "none"}}
        path = tmp_path / "sweep.yaml"
        path.write_text(json.dumps({"out": str(tmp_path), "settings": settings, **axes}))
        return path

    return file


def test_finished_runs_are_skipped_unless_they_are_to_be_longer(file, tmp_path):
    settings = schema.merge(TINY, {"seed": 1, "network": {"cell": "none"}, "out": tmp_path / "3m-mappo-1"})
    Trainer(settings).run(quiet=True)
    axes = {"maps": ["3M", "8m"], "algos": ["MAPPO", "ippo+commnet"], "seeds": [1]}
    others = ["3m-ippo-commnet-1", "8m-mappo-1", "8m-ippo-commnet-1"]
    assert [job.run.name for job in sweep.plan(file(**axes))] == others
    assert [job.run.name for job in sweep.plan(file(128, **axes))] == ["3m-mappo-1", *others]
    with pytest.raises(UserError, match="Did you mean seeds"):
        sweep.plan(file(seed=[1]))
    with pytest.raises(UserError, match="List it under algos"):
        sweep.plan(file(settings={"algo": "qmix"}))


@pytest.mark.slow
def test_a_run_that_began_here_is_carried_on_in_a_cluster(file, tmp_path, cluster, capsys):
    assert sweep.main([str(file(seeds=[0]))]) == 0
    for _ in range(2):
        assert sweep.main([str(file(128, seeds=[0])), "--address", cluster.address]) == 0
    assert capsys.readouterr().out == "1 to train.\n3m-mappo-0: finished\n" * 2 + "0 to train.\n"
    assert checkpoint(tmp_path / "3m-mappo-0")["progress"]["env_steps"] == 128
