import pytest

from mappo_tf import UserError
from tests.helpers import train

SPREAD = {"env": "mpe2.simple_spread_v4:parallel_env", "env_args": {"continuous_actions": True}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "cons", "comm": "commnet"}, "would hear no messages"),
        ({"algo": "qmix", "comm": "commnet", "q": {"action_input": True}}, "has none to send"),
        ({"comm": "commnet", "g2anet": {"hard": False}}, "use --comm g2anet"),
        ({"comm": "commnet", "commnet": {"rounds": 1}}, "at least 2"),
        ({"comm": "g2anet", "env": "hanabi", "map": "Very-Small"}, "these take turns"),
        ({"comm": "commnet", "env": "gold-miner", "env_args": {"agents": 1}}, "at least two agents"),
        ({"algo": "coma", **SPREAD}, "are continuous"),
        ({"algo": "cons", "env": "mpe2.simple_speaker_listener_v4:parallel_env"}, "equal spaces"),
        ({"algo": "iql", "advice": {"start": 0}}, "takes no advice"),
        ({"env": "lever", "env_args": {"identities": 3}}, "Raise identities"),
        ({"env": "gold-miner", "env_args": {"colums": 3}}, "columns"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
