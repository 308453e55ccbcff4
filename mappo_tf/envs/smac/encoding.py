"""From units to what the agents see. It reads only what the real game also reports, so it can serve either."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.battle.records import FIRST_TARGET, NO_OP, WALK
from mappo_tf.envs.battle.scenario import BORDER, SIZE
from mappo_tf.envs.battle.terrain import passable_cells
from mappo_tf.envs.battle.threads import Threads
from mappo_tf.envs.smac import features
from mappo_tf.envs.smac.columns import unit_features
from mappo_tf.envs.smac.features import MOVES
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.smac.v2 import AnyScenario
from mappo_tf.envs.units import Block, UnitLayout

STATISTICS = ("win_rate", "timeout_rate", "dead_allies", "dead_enemies")
POSITION = 2
"""The columns of a position or an offset: x and y."""
RELATION = 4
"""The columns that relate a unit to the agent: a flag, the distance, and the offset in x and y."""


class Encoder:
    """Computes the observations, states and action masks of SMAC, SMACv2 or the MAPPO paper from `UNIT` records.

    `walkable` (`[x, y]` bool) and `extent`, the size of the playable area, default to the scenario's own.
    """

    def __init__(
        self,
        scenario: AnyScenario,
        options: SmacOptions,
        threads: Threads | None = None,
        walkable: np.ndarray | None = None,
        extent: tuple[float, float] = (SIZE - 2 * BORDER, SIZE - 2 * BORDER),
    ) -> None:
        self.options = options = options.for_version(scenario.version)
        self.limit = scenario.limit
        self.n_agents = scenario.n_agents
        self.n_enemies = scenario.n_enemies
        allies, enemies = ([unit_types()[name] for name in scenario.type_order(enemy)] for enemy in (False, True))
        self.n_actions = FIRST_TARGET + max(self.n_enemies, self.n_agents if any(x.healing for x in allies) else 0)
        types = max(len(allies), len(enemies))
        self.type_bits = types if types > 1 else 0
        self.ally_shields = any(unit.shield for unit in allies)
        self.enemy_shields = any(unit.shield for unit in enemies)
        self._version = scenario.version
        self._has_empty_slots = isinstance(scenario, LineUpRange)
        self.walkable = passable_cells(scenario.rows)[WALK] if walkable is None else walkable
        self._threads = threads or Threads(1)

        self._ids = np.eye(self.n_agents)
        self._paper_obs = options.observation == "paper"
        self._own_health = options.obs_own_health or options.obs_all_health
        self.layout = np.zeros(1, features.LAYOUT)
        layout = {name: getattr(options, name) for name in (*features.OPTIONS, "move_amount")}
        layout |= {
            "obs_own_health": self._own_health,
            "obs_last_action": options.obs_last_action or self._paper_obs,
            "sight": [options.ranges_of(unit).sight for unit in unit_types().values()],
            "shoot": [options.ranges_of(unit).shoot for unit in unit_types().values()],
            "n_agents": self.n_agents,
            "n_actions": self.n_actions,
            "type_bits": self.type_bits,
            "ally_shields": self.ally_shields,
            "enemy_shields": self.enemy_shields,
            "centre_x": self.walkable.shape[0] / 2,
            "centre_y": self.walkable.shape[1] / 2,
            "extent_x": extent[0],
            "extent_y": extent[1],
        }
        for name, value in layout.items():
            self.layout[name] = value

        self.obs_size = self._obs_size()
        self.spec = EnvSpec(
            observation_spaces=(Box(-np.inf, np.inf, (self.obs_size,), np.float32),) * self.n_agents,
            action_spaces=(Discrete(self.n_actions),) * self.n_agents,
            state_size=self._state_size(),
            agent_state_size=self._agent_state_size(),
            statistics=STATISTICS,
            agent_types=scenario.agent_types,
            no_op_if_dead=True,
            units=self._unit_layout(scenario) if options.obs_starcraft else None,
            unit_features=None if options.tied_to_one_map else unit_features(scenario, options, self.type_bits),
        )

    def observe(self, units: np.ndarray, steps: np.ndarray, hidden: np.ndarray | None = None) -> Observation:
        """Encode `[B, agents + enemies]` units that are `steps` (`[B]`) into their episodes.

        If the options hide enemies, `hidden` is the `Sightings.hidden` of these battles.
        """
        mask, alive = self.masks(units, ranged=True)
        obs = self._obs(units, mask, steps, np.empty((*alive.shape, 0), bool) if hidden is None else hidden)
        state = self._state(units, obs, steps)
        agent_state = self._agent_state(units, mask, obs, steps)
        if not self.options.action_mask:
            mask, _ = self.masks(units, ranged=False)
        acting = units["max_health"][:, : self.n_agents] > 0 if self._has_empty_slots else np.ones(alive.shape, bool)
        return Observation(obs, state, action_mask=mask, alive=alive, acting=acting, agent_state=agent_state)

    def masks(self, units: np.ndarray, ranged: bool) -> tuple[np.ndarray, np.ndarray]:
        """The legal actions, `[B, N, A]`, and who is alive, `[B, N]`. If `ranged`, a target must be in range."""
        mask = np.zeros((len(units), self.n_agents, self.n_actions), bool)
        alive = np.empty(mask.shape[:2], bool)
        self._threads.run(features.write_masks, (units, mask, alive), (self.layout, self.walkable, ranged))
        return mask, alive

    def in_range(self, units: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The `[B, N]` actions, with a no-op for each target that is out of range."""
        mask, _ = self.masks(units, ranged=True)
        return np.where(np.take_along_axis(mask, actions[..., None], axis=-1)[..., 0], actions, NO_OP)

    def _obs(self, units: np.ndarray, mask: np.ndarray, steps: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        obs = np.zeros((len(units), self.n_agents, self.obs_size), np.float32)
        if self.options.obs_starcraft:
            write = features.write_paper_obs if self._paper_obs else features.write_smac_obs
            self._threads.run(write, (units, mask, hidden, obs), (self.layout, self.walkable))
        time = steps[:, None, None] / self.limit if self.options.obs_timestep_number else None
        _end_with(obs, self._ids if self._paper_obs else None, time)
        return obs

    def _state(self, units: np.ndarray, obs: np.ndarray, steps: np.ndarray) -> np.ndarray:
        if self.options.obs_instead_of_state:
            return obs.reshape(len(obs), self.spec.state_size).copy()
        state = np.zeros((len(units), self.spec.state_size), np.float32)
        self._threads.run(features.write_smac_state, (units, state), (self.layout,))
        if self.options.state_timestep_number:
            state[:, -1] = steps / self.limit
        return state

    def _agent_state(
        self, units: np.ndarray, mask: np.ndarray, obs: np.ndarray, steps: np.ndarray
    ) -> np.ndarray | None:
        if self.spec.agent_state_size is None:
            return None
        options = self.options
        state = np.zeros((len(units), self.n_agents, self.spec.agent_state_size), np.float32)
        time = steps[:, None, None] / self.limit if options.state_timestep_number else None
        if options.state == "pruned":
            self._threads.run(features.write_pruned_state, (units, mask, state), (self.layout,))
            _end_with(state, self._ids, time)
        else:
            self._threads.run(features.write_paper_state, (units, mask, state), (self.layout,))
            _end_with(state, obs if options.add_local_obs else None, time, self._ids if options.add_agent_id else None)
        return state

    @property
    def enemy_features(self) -> int:
        """The width of one enemy in an observation."""
        width = RELATION + self.type_bits
        if self.options.obs_all_health:
            width += _health_columns(self.enemy_shields)
        return width

    @property
    def ally_features(self) -> int:
        """The width of one ally in an observation."""
        width = RELATION + self.type_bits
        if self.options.obs_all_health:
            width += _health_columns(self.ally_shields)
        if self.options.obs_last_action or self._paper_obs:
            width += self.n_actions
        return width

    @property
    def move_features(self) -> int:
        """The width of the legal moves, with the pathing grid if that is observed."""
        return MOVES + len(features.SURROUNDINGS) if self.options.obs_pathing_grid else MOVES

    @property
    def own_features(self) -> int:
        """The width of what an agent observes of itself."""
        width = self._own_before_type + self.type_bits
        if self.options.obs_timestep_number and self._version == 1:
            width += 1
        if self._paper_obs:
            width += self.n_actions + self.n_agents
        return width

    @property
    def _own_before_type(self) -> int:
        width = RELATION if self._paper_obs else 0
        if self._own_health:
            width += _health_columns(self.ally_shields)
        if self.options.obs_own_pos:
            width += POSITION
        return width

    @property
    def _ally_in_state(self) -> int:
        """The width of an ally's health, shield, cooldown and type, which every global state has."""
        return _health_columns(self.ally_shields) + 1 + self.type_bits

    @property
    def _enemy_in_state(self) -> int:
        """The same for an enemy, whose cooldown is not shown."""
        return _health_columns(self.enemy_shields) + self.type_bits

    def _unit_layout(self, scenario: AnyScenario) -> UnitLayout:
        if self._paper_obs:
            allies = Block(0, self.n_agents - 1, self.ally_features)
            enemies = Block(allies.end, self.n_enemies, self.enemy_features)
        else:
            enemies = Block(self.move_features, self.n_enemies, self.enemy_features)
            allies = Block(enemies.end, self.n_agents - 1, self.ally_features)
        state_allies = Block(0, self.n_agents, self._ally_in_state + POSITION)
        state_enemies = Block(state_allies.end, self.n_enemies, self._enemy_in_state + POSITION)
        in_state = () if self.options.obs_instead_of_state else (state_allies, state_enemies)
        healers = tuple(agent for agent, name in enumerate(scenario.agent_types) if unit_types()[name].healing)
        return UnitLayout(enemies, allies, in_state, FIRST_TARGET, healers, self._healer_column(scenario))

    def _healer_column(self, scenario: AnyScenario) -> int | None:
        """Where types change from battle to battle, the column of an agent's own type that marks a healer."""
        bits = [bit for bit, name in enumerate(scenario.type_order(enemy=False)) if unit_types()[name].healing]
        if scenario.agent_types or not bits:
            return None
        return self._before_own + self._own_before_type + bits[0]

    @property
    def _before_own(self) -> int:
        """The width of all that precedes an agent's own features."""
        return self.move_features + self.n_enemies * self.enemy_features + (self.n_agents - 1) * self.ally_features

    def _obs_size(self) -> int:
        if not self.options.obs_starcraft:
            return 1
        size = self._before_own + self.own_features
        # SMAC counts the time among the own features, and then appends it. The MAPPO paper mended that.
        if self.options.obs_timestep_number and not (self._paper_obs and self._version == 1):
            size += 1
        return size

    def _units_size(self, extra: int) -> int:
        """The width of all the units in a global state that has `extra` more columns for each."""
        return self.n_agents * (self._ally_in_state + extra) + self.n_enemies * (self._enemy_in_state + extra)

    def _state_size(self) -> int:
        if self.options.obs_instead_of_state:
            return self.n_agents * self.obs_size
        size = self._units_size(extra=POSITION)
        if self.options.state_last_action:
            size += self.n_agents * self.n_actions
        if self.options.state_timestep_number:
            size += 1
        return size

    def _agent_state_size(self) -> int | None:
        if self.options.state == "paper":
            return self._paper_state_size()
        if self.options.state == "pruned":
            return self._pruned_state_size()
        return None

    def _paper_state_size(self) -> int:
        per_unit = self._enabled_width(
            add_center_xy=POSITION,
            add_distance_state=1,
            add_xy_state=POSITION,
            add_visible_state=1,
            state_last_action=self.n_actions,
        )
        rest = self._enabled_width(
            add_enemy_action_state=self.n_enemies,
            add_move_state=MOVES,
            add_local_obs=self.obs_size,
            state_timestep_number=1,
            add_agent_id=self.n_agents,
        )
        return self._units_size(extra=per_unit) + rest

    def _pruned_state_size(self) -> int:
        health = _health_columns(self.ally_shields)
        centre = self._enabled_width(add_center_xy=POSITION)
        agent = RELATION + centre + self.type_bits + self._enabled_width(state_last_action=self.n_actions)
        ally = agent + 1 + self._enabled_width(obs_all_health=health)  # the 1 is its cooldown
        enemy = self.enemy_features + 1 + centre  # the 1 says whether it is in sight
        own = agent + self.n_agents + self._enabled_width(state_timestep_number=1)
        if self._own_health:
            own += health
        return (self.n_agents - 1) * ally + self.n_enemies * enemy + MOVES + own

    def _enabled_width(self, **widths: int) -> int:
        """Given the columns that each option adds, the sum over the options that are on."""
        return sum(width for option, width in widths.items() if getattr(self.options, option))


def _health_columns(has_shields: bool) -> int:
    return 2 if has_shields else 1


def _end_with(array: np.ndarray, *blocks: np.ndarray | None) -> None:
    """Write the blocks that are not None side by side into the last columns of `array`."""
    end = array.shape[-1]
    for block in reversed(blocks):
        if block is not None:
            array[..., end - block.shape[-1] : end] = block
            end -= block.shape[-1]
