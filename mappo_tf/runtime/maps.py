"""Opening a run's environments, and collecting and evaluating in them, on one map or on several."""

import contextlib
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.buffers.maps import MapRollouts, named_for
from mappo_tf.config.settings import Config
from mappo_tf.core.state import State, restore_each, state_of_each
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.backend import Identity
from mappo_tf.envs.base import EnvSpec, Episode, Observation, VecEnv
from mappo_tf.envs.registry import make_env
from mappo_tf.runs.opponents import TrainedOpponent
from mappo_tf.runtime.collector import Collector, RolloutSource
from mappo_tf.runtime.env_extras import replay_of, restarts_of
from mappo_tf.runtime.evaluator import play
from mappo_tf.runtime.opponents import seat, second_team_of
from mappo_tf.runtime.self_play import Pool, PoolPlayer


class MapEnvs:
    """A batch of environments for each map. `spec` is that of the first."""

    def __init__(
        self, config: Config, names: list[str], indices: range, seed: int, opponent: TrainedOpponent | None
    ) -> None:
        self._config = config
        with contextlib.ExitStack() as stack:
            self.by_map: dict[str, VecEnv] = {}
            for name in names:
                env = make_env(config.for_map(name).environment, indices, seed_for(name, seed))
                self.by_map[name] = seat(opponent, stack.enter_context(contextlib.closing(env)))
            self.close = stack.pop_all().close
        self._first = self.by_map[names[0]]
        self.spec: EnvSpec = self._first.spec

    def reset(self, seed: int) -> dict[str, Observation]:
        return {name: env.reset(seed_for(name, seed)) for name, env in self.by_map.items()}

    def identity(self) -> Identity:
        first = self._config.for_map(self._config.maps[0])
        return first.backend.identity(first.environment, self._first) | {"map": self._config.map}

    @property
    def restarts(self) -> int:
        return sum(map(restarts_of, self.by_map.values()))

    def replay(self) -> bytes | None:
        return replay_of(self._first)


Envs = VecEnv | MapEnvs


class MapsCollector(RolloutSource):
    """Collects a rollout on each map in turn."""

    def __init__(self, collectors: Mapping[str, Collector]) -> None:
        self._collectors = collectors
        self.dropped = 0

    def collect(self, length: int, clock: Clock) -> MapRollouts:
        rollouts = MapRollouts({name: each.collect(length, clock) for name, each in self._collectors.items()})
        self.dropped += int(rollouts.aborted.sum())
        return rollouts

    def restart(self, seed: int) -> None:
        for name, collector in self._collectors.items():
            collector.restart(seed_for(name, seed))

    def metrics(self) -> dict[str, float]:
        return {}

    def get_state(self) -> State:
        return state_of_each("map", self._collectors.values())

    def set_state(self, state: State) -> None:
        restore_each("map", self._collectors.values(), state)


def seed_for(name: str, seed: int) -> int:
    return derive_seed(seed, "map", name)


def open_envs(
    config: Config, names: list[str], indices: range, seed: int, opponent: TrainedOpponent | None = None
) -> Envs:
    """Those with these indices on each of the named maps."""
    if len(names) > 1:
        return MapEnvs(config, names, indices, seed, opponent)
    return seat(opponent, make_env(config.for_map(names[0]).environment, indices, seed))


def identity_of(config: Config, envs: Envs) -> Identity:
    return envs.identity() if isinstance(envs, MapEnvs) else config.backend.identity(config.environment, envs)


def make_collector(
    config: Config, envs: Envs, observation: Any, algorithm: Algorithm, seed: int, indices: range | None = None
) -> RolloutSource:
    """`observation` is what `envs.reset` returned. In self-play, this also gives the enemy's side its player."""
    if isinstance(algorithm.briefing, Pool):
        for name, env in (envs.by_map if isinstance(envs, MapEnvs) else {config.maps[0]: envs}).items():
            player = PoolPlayer(algorithm.briefing, config.for_map(name), env.spec, indices or range(env.size))
            second_team_of(env).player = player
    if not isinstance(envs, MapEnvs):
        return Collector(envs, observation, algorithm.actor, seed, indices, config.envs)
    return MapsCollector(
        {
            name: Collector(
                env, observation[name], algorithm.actors_by_map[name], seed_for(name, seed), indices, config.envs
            )
            for name, env in envs.by_map.items()
        }
    )


def evaluate(
    config: Config,
    envs: Envs,
    algorithm: Algorithm,
    episodes: int,
    seed: int,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Episode]:
    """As `play`. With several maps, an item has an episode of each, and the means over the trained ones."""
    if not isinstance(envs, MapEnvs):
        return play(envs, algorithm.actor, episodes, seed, should_stop=should_stop)
    played = {
        name: play(env, algorithm.actors_by_map[name], episodes, seed_for(name, seed), should_stop=should_stop)
        for name, env in envs.by_map.items()
    }
    if not all(played.values()):
        return []
    return [_joined(dict(zip(played, each, strict=True)), config.maps) for each in zip(*played.values(), strict=True)]


def _joined(by_map: Mapping[str, Episode], trained: list[str]) -> Episode:
    joined = {statistic: fmean(by_map[name][statistic] for name in trained) for statistic in by_map[trained[0]]}
    for name, episode in by_map.items():
        joined |= named_for(name, episode)
    return joined
