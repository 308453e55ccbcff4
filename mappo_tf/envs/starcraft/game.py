"""One game of StarCraft II as a `SingleEnv`. It lives in a worker process, which is replaced if the game fails."""

import contextlib
import importlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from gymnasium.spaces import Discrete

from mappo_tf.core.errors import UserError
from mappo_tf.core.streams import generator
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.envs.battle.encoding import STATISTICS, Encoder
from mappo_tf.envs.faults import Crash, MatchOver
from mappo_tf.envs.spaces import vector
from mappo_tf.envs.starcraft import install
from mappo_tf.envs.starcraft.options import GameOptions
from mappo_tf.envs.starcraft.scenarios import cast_of, expected_enemy_health, map_keywords
from mappo_tf.envs.starcraft.units import Units
from mappo_tf.envs.vector.sync import SingleEnv, Transition
from mappo_tf.envs.vector.worker import announce_launch

Film = list[tuple[int, np.ndarray]]
"""The game loop and the units of each step."""

MATCH_LOOPS = 2**19
"""The game ends its match after this many game loops, however many episodes that has been."""

_RESET_LOOPS = 4096
"""Room for a reset. SMACv2 waits 1,000 loops for each spawn that fails."""
_MACHINE = "It needs a 64-bit Intel or AMD machine."
_NEVER = 10**6
"""pysc2's time-out in seconds. The pool's own comes first, and also catches SMAC waiting for units for ever."""


class Game(SingleEnv):
    """`package` is `smac` or `smacv2`, which cannot be imported into one process."""

    unrepeatable = "the game cannot be saved"

    def __init__(self, package: str, map_name: str, options: GameOptions, seed: int) -> None:
        self._package, self._map_name, self._options = package, map_name, options
        self._cast = cast_of(map_name)
        self._encodes = (options.observation, options.state) != ("smac", "smac")
        self._film: Film | None = None
        self._filming = self._launched = self._has_finished = False
        self._steps = self._timeouts = self._seed = 0
        self._env = self._make(seed)  # its sizes need no game
        self.spec = self._spec()

    def reset(self, seed: int) -> Observation:
        """The game takes a seed only when it is launched. SMACv2's teams and positions follow each episode's."""
        if self._launched and not self._steps and (self._package == "smac" or seed == self._seed):
            return self._observe()  # no step has been taken, so this episode is as good as a new one
        if self._has_finished and not self._has_time_for_an_episode:
            announce_launch()
            self._has_finished = False
        if not self._has_finished:  # until an episode has ended, SMAC's reset launches a game without closing the last
            self._env.close()
            self._env = self._make(seed)
        for name, distribution in getattr(self._env, "env_key_to_distribution_map", {}).items():
            _seed_generators(distribution, seed, name)
        with self._watching(), contextlib.nullcontext() if self._has_finished else _launching():
            self._env.reset()  # SMACv2's returns None after a retry, so what it returns is not used
        self._launched, self._steps, self._seed = True, 0, seed
        env = self._inner
        env.max_reward = self._max_reward()
        if self._encodes or self._filming:
            self._units = Units(env, self._cast)
        if self._encodes:
            extent = env.max_distance_x, env.max_distance_y
            self._encoder = Encoder(
                self._cast, self._options, walkable=np.array(env.pathing_grid, order="C"), extent=extent
            )
        if self._filming:
            self._film = [(0, self._units.records.copy())]
        return self._observe()

    def step(self, actions: np.ndarray) -> Transition:
        with self._watching():
            reward, done, self._info = self._env.step(actions.tolist())
        if self._inner._controller.status_ended and not done:
            raise MatchOver("its match ended") if self._has_finished else Crash("its match ended in the first episode")
        self._steps += 1
        self._has_finished |= bool(done)
        if self._encodes or self._filming:
            self._units.update(actions)
        if self._filming and self._film:
            self._film.append((self._steps * self._options.step_mul, self._units.records.copy()))
            self._filming = not done
        truncated = bool(self._info.get("episode_limit"))
        return Transition(self._observe(), np.full(len(actions), reward), done and not truncated, truncated)

    def statistics(self) -> Mapping[str, float]:
        timed_out, self._timeouts = self._inner.timeouts > self._timeouts, self._inner.timeouts
        figures = self._info["battle_won"], timed_out, self._info["dead_allies"], self._info["dead_enemies"]
        return dict(zip(STATISTICS, map(float, figures), strict=True))

    def version(self) -> str:
        with self._watching():
            return self._inner._controller.ping().game_version

    def start_filming(self) -> None:
        """Keep the units of every step of the next episode. Call this before `reset`."""
        self._filming = True

    def film(self) -> tuple[np.ndarray, Film | None]:
        """Where units can walk (`[x, y]` bool), and the units that `start_filming` asked for."""
        return np.array(self._inner.pathing_grid), self._film

    def replay(self) -> bytes | None:
        """An `.SC2Replay` of every episode since the game was launched, if it has been."""
        if not self._launched:
            return None
        with tempfile.TemporaryDirectory() as folder, self._watching():
            self._inner.replay_dir = folder
            self._env.save_replay()
            return next(Path(folder).iterdir()).read_bytes()

    def close(self) -> None:
        self._env.close()

    @property
    def _inner(self) -> Any:
        """The `StarCraft2Env`, which SMACv2 wraps."""
        return self._env.env if self._package == "smacv2" else self._env

    @property
    def _has_time_for_an_episode(self) -> bool:
        """Whether the longest possible one would be over before the game ends its match."""
        env = self._inner
        longest = env.episode_limit * self._options.step_mul + _RESET_LOOPS
        return not env._controller.status_ended and env._obs.observation.game_loop + longest < MATCH_LOOPS

    def _max_reward(self) -> float:
        """What rewards are divided by. SMAC adds the enemies' health to it at every try to spawn the first episode."""
        env, options = self._inner, self._options
        if self._package == "smacv2":
            health = expected_enemy_health(self._map_name)
        else:
            health = sum(unit.health_max + unit.shield_max for unit in env.enemies.values())
        return env.n_enemies * options.reward_death_value + options.reward_win + health

    def _make(self, seed: int) -> Any:
        try:
            module = importlib.import_module(f"{self._package}.env")
        except (ImportError, TypeError) as error:  # the TypeError is protobuf's, for modules of another version
            raise UserError(
                f"{self._package} cannot be imported ({str(error).splitlines()[0]}). Run: pip install "
                f"--force-reinstall pys2clientprotocol && pip install --no-deps pysc2==4.0.0 "
                f"{install.SOURCES[self._package]}"
            ) from None
        self._timeouts = 0
        make = module.StarCraftCapabilityEnvWrapper if self._package == "smacv2" else module.StarCraft2Env
        return make(**map_keywords(self._map_name), **self._options.keywords(self._package), seed=seed)

    def _spec(self) -> EnvSpec:
        if self._package == "smac" and not self._options.obs_terrain_height:
            return Encoder(self._cast, self._options).spec
        sizes, options = self._env.get_env_info(), self._options
        n_agents = sizes["n_agents"]
        width = sizes["obs_shape"] + (self._package == "smac" and options.obs_timestep_number)  # SMAC counts one short
        return EnvSpec(
            observation_spaces=(vector(width),) * n_agents,
            action_spaces=(Discrete(sizes["n_actions"]),) * n_agents,
            state_size=n_agents * width if options.obs_instead_of_state else sizes["state_shape"],
            agent_state_size=Encoder(self._cast, options).spec.agent_state_size if self._encodes else None,
            statistics=STATISTICS,
            agent_types=self._cast.agent_types if self._package == "smac" else (),
            no_op_if_dead=True,
        )

    def _observe(self) -> Observation:
        env, ours = self._env, None
        if self._encodes:
            ours = self._encoder.observe(self._units.records[None], np.array([self._steps])).take(0)
            if self._options.observation == "paper":
                return ours
        alive = np.array([unit.health > 0 for unit in self._inner.agents.values()])
        return Observation(
            obs=np.array(env.get_obs(), np.float32),
            state=np.array(env.get_state(), np.float32),
            action_mask=np.array(env.get_avail_actions(), bool),
            alive=alive,
            acting=np.ones_like(alive),
            agent_state=None if ours is None else ours.agent_state,
        )

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        """SMAC relaunches a crashed game in silence, and is then left with stale units and a wrong reward scale."""
        from pysc2.lib import protocol, remote_controller

        try:
            yield
        except (protocol.ConnectionError, protocol.ProtocolError, remote_controller.ConnectError) as error:
            raise Crash(f"the game crashed ({str(error).rstrip('.')})") from None
        except Exception:
            if not self._inner.force_restarts:
                raise
        if self._inner.force_restarts:
            raise Crash("the game crashed")


