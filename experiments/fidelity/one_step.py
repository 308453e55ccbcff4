"""One-step error on the recorded 3m episodes.

Before each step the simulator is given all that the recorded state shows: positions, health and the agents' cooldowns.
What the state hides, such as each enemy's target and cooldown, is carried over from the simulator's own steps.
"""

from pathlib import Path

import numpy as np

from experiments.results import Row
from mappo_tf.envs.battle.engine import Simulator
from mappo_tf.envs.battle.maps import built_in_maps

AGENTS = 3


def one_step_errors(data: Path) -> list[Row]:
    recorded = dict(np.load(data / "episodes/3m.npz"))
    state = recorded["state"]
    length = recorded["length"]
    allies = state[..., :12].reshape(*state.shape[:2], 3, 4)  # health, cooldown, x, y
    enemies = state[..., 12:21].reshape(*state.shape[:2], 3, 3)  # health, x, y
    position = 16 + 28 * np.concatenate([allies[..., 2:], enemies[..., 1:]], axis=2)
    health = np.round(45 * np.concatenate([allies[..., 0], enemies[..., 0]], axis=2))
    cooldown = 15 * allies[..., 1]

    simulator = Simulator(built_in_maps()["3m"], len(state))
    simulator.seed(0)
    simulator.respawn(np.ones(len(state), bool))
    units = simulator.units
    apart = np.linalg.norm(position[:, 0, :, None] - _positions(units)[:, None], axis=-1)
    units[:] = np.take_along_axis(units, apart.argmin(axis=-1), axis=1)  # list the enemies as the recording does

    errors: dict[str, list[np.ndarray]] = {}
    for t in range(length.max()):
        units["x"], units["y"] = position[:, t].transpose(2, 0, 1)
        units["health"] = health[:, t] * (t < length)[:, None]
        simulated_cooldown = units["cooldown"][:, :AGENTS]
        simulated_cooldown[:] = np.where(cooldown[:, t] > 0, cooldown[:, t], np.minimum(simulated_cooldown, 0))
        alive = units["health"] > 0
        simulator.advance(recorded["actions"][:, t].astype(np.int64))

        survives = alive & (health[:, t + 1] > 0)
        missed = np.linalg.norm(_positions(units) - position[:, t + 1], axis=-1)
        moved = np.linalg.norm(position[:, t + 1] - position[:, t], axis=-1) > 1e-3
        health_error = np.abs(units["health"] - health[:, t + 1])
        cooldown_error = np.abs(np.maximum(simulated_cooldown, 0) - cooldown[:, t + 1])
        step_errors = {
            "position, all units (cells)": missed[survives],
            "position, units that moved (cells)": missed[survives & moved],
            "agents' health": health_error[:, :AGENTS][alive[:, :AGENTS]],
            "enemies' health": health_error[:, AGENTS:][alive[:, AGENTS:]],
            "agents' cooldown (loops)": cooldown_error[survives[:, :AGENTS]],
        }
        for name, error in step_errors.items():
            errors.setdefault(name, []).append(error)

    rows = []
    for name, parts in errors.items():
        error = np.concatenate(parts).astype(float).round(4)
        rows.append({"error": name, "median": np.median(error), "mean": error.mean(), "p90": np.quantile(error, 0.9)})
    return rows


def _positions(units: np.ndarray) -> np.ndarray:
    return np.stack([units["x"], units["y"]], axis=-1)
