from mappo_tf.algorithms import ppo
from mappo_tf.core.streams import Streams, stream_states
from mappo_tf.runs.metrics import average
from mappo_tf.runtime.collector import Collector
from mappo_tf.runtime.evaluator import play
from tests.helpers import tiny


class Session:
    """An algorithm on an environment, without a run folder."""

    def __init__(self, make_env, xla=False, **settings):
        self.config, self.make_env = tiny(**settings), make_env
        env = make_env(self.config.envs)
        self.weights, self.actor, self.buffer, self.learner = ppo.build(self.config, env.spec, xla)
        self.collector = Collector(env, env.reset(1), self.actor, self.config.seed)
        self.streams = Streams(stream_states(0, "test", range(env.size)))
        self.models = self.learner._models

    def collect(self):
        self.buffer.add(self.collector.collect(self.config.rollout))
        (rollout,) = self.buffer.batches()
        return rollout

    def batch(self, rollout):
        return self.learner.chunks(rollout, self.learner.targets(rollout))

    def learn(self, rollouts):
        for count in range(1, rollouts + 1):
            figures = self.learner.update(self.collect(), count * self.config.rollout_steps)
        return figures

    def score(self, episodes=400):
        return average(play(self.make_env(episodes), self.actor, episodes, seed=2))["return"]
