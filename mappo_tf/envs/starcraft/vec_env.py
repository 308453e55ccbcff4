"""Several games of StarCraft II as one `VecEnv`."""

from functools import partial
from typing import Any

from mappo_tf.envs.starcraft.game import Game
from mappo_tf.envs.starcraft.options import GameOptions
from mappo_tf.envs.vector.subproc import PoolOptions, SubprocVecEnv
from mappo_tf.envs.vector.sync import SyncVecEnv


class StarCraftVecEnv(SubprocVecEnv):
    """Each game has a worker process of its own. The methods below are answered by the first game."""

    def __init__(
        self, package: str, map_name: str, options: GameOptions, pool: PoolOptions, indices: range, seed: int
    ) -> None:
        build = partial(SyncVecEnv, partial(Game, package, map_name, options), seed, None)
        super().__init__(build, indices, len(indices), pool, quiet=True)

    def version(self) -> str:
        """The game's version, which is known once it has been reset."""
        return self.ask("version")

    def replay(self) -> bytes | None:
        """The game's own recording of its episodes so far, as an .SC2Replay."""
        return self.ask("replay")

    def start_filming(self) -> None:
        self.ask("start_filming")

    def film(self) -> Any:
        return self.ask("film")
