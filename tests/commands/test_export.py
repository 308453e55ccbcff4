import json

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from mappo_tf import load_policy
from mappo_tf.__main__ import main
from mappo_tf.core.schema import merge
from mappo_tf.envs.registry import make_env
from mappo_tf.envs.spaces import mask_size
from mappo_tf.inference.policy import restore_actor
from mappo_tf.runs.folder import RunFolder
from tests.helpers import contents, python, train
from tests.own.examples import EVERY_KIND

STEPS, TEAMS, RESET = 50, 7, 31
KINDS = {
    "mappo": {"map": "MMM", "policies": "type", "inputs": {"previous_action": True, "frames": 2, "normalise": True}},
    "units": {"map": "MMM", "network": {"unit_width": 8}},
    "commnet": {"comm": "commnet", **EVERY_KIND["pettingzoo parallel"]},
    "g2anet": {"algo": "coma", "comm": "g2anet"},
    "continuous": {"algo": "ippo", **EVERY_KIND["mpe2"], "network": {"cell": "none"}},
    "turns": {"algo": "qmix", **EVERY_KIND["hanabi"], "network": {"cell": "gru"}, "inputs": {"previous_action": True}},
    "action input": {"algo": "ow-qmix", "q": {"action_input": True}},
    "advice": {"algo": "cons", **EVERY_KIND["gold-miner"]},
    "masac": {"algo": "masac", **EVERY_KIND["mpe2"]},
    "maddpg": {"algo": "maddpg"},
}

ELSEWHERE = """
import sys
sys.modules["mappo_tf"] = None
import json, numpy as np, onnxruntime, tensorflow as tf

for folder in sys.argv[1:]:
    card, story = json.load(open(f"{folder}/policy.json")), dict(np.load(f"{folder}/story.npz"))
    session, model = onnxruntime.InferenceSession(f"{folder}/policy.onnx"), tf.saved_model.load(f"{folder}/saved_model")
    runners = {
        "onnx": lambda x: session.run(["action", "next_memory"], x),
        "saved": lambda x: map(model.signatures["serving_default"](**x).get, ["action", "next_memory"]),
    }
    actions = {}
    for name, run in runners.items():
        for teams in (1, 7):
            memory, taken = np.zeros((teams, card["inputs"]["memory"]["shape"][1]), np.float32), []
            for t, first in enumerate(story["first"][:, :teams]):
                inputs = {key: story[key][t, :teams] for key in card["inputs"] if key != "memory"}
                action, memory = map(np.asarray, run(inputs | {"memory": memory * ~first[:, None]}))
                taken.append(action)
            actions[f"{name} {teams}"] = taken
    np.savez(f"{folder}/actions.npz", **actions)
"""


def unflatten(space, row):
    return spaces.unflatten(space, row[: spaces.flatdim(space)])


def story_of(run):
    """What teams see as they play, with a reset in the middle, and what `load_policy` does then."""
    saved = RunFolder.existing(run).read("last")
    env, actor, spec = make_env(saved.config.environment, TEAMS), restore_actor(saved), saved.spec
    seen, memory, rows = None, actor.initial_memory(TEAMS), []
    for t in range(STEPS):
        if t in (0, RESET):
            seen, first = env.reset(t), np.ones(TEAMS, bool)
        rows.append((seen.obs, seen.action_mask, seen.acting, first))
        action, memory, _ = actor.exploit(seen, first, memory)
        step = env.step(action)
        seen, first = step.observation, step.done
    story = dict(
        zip(("observation", "action_mask", "acting", "first"), map(np.array, zip(*rows, strict=True)), strict=True)
    )

    policy, expected = load_policy(run), np.full((STEPS, TEAMS, spec.n_agents, *(spec.action_shape or [1])), np.nan)
    for b, t in np.ndindex(TEAMS, STEPS):
        if story["first"][t, b]:
            policy.reset()
        obs, mask, acting = (story[name][t, b] for name in ("observation", "action_mask", "acting"))
        present = {spec.names[i]: i for i in np.flatnonzero(acting)}
        actions = policy.act(
            {name: unflatten(spec.observation_spaces[i], obs[i]) for name, i in present.items()},
            {
                name: mask[i, : mask_size(spec.action_spaces[i])]
                for name, i in present.items()
                if not mask[i, : mask_size(spec.action_spaces[i])].all()
            },
        )
        for name, action in actions.items():
            expected[t, b, present[name], : np.size(action)] = np.ravel(action)
    return story, expected


@pytest.mark.slow
def test_both_formats_pick_load_policys_actions_without_the_package(tmp_path):
    expectations = {}
    for kind, settings in KINDS.items():
        run = train(tmp_path / kind, **merge(settings, {"network": {"head_gain": 1}}))
        assert main(["export", str(run)]) == 0
        story, expectations[run / "export"] = story_of(run)
        np.savez(run / "export/story.npz", **story)
    result = python("-c", ELSEWHERE, *expectations, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    for folder, expected in expectations.items():
        assert len(np.unique(expected[~np.isnan(expected)])) > 2
        for name, actions in (found := np.load(folder / "actions.npz")).items():
            wanted = expected[:, : actions.shape[1]]
            given = ~np.isnan(wanted)
            np.testing.assert_allclose(
                actions.reshape(wanted.shape)[given], wanted[given], 0, 1e-4, err_msg=f"{folder} {name}"
            )
        assert len(found) == 4


def test_an_export_replaces_an_earlier_one_and_nothing_else(run, tmp_path, capsys):
    words = ["export", str(run), "--format", "SavedModel", "--out", str(out := tmp_path / "out")]
    out.mkdir()
    (out / "policy.onnx").write_text("someone's own")
    assert main(words) == 2
    assert "is not from an earlier export" in capsys.readouterr().err
    assert contents(out) == {"policy.onnx": b"someone's own"}

    (out / "policy.onnx").rename(out / "notes.txt")
    assert main(words) == main([*words, "--checkpoint", "last"]) == 0
    assert sorted(path.name for path in out.iterdir()) == ["notes.txt", "policy.json", "saved_model"]
    card = json.loads((out / "policy.json").read_text())
    assert (card["step"], list(card["inputs"])) == (640, ["observation", "action_mask", "memory"])
    only_stop = np.eye(9, dtype=bool)[[[1, 1, 1]]]
    memory = tf.zeros([1, card["inputs"]["memory"]["shape"][1]])
    model = tf.saved_model.load(str(out / "saved_model"))
    answer = model.act(tf.ones([1, 3, 30]), only_stop, memory)
    assert answer["action"].numpy().tolist() == [[1, 1, 1]]
