"""The settings of AdHocTD and CONS."""

from dataclasses import dataclass

from mappo_tf.core.schema import setting


@dataclass(frozen=True)
class AdviceConfig:
    """When agents ask for advice and give it, and how visits are counted."""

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
    """How a student of CONS weighs its teachers' advice."""

    rate: float = setting(0.6, "How far CONS moves a student's probabilities towards its teachers'.", least=0, most=1)
    temperature: float = setting(0.3, "That of the softmax over the moved probabilities.", above=0)
    negative_weight: float = setting(0.5, "The weight of warnings after negative_episodes.", above=0, most=1)
    negative_episodes: int = setting(
        5000,
        "The episodes after advice.start in which that weight falls from 1 to negative_weight. It keeps falling.",
        least=1,
    )
