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
from mappo_tf.core.streams import generator, stream_states
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.envs.battle.records import BATTLE
from mappo_tf.envs.battle.scoring import max_reward
from mappo_tf.envs.faults import Crash, MatchOver
from mappo_tf.envs.smac.encoding import STATISTICS, Encoder
from mappo_tf.envs.smac.spotting import Sightings
from mappo_tf.envs.smac.v2 import AnyScenario, V2Scenario
from mappo_tf.envs.smac.v2_config import to_keywords
from mappo_tf.envs.spaces import vector
from mappo_tf.envs.starcraft import install
from mappo_tf.envs.starcraft.options import GameOptions
from mappo_tf.envs.starcraft.units import Trace, UnitTracker
from mappo_tf.envs.vector.single import SingleEnv, Transition
from mappo_tf.envs.vector.worker import announce_launch

MATCH_LOOPS = 2**19
"""The game ends its match after this many game loops, however many episodes that has been."""

_RESET_LOOPS = 4096
"""The game loops to allow for a reset. SMACv2 waits 1,000 loops for each spawn that fails."""
_MACHINE = "It needs a 64-bit Intel or AMD machine."
_PYSC2_TIMEOUT = 10**6
"""pysc2's time-out in seconds, set so high that the pool's comes first. That one also catches a hang in SMAC."""


