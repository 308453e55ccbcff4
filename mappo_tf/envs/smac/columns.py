"""Names for the columns of SMAC's observation and state, in the order in which `features` writes them."""

from mappo_tf.envs.battle.catalogue import unit_types
from mappo_tf.envs.smac.options import SmacOptions
from mappo_tf.envs.smac.v2 import AnyScenario
from mappo_tf.envs.units import UnitColumns, UnitFeatures


def unit_features(scenario: AnyScenario, options: SmacOptions, type_bits: int) -> UnitFeatures:
    """The columns of each unit in the observation and the state. The options must not be `tied_to_one_map`."""

    def columns(before: list[str], enemy: bool, after: tuple[str, ...] = ()) -> UnitColumns:
        types = scenario.type_order(enemy)
        if not any(unit_types()[name].shield for name in types):
            before = [name for name in before if name != "shield"]
        bits = (types + [""] * type_bits)[:type_bits]
        return UnitColumns((*before, *bits, *after), only_type="" if type_bits else types[0])

    health = ["health", "shield"]
    seen = ["flag", "distance", "x", "y", *(health if options.obs_all_health else [])]
    own = health if options.obs_own_health or options.obs_all_health else []
    if options.obs_own_pos:
        own = [*own, "x", "y"]
    time: tuple[str, ...] = ()
    if options.obs_timestep_number:
        time = ("", "time") if scenario.version == 1 else ("time",)
    return UnitFeatures(
        enemy=columns(seen, enemy=True),
        ally=columns(seen, enemy=False),
        own=columns(own, enemy=False, after=time),
        in_state=(
            columns(["health", "cooldown", "x", "y", "shield"], enemy=False),
            columns(["health", "x", "y", "shield"], enemy=True),
        ),
    )
