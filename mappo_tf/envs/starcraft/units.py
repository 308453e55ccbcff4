"""The game's units as the simulator's records, so that one encoder and one viewer serve both."""

from typing import Any

import numpy as np

from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.records import FIRST_TARGET, NOBODY, roster
from mappo_tf.envs.battle.scenario import Scenario

GAME_IDS = {
    **{"colossus": 4, "zealot": 73, "stalker": 74},
    **{"marine": 48, "marauder": 51, "medivac": 54},
    **{"baneling": 9, "spine_crawler": 98, "zergling": 105, "hydralisk": 107},
}
"""The enemy's types. The agents are copies that never act on their own, which each map numbers alphabetically."""

_CONDITION = ["x", "y", "health", "shield", "energy", "cooldown"]


class Units:
    """Follows one episode of a `StarCraft2Env`, from just after its reset."""

    def __init__(self, env: Any, cast: Scenario) -> None:
        self._env = env
        first = min(unit.unit_type for unit in env.agents.values())
        in_order = {name: first + i for i, name in enumerate(sorted({group.unit for group in cast.allies}))}
        templates, names = {}, list(unit_types())
        for template in roster(cast):
            ids = GAME_IDS if template["enemy"] else getattr(env, "ally_unit_map", in_order)
            templates[bool(template["enemy"]), ids[names[template["kind"]]]] = template
        self.records = np.array([templates[i >= env.n_agents, unit.unit_type] for i, unit in enumerate(self._units())])
        self.records["max_health"] = [unit.health_max for unit in self._units()]
        self.update()

    def update(self, actions: np.ndarray | None = None) -> None:
        records, n_agents = self.records, self._env.n_agents
        records[_CONDITION] = [
            (unit.pos.x, unit.pos.y, unit.health, unit.shield, unit.energy, unit.weapon_cooldown)
            for unit in self._units()
        ]
        if actions is not None:
            agents = records[:n_agents]
            target = actions - getattr(self._env, "n_actions_no_attack", FIRST_TARGET)
            agents["last_action"], agents["planted"] = actions, target >= 0
            agents["target"] = np.where(target >= 0, target + n_agents * (agents["heal_rate"] == 0), NOBODY)

    def _units(self) -> list[Any]:
        return [*self._env.agents.values(), *self._env.enemies.values()]
