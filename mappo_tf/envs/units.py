"""Where SMAC's inputs describe one unit after another, for a network that treats them alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np


class Block(NamedTuple):
    """Columns for `units` units of one kind. One that is dead or out of sight is all zeros."""

    start: int
    units: int
    width: int

    @property
    def end(self) -> int:
        return self.start + self.units * self.width


class UnitLayout(NamedTuple):
    """Which columns of an observation and of the state describe units, and which actions target them."""

    enemies: Block
    """In an observation."""
    allies: Block
    """In an observation, which leaves out its own agent."""
    in_state: tuple[Block, ...]
    first_target: int
    """The action that aims at unit 0."""
    healers: tuple[int, ...]
    """The agents that aim at allies."""

    @property
    def in_obs(self) -> tuple[Block, ...]:
        return tuple(block for block in (self.enemies, self.allies) if block.units)

    def aims(self, agents: Sequence[int], actions: int) -> dict[Block, np.ndarray]:
        """For each block that is aimed at, `[agents, units, actions]`: 1 where an agent's action aims at a unit."""
        aims = {block: np.zeros((len(agents), block.units, actions), np.float32) for block in self.in_obs}
        for row, agent in enumerate(agents):
            heals = agent in self.healers
            block = self.allies if heals else self.enemies
            for unit in range(block.units):
                # The allies' block leaves out the agent itself, but a healer's actions do not.
                target = unit + 1 if heals and unit >= agent else unit
                aims[block][row, unit, self.first_target + target] = 1
        return {block: aim for block, aim in aims.items() if aim.any()}

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> Self:
        enemies, allies, in_state, first_target, healers = plain
        return cls(Block(*enemies), Block(*allies), tuple(map(Block._make, in_state)), first_target, tuple(healers))
