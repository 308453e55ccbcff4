import itertools

import numpy as np
import pytest
import tensorflow as tf

import mappo_tf
from mappo_tf.core.schema import merge
from mappo_tf.envs.registry import make_env
from mappo_tf.inference.policy import restore_actor
from mappo_tf.networks.communication import CommNet, G2ANet
from mappo_tf.networks.parameters import Parameters
from mappo_tf.networks.settings import CommNetConfig, G2ANetConfig
from mappo_tf.runs.folder import RunFolder
from tests.cooperation.games import CRITIC_FIRST, PrivateBit
from tests.helpers import tiny
from tests.learning.session import Session, session_of
from tests.off_policy.batches import shake

COMMS = ("commnet", "g2anet")
RANDOM = np.random.default_rng(0)
H, UNIFORM = RANDOM.standard_normal((2, 4, 6), np.float32), RANDOM.uniform(0.1, 0.9, (2, 4, 4)).astype(np.float32)
SPEAKS = np.array([[True] * 4, [True, False, True, True]])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def made(kind, config):
    parameters = Parameters(0)
    channel = kind(parameters, "channel", 6, config)
    shake(parameters.variables.values())
    return channel, {name.partition("/")[2]: x for name, x in parameters.get_state().items()}


def gru(w, name, x, h):
    x, r = (
        np.split(x + w[f"{name}/input/bias"], 3),
        np.split(h @ w[f"{name}/recurrent/kernel"] + w[f"{name}/recurrent/bias"], 3),
    )
    update = sigmoid(x[1] + r[1])
    return (1 - update) * np.tanh(x[2] + sigmoid(x[0] + r[0]) * r[2]) + update * h


def others(b, i):
    return [j for j in range(4) if j != i and SPEAKS[b, j]]


def test_commnet_follows_its_equations():
    channel, w = made(CommNet, CommNetConfig(rounds=3))
    z = H
    for round_ in range(3):
        heard = [[z[b, others(b, i)].mean(axis=0) * (round_ > 0) for i in range(4)] for b in range(2)]
        z = np.array(
            [[gru(w, "gru", heard[b][i] @ w["gru/input/kernel"], z[b, i]) for i in range(4)] for b in range(2)]
        )
    np.testing.assert_allclose(channel(tf.constant(H), tf.constant(SPEAKS), None), z, atol=1e-5)


@pytest.mark.parametrize("gate", ["off", "sampled", "greedy"])
def test_g2anet_follows_its_equations(gate):
    channel, w = made(G2ANet, G2ANetConfig(hard=gate != "off", temperature=0.5, width=3))
    found, gates = channel(tf.constant(H), tf.constant(SPEAKS), UNIFORM if gate == "sampled" else None), []

    def read(way, listener, speakers):
        states = [np.zeros(6)]
        for speaker in speakers:
            x = listener @ w[f"gate/{way}/input/kernel"] + speaker @ w[f"gate/{way}/speaker/kernel"]
            states.append(gru(w, f"gate/{way}", x, states[-1]))
        return np.array(states[1:])

    for b, i in itertools.product(range(2), range(4)):
        h, theirs, g = H[b, i], H[b, others(b, i)], 1
        if gate != "off":
            both = np.hstack([read("forward", h, theirs), read("backward", h, theirs[::-1])[::-1]])
            logits, u = (both @ w["gate/head/kernel"] + w["gate/head/bias"])[:, 0], UNIFORM[b, i, others(b, i)]
            g = sigmoid((logits + np.log(u / (1 - u))) / 0.5) if gate == "sampled" else logits > 0
            gates += list(g)
        weights = np.exp(theirs @ w["key/kernel"] @ (h @ w["query/kernel"]) / np.sqrt(3))
        values = np.maximum(theirs @ w["value/kernel"] + w["value/bias"], 0)
        np.testing.assert_allclose(found[b, i], [*h, *(g * weights / weights.sum() @ values)], atol=1e-5)
    assert gate == "off" or 0 < np.mean(gates) < 1


