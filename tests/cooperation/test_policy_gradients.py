import numpy as np
import pytest
import tensorflow as tf

from mappo_tf.algorithms.common.losses import policy_gradient
from mappo_tf.core.schema import merge
from mappo_tf.networks.distributions import Categorical
from tests.cooperation.games import CRITIC_FIRST, Bystanding, Payoff
from tests.learning.games import Cue, Timer
from tests.learning.session import Session, session_of
from tests.off_policy.batches import padded, shake, tensors

SEED = tf.constant([1, 2])
FLAT = {"network": {"cell": "none"}}
UNIFORM = {"epsilon": {"start": 1, "steps": 0}}


def batch_of(session):
    """The first batch, without learning from it."""
    while True:
        session.play()
        for batch in session.buffer.batches():
            return tensors(batch)


def advantages(session, steps):
    learner = session.learner
    return np.concatenate([x.advantage for x in learner.advantages(steps, learner.policies(steps), SEED)], axis=2)


def test_epsilon_softmax_spreads_epsilon_over_the_legal_actions_alone():
    policy = Categorical(tf.math.log([[3.0, 50.0, 1.0]]), tf.constant([[True, False, True]]), [3], tf.constant(0.2))
    np.testing.assert_allclose(policy.probabilities(), [[0.8 * 0.75 + 0.1, 0, 0.8 * 0.25 + 0.1]], atol=1e-6)


def test_the_gradient_is_the_advantage_times_that_of_the_log_probability():
    log_prob, advantage = tf.Variable([-1.0, -2.0]), tf.Variable([3.0, -4.0])
    with tf.GradientTape() as tape:
        loss = policy_gradient(log_prob, log_prob - [-1.0, -2.0 + np.log(2)], advantage)
    by_log_prob, by_advantage = tape.gradient(loss, [log_prob, advantage])
    assert by_log_prob.numpy() == pytest.approx([-3, 2])  # the second has become half as likely since it was taken
    assert by_advantage is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "game", "expected"),
    [
        ("reinforce", Payoff, {(1, 1): [8, 8], (0, 1): [1, 1]}),
        ("central-v", Payoff, {(1, 1): [5.5, 5.5], (0, 0): [-2.5, -2.5]}),
        ("coma", Payoff, {(1, 1): [3.5, 3.5], (0, 1): [-3.5, 0.5]}),
        ("central-v", Bystanding, {(1, 0): [2, 2], (0, 1): [-2, -2]}),
        ("coma", Bystanding, {(0, 0): [-2, 0], (0, 1): [-2, 0], (1, 0): [2, 0], (1, 1): [2, 0]}),
    ],
)
def test_advantages_under_uniform_policies_and_fitted_critics(algo, game, expected):
    fitting = {"td": {"lr": 0.02, "lr_decay_steps": 150 * 256, "lr_final": 0}}
    critic = {} if algo == "reinforce" else {"critic_width": 16}
    session = Session(
        game, algo=algo, envs=256, rollout=1, pg={"episodes": 256, **critic}, **FLAT, **UNIFORM, **fitting
    )
    session.learn(150 if critic else 1)
    steps = batch_of(session)
    found = advantages(session, steps)
    for joint, advantage in expected.items():
        rows = found[steps["valid"].numpy() & (steps["action"].numpy() == joint).all(axis=2)]
        assert len(rows)
        np.testing.assert_allclose(rows, np.broadcast_to(advantage, rows.shape), atol=0.1)


def test_comas_critic_is_blind_to_the_agents_own_action_and_to_no_other():
    session = session_of(algo="coma", **FLAT)
    (critic,), steps = session.learner.critics, batch_of(session)
    joint = session.learner.joint_action(steps, session.learner.policies(steps), SEED).numpy()
    changed = joint.copy()
    changed[2, :, 1] = np.roll(joint[2, :, 1], 1, axis=-1)
    moved = np.abs(
        critic({**steps, "joint_action": tf.constant(joint)}) - critic({**steps, "joint_action": tf.constant(changed)})
    )
    assert (moved.max(axis=(1, 3)) > 0)[1:5].tolist() == [[False] * 3, [True, False, True], [True] * 3, [False] * 3]


