"""The compiled writers of SMAC's and the MAPPO paper's inputs.

Each fills rows of zeros from left to right. A helper takes the column to write at and returns the next one; with
`show` false it only steps over its columns, which is how a unit that is dead or out of sight stays all zeros.
"""

import numpy as np

from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.battle.compiled import Record, kernel, njit_inline
from mappo_tf.envs.battle.orders import heading
from mappo_tf.envs.battle.records import FIRST_TARGET, NO_OP, NORTH, STOP

MOVES = FIRST_TARGET - NORTH
SURROUNDINGS = ((0, 2), (0, -2), (2, 0), (-2, 0), (1, 1), (-1, -1), (1, -1), (-1, 1))

OPTIONS = (
    "death_masking",
    "add_center_xy",
    "add_distance_state",
    "add_xy_state",
    "add_visible_state",
    "add_enemy_action_state",
    "add_move_state",
    "obs_all_health",
    "obs_own_health",
    "obs_last_action",
    "obs_pathing_grid",
    "fully_observable",
    "state_last_action",
    "obs_own_pos",
)
LAYOUT = np.dtype(
    [(name, "?") for name in (*OPTIONS, "ally_shields", "enemy_shields")]
    + [(name, "i8") for name in ("n_agents", "n_actions", "type_bits")]
    + [(name, "f8") for name in ("move_amount", "centre_x", "centre_y", "extent_x", "extent_y")]
    + [(name, "f8", len(unit_types())) for name in ("sight", "shoot")],
    align=True,
)
"""The options and sizes that decide which columns there are, as one record that compiled code can read.

`sight` and `shoot` are an agent's ranges, by its `kind`.
"""


@njit_inline
def _value(row: np.ndarray, at: int, value: float, show: bool) -> int:
    if show:
        row[np.uint32(at)] = value
    return at + 1


@njit_inline
def _one_hot(row: np.ndarray, at: int, index: int, width: int, show: bool) -> int:
    if show and 0 <= index < width:
        row[at + index] = 1
    return at + width


@njit_inline
def _distance_squared(me: Record, unit: Record) -> float:
    """In double precision, as in SMAC: a unit exactly at the edge of a range must fall on the same side of it."""
    dx, dy = np.float64(unit.x) - me.x, np.float64(unit.y) - me.y
    return dx * dx + dy * dy


@njit_inline
def _distance(me: Record, unit: Record) -> float:
    return np.sqrt(_distance_squared(me, unit))


@njit_inline
def _offset(row: np.ndarray, at: int, me: Record, scale: float, unit: Record, show: bool) -> int:
    at = _value(row, at, (unit.x - me.x) * scale, show)
    return _value(row, at, (unit.y - me.y) * scale, show)


@njit_inline
def _relation(
    row: np.ndarray, at: int, flag: bool, distance: float, me: Record, scale: float, unit: Record, show: bool
) -> int:
    """A flag, then the distance and the offset from `me`, times `scale`, which is 1 over its sight."""
    at = _value(row, at, flag, show)
    at = _value(row, at, distance * scale, show)
    return _offset(row, at, me, scale, unit, show)


@njit_inline
def _own_position(row: np.ndarray, at: int, layout: Record, me: Record) -> int:
    if not layout.obs_own_pos:
        return at
    at = _value(row, at, me.x / (2 * layout.centre_x), True)
    return _value(row, at, me.y / (2 * layout.centre_y), True)


@njit_inline
def _centre(row: np.ndarray, at: int, layout: Record, unit: Record, show: bool) -> int:
    at = _value(row, at, (unit.x - layout.centre_x) / layout.extent_x, show)
    return _value(row, at, (unit.y - layout.centre_y) / layout.extent_y, show)


@njit_inline
def _shield(row: np.ndarray, at: int, layout: Record, unit: Record, show: bool) -> int:
    if not (layout.enemy_shields if unit.enemy else layout.ally_shields):
        return at
    return _value(row, at, unit.shield / unit.max_shield, show and unit.max_shield > 0)


@njit_inline
def _health(row: np.ndarray, at: int, layout: Record, unit: Record, wanted: bool, show: bool) -> int:
    if not wanted:
        return at
    at = _value(row, at, unit.health / unit.max_health, show)
    return _shield(row, at, layout, unit, show)


@njit_inline
def _cooldown(row: np.ndarray, at: int, unit: Record, show: bool) -> int:
    value = unit.energy if unit.heal_rate > 0 else max(unit.cooldown, 0)
    return _value(row, at, value / unit.cooldown_scale, show)


@njit_inline
def _type(row: np.ndarray, at: int, layout: Record, unit: Record, show: bool) -> int:
    return _one_hot(row, at, unit.type_bit, layout.type_bits, show)


@njit_inline
def _last_action(row: np.ndarray, at: int, layout: Record, unit: Record, wanted: bool, show: bool) -> int:
    return _one_hot(row, at, unit.last_action, layout.n_actions, show) if wanted else at


