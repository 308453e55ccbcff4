"""What each learner should end up with, on games small enough to solve by hand."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from mappo_tf.algorithms.registry import readers_of
from mappo_tf.core.schema import merge
from tests.learning.games import Cue, Differ, Game
from tests.learning.session import Session, session_of
from tests.off_policy.batches import everything, tensors
from tests.off_policy.games import Bandit, Bowl, Lock, PassingCue, Trap, TwoStep
from tests.own.examples import HERE

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

FLAT = {"network": {"cell": "none"}}
BRISK = {"replay": {"batch": 32}, "td": {"lr_final": 1}}
FREE_ACTOR = {"actor": {"lr": 0.01, "penalty": 0}}
RANDOM = {"epsilon": {"steps": 0}}


def trained(game, algo, updates, *changes):
    """Unless it is `BRISK`, the learning rate falls to nothing, so that values settle."""
    envs, rollout, length = 64, 10, np.max(game.length)
    rollouts = updates // 20
    settings = {
        "envs": envs,
        "rollout": rollout,
        "network": {"width": 32},
        "inputs": {"previous_action": False},
        "replay": {"capacity": 50_000, "batch": 64, "updates_per_episode": 20 * length / (envs * rollout)},
        "td": {"lr": 0.01, "lr_decay_steps": rollouts * envs * rollout, "lr_final": 0, "td_lambda": 0},
    }
    follow = {"td": {"target_interval": 1, "target_rate": 0.2}}
    session = Session(game, algo=algo, **merge(settings, follow, *changes))
    session.last = session.learn(rollouts)
    return session


def table(team, steps, state, n_actions):
    """The team's value of each joint action, or each agent's own, in one state."""
    row = tuple(np.argwhere(steps["valid"] & (steps["obs"][:, :, 0, state] == 1))[0])
    values, shape = team.q_values(steps), [*steps["alive"].shape, 1]
    joints = itertools.product(range(n_actions), repeat=2)
    cells = [team.value_of([tf.broadcast_to([[a], [b]], shape)], values, steps)[row] for a, b in joints]
    return np.reshape(cells, (n_actions, n_actions, -1))


@pytest.mark.parametrize(
    ("algo", "in_b", "first_step", "score"),
    [
        ("iql", [[0.5, 0.5], [4.5, 4.5]], [6.93, 4.455], 7),
        ("vdn", [[-1.5, 2.5], [2.5, 6.5]], [6.93, 6.435], 7),
        ("qmix", [[0, 1], [1, 8]], [6.93, 7.92], 8),
    ],
)
def test_the_two_step_game(algo, in_b, first_step, score):
    session = trained(TwoStep, algo, 700, FLAT, RANDOM)
    steps = tensors(everything(session))
    np.testing.assert_allclose(table(session.learner.online, steps, TwoStep.B, 2)[..., 0], in_b, atol=0.25)
    np.testing.assert_allclose(table(session.learner.online, steps, 0, 2)[..., 0].mean(axis=1), first_step, atol=0.25)
    assert session.score(4) == score


@pytest.mark.parametrize(("algo", "score"), [("vdn", 0), ("cw-qmix", 8), ("ow-qmix", 8)])
def test_the_one_step_game(algo, score):
    weighted = {} if algo == "vdn" else {"weighted": {"alpha": 0.1}}
    session = trained(Trap, algo, 700, FLAT, RANDOM, weighted)
    assert session.score(4) == score
    if weighted:
        values = table(session.learner.central, tensors(everything(session)), 0, 3)
        np.testing.assert_allclose(values[..., 0], Trap.payoff, atol=0.25)


@pytest.mark.parametrize(
    ("algo", "cell", "expected"),
    [*((algo, "gru", 1) for algo in ("iql", "vdn", *readers_of("mixer"))), ("qmix", "none", 0.25)],
)
def test_a_value_learners_memory(algo, cell, expected):
    session = trained(PassingCue, algo, 200, BRISK, {"network": {"cell": cell}, "td": {"lr": 5e-3}})
    assert session.score() == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize("algo", readers_of("actor.delay"))
def test_an_actor_critics_memory(algo):
    unsaturated = {"sac": {"alpha": 0.3}} if algo == "masac" else {"actor": {"penalty": 0.03}}
    network = {"network": {"cell": "gru", "layer_norm": False}}  # theirs for any environment but SMAC
    rates = {"actor": {"lr": 5e-3}, "replay": {"warmup": 128}}
    assert trained(Cue, algo, 300, BRISK, network, unsaturated, rates).score() == 1


@pytest.mark.parametrize("algo", readers_of("actor.delay"))
def test_each_actor_finds_its_own_side_of_a_lopsided_bowl(algo):
    """The critic must be fine enough to place the bottom, and the actor slow enough not to saturate before then."""
    session = trained(Bowl, algo, 600, FLAT, {"network": {"layers": 2, "width": 64}, "actor": {"lr": 1e-3}})
    first, memory = np.ones(1, bool), session.actor.initial_memory(1)
    action = session.actor.exploit(Bowl(1).reset(0), first, memory).action
    assert action.ravel() == pytest.approx([0.5, -0.3], abs=0.08)


def bandit_policy(**sac):
    session = trained(Bandit, "masac", 600, FLAT, FREE_ACTOR, {"sac": sac})
    steps = tensors(everything(session))
    return session.learner.policies(session.actor.network, steps)[0].probabilities()[0, 0, 0].numpy()


def test_masac_at_a_fixed_temperature_finds_the_softmax_of_its_payoffs():
    assert bandit_policy(alpha=0.5, alpha_lr=0) == pytest.approx([0.881, 0.119, 0], abs=0.005)


def test_masacs_temperature_brings_the_entropy_to_its_target():
    legal = bandit_policy(alpha=1, alpha_lr=0.03, discrete_entropy=0.5)[:2]
    assert -np.sum(legal * np.log(legal)) == pytest.approx(0.5 * np.log(2), abs=0.01)


@pytest.mark.parametrize(
    ("algo", "changes"),
    [("iql", {}), ("qmix", {"q": {"action_input": True}}), ("maddpg", {"actor": {"lr": 3e-3}}), ("masac", {})],
)
def test_actions_of_several_parts(algo, changes):
    assert trained(Lock, algo, 300, BRISK, FLAT, changes).score() == 1


@pytest.mark.parametrize(
    ("agent_id", "policies", "expected"), [(False, "shared", 0), (False, {"outer": [0, 2], "inner": [1]}, 1)]
)
def test_agents_can_differ_only_with_a_policy_of_their_own(agent_id, policies, expected):
    changes = {"policies": policies, "inputs": {"agent_id": agent_id}, "epsilon": {"steps": 4000}}
    assert trained(Differ, "qmix", 300, FLAT, changes).score() == expected


@pytest.mark.parametrize("algo", ["qmix", "matd3"])
def test_a_constant_reward_that_a_time_limit_cuts_is_valued_for_ever(algo):
    game = type("Constant", (Game,), {"ending": "truncated"})
    assert trained(game, algo, 200, FLAT, {"td": {"gamma": 0.5}}).last["mean_q"] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(("algo", "cell"), [("iql", "none"), ("qmix", "none"), ("maddpg", "gru")])
def test_a_reward_on_anothers_turn_is_passed_back(algo, cell):
    """For a team the second move is a step of its own, at which only memory or the previous action holds the bit."""
    td = {"lr": 0.01, "target_interval": 1, "target_rate": 0.2, "td_lambda": 0}
    settings = {"network": {"cell": cell}, "inputs": {"previous_action": algo == "qmix"}, "replay": {"batch": 32}}
    session = session_of(algo=algo, env=f"{HERE}:PassBack", td=td, **settings)
    session.learn(10)
    assert session.score(4) == 1
    steps = tensors(everything(session))
    if algo != "maddpg":  # the first mover tells its two moves apart, and is not right by luck
        team = session.learner.online
        values = [team.value_of([tf.fill([*steps["alive"].shape, 1], a)], team.q_values(steps), steps) for a in (0, 1)]
        assert values[1][0, 0, 0] - values[0][0, 0, 0] > 0.7
