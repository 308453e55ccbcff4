"""Building the value learners. They differ in how the agents' Q-values are combined in the TD loss."""

from collections.abc import Callable
from functools import partial

from mappo_tf.algorithms.actor import NetworkActor
from mappo_tf.algorithms.base import Algorithm, Learner, defer
from mappo_tf.algorithms.episodic.settings import EpsilonConfig, TDConfig
from mappo_tf.algorithms.q.learner import QLearner
from mappo_tf.algorithms.q.mixers import QMixer, UnconstrainedMixer, vdn_mixer
from mappo_tf.algorithms.q.networks import TeamQ
from mappo_tf.algorithms.q.selector import EpsilonGreedySelector
from mappo_tf.algorithms.q.settings import MixerConfig, QConfig, WeightedConfig
from mappo_tf.algorithms.q.weighted import WeightedQLearner, Weighting
from mappo_tf.algorithms.setup import MakeMixer, Setup
from mappo_tf.buffers.settings import ReplayConfig
from mappo_tf.networks.parameters import Parameters


def build_iql(setup: Setup, *, q: QConfig, td: TDConfig, replay: ReplayConfig, epsilon: EpsilonConfig) -> Algorithm:
    return _q_learning(setup, q, td, replay, epsilon, mixer=None)


def build_vdn(setup: Setup, *, q: QConfig, td: TDConfig, replay: ReplayConfig, epsilon: EpsilonConfig) -> Algorithm:
    return _q_learning(setup, q, td, replay, epsilon, mixer=vdn_mixer)


def build_qmix(
    setup: Setup, *, q: QConfig, td: TDConfig, replay: ReplayConfig, epsilon: EpsilonConfig, mixer: MixerConfig
) -> Algorithm:
    return _q_learning(setup, q, td, replay, epsilon, mixer=setup.mixer or partial(QMixer, config=mixer))


def build_weighted_qmix(
    setup: Setup,
    *,
    q: QConfig,
    td: TDConfig,
    replay: ReplayConfig,
    epsilon: EpsilonConfig,
    mixer: MixerConfig,
    weighted: WeightedConfig,
    weighting: Weighting,
) -> Algorithm:
    def make_central(parameters: Parameters) -> TeamQ:
        return TeamQ(parameters, "central", setup, q, partial(UnconstrainedMixer, width=weighted.width))

    def make_learner() -> Learner:
        return WeightedQLearner(
            online, central, make_central, auxiliary, parameters, setup, td, weighted.alpha, weighting
        )

    parameters = setup.parameters()
    online = TeamQ(parameters, "q", setup, q, setup.mixer or partial(QMixer, config=mixer))
    central = make_central(parameters)
    auxiliary = setup.auxiliary(parameters, online.network)
    return _assemble(setup, parameters, online, make_learner, replay, epsilon)


def _q_learning(
    setup: Setup, q: QConfig, td: TDConfig, replay: ReplayConfig, epsilon: EpsilonConfig, mixer: MakeMixer | None
) -> Algorithm:
    return build_for_team(lambda parameters: TeamQ(parameters, "q", setup, q, mixer), setup, q, td, replay, epsilon)


def build_for_team(
    make_team: Callable[[Parameters], TeamQ],
    setup: Setup,
    q: QConfig,
    td: TDConfig,
    replay: ReplayConfig,
    epsilon: EpsilonConfig,
) -> Algorithm:
    """Q-learning from replay, however the team's value is made from its agents'."""
    parameters = setup.parameters()
    online = make_team(parameters)
    auxiliary = setup.auxiliary(parameters, online.network)
    make_learner = partial(QLearner, online, make_team, auxiliary, parameters, setup, q, td)
    return _assemble(setup, parameters, online, make_learner, replay, epsilon)


def _assemble(
    setup: Setup,
    parameters: Parameters,
    online: TeamQ,
    make_learner: Callable[[], Learner],
    replay: ReplayConfig,
    epsilon: EpsilonConfig,
) -> Algorithm:
    buffer = defer(lambda: setup.replay(replay))
    return Algorithm(
        weights=parameters,
        actor=NetworkActor(online.network, EpsilonGreedySelector(setup.spec, epsilon.schedule), setup.xla),
        buffer=buffer,
        learner=defer(make_learner),
        figures=lambda clock: {"epsilon": epsilon.schedule.at(*clock), **buffer.metrics()},
    )