@njit_inline
def _moves(row: np.ndarray, at: int, mask: np.ndarray) -> int:
    for move in range(MOVES):
        row[at + move] = mask[NORTH + move]
    return at + MOVES


@njit_inline
def _cell(walkable: np.ndarray, x: float, y: float, outside: bool) -> bool:
    column, row = int(x), int(y)
    return walkable[column, row] if 0 <= column < walkable.shape[0] and 0 <= row < walkable.shape[1] else outside


@njit_inline
def _surroundings(row: np.ndarray, at: int, layout: Record, me: Record, walkable: np.ndarray) -> int:
    if layout.obs_pathing_grid:
        for dx, dy in SURROUNDINGS:
            x, y = int(me.x) + dx * layout.move_amount, int(me.y) + dy * layout.move_amount
            at = _value(row, at, _cell(walkable, x, y, True), True)
    return at


@njit_inline
def _view(layout: Record, me: Record) -> tuple[float, float]:
    """How far away a unit may be and still be observed, and the factor on distances."""
    sight = layout.sight[me.kind]
    return np.inf if layout.fully_observable else sight, 1 / sight


@njit_inline
def _seen_enemies(
    row: np.ndarray, at: int, layout: Record, enemies: np.ndarray, me: Record, mask: np.ndarray, hidden: np.ndarray
) -> int:
    """`hidden` has a flag for each enemy, or is empty."""
    sight, scale = _view(layout, me)
    for j in range(len(enemies)):
        unit = enemies[j]
        distance = _distance(me, unit)
        show = (unit.health > 0) & (distance < sight) & (len(hidden) == 0 or not hidden[j])
        at = _relation(row, at, mask[FIRST_TARGET + j], distance, me, scale, unit, show)
        at = _health(row, at, layout, unit, layout.obs_all_health, show)
        at = _type(row, at, layout, unit, show)
    return at


@njit_inline
def _seen_allies(row: np.ndarray, at: int, layout: Record, units: np.ndarray, i: int) -> int:
    sight, scale = _view(layout, units[i])
    for j in range(layout.n_agents):
        if j != i:
            unit = units[j]
            distance = _distance(units[i], unit)
            show = (unit.health > 0) & (distance < sight)
            at = _relation(row, at, True, distance, units[i], scale, unit, show)
            at = _health(row, at, layout, unit, layout.obs_all_health, show)
            at = _type(row, at, layout, unit, show)
            at = _last_action(row, at, layout, unit, layout.obs_last_action, show)
    return at


@njit_inline
def _global_unit(row: np.ndarray, at: int, layout: Record, unit: Record, centre: bool) -> int:
    """Write one unit's columns of SMAC's global state."""
    show = unit.health > 0
    at = _value(row, at, unit.health / unit.max_health, show)
    if not unit.enemy:
        at = _cooldown(row, at, unit, show)
    if centre:
        at = _centre(row, at, layout, unit, show)
    at = _shield(row, at, layout, unit, show)
    return _type(row, at, layout, unit, show)


@njit_inline
def is_in_sight(layout: Record, me: Record, unit: Record) -> bool:
    return _distance(me, unit) < layout.sight[me.kind]


@njit_inline
def is_legal_target(me: Record, unit: Record, reach: float) -> bool:
    """Whether SMAC's mask lets an agent with this shooting range attack or heal the unit."""
    both_heal = me.heal_rate > 0 and unit.heal_rate > 0 and not unit.enemy
    return (unit.health > 0) & (not both_heal) & (_distance_squared(me, unit) <= reach * reach)


@kernel
def write_masks(
    units: np.ndarray, masks: np.ndarray, alive: np.ndarray, layouts: np.ndarray, walkable: np.ndarray, ranged: bool
) -> None:
    """Unless `ranged`, targets are legal at any distance."""
    layout = layouts[0]
    for b in range(len(units)):
        team = units[b]
        for i in range(layout.n_agents):
            me = team[i]
            mask = masks[b, i]
            alive[b, i] = me.health > 0
            if me.health <= 0:
                mask[NO_OP] = True
                continue
            mask[STOP] = True
            for move in range(NORTH, FIRST_TARGET):
                dx, dy = heading(move)
                reach = layout.move_amount / 2
                mask[move] = _cell(walkable, me.x + dx * reach, me.y + dy * reach, False)
            first, end = (0, layout.n_agents) if me.heal_rate > 0 else (layout.n_agents, len(team))
            shoot = layout.shoot[me.kind] if ranged else np.inf
            for j in range(first, end):
                mask[FIRST_TARGET + j - first] = is_legal_target(me, team[j], shoot)


@kernel
def write_smac_obs(
    units: np.ndarray, masks: np.ndarray, hidden: np.ndarray, obs: np.ndarray, layouts: np.ndarray, walkable: np.ndarray
) -> None:
    layout = layouts[0]
    for b in range(len(units)):
        team = units[b]
        for i in range(layout.n_agents):
            me = team[i]
            if me.health > 0:
                row = obs[b, i]
                mask = masks[b, i]
                at = _moves(row, 0, mask)
                at = _surroundings(row, at, layout, me, walkable)
                at = _seen_enemies(row, at, layout, team[layout.n_agents :], me, mask, hidden[b, i])
                at = _seen_allies(row, at, layout, team, i)
                at = _health(row, at, layout, me, layout.obs_own_health, True)
                at = _own_position(row, at, layout, me)
                _type(row, at, layout, me, True)


