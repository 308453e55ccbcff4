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


class Condition(NamedTuple):
    """The condition that a column of an agent's observation has this value."""

    column: int
    value: int


class UnitLayout(NamedTuple):
    """Which columns of an observation and of the state describe units, and which actions target them."""

    enemies: Block
    """The enemies' columns in an observation."""
    allies: Block
    """The allies' columns in an observation. They leave out the observing agent."""
    in_state: tuple[Block, ...]
    first_target: int
    """The action that aims at unit 0."""
    healers: tuple[int, ...]
    """The agents that aim at allies."""
    healer_column: int | None = None
    """If any agent may be a healer in some battles, the column of its observation that is 1 while it is."""

    @property
    def in_obs(self) -> tuple[Block, ...]:
        return tuple(block for block in (self.enemies, self.allies) if block.units)

    def aims(self, agents: Sequence[int], actions: int) -> dict[Block, np.ndarray]:
        """For each block that is aimed at, `[agents, units, actions]`: 1 where an agent's action aims at a unit."""
        aims = {block: np.zeros((len(agents), block.units, actions), np.float32) for block in self.in_obs}
        for row, agent in enumerate(agents):
            for block in self._aimed_at_by(agent):
                for unit in range(block.units):
                    # The allies' block leaves out the agent itself, but a healer's actions do not.
                    target = unit + 1 if block is self.allies and unit >= agent else unit
                    aims[block][row, unit, self.first_target + target] = 1
        return {block: aim for block, aim in aims.items() if aim.any()}

    @property
    def conditions(self) -> dict[Block, Condition]:
        """If agents are healers only in some battles, the condition under which an agent aims at each block."""
        if self.healer_column is None:
            return {}
        return {self.enemies: Condition(self.healer_column, 0), self.allies: Condition(self.healer_column, 1)}

    def _aimed_at_by(self, agent: int) -> tuple[Block, ...]:
        if self.healer_column is not None:
            return self.enemies, self.allies
        return (self.allies if agent in self.healers else self.enemies,)

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> Self:
        enemies, allies, in_state, first_target, healers, healer_column = plain
        blocks = Block(*enemies), Block(*allies), tuple(map(Block._make, in_state))
        return cls(*blocks, first_target, tuple(healers), healer_column)


class UnitColumns(NamedTuple):
    """What the columns of one unit in a block hold."""

    names: tuple[str, ...]
    """Such as `health`, or `stalker` for a column of the one-hot type. An unused column has an empty name."""
    only_type: str
    """If each side has one type, SMAC leaves out the one-hot. This is then that type, and otherwise empty."""


class UnitFeatures(NamedTuple):
    """The columns of all the units of a `UnitLayout`, which differ from map to map."""

    enemy: UnitColumns
    ally: UnitColumns
    own: UnitColumns
    """The agent itself, with which its observation ends."""
    in_state: tuple[UnitColumns, ...]

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> Self:
        *in_obs, in_state = plain
        enemy, ally, own, *others = (UnitColumns(tuple(names), only) for names, only in (*in_obs, *in_state))
        return cls(enemy, ally, own, tuple(others))
