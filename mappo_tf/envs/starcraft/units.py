"""The game's units as the simulator's records, so that one encoder and one viewer serve both."""

from typing import Any, NamedTuple

import numpy as np

from mappo_tf.envs.battle.records import FIRST_TARGET, NOBODY, templates
from mappo_tf.envs.smac.v2 import AnyScenario

GAME_IDS = {
    "colossus": 4,
    "zealot": 73,
    "stalker": 74,
    "marine": 48,
    "marauder": 51,
    "medivac": 54,
    "baneling": 9,
    "spine_crawler": 98,
    "zergling": 105,
    "hydralisk": 107,
}
"""The game's ids of the enemy's unit types.

The agents have custom types that never act on their own. Each map numbers those in alphabetical order.
"""

_CHANGING_FIELDS = ["x", "y", "health", "shield", "energy", "cooldown"]


class Trace(NamedTuple):
    """What the viewer needs to draw one episode of the game."""

    walkable: np.ndarray
    """`[x, y]` bool: the game's pathing grid."""
    steps: list[tuple[int, np.ndarray]]
    """The game loop and the `UNIT` records, at the start and after each step."""


class UnitTracker:
    """Keeps `records` in step with the units of one episode of a `StarCraft2Env`, from just after its reset."""

    def __init__(self, env: Any, scenario: AnyScenario) -> None:
        self._env = env
        first_id = min(unit.unit_type for unit in env.agents.values())
        alphabetical_ids = {name: first_id + i for i, name in enumerate(scenario.type_order(enemy=False))}
        ally_ids = getattr(env, "ally_unit_map", alphabetical_ids)
        of_type = {
            (enemy, ids[name]): template
            for enemy, ids in ((False, ally_ids), (True, GAME_IDS))
            for name, template in zip(scenario.type_order(enemy), templates(scenario, enemy), strict=True)
        }
        self.records = np.array([of_type[i >= env.n_agents, unit.unit_type] for i, unit in enumerate(self._units())])
        self.records["max_health"] = [unit.health_max for unit in self._units()]
        self.update()

    def update(self, actions: np.ndarray | None = None) -> None:
        """Read the units again, after a step with these actions."""
        n_agents = self._env.n_agents
        self.records[_CHANGING_FIELDS] = [
            (unit.pos.x, unit.pos.y, unit.health, unit.shield, unit.energy, unit.weapon_cooldown)
            for unit in self._units()
        ]
        if actions is not None:
            agents = self.records[:n_agents]
            target = actions - getattr(self._env, "n_actions_no_attack", FIRST_TARGET)
            first_target = np.where(agents["heal_rate"] == 0, n_agents, 0)  # healers aim at allies
            agents["last_action"] = actions
            agents["planted"] = target >= 0
            agents["target"] = np.where(target >= 0, first_target + target, NOBODY)

    def _units(self) -> list[Any]:
        return [*self._env.agents.values(), *self._env.enemies.values()]
