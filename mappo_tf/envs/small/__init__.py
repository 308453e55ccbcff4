"""The small games on which communication and advice are measured. Each steps its whole batch in NumPy."""

from collections.abc import Mapping
from typing import Any

from mappo_tf.core import schema
from mappo_tf.envs.small.game import SmallGame
from mappo_tf.envs.small.gold_miner import GoldMiner
from mappo_tf.envs.small.lever import Lever

GAMES: dict[str, type[SmallGame]] = {"gold-miner": GoldMiner, "lever": Lever}
_OTHER_NAMES = {"patient-gold-miner": "gold-miner", "pgm": "gold-miner", "lever-game": "lever", "levers": "lever"}


def proper_name(env: str) -> str | None:
    """The key in `GAMES` of the game that `env` names, if it names one."""
    name = env.strip().lower().replace("_", "-")
    return name if name in GAMES else _OTHER_NAMES.get(name)


def rules_of(name: str, env_args: Mapping[str, Any]) -> Any:
    """That game's `Rules`, checked, with the defaults for whatever `env_args` leaves out."""
    return schema.build(GAMES[name].Rules, env_args, "env_args.")