@contextlib.contextmanager
def _launching() -> Iterator[None]:
    """Turn what can go wrong with a launch into a message with its remedy, as soon as it does."""
    from absl import flags
    from pysc2.lib import remote_controller, sc_process

    def running(process: Any) -> bool:
        if (status := process._proc.poll()) is None:
            return True
        raise UserError(  # left to itself, pysc2 goes on knocking for up to a quarter of its time-out
            f"StarCraft II exited with status {status} as it started. If its output names a missing library, install "
            f"that; otherwise unpack the game again from {install.GAME_ARCHIVE}. {_MACHINE}"
        )

    flags.FLAGS.sc2_timeout = _NEVER
    try:
        with mock.patch.object(sc_process.StarcraftProcess, "running", property(running)):
            yield
    except sc_process.SC2LaunchError as error:
        raise UserError(
            f"StarCraft II cannot be started ({error}). Unpack it again from {install.GAME_ARCHIVE}. {_MACHINE}"
        ) from None
    except remote_controller.RequestError as error:
        raise UserError(f"StarCraft II refused the map ({error}). Download the maps again.") from None
    except ValueError as error:
        if not str(error).startswith("Unknown game version"):
            raise
        raise UserError(f"{error} Set smac.game_version to one of these, or install that version.") from None


def _seed_generators(distribution: Any, seed: int, *path: str) -> None:
    """SMACv2's distributions, which nest, each draw from an unseeded generator of their own."""
    for name, part in vars(distribution).items():
        if isinstance(part, np.random.Generator):
            setattr(distribution, name, generator(seed, *path))
        elif hasattr(part, "generate"):
            _seed_generators(part, seed, *path, name)