@pytest.mark.parametrize("comm", ["none", *COMMS])
def test_gradients_cross_to_living_teammates_of_any_policy_and_to_no_other_battle(comm):
    session = session_of(comm=comm, policies={"outer": [0, 2], "inner": [1]}, envs=2)
    shake(session.weights.under().values())
    batch = session.batch(session.collect())
    steps = batch.inputs
    steps["alive"][:] = [True, True, False]
    if comm == "g2anet":
        steps["gate_noise"][:] = 1 - 1e-6
    steps = tf.nest.map_structure(tf.constant, steps)
    with tf.GradientTape() as tape:
        tape.watch(steps["obs"])
        logits = session.actor.network.unroll(steps, batch.initial_memory)[0][0, 0, 0]
    reached = tape.gradient(logits, steps["obs"]).numpy().any(axis=(0, 3))
    assert reached[0].tolist() == [True, comm != "none", False]
    assert not reached[1:].any()


@pytest.mark.parametrize("comm", COMMS)
def test_the_last_one_alive_hears_nothing(comm):
    channel, _ = made(*{"commnet": (CommNet, CommNetConfig()), "g2anet": (G2ANet, G2ANetConfig())}[comm])
    alone = tf.constant([[True, False, False, False]] * 2)
    heard = channel(tf.constant(np.stack([H[0], [H[0, 0], *H[1, 1:]]])), alone, None).numpy()
    assert np.isfinite(heard).all()
    np.testing.assert_allclose(heard[0, 0], heard[1, 0], atol=1e-6)


@pytest.mark.parametrize("comm", COMMS)
def test_ppo_replays_the_gates_that_acted(comm):
    session = session_of(comm=comm, rollout=40, ppo={"chunk_length": 5})
    shake(session.weights.under().values())
    batch = session.batch(session.collect())
    assert not batch.inputs["alive"].all()
    ((_, ratio, _),) = session.replay(batch)
    np.testing.assert_allclose(np.log(ratio), 0, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "comm"), [("mappo", "commnet"), ("central-v", "g2anet")])
def test_a_loaded_policy_silences_the_dead_as_evaluation_does(algo, comm, tmp_path):
    config = tiny(algo=algo, comm=comm, out=tmp_path, steps=256, network={"head_gain": 1})
    mappo_tf.Trainer(config).run(quiet=True)
    policy, actor = mappo_tf.load_policy(tmp_path, "last"), restore_actor(RunFolder(tmp_path).read("last"))
    told, exploit = [], policy._actor.exploit
    policy._actor.exploit = lambda seen, *rest: told.append(seen.alive) or exploit(seen, *rest)
    env, random = make_env(config.environment, 1), np.random.default_rng(0)
    seen, first, memory = env.reset(0), np.ones(1, bool), actor.initial_memory(1)
    for _ in range(120):
        action, memory, _ = actor.exploit(seen, first, memory)
        assert policy.act(seen.obs[0], seen.action_mask[0]).tolist() == action[0].tolist()
        assert np.array_equal(told[-1], seen.alive)
        step = env.step((random.random(seen.action_mask.shape) + seen.action_mask).argmax(axis=-1))
        seen, first = step.observation, step.done
        if first[0]:
            policy.reset()
    assert not np.all(told)


def talkers(game, algo, comm, steps, **more):
    rates = {"ppo": {"lr": 0.01}} if algo == "mappo" else {"actor": {"lr": 0.01}, "pg": {"episodes": 256}}
    settings = {"envs": 256, "rollout": 1, "network": {"cell": "none", "width": 32}, "inputs": {"agent_id": False}}
    settings = merge(settings, {"algo": algo, "comm": comm}, rates, more)
    session = Session(game, **settings) if game else session_of(**settings)
    session.learn(steps // 256)
    return session.score(2000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "comm"),
    [*itertools.product(["mappo", "central-v"], ["none", *COMMS]), ("reinforce", "commnet"), ("coma", "g2anet")],
)
def test_only_those_who_talk_can_name_each_others_private_bit(algo, comm):
    score = talkers(PrivateBit, algo, comm, steps=30_000, **(CRITIC_FIRST if algo == "coma" else {}))
    assert score == pytest.approx(0.5, abs=0.05) if comm == "none" else score > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("comm", ["none", "commnet"])
def test_only_those_who_talk_pass_the_small_lever_games_silent_ceiling(comm):
    score = talkers(None, "mappo", comm, steps=60_000, env="lever", env_args={"levers": 3, "identities": 6})
    assert 0.75 < score < 0.82 if comm == "none" else score > 0.9
