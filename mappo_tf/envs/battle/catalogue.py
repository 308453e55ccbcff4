"""The unit types, as `data/units.yaml` gives them: in cells, degrees and normal-speed seconds."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mappo_tf.core import schema
from mappo_tf.core.yaml_files import read_yaml

DATA = Path(__file__).parent / "data"

Attribute = Literal["light", "armoured", "biological", "structure"]


@dataclass(frozen=True)
class Beams:
    """Two beams that sweep, in opposite directions, a strip through the target and across the line of fire."""

    length: float
    half_width: float
    sweep_time: float
    delay: float
    """From a beam's touch to its damage."""


@dataclass(frozen=True)
class Melee:
    """The attack that a unit uses at close quarters, in place of its missile."""

    range: float
    period: float
    damage_point: float


@dataclass(frozen=True)
class Weapon:
    """How a unit attacks: its damage, reach and timing."""

    damage: float
    range: float
    """Edge to edge."""
    period: float
    damage_point: float = 0
    """From the start of a shot to its release."""
    backswing: float = 0.5
    """From the release until an enemy moves or takes a new target."""
    range_slop: float = 1
    """How far beyond `range` a target may get before a begun shot is given up."""
    scan_range: float = 5
    """How far an enemy looks for targets, if that is beyond `range`."""
    bonus: float = 0
    bonus_against: Attribute | None = None
    structure_damage: float = 0
    """Replaces `damage` against a structure, and ignores its armour."""
    hits_air: bool = False
    fires_unordered: bool = False
    """It picks targets in range whenever its unit stands idle, even if that is an agent."""
    second_hit_after: float = 0
    missile_speed: float = 0
    """Zero for a weapon that hits at once."""
    missile_acceleration: float = 0
    burst_radius: float = 0
    """The unit attacks by dying, and whenever it dies it damages all foes this near."""
    beams: Beams | None = None
    melee: Melee | None = None


@dataclass(frozen=True)
class Healing:
    """How a healer restores its allies' health, and the energy that this takes."""

    rate: float
    range: float
    cost: float
    """Energy for each point of health."""
    energy: float
    max_energy: float
    energy_regen: float
    scan_range: float
    """How far an enemy healer looks for patients."""
    min_energy: float
    """The energy that an enemy healer needs before it takes a new patient."""


@dataclass(frozen=True)
class Steering:
    """How a unit gets past others. The game's data does not say, so these were fitted, and are the same for all."""

    sidestep: float = 2.5
    """On a move order, how hard it turns from a friend that crosses its way: the angle's tangent if it is head-on."""
    drag: float = 0.25
    """The share of its pace that it loses on a detour at a right angle to its way, unless it fights hand to hand."""
    push: float = 0.3
    """The share of an overlap by which it pushes a friend that is on the move. It gives way by the rest."""


@dataclass(frozen=True)
class UnitType:
    """What all units of one type have in common: body, movement, and a weapon or the ability to heal."""

    letter: str
    """Its abbreviation in a name such as `3s5z_vs_3s6z`."""
    health: float
    attributes: tuple[Attribute, ...]
    radius: float
    speed: float
    sight: float
    """How far an agent sees with `smac.use_unit_ranges`. It has no effect on the battle."""
    cooldown_scale: float
    """What SMAC's state divides the weapon's cooldown by, or a healer's energy."""
    shield: float = 0
    armour: float = 0
    health_regen: float = 0
    movement: Literal["walk", "stride", "fly"] = "walk"
    """A strider crosses cliffs, steps over walkers, and can be hit by any weapon."""
    inner_radius: float | None = None
    """Its radius against terrain, if not `radius`."""
    open_underside: float = 0
    """While it walks, melee attackers come this much nearer than their range before they strike."""
    turn_rate: float = 1000
    acceleration: float = 1000
    enemy_speed: float | None = None
    """SMAC's maps define their own copy of each unit for the agents, and some copies differ from the game's."""
    enemy_acceleration: float | None = None
    weapon: Weapon | None = None
    healing: Healing | None = None

    @property
    def range(self) -> float:
        """The range of its weapon, or of its healing."""
        equipment = self.weapon or self.healing
        return equipment.range if equipment else 0

    @property
    def damage_rate(self) -> float:
        """The damage per second to one target, without the weapon's bonus."""
        if self.weapon is None:
            return 0
        hits = 2 if self.weapon.second_hit_after or self.weapon.beams else 1
        return hits * self.weapon.damage / self.weapon.period


@functools.cache
def unit_types() -> dict[str, UnitType]:
    return schema.convert(dict[str, UnitType], read_yaml(DATA / "units.yaml"), "units")
