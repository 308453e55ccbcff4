import numpy as np
import pytest

from mappo_tf.algorithms.advice import rules
from mappo_tf.algorithms.advice.actor import LEFT, RECENT
from mappo_tf.algorithms.advice.settings import AdviceConfig, ConsConfig
from mappo_tf.algorithms.advice.state import AdviceState
from mappo_tf.core.schema import merge
from tests.cooperation.games import Needle
from tests.helpers import arrays, checkpoint, rows, scalars, train
from tests.learning.games import Game
from tests.learning.session import Session, session_of
from tests.off_policy.batches import shake

EAGER = {"advice": {"start": 0, "ask_scale": 0}}
MINE = {
    "env": "gold-miner",
    "env_args": {"rows": 2, "columns": 3, "steps": 5},
    "network": {"cell": "none", "head_gain": 1},
}


def request(probabilities, visits):
    """From agent 0."""
    with np.errstate(divide="ignore"):
        q = np.log([probabilities])
    return rules.Request(q, np.array([visits]), np.array([0]), np.arange(len(visits))[None] > 0)


def test_the_probabilities_to_ask_and_to_give_and_the_weight_of_warnings():
    assert rules.ask_probability(np.array([1, 4, 100]), 0.5) == pytest.approx([0.667, 0.444, 0.01734], 2e-3)
    assert rules.give_probability(4, 0.5, 1.5) == pytest.approx(0.6)
    assert [rules.negative_weight(x - 5000, ConsConfig()) for x in (5000, 10_000, 20_000)] == [1, 0.5, 0.25]


def test_adhoctd_counts_the_votes_of_those_who_are_sure_and_splits_a_tie():
    q = np.array([[[9, 0, 0, -np.inf], [0, 0.5, 0, -np.inf], [0, 0, 0.5, -np.inf], [0, 0, 0.5, -np.inf]]])
    asked = request([[1]] * 4, [4, 4, 4, 4])._replace(q=q)
    for draws, probabilities in (([0, 0.59, 0.59, 0.59], [0, 0, 1, 0]), ([0, 0.59, 0.59, 0.61], [0, 0.5, 0.5, 0])):
        advice = rules.adhoctd(asked, 1.5, np.array([draws]))
        assert advice.probabilities.tolist() == [probabilities]
        assert advice.counted.tolist() == [[False, True, True, draws[3] < 0.6]]


@pytest.mark.parametrize("illegal", [[], [0]], ids=["all legal", "one illegal"])
def test_cons_on_the_worked_example(illegal):
    asked = request([[0.3, 0.3, 0.4, *illegal], [0.7, 0.2, 0.1, *illegal]], [1, 2])
    assert rules.cons_shift(asked, 0.6, 0.5)[0][0] == pytest.approx([0.42, 0.30, 0.31, *illegal])
    policy = np.array([[0.4231, 0.2836, 0.2932, *illegal]])
    assert rules.confidence(policy, policy > 0) == pytest.approx(0.1349, abs=2e-4)
    advice = rules.cons(asked, ConsConfig(), negative=0.5)
    assert advice.probabilities[0] == pytest.approx([0.6459, 0, 0.3541, *illegal], abs=1e-4)
    assert advice.counted.tolist() == [[False, True]]


def test_cons_weighs_teachers_by_prestige():
    """√4 × Γ = 1.2 against √1 × Γ = 0.2, and both name action 0 as their best."""
    asked = request([[0.5, 0.5], [0.8, 0.2], [0.6, 0.4]], [0, 4, 1])
    weight = 1 / (1 + np.exp(-1))
    assert rules.cons_shift(asked, 1, 0)[0][0] == pytest.approx([0.5 + weight * 0.3 + (1 - weight) * 0.1, 0.5])


@pytest.mark.parametrize(
    ("teacher", "lift", "visits", "counts"),
    [
        ([0.8, 0.2], -1, 4, True),
        ([0.8, 0.2], -1, 3, False),
        ([0.8, 0.2], 0, 1, True),
        ([0.8, 0.2], 9, 0, False),
        ([0.55, 0.45], 9, 9, False),
    ],
    ids=["more visits", "neither", "a higher value", "never there", "less sure than the student"],
)
def test_whose_advice_cons_counts(teacher, lift, visits, counts):
    asked = request([[0.6, 0.4], teacher], [3, visits])
    asked.q[0, 1] += lift
    assert rules.cons(asked, ConsConfig(), 0.5).counted[0, 1] == counts


def test_visits_are_counted_on_whole_rounded_observations():
    state = AdviceState(AdviceConfig(resolution=0.1), n_agents=2)
    keys = state.keys_of(np.array([[0, 0.5], [-0.04, 0.54], [0.5, 0], [0, 0.6], [0, -0.5]], np.float32))
    state.count(keys[[0, 0, 1, 2]], np.array([0, 1, 1, 0]))
    assert state.visits(keys).tolist() == [[1, 2], [1, 2], [1, 0], [0, 0], [0, 0]]


def test_the_table_is_bounded_and_keeps_what_is_seen_often():
    state, often = AdviceState(AdviceConfig(table=50), n_agents=1), np.arange(5, dtype=np.uint64)
    for start in range(100, 2000, 20):
        keys = np.concatenate([often, often, np.arange(start, start + 20, dtype=np.uint64)])
        state.count(keys, np.zeros(len(keys), int))
        assert len(state.get_state()["keys"]) <= 50
    assert state.visits(often).ravel().tolist() == [190] * 5


