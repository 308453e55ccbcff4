"""The settings of the policy-gradient learners, of messages between agents, and of advice."""

from dataclasses import dataclass
from typing import Literal

from mappo_tf.core.schema import setting

Comm = Literal["none", "commnet", "g2anet"]


@dataclass(frozen=True)
class PgConfig:
    episodes: int = setting(8, "Fresh episodes in each update of COMA, central-V or REINFORCE.", least=1, most=65_536)
    entropy: float = setting(0.0, "The weight of an entropy bonus.", least=0)
    critic_width: int = setting(128, "Units in each of the critic's two layers.", least=1, most=8192)


@dataclass(frozen=True)
class CommNetConfig:
    rounds: int = setting(2, "CommNet's k. Nothing is sent in the first round.", least=2, most=16)


@dataclass(frozen=True)
class G2aNetConfig:
    hard: bool = setting(True, "Let a learned gate shut each message out; otherwise attention is only soft.")
    temperature: float = setting(0.01, "That of the gate's Gumbel-softmax in training.", above=0)
    width: int = setting(32, "The width of queries, keys and messages.", least=1, most=4096)


@dataclass(frozen=True)
class AdviceConfig:
    start: int = setting(5000, "Episodes before anyone asks for advice.", least=0)
    ask_budget: int = setting(50_000, "How often each agent may be advised in the whole run.", least=0, most=10**15)
    give_budget: int = setting(50_000, "How often each may advise.", least=0, most=10**15)
    ask_scale: float = setting(0.5, "An agent asks with the chance (1 + this) ^ -sqrt(visits).", least=0)
    give_scale: float = setting(
        1.5, "AdHocTD: a teacher keeps silent with the chance (1 + this) ^ -(sqrt(visits) x its range of Q).", least=0
    )
    resolution: float = setting(0.01, "Visits are counted on observations rounded to multiples of this.", above=0)
    table: int = setting(
        500_000, "The most observations whose visits are kept; the least visited go first.", least=1, most=50_000_000
    )


@dataclass(frozen=True)
class ConsConfig:
    rate: float = setting(0.6, "How far CONS moves a student's probabilities towards its teachers'.", least=0, most=1)
    temperature: float = setting(0.3, "That of the softmax over the moved probabilities.", above=0)
    negative_weight: float = setting(0.5, "What the weight of warnings has fallen to from 1...", above=0, most=1)
    negative_episodes: int = setting(5000, "...this many episodes after advice.start.", least=1)
