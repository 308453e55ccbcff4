"""The sections of the settings that the runtime reads."""

from dataclasses import dataclass, field

from mappo_tf.core.schema import list_setting, setting
from mappo_tf.envs.smac.v2 import AnyScenario


@dataclass(frozen=True)
class EvalConfig:
    """How often the policy is evaluated during training, and on how many episodes."""

    interval: int = setting(50_000, "Steps between evaluations; 0 evaluates only at the start and the end.", least=0)
    interval_episodes: int | None = setting(None, "Training episodes between evaluations, in place of steps.", least=1)
    episodes: int = setting(32, "Greedy episodes in each evaluation.", least=1)
    envs: int = setting(128, "The most environments that evaluate side by side.", least=1, most=65_536)
    maps: str | None = list_setting("Further maps to evaluate on, which are not trained on and count in no mean.")
    scenarios: dict[str, AnyScenario] = field(default_factory=dict)
    """As `Config.scenarios`, for `maps`."""

    @property
    def size(self) -> int:
        """The number of environments that evaluate."""
        return min(self.envs, self.episodes)


@dataclass(frozen=True)
class CheckpointConfig:
    """How often a run is saved, and how many checkpoints it keeps."""

    interval: int = setting(100_000, "Steps between checkpoints; 0 does not save by steps.", least=0)
    seconds: float = setting(300.0, "Also save when this long has passed since the last; 0 does not.", least=0)
    keep: int = setting(3, "How many of the latest checkpoints to keep, beside the best.", least=1)


@dataclass(frozen=True)
class SelfPlayConfig:
    """The earlier snapshots of itself that a team plays with `--opponent self`."""

    pool: int = setting(8, "How many of the latest snapshots it plays.", least=1, most=64)
    interval: int = setting(20_000, "Steps between snapshots.", least=1)
