"""The settings of MADDPG, MATD3 and MASAC."""

from dataclasses import dataclass

from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting


@dataclass(frozen=True)
class NoiseConfig:
    """Gaussian noise on continuous actions. Its sizes are in units in which the box of actions runs from −1 to 1."""

    explore: float = setting(0.1, "The deviation of the noise on continuous actions in training.", least=0)
    target: float = setting(0.2, "MATD3: that of the noise on the target's continuous actions.", least=0)
    target_clip: float = setting(0.5, "MATD3: the most that this noise may be.", least=0)


@dataclass(frozen=True)
class SACConfig:
    """MASAC's temperature α, and the entropy that it aims for."""

    alpha: float = setting(1.0, "MASAC's temperature at first.", above=0)
    alpha_lr: float | None = setting(None, "Its learning rate, if that differs from td.lr; 0 fixes it.", least=0)
    discrete_entropy: float = setting(
        0.5, "The target entropy of discrete actions, as a share of the most that the legal ones allow.", least=0
    )
    continuous_entropy: float = setting(-1.0, "The target entropy of each continuous dimension.", most=0.69)
    exact: bool | None = setting(None, "Sum over an agent's discrete actions; by default if the team has up to 100.")

    def __post_init__(self) -> None:
        if self.discrete_entropy >= 1:
            raise UserError(f"sac.discrete_entropy must be below 1, not {self.discrete_entropy}: α would never settle.")
