"""SMACv2's extended partial observability: the first agent to see an enemy may be the only one that ever does."""

import numpy as np

from mappo_tf.core.state import State
from mappo_tf.envs.battle.compiled import Record, kernel, njit_inline, random, shuffle
from mappo_tf.envs.battle.records import NOBODY
from mappo_tf.envs.smac.encoding import Encoder
from mappo_tf.envs.smac.features import is_in_sight


class Sightings:
    """Which agents may see which enemies, in a batch of battles.

    The first agent to have an enemy in sight is its spotter. Each other agent may see that enemy with the chance
    `prob_obs_enemy`, which is drawn once, and again if the spotter dies.
    """

    def __init__(self, encoder: Encoder, size: int) -> None:
        """If the encoder's options hide no enemies, the arrays are empty and no random numbers are drawn."""
        self._options = encoder.options
        self._layout = encoder.layout
        enemies = encoder.n_enemies if self._options.hides_enemies else 0
        self._spotters = np.full((size, enemies), NOBODY, np.int16)
        self._allowed = np.zeros((size, encoder.n_agents, enemies), bool)
        self.hidden = np.zeros_like(self._allowed)
        """`[B, agents, enemies]`: the enemies that an agent's observation leaves out, even if they are in sight."""

    def update(self, battles: np.ndarray, units: np.ndarray, started: np.ndarray | None = None) -> None:
        """Update all battles after a step. Given `started` (`[B]` bool), reset and update only those new battles."""
        if not self._options.hides_enemies:
            return
        if started is not None:
            self._spotters[started] = NOBODY
            self._allowed[started] = False
        which = np.ones(len(battles), bool) if started is None else started
        rules = (self._layout, self._options.prob_obs_enemy, self._options.hidden_enemies_bug)
        _update(battles, units, which, self._spotters, self._allowed, self.hidden, *rules)

    def get_state(self) -> State:
        return {name: array.copy() for name, array in self._arrays().items()}

    def set_state(self, state: State) -> None:
        for name, array in self._arrays().items():
            array[:] = state[name]

    def _arrays(self) -> dict[str, np.ndarray]:
        if not self._options.hides_enemies:
            return {}
        return {
            "sightings/spotters": self._spotters,
            "sightings/allowed": self._allowed,
            "sightings/hidden": self.hidden,
        }


@kernel
def _update(
    battles: np.ndarray,
    units: np.ndarray,
    which: np.ndarray,
    spotters: np.ndarray,
    allowed: np.ndarray,
    hidden: np.ndarray,
    layouts: np.ndarray,
    chance: float,
    has_bug: bool,
) -> None:
    n_agents = allowed.shape[1]
    turns: np.ndarray = np.empty(n_agents, np.int64)
    for b in range(len(battles)):
        if not which[b]:
            continue
        agents, enemies = units[b, :n_agents], units[b, n_agents:]
        _forget_the_dead(agents, enemies, spotters[b], allowed[b])
        for i in range(n_agents):
            turns[i] = i
        shuffle(battles[b], turns)
        for i in turns:
            if agents[i].health > 0:
                _spot(battles[b], layouts[0], agents[i], i, enemies, spotters[b], allowed[b], chance)
            _hide(allowed[b, i], hidden[b, i], has_bug)


@njit_inline
def _forget_the_dead(agents: np.ndarray, enemies: np.ndarray, spotters: np.ndarray, allowed: np.ndarray) -> None:
    for j in range(len(enemies)):
        if enemies[j].health <= 0 or (spotters[j] != NOBODY and agents[spotters[j]].health <= 0):
            spotters[j] = NOBODY
            allowed[:, j] = False


@njit_inline
def _spot(
    battle: Record,
    layout: Record,
    me: Record,
    i: int,
    enemies: np.ndarray,
    spotters: np.ndarray,
    allowed: np.ndarray,
    chance: float,
) -> None:
    """Agent i looks for enemies that have no spotter. As in SMACv2, that includes the dead."""
    for j in range(len(enemies)):
        if spotters[j] == NOBODY and is_in_sight(layout, me, enemies[j]):
            spotters[j] = i
            for other in range(len(allowed)):
                allowed[other, j] = other == i or random(battle) < chance


@njit_inline
def _hide(allowed: np.ndarray, hidden: np.ndarray, has_bug: bool) -> None:
    """With the bug, an enemy that the agent may not see also hides all that are listed before it."""
    later_is_hidden = False
    for j in range(len(allowed) - 1, -1, -1):
        hidden[j] = not allowed[j] or (has_bug and later_is_hidden)
        later_is_hidden = hidden[j]
