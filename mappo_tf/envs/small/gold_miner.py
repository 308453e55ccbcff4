"""Patient Gold Miner (Ba et al., 2024): stones pay a little at once, and gold pays much after costly digging."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec, Episode
from mappo_tf.envs.small.game import SmallGame, sample_distinct

MOVES = np.array([(0, 0), (1, 0), (0, -1), (-1, 0), (0, 1)])
"""In rows and columns: stay, down, left, up, right."""

STEP_REWARD = -0.2
STONE_REWARD = 0.3
DIGGING_REWARD = -1.0


@dataclass(frozen=True)
class MinerRules:
    """The `env_args` of Patient Gold Miner."""

    agents: int = setting(3, "Miners.", least=1, most=100)
    rows: int = setting(8, "Of the grid.", least=2, most=100)
    columns: int = setting(9, "Of the grid.", least=2, most=100)
    sight_rows: int = setting(1, "Rows seen above and below.", least=0, most=10)
    sight_columns: int = setting(2, "Columns seen on either side.", least=0, most=10)
    steps: int = setting(25, "The time limit.", least=1, most=10_000)
    mines: int = setting(1, "Gold mines.", least=1, most=100)
    piles: int = setting(2, "Piles of stones.", least=0, most=100)
    patience: int = setting(8, "Steps for which a mine costs each agent, and a pile pays it.", least=0, most=10_000)
    gold: float = setting(20.0, "What a mine then pays, once.", least=0, most=1e6)

    def __post_init__(self) -> None:
        needed = self.agents + self.mines + self.piles
        if needed > self.rows * self.columns:
            raise UserError(f"The agents, mines and piles need {needed} cells to start in. Raise rows or columns.")


class GoldMiner(SmallGame):
    """A batch of Patient Gold Miner grids.

    A site is a mine or a pile. `worked[b, i, s]` counts agent i's steps at site s, until i has exhausted it.
    """

    Rules = MinerRules
    individual_rewards = True

    def __init__(self, rules: MinerRules, indices: range, team_reward: bool = False) -> None:
        super().__init__(rules, indices, team_reward)
        self._rules = rules
        self._corner = np.array([rules.rows - 1, rules.columns - 1])
        self._is_mine = np.arange(rules.mines + rules.piles) < rules.mines
        self._work = np.where(self._is_mine, rules.patience + 1, rules.patience)
        """The steps that each site lasts for an agent. A mine pays on the step after the digging."""
        sight = np.array([rules.sight_rows, rules.sight_columns])
        self._view = np.indices(2 * sight + 1).reshape(2, -1).T - sight
        width = 3 + 3 * len(self._view)
        self.spec = EnvSpec(
            observation_spaces=(Box(0, 1, (width,), np.float32),) * rules.agents,
            action_spaces=(Discrete(len(MOVES)),) * rules.agents,
            state_size=rules.agents * width,
            statistics=("gold_rate", "stone_steps"),
        )

    def initial_arrays(self, streams: Streams) -> dict[str, np.ndarray]:
        rules = self._rules
        cells = sample_distinct(streams, rules.agents + len(self._work), rules.rows * rules.columns)
        cells[:, : rules.agents].sort(axis=1)  # agents are numbered in reading order, as in the paper's code
        coordinates = np.stack(np.divmod(cells, rules.columns), axis=-1)
        agents, sites = np.split(coordinates, [rules.agents], axis=1)
        return {"agents": agents, "sites": sites, "worked": np.zeros((len(cells), rules.agents, len(self._work)), int)}

    def move(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        arrays = self.arrays
        rules = self._rules
        arrays["agents"] = np.clip(arrays["agents"] + MOVES[actions], 0, self._corner)
        at_site = (arrays["agents"][:, :, None] == arrays["sites"][:, None]).all(axis=-1)
        working = at_site & (arrays["worked"] < self._work)
        arrays["worked"] += working
        mine_pay = np.where(arrays["worked"] > rules.patience, rules.gold, DIGGING_REWARD)
        pay = np.where(self._is_mine, mine_pay, STONE_REWARD)
        all_paid = ~self._standing()[:, self._is_mine].any(axis=1)
        return STEP_REWARD + (working * pay).sum(axis=-1), all_paid | (arrays["time"] + 1 >= rules.steps)

    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """An agent sees its row, column and the time, scaled to [0, 1], and three numbers for each cell in view.

        Those are the share of the agents in the cell, whether it has a mine, and whether it has a pile.
        """
        agents = self.arrays["agents"]
        rules = self._rules
        objects = np.concatenate([agents, self.arrays["sites"]], axis=1)
        standing = self._standing()
        channels = np.zeros((*objects.shape[:2], 3))  # what each object adds to the three numbers of its cell
        channels[:, : rules.agents, 0] = 1 / rules.agents
        channels[:, rules.agents :, 1] = standing & self._is_mine
        channels[:, rules.agents :, 2] = standing & ~self._is_mine
        cells_in_view = (agents[:, :, None] + self._view).reshape(self.size, -1, 1, 2)
        is_in_cell = (cells_in_view == objects[:, None]).all(axis=-1)
        view = (is_in_cell @ channels).reshape(self.size, rules.agents, -1)
        time = np.broadcast_to(self.arrays["time"][:, None, None] / rules.steps, (self.size, rules.agents, 1))
        obs = np.concatenate([agents / self._corner, time, view], axis=-1)
        return obs, obs.reshape(self.size, -1)

    def statistics(self, b: int) -> Episode:
        worked = self.arrays["worked"][b]
        return {
            "gold_rate": float((worked == self._work)[:, self._is_mine].mean()),
            "stone_steps": float(worked[:, ~self._is_mine].sum(axis=1).mean()),
        }

    def _standing(self) -> np.ndarray:
        """`[B, sites]` bool: the sites that are still there. One vanishes once every agent has exhausted it."""
        return self.arrays["worked"].min(axis=1) < self._work
