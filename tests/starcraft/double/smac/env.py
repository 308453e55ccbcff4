"""It launches and steps the game through the real pysc2, and has SMAC's traps. The battle itself is a `BattleEnv`."""

import time
from pathlib import Path
from types import SimpleNamespace

from absl import flags
from pysc2 import run_configs
from pysc2.lib import protocol, remote_controller
from s2clientprotocol import sc2api_pb2 as api

from mappo_tf.envs import BattleEnv
from mappo_tf.envs.starcraft.units import GAME_IDS

flags.FLAGS(["double"])
# pysc2 sleeps for a second between its tries to connect, which is longer than the stand-in takes to start.
remote_controller.time = SimpleNamespace(sleep=lambda seconds: time.sleep(seconds / 10))
LOST = (protocol.ConnectionError, protocol.ProtocolError)


class StarCraft2Env:
    """Takes the place of `smac.env.StarCraft2Env` where that package is not installed."""

    def __init__(self, map_name, seed, difficulty, game_version, **options):
        self._battle = BattleEnv(map_name, seed=seed, **options)
        self._seed, self._difficulty, self._version = seed, int(difficulty), game_version
        self.pathing_grid = self._battle._encoder.walkable
        self._process, self._step_mul = None, options["step_mul"]
        self.force_restarts = self._episodes = self.max_reward = 0

    def __getattr__(self, name):
        return getattr(self._battle, name)

    @property
    def agents(self):
        units = self._battle.agents
        types = sorted({unit.unit_type for unit in units.values()})
        return _numbered(units, {name: 1970 + place for place, name in enumerate(types)})

    @property
    def enemies(self):
        return _numbered(self._battle.enemies, GAME_IDS)

    def reset(self):
        try:
            if self._episodes:
                self._controller.debug([])
            else:
                self._launch()  # a trap: again and again, and each time rewards shrink
            self._obs = self._controller.observe()
        except LOST:
            self._restart()
            return self.get_obs(), self.get_state()  # a trap: the last episode's units
        return self._battle.reset()

    def step(self, actions):
        try:
            self._controller.step(self._step_mul)
            self._obs = self._controller.observe()
        except LOST:
            self._restart()
            return 0, True, {}  # a trap: it looks like a defeat
        reward, done, info = self._battle.step(actions)
        self._episodes += done
        return reward * self._battle.max_reward / self.max_reward, done, info

    def save_replay(self):
        Path(self.replay_dir, "double.SC2Replay").write_bytes(self._controller.save_replay())

    def close(self):
        if self._process:
            self._process.close()

    def _launch(self):
        config = run_configs.get(version=self._version)
        self._process = config.start(want_rgb=False)
        self._controller = self._process.controller
        self._controller.create_game(
            api.RequestCreateGame(
                local_map={"map_data": config.map_data(f"SMAC_Maps/{self.map_name}.SC2Map")},
                random_seed=self._seed,
                player_setup=[{"type": api.Participant}, {"type": api.Computer, "difficulty": self._difficulty}],
            )
        )
        self._controller.join_game(api.RequestJoinGame())
        looks = 1000 if Path(config.data_dir, "slow-spawn").exists() else 1
        self.max_reward += looks * self._battle.max_reward * (not self._episodes)

    def _restart(self):
        self._process.close()
        self._launch()
        self.force_restarts += 1


def _numbered(units, numbers):
    for unit in units.values():
        unit.unit_type = numbers[unit.unit_type]
    return units
