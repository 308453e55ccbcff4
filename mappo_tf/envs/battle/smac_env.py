"""One simulated battle behind the interface of `smac.env.StarCraft2Env`."""

import dataclasses
import math
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.envs.base import Observation
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.factory import make_battles
from mappo_tf.envs.battle.maps import find_map
from mappo_tf.envs.battle.records import FIRST_TARGET
from mappo_tf.envs.battle.scenario import BORDER, SIZE
from mappo_tf.envs.smac.features import MOVES
from mappo_tf.envs.smac.options import Ranges, SmacOptions

_ATTRIBUTES = [
    field.name
    for field in dataclasses.fields(SmacOptions)
    if field.name.startswith(("obs_", "state_", "reward_", "continuing_"))
]
"""The options that `StarCraft2Env` keeps as public attributes."""


class BattleEnv:
    """Stands in for the `StarCraft2Env` of SMAC or SMACv2. Its results are not StarCraft II results.

    It has their methods and keywords. `map_name` is one map, as `--map` takes it.
    Every `smac.*` setting is a keyword too: with `state="paper"` or `"pruned"`, `get_state_agent` gives
    the MAPPO paper's input for an agent's critic.
    """

    def __init__(self, map_name: str = "8m", *, seed: int | None = None, **options: Any) -> None:
        self._env = make_battles(map_name, 1, seed=seed, **options)
        self.map_name = map_name if "capability_config" in options else find_map(map_name)[0]
        scenario = self._env.simulator.scenario
        self._encoder = encoder = self._env.encoder
        self.battle_spec = self._env.spec
        """What the trainer's adapters learn about a wrapped simulator."""
        self._seed = seed
        self._observation: Observation | None = None
        self._over = False

        # Clients read SMAC's options as attributes, and compare a unit's type with `marine_id` and its like.
        vars(self).update({name: getattr(self._env.options, name) for name in _ATTRIBUTES})
        vars(self).update({f"{name}_id": name for name in unit_types()})
        self.heuristic_ai = bool(options.get("heuristic_ai"))
        self.heuristic_rest = bool(options.get("heuristic_rest"))
        self._ally_types = scenario.type_order(enemy=False)
        self._enemy_types = scenario.type_order(enemy=True)
        self.n_agents = encoder.n_agents
        self.n_enemies = encoder.n_enemies
        self.n_actions = encoder.n_actions
        self.n_actions_no_attack = FIRST_TARGET
        self.n_actions_move = MOVES
        self.episode_limit = scenario.limit
        self.max_reward = self._env.reward_function.max_reward
        self.map_x = self.map_y = SIZE
        self.max_distance_x = self.max_distance_y = SIZE - 2 * BORDER
        self.shield_bits_ally = int(encoder.ally_shields)
        self.shield_bits_enemy = int(encoder.enemy_shields)
        self.unit_type_bits = encoder.type_bits
        self.battles_won = self.battles_game = self.timeouts = self.force_restarts = 0
        types = [f"type_{bit}" for bit in range(encoder.type_bits)]
        ally_shield = ["shield"] if encoder.ally_shields else []
        enemy_shield = ["shield"] if encoder.enemy_shields else []
        self.ally_state_attr_names = ["health", "energy/cooldown", "rel_x", "rel_y", *ally_shield, *types]
        self.enemy_state_attr_names = ["health", "rel_x", "rel_y", *enemy_shield, *types]

    def reset(self) -> tuple[list[np.ndarray], np.ndarray]:
        self._env.restart(np.ones(1, bool))
        self._observation = self._env.observe().take(0)
        self._over = False
        return self.get_obs(), self.get_state()

    def step(self, actions: Any) -> tuple[float, bool, dict[str, Any]]:
        """Returns the reward, whether the episode has ended, and `info`. The heuristic writes into `actions`."""
        if self._observation is None or self._over:
            raise UserError("No episode is under way. Call reset() first.")
        if len(actions) != self.n_agents:
            raise UserError(f"Give one action for each of the {self.n_agents} agents, not {len(actions)}.")
        outcome, taken = self._env.play(np.array([[int(action) for action in actions]]))
        if self.heuristic_ai and hasattr(actions, "__setitem__"):
            for agent, action in enumerate(taken[0].tolist()):
                actions[agent] = action
        self._observation = self._env.observe().take(0)
        timed_out = bool(outcome.timed_out[0])
        self._over = bool(outcome.decided[0]) or timed_out
        self.battles_game += self._over
        self.battles_won += bool(outcome.won[0])
        self.timeouts += timed_out
        info = outcome.info(0)
        if timed_out and self._env.options.continuing_episode:
            info["episode_limit"] = True
        return float(outcome.reward[0]), self._over, info

    def get_obs(self) -> list[np.ndarray]:
        return list(self._current.obs.copy())

    def get_obs_agent(self, agent_id: int) -> np.ndarray:
        return self._current.obs[agent_id].copy()

    def get_state(self) -> np.ndarray:
        return self._current.state.copy()

    def get_state_agent(self, agent_id: int) -> np.ndarray:
        if self._current.agent_state is None:
            raise UserError("SMAC's state is the same for every agent. Pass state='paper' or state='pruned'.")
        return self._current.agent_state[agent_id].copy()

    def get_state_dict(self) -> dict[str, Any]:
        options = self._env.options
        if options.obs_instead_of_state:
            raise UserError("With obs_instead_of_state the state has no parts. Use get_state().")
        allies_end = self.n_agents * self.get_ally_num_attributes()
        enemies_end = allies_end + self.n_enemies * self.get_enemy_num_attributes()
        allies, enemies, rest = np.split(self.get_state(), [allies_end, enemies_end])
        parts: dict[str, Any] = {
            "allies": allies.reshape(self.n_agents, -1),
            "enemies": enemies.reshape(self.n_enemies, -1),
        }
        if options.state_last_action:
            parts["last_action"] = rest[: self.n_agents * self.n_actions].reshape(self.n_agents, -1)
        if options.state_timestep_number:
            parts["timestep"] = float(rest[-1])
        return parts

    def get_avail_actions(self) -> list[list[int]]:
        return self._current.action_mask.astype(int).tolist()

    def get_avail_agent_actions(self, agent_id: int) -> list[int]:
        return self._current.action_mask[agent_id].astype(int).tolist()

    def get_visibility_matrix(self) -> np.ndarray:
        """`[agents, agents + enemies]` bool: whom each agent has within its sight range.

        As in SMAC, the range of the agent that is listed first decides for both of two agents.
        """
        units = self._env.simulator.units[0]
        x = units["x"].astype(float)
        y = units["y"].astype(float)
        alive = units["health"] > 0
        sight = self._encoder.layout["sight"][0, units["kind"], None]
        sees = np.triu((np.hypot(x[:, None] - x, y[:, None] - y) < sight) & alive[:, None] & alive, 1)
        return (sees | sees.T)[: self.n_agents]

    def get_unit_by_id(self, a_id: int) -> SimpleNamespace:
        """A copy of an agent's unit, with those fields of the game's that SMAC reads. `unit_type` is a name."""
        return self.agents[a_id]

    @property
    def agents(self) -> dict[int, SimpleNamespace]:
        return dict(enumerate(map(_describe, self._env.simulator.units[0, : self.n_agents])))

    @property
    def enemies(self) -> dict[int, SimpleNamespace]:
        return dict(enumerate(map(_describe, self._env.simulator.units[0, self.n_agents :])))

    @property
    def death_tracker_ally(self) -> np.ndarray:
        return (self._env.simulator.units[0, : self.n_agents]["health"] <= 0).astype(float)

    @property
    def death_tracker_enemy(self) -> np.ndarray:
        return (self._env.simulator.units[0, self.n_agents :]["health"] <= 0).astype(float)

    @property
    def last_action(self) -> np.ndarray:
        """`[agents, actions]`, one-hot, and all zeros as an episode starts."""
        taken = self._env.simulator.units[0, : self.n_agents]["last_action"]
        return (taken[:, None] == np.arange(self.n_actions)).astype(float)

    @property
    def _episode_steps(self) -> int:
        """Private in SMAC too, but wrappers read it."""
        return int(self._env.steps[0])

    def get_unit_types(self) -> list[str]:
        return [unit.unit_type for unit in (*self.agents.values(), *self.enemies.values())]

    def unit_shoot_range(self, agent_id: int) -> float:
        return self._ranges(agent_id).shoot

    def unit_sight_range(self, agent_id: int) -> float:
        return self._ranges(agent_id).sight

    def unit_max_cooldown(self, unit: SimpleNamespace) -> float:
        return unit_types()[unit.unit_type].cooldown_scale

    def unit_max_shield(self, unit: SimpleNamespace) -> float | None:
        return unit.shield_max or None

    def get_unit_type_id(self, unit: SimpleNamespace, ally: bool) -> int:
        """The place of its type in the one-hot of its side."""
        return (self._ally_types if ally else self._enemy_types).index(unit.unit_type)

    @staticmethod
    def distance(x1: float, y1: float, x2: float, y2: float) -> float:
        return math.hypot(x2 - x1, y2 - y1)

    def get_obs_size(self) -> int:
        return self._encoder.obs_size

    def get_obs_enemy_feats_size(self) -> tuple[int, int]:
        return self.n_enemies, self._encoder.enemy_features

    def get_obs_ally_feats_size(self) -> tuple[int, int]:
        return self.n_agents - 1, self._encoder.ally_features

    def get_obs_move_feats_size(self) -> int:
        return self._encoder.move_features

    def get_obs_own_feats_size(self) -> int:
        return self._encoder.own_features

    def get_state_size(self) -> int:
        return self._env.spec.state_size

    def get_ally_num_attributes(self) -> int:
        return len(self.ally_state_attr_names)

    def get_enemy_num_attributes(self) -> int:
        return len(self.enemy_state_attr_names)

    def get_cap_size(self) -> int:
        return self.unit_type_bits

    def get_capabilities(self) -> np.ndarray:
        """SMACv2's name for the agents' types: their one-hots, joined."""
        bits = self._env.simulator.units["type_bit"][0, : self.n_agents]
        return (bits[:, None] == np.arange(self.unit_type_bits)).astype(np.float32).ravel()

    def get_total_actions(self) -> int:
        return self.n_actions

    def get_env_info(self) -> dict[str, Any]:
        info = {
            "state_shape": self.get_state_size(),
            "obs_shape": self.get_obs_size(),
            "n_actions": self.n_actions,
            "n_agents": self.n_agents,
            "episode_limit": self.episode_limit,
            "agent_features": self.ally_state_attr_names,
            "enemy_features": self.enemy_state_attr_names,
        }
        if self._env.simulator.scenario.version == 2:
            info["cap_shape"] = self.get_cap_size()
        return info

    def get_stats(self) -> dict[str, float]:
        return {
            "battles_won": self.battles_won,
            "battles_game": self.battles_game,
            "battles_draw": self.timeouts,
            "win_rate": self.battles_won / max(self.battles_game, 1),
            "timeouts": self.timeouts,
            "restarts": self.force_restarts,
        }

    def seed(self, seed: int | None = None) -> int | None:
        """Returns the seed, as SMAC's does. Some trainers pass a new one, which then seeds the following episodes."""
        if seed is not None:
            self._env.seed(seed)
            self._seed = seed
        return self._seed

    def full_restart(self) -> None:
        """Start over from `_seed`, as a relaunched game does. SMAC's PettingZoo wrapper sets a new seed this way."""
        self.force_restarts += 1
        self.seed(self._seed)
        self.reset()

    def render(self, mode: str = "human") -> NoReturn:
        raise UserError("render() is not supported. To watch a battle, use evaluate --record battle.html.")

    def save_replay(self) -> NoReturn:
        raise UserError("save_replay() needs the real game. To keep a battle, use evaluate --record battle.html.")

    def close(self) -> None:
        self._env.close()

    def _ranges(self, agent_id: int) -> Ranges:
        kind = self._env.simulator.units["kind"][0, agent_id]
        return self._env.options.ranges_of(list(unit_types().values())[kind])

    @property
    def _current(self) -> Observation:
        if self._observation is None:
            raise UserError("There is nothing to observe yet. Call reset() first.")
        return self._observation


def _describe(unit: np.void) -> SimpleNamespace:
    return SimpleNamespace(
        tag=int(unit["number"]) + 1,
        unit_type=list(unit_types())[unit["kind"]],
        pos=SimpleNamespace(x=float(unit["x"]), y=float(unit["y"])),
        health_max=float(unit["max_health"]),
        shield_max=float(unit["max_shield"]),
        weapon_cooldown=max(float(unit["cooldown"]), 0.0),
        **{name: float(unit[name]) for name in ("health", "shield", "energy", "radius")},
    )