class StarCraftGame(SingleEnv):
    """One `StarCraft2Env` of `smac` or `smacv2`, as the scenario needs. No process can import both."""

    unrepeatable = "the game cannot be saved"

    def __init__(self, map_name: str, scenario: AnyScenario, options: GameOptions, seed: int) -> None:
        self._package = "smacv2" if scenario.version == 2 else "smac"
        self._map_name = map_name
        self._scenario = scenario
        self._options = options.for_version(scenario.version)
        # The simulator's encoder gives all the inputs where the package's will not do: SMACv2's has a bug that hides
        # enemies, and SMAC's lacks the MAPPO paper's observation.
        if scenario.version == 2:
            self._encodes_all = not options.needs_the_packages_encoding
        else:
            self._encodes_all = options.observation == "paper"
        self._uses_encoder = self._encodes_all or options.state != "smac"
        self._trace: Trace | None = None
        self._is_tracing = False
        self._is_launched = False
        self._has_finished_episode = False
        """Whether an episode has ended since the latest launch."""
        self._steps = 0
        self._timeouts = 0
        self._seed = 0
        self._env = self._make(seed)  # its sizes need no game
        self.spec = self._spec()

    def reset(self, seed: int) -> Observation:
        """The game takes a seed only at its launch. SMACv2's teams and positions are drawn from each episode's seed."""
        if self._is_launched and not self._steps and (self._package == "smac" or seed == self._seed):
            return self._observe()  # no step has been taken, so this episode is as good as a new one
        if self._has_finished_episode and not self._has_time_for_an_episode:
            announce_launch()
            self._has_finished_episode = False
        will_launch = not self._has_finished_episode
        if will_launch:  # until an episode has ended, SMAC's reset launches a game without closing the last
            self._env.close()
            self._env = self._make(seed)
        for name, distribution in getattr(self._env, "env_key_to_distribution_map", {}).items():
            _seed_generators(distribution, seed, name)
        with self._detecting_crashes(), _launching() if will_launch else contextlib.nullcontext():
            self._env.reset()  # SMACv2's returns None after a retry, so what it returns is not used
        self._is_launched = True
        self._steps = 0
        self._seed = seed

        env = self._inner
        env.max_reward = self._max_reward()
        if self._uses_encoder or self._is_tracing:
            self._units = UnitTracker(env, self._scenario)
        if self._uses_encoder:
            walkable = np.array(env.pathing_grid, order="C")
            extent = (env.max_distance_x, env.max_distance_y)
            self._encoder = Encoder(self._scenario, self._options, walkable=walkable, extent=extent)
            self._sightings = Sightings(self._encoder, size=1)
            self._battle = np.zeros(1, BATTLE)  # for its random stream
            self._battle["stream"] = stream_states(seed, "sightings", range(1))
            self._sightings.update(self._battle, self._units.records[None])
        if self._is_tracing:
            self._trace = Trace(np.array(env.pathing_grid), steps=[(0, self._units.records.copy())])
        return self._observe()

    def step(self, actions: np.ndarray) -> Transition:
        with self._detecting_crashes():
            reward, done, self._info = self._env.step(actions.tolist())
        if self._inner._controller.status_ended and not done:
            if self._has_finished_episode:
                raise MatchOver("its match ended")
            raise Crash("its match ended in the first episode")
        self._steps += 1
        if done:
            self._has_finished_episode = True
        if self._uses_encoder or self._is_tracing:
            self._units.update(actions)
        if self._uses_encoder:
            self._sightings.update(self._battle, self._units.records[None])
        if self._is_tracing and self._trace is not None:
            self._trace.steps.append((self._steps * self._options.step_mul, self._units.records.copy()))
            self._is_tracing = not done
        truncated = bool(self._info.get("episode_limit"))
        return Transition(self._observe(), np.full(len(actions), reward), done and not truncated, truncated)

    def statistics(self) -> Mapping[str, float]:
        timed_out = self._inner.timeouts > self._timeouts
        self._timeouts = self._inner.timeouts
        return {
            "win_rate": float(self._info["battle_won"]),
            "timeout_rate": float(timed_out),
            "dead_allies": float(self._info["dead_allies"]),
            "dead_enemies": float(self._info["dead_enemies"]),
        }

    def version(self) -> str:
        with self._detecting_crashes():
            return self._inner._controller.ping().game_version

    def start_trace(self) -> None:
        """Keep the units of every step of the next episode. Call this before `reset`."""
        self._is_tracing = True

    def trace(self) -> Trace | None:
        """What `start_trace` asked for, if it was called in this process."""
        return self._trace

    def replay(self) -> bytes | None:
        """An `.SC2Replay` of every episode since the game was launched, if it has been."""
        if not self._is_launched:
            return None
        with tempfile.TemporaryDirectory() as folder, self._detecting_crashes():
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
        """Whether the longest possible episode would be over before the game ends its match."""
        env = self._inner
        longest = env.episode_limit * self._options.step_mul + _RESET_LOOPS
        return not env._controller.status_ended and env._obs.observation.game_loop + longest < MATCH_LOOPS

    def _max_reward(self) -> float:
        """What rewards are divided by. SMAC adds the enemies' health to it at every try to spawn the first episode."""
        if self._package == "smacv2":
            return max_reward(self._scenario, self._options)
        env = self._inner
        health = sum(unit.health_max + unit.shield_max for unit in env.enemies.values())
        return env.n_enemies * self._options.reward_death_value + self._options.reward_win + health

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
        keywords = self._options.keywords(self._package) | {"seed": seed}
        if isinstance(self._scenario, V2Scenario):
            env = module.StarCraftCapabilityEnvWrapper(**to_keywords(self._scenario), **keywords)
            inner = env.env
            inner.episode_limit = self._scenario.limit
        else:
            env = inner = module.StarCraft2Env(map_name=self._map_name, **keywords)
        # The packages have no keywords for the ranges, but ask these two methods wherever they need one.
        if sight := self._options.sight_range:
            inner.unit_sight_range = lambda agent: sight
        if shoot := self._options.shoot_range:
            inner.unit_shoot_range = lambda agent: shoot
        return env

    def _spec(self) -> EnvSpec:
        options = self._options
        encoded = Encoder(self._scenario, options).spec
        if not options.needs_the_packages_encoding:
            return encoded
        sizes = self._env.get_env_info()
        n_agents = sizes["n_agents"]
        width = sizes["obs_shape"]
        if self._package == "smac" and options.obs_timestep_number:
            width += 1  # SMAC's obs_shape leaves out the time step
        return EnvSpec(
            observation_spaces=(vector(width),) * n_agents,
            action_spaces=(Discrete(sizes["n_actions"]),) * n_agents,
            state_size=n_agents * width if options.obs_instead_of_state else sizes["state_shape"],
            agent_state_size=encoded.agent_state_size,
            statistics=STATISTICS,
            agent_types=encoded.agent_types,
            no_op_if_dead=True,
        )

    def _observe(self) -> Observation:
        agent_state = None
        if self._uses_encoder:
            units, steps = self._units.records[None], np.array([self._steps])
            encoded = self._encoder.observe(units, steps, self._sightings.hidden).take(0)
            if self._encodes_all:
                return encoded
            agent_state = encoded.agent_state
        if self._package == "smacv2" and not self._options.hidden_enemies_bug:
            self._inner.obs_enemies[:] = 1  # the bug strikes only where an agent may not see some enemy
        alive = np.array([unit.health > 0 for unit in self._inner.agents.values()])
        return Observation(
            obs=np.array(self._env.get_obs(), np.float32),
            state=np.array(self._env.get_state(), np.float32),
            action_mask=np.array(self._env.get_avail_actions(), bool),
            alive=alive,
            acting=np.ones_like(alive),
            agent_state=agent_state,
        )

    @contextlib.contextmanager
    def _detecting_crashes(self) -> Iterator[None]:
        """Raise `Crash` if the game crashes within the block.

        SMAC silently relaunches a crashed game, and is then left with stale units and a wrong reward scale.
        """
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
        status = process._proc.poll()
        if status is None:
            return True
        raise UserError(  # left to itself, pysc2 tries to connect for up to a quarter of its time-out
            f"StarCraft II exited with status {status} as it started. If its output names a missing library, install "
            f"that; otherwise unpack the game again from {install.GAME_ARCHIVE}. {_MACHINE}"
        )

    flags.FLAGS.sc2_timeout = _PYSC2_TIMEOUT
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
    """Seed a distribution of SMACv2 and those within it. Each has its own generator, which SMACv2 does not seed."""
    for name, part in vars(distribution).items():
        if isinstance(part, np.random.Generator):
            setattr(distribution, name, generator(seed, *path))
        elif hasattr(part, "generate"):
            _seed_generators(part, seed, *path, name)