@kernel
def write_paper_obs(
    units: np.ndarray, masks: np.ndarray, hidden: np.ndarray, obs: np.ndarray, layouts: np.ndarray, walkable: np.ndarray
) -> None:
    layout = layouts[0]
    for b in range(len(units)):
        team = units[b]
        for i in range(layout.n_agents):
            me = team[i]
            if me.health > 0:
                row = obs[b, i]
                mask = masks[b, i]
                at = _seen_allies(row, 0, layout, team, i)
                at = _seen_enemies(row, at, layout, team[layout.n_agents :], me, mask, hidden[b, i])
                at = _moves(row, at, mask)
                at = _surroundings(row, at, layout, me, walkable)
                at = _relation(row, at, True, 0.0, me, 1.0, me, True)
                at = _health(row, at, layout, me, layout.obs_own_health, True)
                at = _own_position(row, at, layout, me)
                at = _type(row, at, layout, me, True)
                _last_action(row, at, layout, me, True, True)


@kernel
def write_smac_state(units: np.ndarray, states: np.ndarray, layouts: np.ndarray) -> None:
    layout = layouts[0]
    for b in range(len(units)):
        row = states[b]
        at = 0
        for j in range(units.shape[1]):
            at = _global_unit(row, at, layout, units[b, j], True)
        for i in range(layout.n_agents):
            at = _last_action(row, at, layout, units[b, i], layout.state_last_action, True)


@kernel
def write_paper_state(units: np.ndarray, masks: np.ndarray, states: np.ndarray, layouts: np.ndarray) -> None:
    """As in the paper's code, each enemy ends in columns for a last action, which stay zero."""
    layout = layouts[0]
    for b in range(len(units)):
        for i in range(layout.n_agents):
            me = units[b, i]
            row = states[b, i]
            mask = masks[b, i]
            sight = layout.sight[me.kind]
            at = 0
            if me.health <= 0 and layout.death_masking:
                continue
            for j in range(units.shape[1]):
                unit = units[b, j]
                distance = _distance(me, unit)
                show = unit.health > 0 and me.health > 0
                at = _global_unit(row, at, layout, unit, layout.add_center_xy)
                if layout.add_distance_state:
                    at = _value(row, at, distance / sight, show)
                if layout.add_xy_state:
                    at = _offset(row, at, me, 1 / sight, unit, show)
                if layout.add_visible_state:
                    at = _value(row, at, distance < sight, show)
                if layout.add_enemy_action_state and unit.enemy:
                    at = _value(row, at, mask[FIRST_TARGET + j - layout.n_agents], show)
                at = _last_action(row, at, layout, unit, layout.state_last_action, show and not unit.enemy)
            if layout.add_move_state:
                _moves(row, at, mask)


@kernel
def write_pruned_state(units: np.ndarray, masks: np.ndarray, states: np.ndarray, layouts: np.ndarray) -> None:
    layout = layouts[0]
    for b in range(len(units)):
        for i in range(layout.n_agents):
            me = units[b, i]
            row = states[b, i]
            mask = masks[b, i]
            sight = layout.sight[me.kind]
            at = 0
            if me.health <= 0 and layout.death_masking:
                continue
            for j in range(layout.n_agents):
                if j != i:
                    unit = units[b, j]
                    distance = _distance(me, unit)
                    show = unit.health > 0
                    at = _relation(row, at, distance < sight, distance, me, 1 / sight, unit, show and me.health > 0)
                    at = _cooldown(row, at, unit, show)
                    at = _pruned_ally(row, at, layout, unit, layout.obs_all_health, show)
            for j in range(layout.n_agents, units.shape[1]):
                unit = units[b, j]
                distance = _distance(me, unit)
                show = unit.health > 0
                in_reach = mask[FIRST_TARGET + j - layout.n_agents]
                at = _relation(row, at, in_reach, distance, me, 1 / sight, unit, show and me.health > 0)
                at = _value(row, at, distance < sight, show and me.health > 0)
                at = _health(row, at, layout, unit, layout.obs_all_health, show)
                at = _type(row, at, layout, unit, show)
                if layout.add_center_xy:
                    at = _centre(row, at, layout, unit, show)
            at = _moves(row, at, mask)
            at = _relation(row, at, True, 0.0, me, 1.0, me, True)
            _pruned_ally(row, at, layout, me, layout.obs_own_health, True)


@njit_inline
def _pruned_ally(row: np.ndarray, at: int, layout: Record, unit: Record, health: bool, show: bool) -> int:
    at = _health(row, at, layout, unit, health, show)
    if layout.add_center_xy:
        at = _centre(row, at, layout, unit, show)
    at = _type(row, at, layout, unit, show)
    return _last_action(row, at, layout, unit, layout.state_last_action, show)
