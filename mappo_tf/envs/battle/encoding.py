"""From units to what the agents see. It reads only what the real game also reports, so it can serve either."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.envs.battle import features
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.features import MOVES
from mappo_tf.envs.battle.records import FIRST_TARGET, WALK, type_order
from mappo_tf.envs.battle.scenario import BORDER, SIZE, Scenario
from mappo_tf.envs.battle.terrain import passable_cells
from mappo_tf.envs.battle.threads import Threads
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.units import Block, UnitLayout

STATISTICS = ("win_rate", "timeout_rate", "dead_allies", "dead_enemies")
RELATION = 4
"""A flag, a distance and an offset."""


class Encoder:
    """Observations, states and masks. `walkable` (`[x, y]` bool) and `extent` default to the scenario's own."""

    def __init__(
        self,
        scenario: Scenario,
        options: SmacOptions,
        threads: Threads | None = None,
        walkable: np.ndarray | None = None,
        extent: tuple[float, float] = (SIZE - 2 * BORDER, SIZE - 2 * BORDER),
    ) -> None:
        self.options = options
        self.limit = scenario.limit
        self.n_agents, self.n_enemies = scenario.n_agents, scenario.n_enemies
        healers = tuple(agent for agent, name in enumerate(scenario.agent_types) if unit_types()[name].healing)
        self.n_actions = FIRST_TARGET + max(self.n_enemies, self.n_agents if healers else 0)
        types = max(len(type_order(scenario, enemy)) for enemy in (False, True))
        self.type_bits = types if types > 1 else 0
        self.ally_shields = any(group.type.shield for group in scenario.allies)
        self.enemy_shields = any(group.type.shield for group in scenario.enemies)
        self.walkable = passable_cells(scenario.rows)[WALK] if walkable is None else walkable
        self._threads = threads or Threads(1)

        self._ids = np.eye(self.n_agents)
        self._paper_obs = options.observation == "paper"
        self._own_health = options.obs_own_health or options.obs_all_health
        self._layout = np.zeros(1, features.LAYOUT)
        layout = {name: getattr(options, name) for name in (*features.OPTIONS, "move_amount")}
        layout |= {name: getattr(self, name) for name in ("n_agents", "n_actions", "type_bits")}
        layout |= {"ally_shields": self.ally_shields, "enemy_shields": self.enemy_shields}
        layout |= {"obs_own_health": self._own_health, "obs_last_action": options.obs_last_action or self._paper_obs}
        layout |= {"centre_x": self.walkable.shape[0] / 2, "centre_y": self.walkable.shape[1] / 2}
        layout |= {"extent_x": extent[0], "extent_y": extent[1]}
        for name, value in layout.items():
            self._layout[name] = value

        self.obs_size = self._obs_size()
        self.spec = EnvSpec(
            observation_spaces=(Box(-np.inf, np.inf, (self.obs_size,), np.float32),) * self.n_agents,
            action_spaces=(Discrete(self.n_actions),) * self.n_agents,
            state_size=self._state_size(),
            agent_state_size={"smac": None, "paper": self._paper_size(), "pruned": self._pruned_size()}[options.state],
            statistics=STATISTICS,
            agent_types=scenario.agent_types,
            no_op_if_dead=True,
            units=self._unit_layout(healers),
        )

    def observe(self, units: np.ndarray, steps: np.ndarray) -> Observation:
        """Encode `[B, agents + enemies]` units that are `steps` (`[B]`) into their episodes."""
        shape = (len(units), self.n_agents)
        mask, alive = np.zeros((*shape, self.n_actions), bool), np.empty(shape, bool)
        self._threads.run(features.write_masks, (units, mask, alive), (self._layout, self.walkable))
        obs = self._obs(units, mask, steps)
        state, agent_state = self._state(units, obs, steps), self._agent_state(units, mask, obs, steps)
        return Observation(
            obs, state, action_mask=mask, alive=alive, acting=np.ones(shape, bool), agent_state=agent_state
        )

    def _obs(self, units: np.ndarray, mask: np.ndarray, steps: np.ndarray) -> np.ndarray:
        obs = np.zeros((len(units), self.n_agents, self.obs_size), np.float32)
        write = features.write_paper_obs if self._paper_obs else features.write_smac_obs
        self._threads.run(write, (units, mask, obs), (self._layout, self.walkable))
        time = steps[:, None, None] / self.limit if self.options.obs_timestep_number else None
        _end_with(obs, self._ids if self._paper_obs else None, time)
        return obs

    def _state(self, units: np.ndarray, obs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if self.options.obs_instead_of_state:
            return obs.reshape(len(obs), self.spec.state_size).copy()
        state = np.zeros((len(units), self.spec.state_size), np.float32)
        self._threads.run(features.write_smac_state, (units, state), (self._layout,))
        if self.options.state_timestep_number:
            state[:, -1] = steps / self.limit
        return state

    def _agent_state(
        self, units: np.ndarray, mask: np.ndarray, obs: np.ndarray, steps: np.ndarray
    ) -> np.ndarray | None:
        if self.spec.agent_state_size is None:
            return None
        options, ids = self.options, self._ids
        state = np.zeros((len(units), self.n_agents, self.spec.agent_state_size), np.float32)
        time = steps[:, None, None] / self.limit if options.state_timestep_number else None
        if options.state == "pruned":
            self._threads.run(features.write_pruned_state, (units, mask, state), (self._layout,))
            _end_with(state, ids, time)
        else:
            self._threads.run(features.write_paper_state, (units, mask, state), (self._layout,))
            _end_with(state, obs if options.add_local_obs else None, time, ids if options.add_agent_id else None)
        return state

    @property
    def enemy_features(self) -> int:
        """The width of one enemy in an observation."""
        return RELATION + self.options.obs_all_health * (1 + self.enemy_shields) + self.type_bits

    @property
    def ally_features(self) -> int:
        last_action = self.n_actions * (self.options.obs_last_action or self._paper_obs)
        return RELATION + self.options.obs_all_health * (1 + self.ally_shields) + self.type_bits + last_action

    @property
    def move_features(self) -> int:
        return MOVES + len(features.SURROUNDINGS) * self.options.obs_pathing_grid

    @property
    def own_features(self) -> int:
        own = self._own_health * (1 + self.ally_shields) + self.type_bits + self.options.obs_timestep_number
        return own + self._paper_obs * (RELATION + self.n_actions + self.n_agents)

    def _unit_layout(self, healers: tuple[int, ...]) -> UnitLayout:
        enemies = Block(self.move_features, self.n_enemies, self.enemy_features)
        allies = Block(0 if self._paper_obs else enemies.end, self.n_agents - 1, self.ally_features)
        if self._paper_obs:
            enemies = enemies._replace(start=allies.end)
        ours = Block(0, self.n_agents, 4 + self.ally_shields + self.type_bits)
        theirs = Block(ours.end, self.n_enemies, 3 + self.enemy_shields + self.type_bits)
        in_state = () if self.options.obs_instead_of_state else (ours, theirs)
        return UnitLayout(enemies, allies, in_state, FIRST_TARGET, healers)

    def _obs_size(self) -> int:
        others = self.n_enemies * self.enemy_features + (self.n_agents - 1) * self.ally_features
        spare = self.options.obs_timestep_number and not self._paper_obs  # SMAC makes room for the time twice
        return self.move_features + others + self.own_features + spare

    def _units_size(self, each: int) -> int:
        """The width of all units' health, cooldown, shield and type, with `each` more columns for every unit."""
        allies = self.n_agents * (2 + self.ally_shields + self.type_bits + each)
        return allies + self.n_enemies * (1 + self.enemy_shields + self.type_bits + each)

    def _state_size(self) -> int:
        options = self.options
        if options.obs_instead_of_state:
            return self.n_agents * self.obs_size
        last_actions = options.state_last_action * self.n_agents * self.n_actions
        return self._units_size(each=2) + last_actions + options.state_timestep_number

    def _paper_size(self) -> int:
        options = self.options
        each = 2 * options.add_center_xy + options.add_distance_state + 2 * options.add_xy_state
        each += options.add_visible_state + options.state_last_action * self.n_actions
        own = options.add_move_state * MOVES + options.add_local_obs * self.obs_size
        own += options.state_timestep_number + options.add_agent_id * self.n_agents
        return self._units_size(each) + options.add_enemy_action_state * self.n_enemies + own

    def _pruned_size(self) -> int:
        options = self.options
        centre = 2 * options.add_center_xy
        agent = RELATION + centre + self.type_bits + options.state_last_action * self.n_actions
        allies = (self.n_agents - 1) * (agent + 1 + options.obs_all_health * (1 + self.ally_shields))
        own = agent + self._own_health * (1 + self.ally_shields) + self.n_agents + options.state_timestep_number
        return allies + self.n_enemies * (self.enemy_features + 1 + centre) + MOVES + own


def _end_with(array: np.ndarray, *blocks: np.ndarray | None) -> None:
    """Write the blocks that are there side by side into the last columns of `array`."""
    end = array.shape[-1]
    for block in reversed(blocks):
        if block is not None:
            array[..., end - block.shape[-1] : end] = block
            end -= block.shape[-1]
