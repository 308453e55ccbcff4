"""A battle in which every unit stands just where a test puts it."""

import numpy as np

from mappo_tf.envs.battle.engine import Simulator
from mappo_tf.envs.battle.records import ENGAGE, FIRST_TARGET, NO_OP, roster
from mappo_tf.envs.battle.scenario import EnemyOrder, Group, Scenario
from mappo_tf.envs.battle.targeting import SCAN_PERIOD


class Arena:
    """Units are `(type, x, y)`, and are numbered as given: the allies, then the enemies. Each side faces the other.

    Enemies are dummies that never look for a target, unless they are given an `order`.
    """

    def __init__(self, allies, enemies, order=None, terrain="open", seed=0):
        sides = [tuple(Group(unit, (x, y)) for unit, x, y in side) for side in (allies, enemies)]
        self.n_agents = len(allies)
        self.simulator = Simulator(Scenario(*sides, terrain, enemy_order=order or EnemyOrder("hold")), size=1)
        self.simulator.seed(seed)
        self.simulator.respawn(np.ones(1, bool))
        self.simulator.battles["hits"] = 0
        self.units = self.simulator.units[0].view(np.recarray)
        spawned = np.sort(self.simulator.units[0], order="number")
        self.units[:] = roster(self.simulator.scenario)
        for field in ("order", "goal_x", "goal_y"):
            self.units[field] = spawned[field]
        self.units.scan_in = np.minimum(spawned["scan_in"], SCAN_PERIOD)
        self.units.facing_x, self.units.facing_y = np.where(self.units.enemy, -1, 1), 0
        if order is None:
            self.units.busy[self.n_agents :] = 30_000

    def __getitem__(self, i):
        return self.units[i]

    def run(self, loops, orders=None):
        """Give `{agent: action}` orders, then let game loops pass."""
        actions = np.full((1, self.n_agents), NO_OP, np.int64)
        for agent, action in (orders or {}).items():
            actions[0, agent] = action
        self.simulator.advance(actions, loops)
        return self

    def attack(self, unit):
        return FIRST_TARGET + unit - self.n_agents

    def threaten(self, agent, enemy):
        """Have an agent aim at an enemy without ever firing."""
        self[agent].order, self[agent].target, self[agent].cooldown, self[agent].speed = ENGAGE, enemy, 1e4, 0

    def loops_until(self, condition, limit=1000):
        for loop in range(1, limit + 1):
            if condition(self.run(1)):
                return loop
        raise AssertionError(f"not within {limit} loops")

    def life(self, i):
        return float(self[i].health), float(self[i].shield)

    def position(self, i):
        return float(self[i].x), float(self[i].y)