def test_a_teacher_judges_the_students_observation_and_memory_with_its_own_weights():
    session = session_of(algo="cons", env="gold-miner", policies={"a": [0, 2], "b": [1]}, rollout=3)
    shake(session.weights.under().values())
    rollout, actor = session.play(), session.actor
    seen, first = rollout.observation.take(-1), rollout.first[-1]
    memory = {name: x[-1] for name, x in rollout.memory.items() if name not in (LEFT, RECENT)}
    q = actor.consult(seen, first, memory, np.array([3]), np.array([2]))[0]
    np.testing.assert_allclose(q[2], actor.exploit(seen, first, memory).extras["scores"][3, 2], atol=1e-5)
    assert np.abs(q[1] - q[2]).max() > 0.01
    seen.obs[:, 1] = seen.obs[:, 2]
    memory |= {f"b/{kind}": memory[f"a/{kind}"][:, 1:] for kind in ("q", "previous_action")}
    np.testing.assert_allclose(q[1], actor.exploit(seen, first, memory).extras["scores"][3, 1], atol=1e-5)


@pytest.mark.parametrize("algo", ["adhoctd", "cons"])
@pytest.mark.parametrize(("budget", "extra"), [("ask_budget", "asked"), ("give_budget", "given")])
def test_a_budget_is_spent_to_the_last_and_no_further(algo, budget, extra):
    session = session_of(algo=algo, **merge(MINE, EAGER, {"advice": {budget: 7}}))
    spent = sum(session.play().extras[extra].sum(axis=(0, 1)) for _ in range(40))
    assert spent.tolist() == [7, 7, 7]
    assert session.figures(session.clock)[f"advice_{extra}/agent_1"] == 7


def test_nobody_asks_before_the_start_or_twice_about_one_observation_in_an_episode():
    unchanging = type("Unchanging", (Game,), {"n_agents": 2, "length": 4})
    advice = {"start": 8, "ask_scale": 0, "give_scale": 1e9}
    session = Session(unchanging, algo="adhoctd", rollout=8, advice=advice, network={"head_gain": 100})
    assert not session.play().extras["asked"].any()
    assert session.play().extras["asked"].mean(axis=(1, 2)).tolist() == [1, 0, 0, 0] * 2


@pytest.mark.slow
def test_without_a_budget_a_run_is_iql_and_with_one_it_is_not_and_logs_it(tmp_path):
    def run(name, algo, **advice):
        coarse = {"advice": {"resolution": 1, **advice}}  # so that teachers soon know what a student sees
        return train(tmp_path / name, algo=algo, steps=320, **merge(MINE, merge(EAGER, coarse) if advice else {}))

    iql = run("iql", "iql")
    for other in (run("no asking", "cons", ask_budget=0), run("no giving", "adhoctd", give_budget=0)):
        for part in ("weights", "learner", "buffer"):
            assert arrays(checkpoint(other), part) == arrays(checkpoint(iql), part)
        assert rows(other, "eval") == rows(iql, "eval")
    advised = run("advised", "cons", ask_budget=1000)
    assert arrays(checkpoint(advised), "weights") != arrays(checkpoint(iql), "weights")
    asked = float(rows(advised, "train")[-1]["advice_asked"])
    assert scalars(advised)["loss_step/advice_asked"][-1][1] == pytest.approx(asked)
    assert asked > 0


def test_evaluation_gives_no_advice_and_counts_no_visits():
    advised, plain = session_of(algo="cons", **merge(MINE, EAGER)), session_of(algo="iql", **MINE)
    advised.play()
    before = arrays(advised.briefing.get_state())
    assert advised.score(20) == plain.score(20)
    assert arrays(advised.briefing.get_state()) == before


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["adhoctd", "cons"])
def test_a_trained_teacher_speeds_up_a_new_student(algo):
    """The student explores little. It is the second agent, whose return is the score."""
    network = {"cell": "none", "width": 32, "layer_norm": False, "head_gain": 1}
    settings = {"policies": "agent", "envs": 32, "rollout": 1, "network": network}
    settings |= {
        "replay": {"batch": 32, "updates_per_episode": 0.125},
        "td": {"lr": 0.01},
        "inputs": {"normalise": False, "previous_action": True},
    }
    school = Session(Needle, algo=algo, epsilon={"steps": 0}, **settings)
    school.learn(40)

    def student(ask_budget):
        advice = {"start": 0, "ask_budget": ask_budget}
        cons = {"cons": {"negative_episodes": 1}} if algo == "cons" else {}
        session = Session(
            Needle, algo=algo, seed=1, epsilon={"start": 0.02, "steps": 0}, advice=advice, **cons, **settings
        )
        for name, variable in session.weights.under("agent_0").items():
            variable.assign(school.weights.variables[name])
        state = school.briefing.get_state()
        session.briefing.set_state({**state, "visits": state["visits"] * np.uint32([1, 0])})
        session.learn(10)
        return session.score()

    assert student(ask_budget=1000) > student(ask_budget=0) + 0.3
