"""A batch of battles, run game loop by game loop."""

from collections.abc import Callable

import numpy as np

from mappo_tf.core.state import State
from mappo_tf.core.streams import stream_states
from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.collisions import is_hindered, make_way
from mappo_tf.envs.battle.combat import fire, land_hits, recover, sweep_beams
from mappo_tf.envs.battle.compiled import Record, kernel, njit_inline, random, shuffle
from mappo_tf.envs.battle.drawing import LineUpDraw
from mappo_tf.envs.battle.mirror import TwoTeams
from mappo_tf.envs.battle.movement import move
from mappo_tf.envs.battle.neighbours import empty_positions, track
from mappo_tf.envs.battle.orders import act, give_order
from mappo_tf.envs.battle.range_draws import RangeDraw
from mappo_tf.envs.battle.ranges import LineUpRange
from mappo_tf.envs.battle.records import ATTACK_MOVE, BATTLE, HIT, HUNT, IDLE, NO_OP, PURSUE, UNIT, draw_seeds
from mappo_tf.envs.battle.scenario import Scenario
from mappo_tf.envs.battle.spawning import FixedLineUp, list_units, order_enemies
from mappo_tf.envs.battle.targeting import TRIGGER_PERIOD, send_in_pursuit
from mappo_tf.envs.battle.terrain import build_terrain
from mappo_tf.envs.battle.threads import Threads
from mappo_tf.envs.smac.v2 import AnyScenario

_ENEMY_ORDERS = {"attack_move": ATTACK_MOVE, "hunt": HUNT, "pursue": PURSUE, "hold": IDLE}


class Simulator:
    """A batch of battles: their units, and what happens to them in each game loop.

    It takes the place of the game itself, and knows nothing of observations, rewards or time limits.
    """

    def __init__(
        self, scenario: AnyScenario, size: int, threads: Threads | None = None, two_teams: bool = False
    ) -> None:
        """With `two_teams` the enemy's units are agents too, and start as `mirror.TwoTeams` arranges them."""
        self.scenario = scenario
        self.watcher: Callable[[bool], None] | None = None
        """If set, it is called with False after every game loop, and with True when the first battle starts anew."""
        self._threads = threads or Threads(1)
        self._line_ups = _line_ups_of(scenario)
        self._two_teams = TwoTeams(scenario) if two_teams else None
        self._terrain = build_terrain(scenario.rows)
        self._n_agents = scenario.n_agents
        self._order = _ENEMY_ORDERS[scenario.order.kind]
        self._destinations = np.array(scenario.destinations, np.float64)

        self.battles = np.zeros(size, BATTLE)
        self.units = np.zeros((size, scenario.n_agents + scenario.n_enemies), UNIT)
        self.hits = np.zeros((size, _most_hits(scenario)), HIT)

    def seed(self, seed: int, start: int = 0) -> None:
        self.battles["stream"] = stream_states(seed, "battle", range(start, start + len(self.battles)))

    def respawn(self, which: np.ndarray, commanded: np.ndarray | None = None) -> None:
        """Start new battles where `which` (`[B]` bool) is true.

        Where `commanded` (`[B]` bool) is true, the enemy takes its orders from `advance` and not from the built-in AI.
        """
        line_ups = self._line_ups(self.battles, which)
        n_unshuffled = self._n_agents
        if self._two_teams:
            line_ups = self._two_teams(line_ups, draw_seeds(self.battles, which))
            n_unshuffled, commanded = self.units.shape[1], which
        elif commanded is None:
            commanded = np.zeros_like(which)
        shared = (self._terrain, self._n_agents, n_unshuffled, self._order, self._destinations)
        _respawn(self.battles, self.units, self.hits, which, commanded, line_ups, *shared)
        if self.watcher and which[0]:
            self.watcher(True)

    def advance(self, actions: np.ndarray, loops: int = 8, move_amount: float = 2.0) -> None:
        """Give the agents their `[B, N]` int64 actions as orders, then let `loops` game loops pass.

        The actions of a commanded enemy follow in further columns.
        """
        if self.watcher is None:
            self._run(actions, loops, move_amount)
            return
        for loop in range(loops):
            self._run(np.full_like(actions, NO_OP) if loop else actions, 1, move_amount)
            self.watcher(False)

    def _run(self, actions: np.ndarray, loops: int, move_amount: float) -> None:
        batched = (self.battles, self.units, self.hits, actions)
        self._threads.run(_advance, batched, (self._terrain, self._n_agents, loops, move_amount))

    def get_state(self) -> State:
        state: State = {}
        for name, array in self._arrays().items():
            for field in _fields(array):
                state[f"{name}/{field}"] = array[field].copy()
        return state

    def set_state(self, state: State) -> None:
        for name, array in self._arrays().items():
            for field in _fields(array):
                array[field] = state[f"{name}/{field}"]

    def _arrays(self) -> dict[str, np.ndarray]:
        return {"battles": self.battles, "units": self.units, "hits": self.hits}


