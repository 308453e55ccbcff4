"""The settings of REINFORCE, central-V and COMA."""

from dataclasses import dataclass

from mappo_tf.core.schema import setting


@dataclass(frozen=True)
class PGConfig:
    """The batch, the entropy bonus and the critic of the policy gradients."""

    episodes: int = setting(8, "Fresh episodes in each update of COMA, central-V or REINFORCE.", least=1, most=65_536)
    entropy: float = setting(0.0, "The weight of an entropy bonus.", least=0)
    critic_width: int = setting(128, "Units in each of the critic's two layers.", least=1, most=8192)
