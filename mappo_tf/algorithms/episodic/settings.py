"""The settings that the learners from whole episodes share. Steps are counted over all environments."""

from dataclasses import dataclass
from typing import Literal

from mappo_tf.core.schedule import Schedule
from mappo_tf.core.schema import setting


@dataclass(frozen=True)
class EpsilonConfig:
    """The schedule of ε, the probability of a random action."""

    start: float = setting(1.0, "The chance of a random discrete action at first.", least=0, most=1)
    final: float = setting(0.05, "That chance in the end.", least=0, most=1)
    steps: int = setting(50_000, "Steps over which it changes linearly; 0 keeps it at its start.", least=0)
    episodes: int | None = setting(None, "Episodes over which it does, in place of steps.", least=1)

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.start, self.final, self.steps, self.episodes)


@dataclass(frozen=True)
class TDConfig:
    """Temporal-difference learning: its targets, its optimiser and its target networks."""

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
class ActorConfig:
    """How the actor of an actor-critic or a policy gradient learns."""

    lr: float | None = setting(None, "The actors' learning rate, if it differs from td.lr.", above=0)
    delay: int = setting(1, "Updates of the critic for each of the actor.", least=1)
    penalty: float = setting(0.0, "The weight of the actor's squared outputs, which keeps it from saturating.", least=0)
