"""What lets one network play any team: a translation between a map's own columns and features that all maps share.

SMAC gives a unit a shield column and type bits only where the map needs them, and an agent an action for each enemy.
The shared features describe a type by its stats, and have one output for all targets. The translation is linear, so
it is folded into the weights of the first and the last layer, and a step costs no more than on a single map.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.battle.catalogue import UnitType, unit_types
from mappo_tf.envs.units import Block, UnitColumns
from mappo_tf.networks.layers import PointerHead

UNTARGETED = ("no-op", "stop", "north", "south", "east", "west")
ACTIONS = (*UNTARGETED, "target")

SEEN = ("flag", "distance", "x", "y", "health", "shield")
OWN = ("health", "shield", "time", *ACTIONS)
"""The actions are the agent's previous one. Its position is left out, since only SMACv2 shows that."""
IN_STATE = ("health", "cooldown", "x", "y", "shield")

TYPE_SCALE = 0.6
"""It gives the vector of a type's stats about the same length as a one-hot."""


class MapTranslation(NamedTuple):
    """The matrices between one map's columns and the shared features, for one network."""

    blocks: tuple[Block, ...]
    inputs: tuple[np.ndarray, ...]
    """For each block, `[columns + 1, shared features]`. The last row is added for every unit."""
    outputs: np.ndarray
    """`[shared outputs, the map's outputs]`."""


def for_actor(spec: EnvSpec, pointer: PointerHead, previous_action: bool) -> MapTranslation:
    """The shared outputs are one for each of the `ACTIONS`, a query for enemies, and a query for allies."""
    assert spec.units and spec.unit_features
    features = spec.unit_features
    actions = (*UNTARGETED, *["target"] * (spec.mask_size - len(UNTARGETED)))
    own = features.own._replace(names=features.own.names + actions) if previous_action else features.own
    blocks = spec.units.enemies, spec.units.allies, Block(spec.units.allies.end, 1, len(own.names))
    inputs = _matrix(features.enemy, SEEN), _matrix(features.ally, SEEN), _matrix(own, OWN)

    outputs = [np.pad(np.equal.outer(ACTIONS, actions), [(0, 0), (0, pointer.query_size)])]
    column = len(actions)
    for block, matrix in zip(blocks[:2], inputs, strict=False):
        query = np.zeros((matrix.shape[1], outputs[0].shape[1]))
        if block in pointer.targets:
            query[:, len(UNTARGETED) : len(actions)] = pointer.GAIN * matrix[-1, :, None]
            query[:, column : column + block.width] = matrix[:-1].T
            column += block.width
        outputs.append(query)
    return MapTranslation(blocks, inputs, np.concatenate(outputs, dtype=np.float32))


def for_local_critic(actor: MapTranslation) -> MapTranslation:
    return actor._replace(outputs=np.ones((1, 1), np.float32))


def for_central_critic(spec: EnvSpec) -> MapTranslation:
    """The agents share their reward, so one value serves them all."""
    assert spec.units and spec.unit_features
    inputs = tuple(_matrix(columns, IN_STATE) for columns in spec.unit_features.in_state)
    return MapTranslation(spec.units.in_state, inputs, np.ones((1, spec.n_agents), np.float32))


def type_features(unit: UnitType) -> np.ndarray:
    """A unit type's stats, each from 0 to about 1. The types' vectors are linearly independent, as one-hots are."""
    weapon = unit.weapon
    stats = [
        unit.health / 200,
        unit.shield / 100,
        unit.damage_rate / 20,
        weapon.period / 2 if weapon else 0,
        unit.range / 6,
        unit.speed > 2.4,
        unit.radius,
        "light" in unit.attributes,
        "armoured" in unit.attributes,
        unit.movement != "walk",
        unit.healing is not None,
        bool(weapon and weapon.hits_air),
        bool(weapon and (weapon.burst_radius or weapon.beams)),
    ]
    return TYPE_SCALE * np.array(stats, np.float32)


def _matrix(columns: UnitColumns, shared: Sequence[str]) -> np.ndarray:
    """Map each column to the shared feature of the same name or, if it marks a unit type, to that type's stats."""
    names = (*columns.names, columns.only_type)
    types = {name: type_features(unit) for name, unit in unit_types().items()}
    no_type = np.zeros_like(types["marine"])
    return np.hstack([np.equal.outer(names, shared), [types.get(name, no_type) for name in names]], dtype=np.float32)
