"""The settings of the algorithms that learn from replay. All that counts experience counts it over all environments."""

from dataclasses import dataclass
from typing import Literal

from mappo_tf.config.schedules import Schedule
from mappo_tf.core.errors import UserError
from mappo_tf.core.schema import setting


@dataclass(frozen=True)
class ReplayConfig:
    capacity: int = setting(200_000, "Steps that replay holds; an episode takes one more than its length.", least=2)
    half_precision: bool = setting(False, "Store observations and states as float16, which halves replay's size.")
    batch: int = setting(32, "Episodes in each update.", least=1, most=65_536)
    warmup: int = setting(32, "Episodes before the first update. Actor-critics act at random until then.", least=1)
    updates_per_episode: float = setting(1.0, "Updates for each episode collected after that.", above=0, most=1000)


@dataclass(frozen=True)
class EpsilonConfig:
    start: float = setting(1.0, "The chance of a random discrete action at first.", least=0, most=1)
    final: float = setting(0.05, "That chance in the end.", least=0, most=1)
    steps: int = setting(50_000, "Steps over which it changes linearly; 0 keeps it at its start.", least=0)
    episodes: int | None = setting(None, "Episodes over which it does, in place of steps.", least=1)

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.start, self.final, self.steps, self.episodes)


@dataclass(frozen=True)
class TdConfig:
    gamma: float = setting(0.99, "The discount.", least=0, most=1)
    td_lambda: float = setting(0.0, "The lambda of TD(lambda) targets; 0 gives one-step targets.", least=0, most=1)
    optimiser: Literal["adam", "rmsprop"] = setting("adam", "The optimiser of every network.")
    lr: float = setting(5e-4, "Its learning rate.", above=0)
    lr_decay_steps: int = setting(0, "Steps over which the learning rates fall linearly; 0 keeps them level.", least=0)
    lr_decay_episodes: int | None = setting(None, "Episodes over which they do, in place of steps.", least=1)
    lr_final: float = setting(0.1, "The share of the learning rates left after their decay.", least=0, most=1)
    weight_decay: float = setting(0.0, "The L2 penalty.", least=0)
    max_grad_norm: float = setting(10.0, "Clip each optimiser's global gradient norm to this; 0 does not.", least=0)
    target_interval: int = setting(200, "Updates between moves of the target networks.", least=1)
    target_rate: float = setting(1.0, "How far they then move towards the online ones; 1 copies.", above=0, most=1)

    @property
    def lr_decay(self) -> Schedule:
        """The factor on all learning rates."""
        return Schedule(1.0, self.lr_final, self.lr_decay_steps, self.lr_decay_episodes)


@dataclass(frozen=True)
class QConfig:
    double: bool = setting(True, "Choose the next action with the online network, and value it with the target.")
    action_input: bool = setting(False, "Show the network each candidate action, instead of an output for each.")


@dataclass(frozen=True)
class MixerConfig:
    width: int = setting(32, "Units in the hidden layer of QMIX's mixer.", least=1, most=4096)
    hyper_width: int = setting(64, "Units in the networks that make its weights from the state.", least=1, most=4096)


@dataclass(frozen=True)
class WeightedConfig:
    alpha: float = setting(0.1, "Weighted QMIX: the weight of a joint action that is not promising.", above=0, most=1)
    width: int = setting(256, "Units in each layer of the unconstrained mixer.", least=1, most=4096)


@dataclass(frozen=True)
class ActorConfig:
    lr: float | None = setting(None, "The actors' learning rate, if it differs from td.lr.", above=0)
    delay: int = setting(1, "Updates of the critic for each of the actor.", least=1)
    penalty: float = setting(0.0, "The weight of the actor's squared outputs, which keeps it from saturating.", least=0)


@dataclass(frozen=True)
class NoiseConfig:
    """Deviations are in units in which the box of actions runs from −1 to 1."""

    explore: float = setting(0.1, "The deviation of the noise on continuous actions in training.", least=0)
    target: float = setting(0.2, "MATD3: that of the noise on the target's continuous actions.", least=0)
    target_clip: float = setting(0.5, "MATD3: the most that this noise may be.", least=0)


@dataclass(frozen=True)
class SacConfig:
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