@pytest.mark.parametrize(
    ("algo", "ending", "td_lambda", "expected"),
    [
        ("reinforce", "terminated", None, [1.75, 1.5, 1]),
        ("reinforce", "truncated", None, [1.75, 1.5, 1]),
        ("central-v", "terminated", 0, [3, 3, 1]),
        ("central-v", "truncated", 0, [3, 3, 3]),
        ("coma", "terminated", 0.8, [1 + 0.5 * (0.8 + 0.8 * 1.8), 1 + 0.5 * (0.8 + 0.8 * 1), 1]),
        ("coma", "truncated", 0.8, [1 + 0.5 * (0.8 + 0.8 * 2.6), 1 + 0.5 * (0.8 + 0.8 * 3), 3]),
    ],
)
def test_targets_with_rewards_of_1_a_discount_of_a_half_and_target_values_of_4(algo, ending, td_lambda, expected):
    td = {"gamma": 0.5} | ({} if td_lambda is None else {"td_lambda": td_lambda})
    session = Session(type("Cut", (Timer,), {"ending": ending}), algo=algo, pg={"episodes": 1}, td=td, **FLAT)
    for online, target in session.learner._target_pairs:
        online.assign(tf.zeros_like(online))
        target.assign(tf.zeros_like(target) + 4 * (target is session.learner._target_pairs[-1][1]))
    steps = batch_of(session)
    (estimate,) = session.learner.advantages(steps, session.learner.policies(steps), SEED)
    if algo != "coma":
        np.testing.assert_allclose(estimate.advantage[:3, 0, 0], expected)
    if algo != "reinforce":
        assert float(estimate.critic_loss) == pytest.approx(np.mean(np.square(expected)))


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "coma", "policies": {"outer": [0, 2], "inner": [1]}, "comm": "commnet"},
        {"algo": "reinforce", "comm": "g2anet"},
    ],
    ids=["coma", "reinforce"],
)
def test_the_update_sees_the_policy_and_the_epsilon_that_acted(settings):
    session = session_of(epsilon={"start": 0.9, "steps": 200}, **settings)
    shake(session.weights.under().values())
    steps = batch_of(session)
    valid = steps["valid"].numpy()
    assert np.ptp(steps["epsilon"][valid]) > 0.1
    for group, policy in zip(session.learner.actor.groups, session.learner.policies(steps), strict=True):
        replayed = policy.log_prob(group.select_action(steps["action"]))
        np.testing.assert_allclose(replayed[valid], group.select(steps["log_prob"])[valid], atol=1e-3)


def test_padding_changes_no_loss():
    session = session_of(algo="coma", **FLAT)
    steps = batch_of(session)
    wider = tensors(padded({name: x.numpy() for name, x in steps.items()}, rows=3, lanes=2))
    ours, theirs = (session.learner.losses(batch, SEED)[:2] for batch in (steps, wider))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_each_episode_is_learned_from_once_and_one_that_crashed_never():
    session = Session(Timer, algo="reinforce", envs=2, rollout=4, pg={"episodes": 3}, **FLAT)
    counts = []
    for _ in range(4):  # after 4, 8, 12 and 16 steps, 2, 4, 8 and 10 episodes have ended
        session.play()
        counts.append([int(batch["valid"].sum()) for batch in session.buffer.batches()])
    assert counts == [[], [9], [9], [9]]
    crashing = Session(type("Crashing", (Timer,), {"ending": "aborted"}), algo="reinforce", pg={"episodes": 1}, **FLAT)
    crashing.play()
    assert not list(crashing.buffer.batches())


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["coma", "central-v", "reinforce"])
def test_the_memory_task_is_learned(algo):
    settings = {"envs": 64, "rollout": 5, "pg": {"episodes": 64}, "network": {"width": 32}}
    rates = CRITIC_FIRST if algo == "coma" else {"actor": {"lr": 0.01}, "td": {"lr": 0.01}}
    session = Session(Cue, algo=algo, **merge(settings, rates))
    session.learn(150)
    assert session.score() > 0.95
