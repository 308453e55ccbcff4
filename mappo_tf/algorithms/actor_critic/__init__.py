"""The off-policy actor-critics: MADDPG, MATD3 and MASAC."""

from mappo_tf.algorithms.actor_critic.learner import ActorCriticLearner
from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.algorithms.off_policy.actor import TeamActor
from mappo_tf.algorithms.off_policy.agents import Agents, Blueprint
from mappo_tf.buffers.replay import Replay
from mappo_tf.config.settings import Config
from mappo_tf.envs.base import EnvSpec
from mappo_tf.networks.actions import Choices
from mappo_tf.networks.network import Encoder
from mappo_tf.networks.parameters import Parameters


def build(config: Config, spec: EnvSpec, encoder: Encoder | None = None) -> Algorithm:
    parameters, replay = Parameters(config.seed), Replay(config, spec)
    learner = ActorCriticLearner(parameters, Blueprint(config, spec, encoder))
    actors = [model.actor for model in learner.models]

    def has_epsilon(agents: Agents) -> bool:
        return config.method != "masac" and isinstance(agents.members.actions, Choices)

    def chance(agents: Agents, clock: Clock) -> float:
        if clock.episodes < config.replay.warmup:
            return 1.0
        return config.epsilon.schedule.at(*clock) if has_epsilon(agents) else 0.0

    def figures(clock: Clock) -> dict[str, float]:
        scheduled = next(filter(has_epsilon, actors), None)
        return ({"epsilon": chance(scheduled, clock)} if scheduled else {}) | replay.figures()

    return Algorithm(parameters, TeamActor(actors, chance, bool(config.xla)), replay, learner, figures)
