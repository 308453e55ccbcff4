"""Policies trained on the real game, and SMAC's heuristic, played in the simulator."""

import json
from pathlib import Path

import numpy as np

from experiments.results import Row
from mappo_tf.algorithms.base import Actor, Decision
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.envs.base import Observation
from mappo_tf.envs.battle.maps import built_in_maps
from mappo_tf.envs.battle.vec_env import BattleVecEnv, Heuristic
from mappo_tf.runs.metrics import average
from mappo_tf.runtime.evaluator import FirstLegalActor, play

PUBLISHED_HEURISTIC = {
    **{"2s3z": 90, "3s5z": 42, "10m_vs_11m": 12},
    **dict.fromkeys(("2s_vs_1sc", "3s_vs_5z", "5m_vs_6m", "27m_vs_30m", "3s5z_vs_3s6z", "6h_vs_8z", "corridor"), 0),
}
"""Win rates in per cent on StarCraft II 4.6.2, second-hand from the QMIX paper's appendix."""


class PymarlAgent(FirstLegalActor):
    """PyMARL's recurrent Q-network: [observation, previous action, id] -> dense, ReLU -> GRU -> dense."""

    def __init__(self, file: Path, n_agents: int) -> None:
        self._weights = dict(np.load(file))
        self._n_agents = n_agents

    def initial_memory(self, size: int) -> Arrays:
        n_actions, width = self._weights["fc2.weight"].shape
        shapes = {"hidden": width, "previous": n_actions}
        return {name: np.zeros((size, self._n_agents, last), np.float32) for name, last in shapes.items()}

    def exploit(self, observation: Observation, first: np.ndarray, memory: Arrays) -> Decision:
        obs = observation.obs
        action_mask = observation.action_mask
        keep = ~first[:, None, None]
        hidden = memory["hidden"] * keep
        previous = memory["previous"] * keep
        ids = np.broadcast_to(np.eye(self._n_agents, dtype=np.float32), (*obs.shape[:2], self._n_agents))
        x = np.maximum(self._dense("fc1.{}", np.concatenate([obs, previous, ids], axis=-1)), 0)
        x_reset, x_update, x_new = np.split(self._dense("rnn.{}_ih", x), 3, axis=-1)
        h_reset, h_update, h_new = np.split(self._dense("rnn.{}_hh", hidden), 3, axis=-1)
        reset = _sigmoid(x_reset + h_reset)
        update = _sigmoid(x_update + h_update)
        hidden = (1 - update) * np.tanh(x_new + reset * h_new) + update * hidden
        action = np.where(action_mask, self._dense("fc2.{}", hidden), -np.inf).argmax(axis=-1)
        one_hot = np.eye(previous.shape[-1], dtype=np.float32)[action]
        return Decision(action, {"hidden": hidden, "previous": one_hot}, {})

    def _dense(self, name: str, x: np.ndarray) -> np.ndarray:
        rows = x.reshape(-1, x.shape[-1]) @ self._weights[name.format("weight")].T
        return (rows + self._weights[name.format("bias")]).reshape(*x.shape[:-1], -1)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)


def real_policies(data: Path, episodes: int) -> list[Row]:
    rows = []
    for entry in json.loads((data / "policies/index.json").read_text()):
        agent = PymarlAgent(data / "policies" / entry["file"], built_in_maps()[entry["map"]].n_agents)
        result = _play(entry["map"], agent, None, episodes)
        real = 100.0 * entry["real_win_rate"]
        simulated = 100 * result["win_rate"]
        rows.append(
            {
                "policy": Path(entry["file"]).stem,
                "measured_for_this_file": "not of this file" not in entry["evidence"],
                "real": real,
                "simulated": simulated,
                "gap": simulated - real,
                "episode_length": result["episode_length"],
            }
        )
    return rows


def gaps(policies: list[Row]) -> list[Row]:
    sets = {"all": policies, "measured for this file": [row for row in policies if row["measured_for_this_file"]]}
    return [
        {
            "policies": name,
            "count": len(rows),
            "mean_absolute_gap": float(np.mean([abs(row["gap"]) for row in rows])),
            "mean_signed_gap": float(np.mean([row["gap"] for row in rows])),
            "strong_but_under_40": sum(row["real"] >= 75 and row["simulated"] < 40 for row in rows),
            "weak_but_over_45": sum(row["real"] <= 20 and row["simulated"] > 45 for row in rows),
        }
        for name, rows in sets.items()
    ]


def heuristic(episodes: int) -> list[Row]:
    rows = []
    for name, published in PUBLISHED_HEURISTIC.items():
        simulated = 100 * _play(name, FirstLegalActor(), "plain", episodes)["win_rate"]
        rows.append({"map": name, "published": published, "simulated": simulated, "gap": simulated - published})
    return rows


def _play(map_name: str, actor: Actor, scripted: Heuristic | None, episodes: int) -> dict[str, float]:
    env = BattleVecEnv(built_in_maps()[map_name], size=min(episodes, 100), heuristic=scripted)
    return average(play(env, actor, episodes, seed=0))
