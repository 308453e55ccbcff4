"""Who commands the enemy's side in place of the game's built-in AI: scripts, a user's function, or a second team."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from mappo_tf.core import streams
from mappo_tf.core.errors import UserError
from mappo_tf.core.imports import import_callable
from mappo_tf.core.state import State, Stateful, Stateless, nest, unnest
from mappo_tf.envs.base import Observation
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.engine import Simulator
from mappo_tf.envs.battle.mirror import MirroredUnits, mirrored, mirrored_actions
from mappo_tf.envs.battle.records import FIRST_TARGET, NO_OP
from mappo_tf.envs.battle.scripts import DEFAULT, draw_scripts, write_orders
from mappo_tf.envs.battle.threads import Threads
from mappo_tf.envs.opponents import SCRIPTS, kind_of, scripts_of
from mappo_tf.envs.smac.encoding import Encoder
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.smac.spotting import Sightings

FIELDS = ("x", "y", "health", "shield", "max_health", "max_shield", "energy", "cooldown", "range", "last_action")
"""What a user's function is told of each unit, beside its `type`."""

OpponentFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Opponent(Stateful, Protocol):
    """Commands the enemy in a batch of battles."""

    def respawn(self, which: np.ndarray) -> None:
        """Start new battles where `which` (`[B]` bool) is true."""

    def orders(self) -> np.ndarray:
        """The enemies' `[B, M]` actions for this step, in the map's own directions."""


class Scripts:
    """Each battle draws one of the named scripts. The script `default` leaves the enemy to the built-in AI."""

    def __init__(self, simulator: Simulator, names: Sequence[str]) -> None:
        self._simulator = simulator
        self._choices = np.array([SCRIPTS.index(name) for name in names])
        self.playing = np.zeros(len(simulator.battles), np.int64)
        """`[B]`: the index in `SCRIPTS` of each battle's script."""

    def respawn(self, which: np.ndarray) -> None:
        draw_scripts(self._simulator.battles, which, self._choices, self.playing)
        self._simulator.respawn(which, commanded=self.playing != DEFAULT)

    def orders(self) -> np.ndarray:
        scenario = self._simulator.scenario
        orders = np.empty((len(self.playing), scenario.n_enemies), np.int64)
        write_orders(self._simulator.units, self.playing, orders, scenario.n_agents)
        return orders

    def get_state(self) -> State:
        return {"playing": self.playing.copy()}

    def set_state(self, state: State) -> None:
        self.playing[:] = state["playing"]


class FunctionOpponent(Stateless):
    """A user's `function(own, foes, noise)`, which docs/opponents.md describes."""

    def __init__(self, simulator: Simulator, function: OpponentFunction) -> None:
        self._simulator = simulator
        self._function = function
        self._names = np.array(list(unit_types()))

    def respawn(self, which: np.ndarray) -> None:
        self._simulator.respawn(which, commanded=which)

    def orders(self) -> np.ndarray:
        units = self._simulator.units
        n_agents = self._simulator.scenario.n_agents
        own = units[:, n_agents:]
        columns = {"type": self._names[units["kind"]], **{name: units[name] for name in FIELDS}}
        shown = np.rec.fromarrays(columns.values(), [(name, x.dtype) for name, x in columns.items()])
        noise = noise_of(self._simulator).uniform(own.shape[1])
        actions = np.asarray(self._function(shown[:, n_agents:], shown[:, :n_agents], noise))
        if actions.shape != own.shape or actions.dtype.kind not in "iu":
            raise UserError(
                f"The opponent returned {actions.dtype} of shape {list(actions.shape)}. "
                f"Return a whole number for each unit of each battle: {list(own.shape)}."
            )
        actions = np.where(own["health"] > 0, actions, NO_OP).astype(np.int64)
        ends = FIRST_TARGET + np.where(own["heal_rate"] > 0, own.shape[1], n_agents)
        out_of_range = (actions < 0) | (actions >= ends)
        if out_of_range.any():
            b, i = np.argwhere(out_of_range)[0]
            raise UserError(f"The opponent gave its unit {i} the action {actions[b, i]}. Use 0 to {ends[b, i] - 1}.")
        own["last_action"] = actions
        return actions


class Player(Stateful, Protocol):
    """Chooses a second team's actions."""

    def act(self, observation: Observation, first: np.ndarray, noise: streams.Streams) -> np.ndarray: ...


class SecondTeam:
    """The enemy as agents, with SMAC's observations, actions and masks in the `mirrored` scenario."""

    player: Player
    """The code that makes the battles must set this before the first step."""

    def __init__(self, simulator: Simulator, options: SmacOptions, threads: Threads) -> None:
        self._simulator = simulator
        self._threads = threads
        self._mirror = MirroredUnits(simulator.scenario)
        self._first = np.ones(len(simulator.battles), bool)
        self.see_with(options)

    def see_with(self, options: SmacOptions) -> None:
        """Set this team's observations and ranges, which may differ from the first team's."""
        self.encoder = Encoder(mirrored(self._simulator.scenario), options, self._threads)
        self._sightings = Sightings(self.encoder, len(self._first))

    def respawn(self, which: np.ndarray) -> None:
        self._simulator.respawn(which)
        self._first |= which

    def observe(self) -> Observation:
        """This team's observation. It also updates the team's sightings, so call it only once in each step."""
        battles, units = self._simulator.battles, self._mirror(self._simulator.units)
        self._sightings.update(battles, units, started=self._first)
        self._sightings.update(battles, units)
        return self.encoder.observe(units, battles["steps"], self._sightings.hidden)

    def orders(self) -> np.ndarray:
        return self.orders_for(self.player.act(self.observe(), self._first, noise_of(self._simulator)))

    def orders_for(self, actions: np.ndarray) -> np.ndarray:
        """Turn this team's legal actions in the mirrored scenario into orders in the map's own directions."""
        self._first = np.zeros_like(self._first)
        self._simulator.units["last_action"][:, self._simulator.scenario.n_agents :] = actions
        if not self.encoder.options.action_mask:
            actions = self.encoder.in_range(self._mirror(self._simulator.units), actions)
        return mirrored_actions(actions)

    def get_state(self) -> State:
        return {"first": self._first.copy(), **self._sightings.get_state(), **nest("player", self.player.get_state())}

    def set_state(self, state: State) -> None:
        self._first = state["first"].copy()
        self._sightings.set_state(state)
        self.player.set_state(unnest("player", state))


def needs_second_team(opponent: str | OpponentFunction) -> bool:
    return isinstance(opponent, str) and kind_of(opponent) in ("self", "run")


def make_opponent(
    opponent: str | OpponentFunction, simulator: Simulator, options: SmacOptions, threads: Threads
) -> Opponent | None:
    """The opponent for a function or a name that `proper_opponent` returned, or None for the built-in AI."""
    if callable(opponent):
        return FunctionOpponent(simulator, opponent)
    if needs_second_team(opponent):
        return SecondTeam(simulator, options, threads)
    if kind_of(opponent) == "function":
        return FunctionOpponent(simulator, import_callable(opponent, "opponent"))
    return None if opponent == SCRIPTS[DEFAULT] else Scripts(simulator, scripts_of(opponent))


def noise_of(simulator: Simulator) -> streams.Streams:
    """Streams that are new at every step and leave the battles' own as they are, so that nothing needs saving."""
    battles = simulator.battles
    return streams.Streams(battles["stream"] + battles["steps"].astype(np.uint64)).fork("opponent")
