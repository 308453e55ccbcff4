"""A change that is refused on resuming must not print a secret."""

import pytest

from mappo_tf import UserError, load_config
from mappo_tf.config.resuming import resume_config
from mappo_tf.runs.config_files import as_layer


@pytest.mark.parametrize(
    ("stored", "given"),
    [
        ({"token": "hunter2"}, {"token": "other"}),
        ({"token": "hunter2"}, {"token": None}),
        ({"server": {"port": 1, "token": "hunter2"}}, {"server": {"port": 2}}),
        ({"servers": []}, {"servers": [{"token": "hunter2"}]}),
    ],
    ids=["replaced", "removed", "nested in the stored value", "nested in the new value"],
)
def test_a_refused_change_shows_no_secret(stored, given):
    config = load_config(env="tests.own.examples:Crew", env_args=stored)
    with pytest.raises(UserError, match="cannot change") as refusal:
        resume_config(config, {}, as_layer({"env_args": given}))
    assert "hunter2" not in str(refusal.value)
