"""What the agents see and are paid on a SMAC map. The names are SMAC's and the MAPPO paper's own."""

import dataclasses
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting
from mappo_tf.envs.battle.catalogue import UnitType


class Ranges(NamedTuple):
    """From centre to centre, in cells."""

    sight: float
    shoot: float
    """How far away a target may be when it is chosen. The weapon has a range of its own, from edge to edge."""


USUAL_RANGES = Ranges(sight=9.0, shoot=6.0)
"""The ranges that SMAC gives to every type of unit."""


@dataclass(frozen=True)
class SmacOptions:
    """The `smac` settings that work both in the simulator and in the game."""

    observation: Literal["smac", "paper"] = setting(
        "smac", "SMAC's observation, or the MAPPO paper's, which adds last actions and the agent's id."
    )
    state: Literal["smac", "paper", "pruned"] = setting(
        "smac", "What a central critic sees: SMAC's state, the paper's with the additions below, or its pruned form."
    )
    death_masking: bool = setting(True, "Paper and pruned states: show a dead agent's critic only zeros and its id.")
    add_center_xy: bool = setting(True, "Paper and pruned states: each unit's offset from the centre of the map.")
    add_distance_state: bool = setting(False, "Paper state: the distance to each unit.")
    add_xy_state: bool = setting(False, "Paper state: the offset of each unit.")
    add_visible_state: bool = setting(False, "Paper state: whether each unit is in sight.")
    add_enemy_action_state: bool = setting(False, "Paper state: whether each enemy can be attacked.")
    add_move_state: bool = setting(False, "Paper state: the agent's legal moves.")
    add_local_obs: bool = setting(False, "Paper state: the agent's observation.")
    add_agent_id: bool = setting(False, "Paper state: the agent's id.")

    obs_all_health: bool = setting(True, "Observe the health and shields of all units in sight.")
    obs_own_health: bool = setting(True, "Observe one's own health and shield, even without obs_all_health.")
    obs_last_action: bool = setting(False, "Observe the last actions of allies in sight.")
    obs_pathing_grid: bool = setting(False, "Observe whether eight cells nearby are walkable.")
    obs_timestep_number: bool = setting(False, "Observe how much of the time limit has passed.")
    obs_own_pos: bool | None = setting(None, "Observe one's own position. By default only in SMACv2.")
    obs_starcraft: bool = setting(True, "If false, observe nothing but obs_timestep_number: an open-loop policy.")
    obs_instead_of_state: bool = setting(False, "Use the joined observations as the state.")
    state_last_action: bool = setting(True, "Put the agents' last actions in the state.")
    state_timestep_number: bool = setting(False, "Put the share of the time limit that has passed in the state.")

    use_unit_ranges: bool | None = setting(
        None, "Each agent sees and targets as far as its type does, not 9 and 6 cells. By default only in SMACv2."
    )
    min_attack_range: float = setting(2.0, "With use_unit_ranges: how far even a melee unit can target.", least=0)
    sight_range: float | None = setting(None, "How many cells all agents see, whatever their types.", above=0)
    shoot_range: float | None = setting(None, "From how many cells all agents can attack or heal.", above=0)
    fully_observable: bool = setting(False, "Observe all units, however far.")
    prob_obs_enemy: float = setting(1.0, "The chance to see an enemy that an ally saw first.", least=0, most=1)
    action_mask: bool = setting(True, "Mask the targets that are out of range. If false, choosing one does nothing.")
    hidden_enemies_bug: bool = setting(
        False, "As in smacv2 since June 2023, an enemy that may not be seen also hides all that are listed before it."
    )

    reward_sparse: bool = setting(False, "Pay only 1 for a win and -1 for a defeat.")
    reward_only_positive: bool = setting(True, "Charge nothing for the allies' losses.")
    reward_death_value: float = setting(10.0, "The reward for a kill.", least=0)
    reward_win: float = setting(200.0, "The reward for a win.", least=0)
    reward_defeat: float = setting(0.0, "The reward for a defeat.")
    reward_negative_scale: float = setting(0.5, "The weight of the allies' losses.")
    reward_scale: bool = setting(True, "Scale rewards so that a win returns reward_scale_rate.")
    reward_scale_rate: float = setting(20.0, "The scaled return of a win.", above=0)

    continuing_episode: bool = setting(False, "Treat a time-out as a truncation to bootstrap from, not as an end.")
    step_mul: int = setting(8, "Game loops in one step; 16 make a second.", least=1, most=1000)
    move_amount: float = setting(2.0, "How many cells away a move order aims.", above=0, most=16)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.name in ("death_masking", "add_center_xy"):
                states = ["paper", "pruned"]
            elif field.name.startswith("add_"):
                states = ["paper"]
            elif field.name == "obs_instead_of_state":
                states = ["smac"]
            else:
                continue
            if getattr(self, field.name) != field.default and self.state not in states:
                raise UserError(
                    f"smac.{field.name} has no effect on the {self.state} state. "
                    f"Leave it out, or set smac.state to {' or '.join(states)}."
                )
        if self.fully_observable and self.prob_obs_enemy < 1:
            raise UserError(
                "smac.prob_obs_enemy hides enemies that smac.fully_observable shows. Leave one of them out."
            )
        if not self.obs_starcraft and (not self.obs_timestep_number or self.observation != "smac"):
            raise UserError(
                "Without smac.obs_starcraft, agents observe only the time. "
                "Add smac.obs_timestep_number, and set smac.observation to smac."
            )

    @property
    def hides_enemies(self) -> bool:
        """Whether an enemy within an agent's sight may yet be missing from its observation."""
        return self.prob_obs_enemy < 1 or self.hidden_enemies_bug

    @property
    def tied_to_one_map(self) -> str | None:
        """The first setting, if any, whose inputs the general network cannot read."""
        needed = {
            "observation": "smac",
            "state": "smac",
            "obs_starcraft": True,
            "obs_last_action": False,
            "obs_instead_of_state": False,
            "state_last_action": False,
        }
        return next((name for name, value in needed.items() if getattr(self, name) != value), None)

    def for_version(self, version: int) -> Self:
        """These options, with the defaults of that version of SMAC for those that are None."""
        options = dataclasses.replace(
            self,
            obs_own_pos=version == 2 if self.obs_own_pos is None else self.obs_own_pos,
            use_unit_ranges=version == 2 if self.use_unit_ranges is None else self.use_unit_ranges,
        )
        if options.min_attack_range != SmacOptions.min_attack_range and (
            options.shoot_range or not options.use_unit_ranges
        ):
            raise UserError(
                "smac.min_attack_range has an effect only with smac.use_unit_ranges, and without smac.shoot_range. "
                "Leave it out."
            )
        return options

    def ranges_of(self, unit: UnitType) -> Ranges:
        """The ranges of an agent of this type. Call `for_version` first."""
        usual = Ranges(unit.sight, max(unit.range, self.min_attack_range)) if self.use_unit_ranges else USUAL_RANGES
        return Ranges(self.sight_range or usual.sight, self.shoot_range or usual.shoot)
