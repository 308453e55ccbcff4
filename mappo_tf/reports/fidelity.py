"""What a reader must know about the simulator's results: where it differs from the game, and if the rules are old."""

import json
from collections.abc import Sequence
from pathlib import Path

from mappo_tf.envs.battle import RULES_VERSION
from mappo_tf.envs.registry import SIMULATOR

CAUTIONS = Path(__file__).with_suffix(".json")
"""By version of the rules and by map, each difference that was found. `experiments.fidelity.publish` writes it."""


def map_caution(env: str, map_name: str | None, versions: Sequence[str] = (str(RULES_VERSION),)) -> str | None:
    """A warning if this map is known to differ from the game under any of these versions of the rules."""
    if env != SIMULATOR.name:
        return None
    by_version = json.loads(CAUTIONS.read_bytes())
    found = dict.fromkeys(each for version in versions for each in by_version.get(version, {}).get(map_name, []))
    if not found:
        return None
    return f"Results on {map_name} may not hold in StarCraft II: {'; '.join(found)}. See docs/fidelity.md."


def rules_caution(env: str, versions: Sequence[str]) -> str | None:
    """A warning if the results were not all obtained under the installed rules."""
    if env != SIMULATOR.name or set(versions) <= {str(RULES_VERSION)}:
        return None
    return (
        f"The simulator's rules have changed: these results are from version {' then '.join(versions)}, "
        f"and are not comparable with those of version {RULES_VERSION}, which is installed."
    )
