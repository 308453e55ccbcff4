import numpy as np
import pytest

from mappo_tf import UserError, load_config
from mappo_tf.envs.hanabi import VARIANTS, Hanabi, HanabiOptions
from mappo_tf.envs.registry import make_env
from tests.own.contract import play


@pytest.mark.parametrize(("variant", "actions"), [("Full", 20), ("Small", 11), ("Very-Small", 10)])
def test_two_players_have_the_published_number_of_actions(variant, actions):
    assert Hanabi(variant, HanabiOptions()).spec.mask_size == actions


@pytest.mark.parametrize("players", [2, 3, 4, 5])
@pytest.mark.parametrize("variant", VARIANTS)
def test_players_move_in_turn_and_know_whose_it_is(variant, players):
    env = make_env(load_config(env="hanabi", map=variant.lower(), hanabi={"players": players}).environment, 1)
    mover = 0
    for step in play(env, env.reset(0), 40):
        mover = 0 if step.done[0] else (mover + 1) % players
        seen = step.observation.take(0)
        assert seen.acting.tolist() == seen.obs[mover, -players:].tolist() == np.eye(players)[mover].tolist()
        assert not np.delete(seen.obs, mover, axis=0).any()


def own_cards(game, seen):
    """Each card's colour × 5 + rank, as the critic is shown them."""
    mover, hand = seen.acting.argmax(), game.spec.state_size - game.spec.obs_size
    return seen.agent_state[mover, -hand:].reshape(2, -1).argmax(axis=1)


@pytest.mark.parametrize("players", [2, 4])
def test_the_critic_knows_which_card_is_playable_and_the_last_life_takes_the_score(players):
    """With two cards, actions 2 and 3 play them. A player who cheats plays a card that fits, or else any."""
    game, lost = Hanabi("Very-Small", HanabiOptions(players)), 0
    for seed in range(30):
        seen, score, over = game.reset(seed), 0, False
        while not over:
            fits = np.flatnonzero(own_cards(game, seen) == score)
            seen, reward, over, *_ = game.step(np.full(players, 2 + (fits[0] if len(fits) else 0)))
            assert reward.tolist() == [1 if len(fits) else -score] * players
            lost += reward[0] < 0
            score += reward[0]
    assert lost > 3


def test_the_critic_may_see_all_observations_instead():
    own, everything = (Hanabi("Small", HanabiOptions(3, critic)) for critic in ("own_hand", "all"))
    seen, width = everything.reset(0), own.spec.obs_size
    assert everything.spec.state_size == 3 * (width - 3) + 3
    assert np.array_equal(seen.agent_state[0, :width], seen.obs[0])
    assert np.array_equal(seen.agent_state[0, width + 20 : width + 40], own.reset(0).agent_state[0, width:])


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"env": "hanabi", "map": "Smal"}, "Did you mean Small?"),
        ({"env": "hanabi", "hanabi": {"players": 6}}, "at most 5"),
        ({"hanabi": {"players": 3}}, "hanabi.players does not apply to --env battle"),
    ],
)
def test_mistakes(settings, advice):
    with pytest.raises(UserError, match=advice):
        load_config(**settings)
