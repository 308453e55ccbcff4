"""MADDPG, MATD3 and MASAC, a piece at a time."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from mappo_tf.algorithms.actor_critic.settings import SACConfig
from mappo_tf.algorithms.actor_critic.soft import target_entropy
from mappo_tf.algorithms.episodic import episodes
from mappo_tf.core.streams import Streams, stream_states
from mappo_tf.networks.agent import AgentGroup
from mappo_tf.networks.distributions import Categorical, Deterministic, SquashedGaussian
from tests.learning.games import Timer
from tests.learning.session import Session
from tests.off_policy.batches import everything, padded, shake, tensors
from tests.off_policy.games import Bowl, Lock, Ragged


def noise(width):
    return Streams(stream_states(0, "test", range(20_000))).uniform(width)


def prepared(game, **settings):
    session = Session(game, **{"rollout": 6} | settings)
    shake(session.weights.under().values())
    session.play()
    steps, learner = tensors(everything(session)), session.learner
    samples = [episodes.taken(group, steps) for group in learner.online.actor.groups]
    return session, steps, learner.joint_action(samples, steps["acting"])


def level(steps, value=0.5):
    return tf.fill(steps["action_mask"].shape, value)


@pytest.mark.parametrize(("cell", "frames"), [("gru", 1), ("lstm", 2)])
def test_scoring_another_action_leaves_no_trace_in_the_next_steps_value(cell, frames):
    session, steps, taken = prepared(Timer, algo="matd3", network={"cell": cell}, inputs={"frames": frames})
    critic = session.learner.online.critics[0]
    values, memories = critic.unroll(steps, taken)
    other = tf.concat([taken[:1], 1 - taken[1:2], taken[2:]], 0)
    changed = np.abs(critic.step(steps["state"], other, memories) - values).max(axis=(1, 2, 3)) > 1e-5
    assert np.flatnonzero(changed).tolist() == [1]
    assert np.abs(critic.unroll(steps, other)[0] - values)[2].max() > 1e-3  # had it been taken, it would have


def test_an_agent_tries_its_action_in_its_own_slot_beside_those_that_were_taken():
    three = type("Three", (Ragged,), {"n_agents": 3})
    session, steps, taken = prepared(three, algo="maddpg", policies={"outer": [0, 2], "inner": [1]})
    critic = session.learner.online.critics[0]
    _, memories = critic.unroll(steps, taken)
    found = critic.value_of_deviation(
        steps["state"], taken, memories, tf.constant([[1, 0, 1]]), tf.constant([[5.0, 7.0]])
    )
    expected = critic.step(steps["state"], tf.tensor_scatter_nd_update(taken, [[1, 0, 2]], [[5, 7]]), memories)
    np.testing.assert_allclose(found[0], expected[1, 0, 1], atol=1e-5)


def fixed_targets(algo, outputs, **settings):
    session, steps, taken = prepared(Timer, algo=algo, envs=1, rollout=3, **settings)
    biases = iter(outputs)
    for name, variable in session.learner._variables.items():
        if name.startswith("target/shared/critic") and "/head/" in name:
            variable.assign(next(biases) if name.endswith("bias") else tf.zeros_like(variable))
    uniform = Categorical(level(steps), steps["action_mask"], [2])
    return session.learner.targets(steps, taken, [uniform], level(steps))[0][:3, 0, 0].numpy()


@pytest.mark.parametrize("outputs", [[1, 3], [3, 1]])
def test_matd3_bootstraps_from_the_lower_of_its_two_targets(outputs):
    assert fixed_targets("matd3", [outputs], td={"gamma": 0.5, "td_lambda": 0}) == pytest.approx([1.5, 1.5, 1])


def test_masac_adds_the_entropy_of_every_later_step():
    bonus, settings = 2 * np.log(2), {"algo": "masac", "outputs": [[3], [1]], "sac": {"alpha": 2}}
    one_step = fixed_targets(**settings, td={"gamma": 0.5, "td_lambda": 0})
    assert one_step == pytest.approx([1 + 0.5 * (1 + bonus)] * 2 + [1])
    whole = fixed_targets(**settings, td={"gamma": 0.5, "td_lambda": 1})
    assert whole == pytest.approx([1.75 + 0.75 * bonus, 1.5 + 0.5 * bonus, 1])


def test_matd3_updates_its_actor_and_its_targets_every_second_time():
    session, _, _ = prepared(Bowl, algo="matd3", network={"cell": "none"})
    targets = set()
    for _ in range(10):
        session.learner.update(everything(session), session.clock)
        targets.add((state := session.learner.get_state())["target/shared/critic/0/head/bias"].tobytes())
    assert (state["adam/shared/critic/steps"], state["adam/shared/actor/steps"], len(targets)) == (10, 5, 5)


@pytest.mark.slow
def test_the_actors_loss_never_moves_the_critic():
    ends = []
    for delay in (1, 2):
        session, _, _ = prepared(Bowl, algo="maddpg", network={"cell": "none"}, actor={"delay": delay})
        session.learner.update(everything(session), session.clock)
        ends.append(session.weights.get_state())
    for name in ends[0]:
        assert np.allclose(ends[0][name], ends[1][name], atol=1e-6) == ("critic" in name), name


@pytest.mark.parametrize("algo", ["maddpg", "masac"])
def test_more_padding_leaves_the_losses_unchanged(algo):
    session, _, _ = prepared(Ragged, algo=algo)
    batches = [tensors(padded(everything(session), *more)) for more in ((0, 0), (3, 2))]
    plain, more = (session.learner.losses(each, level(each), level(each), True)[0] for each in batches)
    assert {name: float(x) for name, x in more.items()} == pytest.approx({name: float(x) for name, x in plain.items()})


def test_the_exact_sum_has_the_value_and_the_gradient_of_the_expectation():
    alone = type("Alone", (Lock,), {"n_agents": 1})
    session, steps, taken = prepared(alone, algo="masac", envs=1, rollout=1, sac={"alpha": 1e-9})
    critic, bias = session.learner.online.critics[0], session.weights.variables["shared/actor/head/bias"]
    _, memories = critic.unroll(steps, taken)
    many = {name: tf.repeat(x, 4000, axis=1) for name, x in steps.items()}
    uniform = tf.random.stateless_uniform(many["action_mask"].shape, [0, 0], 1e-6, 1 - 1e-6)
    with tf.GradientTape(persistent=True) as tape:
        policy, expected = session.learner.policies(session.learner.online.actor, steps)[0], 0
        for action in itertools.product(range(2), range(3)):
            sample = tf.broadcast_to(action, [2, 1, 1, 2])
            values = critic.step(steps["state"], session.learner.joint_action([sample], steps["acting"]), memories)
            expected -= tf.exp(policy.log_prob(sample))[0, 0, 0] * tf.reduce_min(values[0, 0, 0])
        loss = session.learner.losses(many, uniform, uniform, True)[0]["actor_loss"]
    slope = tape.gradient(expected, bias).numpy()
    assert float(loss) == pytest.approx(float(expected), abs=0.01)
    np.testing.assert_allclose(tape.gradient(loss, bias), slope, atol=0.05 * np.abs(slope).max())


def test_gumbel_softmax_gives_legal_one_hots_with_a_gradient():
    logits, legal = tf.math.log([[1.0, 3.0, 100.0, 1.0, 1.0]]), tf.constant([[True, True, False, True, True]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        policy = Categorical(logits, legal, [2, 3])
        features = policy.rsample(noise(5))
        score = tf.reduce_mean(features[:, 1] + features[:, 2])
    assert np.unique(features).tolist() == [0, 1]
    assert np.mean(features, axis=0) == pytest.approx([0.25, 0.75, 0, 0.5, 0.5], abs=0.01)
    assert np.sign(tape.gradient(score, logits)).tolist() == [[-1, 1, 0, 0, 0]]
    group = AgentGroup("shared", [0, 1], Lock(1).spec)
    assert target_entropy(group, {"action_mask": legal}, SACConfig()).numpy() == pytest.approx([0.5 * np.log(2)])


def test_continuous_noise_is_clipped_and_keeps_to_the_box():
    policy = Deterministic(tf.constant([[0.0, 9.0]]))
    explored, smoothed = policy.sample(noise(2), std=0.1).numpy(), policy.sample(noise(2), std=1, clip=0.5).numpy()
    assert (explored[:, 0].std(), explored.max()) == pytest.approx((0.1, 1), abs=0.003)
    assert [*smoothed.min(axis=0), *smoothed.max(axis=0)] == pytest.approx([-0.5, 0.5, 0.5, 1])


def test_the_squashed_gaussians_density_is_that_of_its_samples():
    policy = SquashedGaussian(tf.constant([[0.4, np.log(0.7)]], tf.float32))
    samples, density = policy.sample(noise(1)).numpy()[:, 0], np.exp(-policy.neg_log_prob(noise(1)).numpy())
    for centre in (-0.5, 0, 0.8):
        near = np.abs(samples - centre) < 0.05
        assert density[near].mean() == pytest.approx(near.mean() / 0.1, rel=0.1)


@pytest.mark.parametrize("envs", [1, 50])
def test_actions_are_random_for_the_warm_ups_episodes_and_no_longer(envs):
    session = Session(Bowl, algo="maddpg", envs=envs, rollout=50 // envs, replay={"warmup": 100}, noise={"explore": 0})
    actions = np.reshape([session.play().action for _ in range(4)], (200, 2))
    assert actions[:100].std() == pytest.approx(3**-0.5, abs=0.05)
    assert np.abs(actions[:100]).max(axis=1).min() > 0.02 > np.abs(actions[100:]).max()