def _line_ups_of(scenario: AnyScenario) -> FixedLineUp | LineUpDraw | RangeDraw:
    if isinstance(scenario, Scenario):
        return FixedLineUp(scenario)
    return RangeDraw(scenario) if isinstance(scenario, LineUpRange) else LineUpDraw(scenario)


def _most_hits(scenario: AnyScenario) -> int:
    """A unit can have one hit under way and a burst to come. Each of two beams can have touched every foe."""
    hits = 2 * (scenario.n_agents + scenario.n_enemies)
    for name, unit in unit_types().items():
        if unit.weapon and unit.weapon.beams:
            hits += 2 * scenario.most_of(name, enemy=False) * scenario.n_enemies
            hits += 2 * scenario.most_of(name, enemy=True) * scenario.n_agents
    return hits


def _fields(array: np.ndarray) -> tuple[str, ...]:
    return array.dtype.names or ()


@njit_inline
def _loop(
    battle: Record,
    units: np.ndarray,
    hits: np.ndarray,
    terrain: Record,
    n_agents: int,
    positions: np.ndarray,
    lists: np.ndarray,
) -> None:
    """One game loop, a sixteenth of a second. Where it matters who is first, the units take turns in random order.

    `positions` (see `neighbours`) and `lists`, which is `[3, units]`, are scratch space.
    """
    if battle.trigger_in == 1:
        send_in_pursuit(units, n_agents)
        battle.trigger_in += TRIGGER_PERIOD
    if battle.trigger_in > 0:
        battle.trigger_in -= 1

    turns = lists[2]
    count = 0
    for i in range(len(units)):
        if units[i].health > 0:
            recover(units[i])
            if act(units, terrain, n_agents, i):
                turns[count] = i
                count += 1
    shuffle(battle, turns[:count])
    for i in turns[:count]:
        fire(battle, units, hits, i)

    # The beams of a commanded enemy, like the agents', find their foes where those stood before this loop.
    first_commanded = len(units) if units[n_agents].built_in_ai else n_agents
    for i in range(first_commanded, len(units)):
        if units[i].sweep:
            sweep_beams(battle, units, hits, i)
    for i in range(len(units)):
        if units[i].health > 0:
            if units[i].sweep and i < first_commanded:
                sweep_beams(battle, units, hits, i)
            move(terrain, units[i])
        track(positions, i, units[i])

    count = 0
    for i in range(len(units)):
        unit = units[i]
        if (unit.health > 0) & (unit.moving | unit.shoved) and is_hindered(units, positions, i, lists[0]):
            turns[count] = i
            count += 1
        unit.shoved = False
    shuffle(battle, turns[:count])
    for i in turns[:count]:
        make_way(units, positions, terrain, i, lists)
    land_hits(battle, units, hits)


@kernel
def _scratch(n_units: int) -> tuple[np.ndarray, np.ndarray]:
    return empty_positions(n_units), np.zeros((3, n_units), np.uint16)


@kernel
def _advance(
    battles: np.ndarray,
    units: np.ndarray,
    hits: np.ndarray,
    actions: np.ndarray,
    terrain: np.ndarray,
    n_agents: int,
    loops: int,
    move_amount: float,
) -> None:
    positions, lists = _scratch(units.shape[1])
    for b in range(len(battles)):
        for i in range(actions.shape[1]):
            give_order(units[b], n_agents, i, actions[b, i], move_amount)
        for _ in range(loops):
            _loop(battles[b], units[b], hits[b], terrain[0], n_agents, positions, lists)


@kernel
def _respawn(
    battles: np.ndarray,
    units: np.ndarray,
    hits: np.ndarray,
    which: np.ndarray,
    commanded: np.ndarray,
    line_ups: np.ndarray,
    terrain: np.ndarray,
    n_agents: int,
    n_unshuffled: int,
    order: int,
    destinations: np.ndarray,
) -> None:
    """The first `n_unshuffled` units keep their places in the line-up."""
    positions, lists = _scratch(units.shape[1])
    started = 0
    for b in range(len(battles)):
        if not which[b]:
            continue
        battle = battles[b]
        battle.steps = battle.hits = 0
        list_units(battle, line_ups[started % len(line_ups)], units[b], terrain[0], n_unshuffled)
        started += 1
        along = random(battle)
        x = destinations[0, 0] + along * (destinations[1, 0] - destinations[0, 0])
        y = destinations[0, 1] + along * (destinations[1, 1] - destinations[0, 1])
        order_enemies(battle, units[b], terrain[0], n_agents, IDLE if commanded[b] else order, x, y)
        for i in range(n_agents, units.shape[1]):
            units[b, i].built_in_ai = not commanded[b]
        # In the game, too, one loop passes before the first observation.
        _loop(battle, units[b], hits[b], terrain[0], n_agents, positions, lists)
