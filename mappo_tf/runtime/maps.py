"""Opening a run's environments, and collecting and evaluating in them, on one map or on several."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.buffers.maps import MapRollouts, named_for
from mappo_tf.core.state import State, restore_each, state_of_each
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.backend import Identity
from mappo_tf.envs.base import EnvSpec, Episode, Observation, VecEnv
from mappo_tf.envs.registry import backend_of, make_env
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.runs.opponents import TrainedOpponent
from mappo_tf.runtime.collector import Collector, RolloutSource
from mappo_tf.runtime.env_extras import replay_of, restarts_of
from mappo_tf.runtime.evaluator import play
from mappo_tf.runtime.opponents import second_team_of, with_opponent
from mappo_tf.runtime.self_play import Pool, PoolPlayer


class MapEnvs:
    """A batch of environments for each map. `spec` is that of the first."""

    def __init__(
        self, maps: Mapping[str, EnvConfig], indices: range, seed: int, opponent: TrainedOpponent | None
    ) -> None:
        with contextlib.ExitStack() as stack:
            self.by_map: dict[str, VecEnv] = {}
            for name, config in maps.items():
                env = make_env(config, indices, seed_for(name, seed))
                self.by_map[name] = with_opponent(opponent, stack.enter_context(contextlib.closing(env)))
            self.close = stack.pop_all().close
        self.first = next(iter(self.by_map.values()))
        self.spec: EnvSpec = self.first.spec

    def reset(self, seed: int) -> dict[str, Observation]:
        return {name: env.reset(seed_for(name, seed)) for name, env in self.by_map.items()}

    @property
    def restarts(self) -> int:
        return sum(map(restarts_of, self.by_map.values()))

    def replay(self) -> bytes | None:
        return replay_of(self.first)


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

    def get_state(self) -> State:
        return state_of_each("map", self._collectors.values())

    def set_state(self, state: State) -> None:
        restore_each("map", self._collectors.values(), state)


def seed_for(name: str, seed: int) -> int:
    return derive_seed(seed, "map", name)


def open_envs(
    maps: Mapping[str, EnvConfig], indices: range, seed: int, opponent: TrainedOpponent | None = None
) -> Envs:
    """Open the environments with these indices on each of the maps."""
    if len(maps) > 1:
        return MapEnvs(maps, indices, seed, opponent)
    (config,) = maps.values()
    return with_opponent(opponent, make_env(config, indices, seed))


def identity_of(maps: Mapping[str, EnvConfig], envs: Envs) -> Identity:
    config = next(iter(maps.values()))
    identity = backend_of(config.env).identity(config, envs.first if isinstance(envs, MapEnvs) else envs)
    return identity | {"map": ",".join(maps)} if len(maps) > 1 else identity


def make_collector(
    envs: Envs, observation: Any, algorithm: Algorithm, seed: int, total_envs: int, indices: range | None = None
) -> RolloutSource:
    """`observation` is what `envs.reset` returned. In self-play, this also gives the enemy's side its player."""
    if isinstance(algorithm.briefing, Pool):
        for env in envs.by_map.values() if isinstance(envs, MapEnvs) else [envs]:
            second_team_of(env).player = PoolPlayer(algorithm.briefing, env.spec, indices or range(env.size))
    if not isinstance(envs, MapEnvs):
        return Collector(envs, observation, algorithm.actor, seed, indices, total_envs)
    actors = algorithm.actors_by_map
    return MapsCollector(
        {
            name: Collector(env, observation[name], actors[name], seed_for(name, seed), indices, total_envs)
            for name, env in envs.by_map.items()
        }
    )


def evaluate(
    envs: Envs,
    algorithm: Algorithm,
    trained: Sequence[str],
    episodes: int,
    seed: int,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Episode]:
    """Like `play`. With several maps, item k holds each map's episode k and their means over the `trained` maps."""
    if not isinstance(envs, MapEnvs):
        return play(envs, algorithm.actor, episodes, seed, should_stop=should_stop)
    played = {
        name: play(env, algorithm.actors_by_map[name], episodes, seed_for(name, seed), should_stop=should_stop)
        for name, env in envs.by_map.items()
    }
    if not all(played.values()):
        return []
    return [_joined(dict(zip(played, each, strict=True)), trained) for each in zip(*played.values(), strict=True)]


def _joined(by_map: Mapping[str, Episode], trained: Sequence[str]) -> Episode:
    joined = {statistic: fmean(by_map[name][statistic] for name in trained) for statistic in by_map[trained[0]]}
    for name, episode in by_map.items():
        joined |= named_for(name, episode)
    return joined
