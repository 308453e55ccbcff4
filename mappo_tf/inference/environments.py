"""The environments in which a team is evaluated outside training."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from mappo_tf.core.state import State
from mappo_tf.envs.backend import Backend
from mappo_tf.envs.base import VecEnv
from mappo_tf.envs.battle.vec_env import Heuristic
from mappo_tf.envs.registry import SIMULATOR, backend_of, check_machine, make_env
from mappo_tf.envs.settings import EnvConfig
from mappo_tf.envs.user_backend import UserBackend
from mappo_tf.envs.vector.slot import Watcher
from mappo_tf.runs.opponents import TrainedOpponent
from mappo_tf.runtime.env_extras import restore_persistent_state
from mappo_tf.runtime.opponents import with_opponent


@dataclass(frozen=True)
class AssessmentEnvs:
    """Opens the whole batch, or one of its environments alone, which then plays the same episodes as in the batch."""

    config: EnvConfig
    size: int
    seed: int
    heuristic: Heuristic | None = None
    opponent: TrainedOpponent | None = None
    persistent: State = field(default_factory=dict)
    """What the run's own evaluation environments kept between episodes, such as a level that a callback gave them."""

    @property
    def backend(self) -> Backend:
        return backend_of(self.config.env)

    def batch(self) -> contextlib.AbstractContextManager[VecEnv]:
        check_machine(self.config, self.size)
        return self._opened(self._make(range(self.size)))

    def single(self, index: int) -> contextlib.AbstractContextManager[VecEnv]:
        return self._opened(self._make(range(index, index + 1)))

    def rendering(self, index: int, watcher: Watcher) -> contextlib.AbstractContextManager[VecEnv]:
        backend = self.backend
        assert isinstance(backend, UserBackend)
        return self._opened(backend.make_rendering(self.config, index, self.seed, watcher))

    def _make(self, indices: range) -> VecEnv:
        if self.heuristic:
            return SIMULATOR.make(self.config, indices, self.seed, self.heuristic)
        return make_env(self.config, indices, self.seed)

    @contextlib.contextmanager
    def _opened(self, env: VecEnv) -> Iterator[VecEnv]:
        with contextlib.closing(env):
            restore_persistent_state(env, self.persistent)
            yield with_opponent(self.opponent, env)
