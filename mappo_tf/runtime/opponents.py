"""A trained run as the player of the enemy's side."""

import functools
from typing import TYPE_CHECKING, cast

import numpy as np

from mappo_tf.algorithms.base import Actor, with_fixed_weights
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State
from mappo_tf.core.streams import Streams
from mappo_tf.envs.base import EnvSpec, Observation, VecEnv
from mappo_tf.envs.registry import SIMULATOR
from mappo_tf.runs.folder import SavedRun
from mappo_tf.runs.opponents import TrainedOpponent
from mappo_tf.runtime.fitting import restore_actor, why_actor_misfits

if TYPE_CHECKING:
    from mappo_tf.envs.battle.opponents import SecondTeam
    from mappo_tf.envs.battle.vec_env import BattleVecEnv


class TrainedPlayer:
    """Plays greedily, as the run does when it is evaluated. Its actor is built at the first use."""

    def __init__(self, run: SavedRun, spec: EnvSpec, size: int) -> None:
        self._run = run
        self._spec = spec
        self._size = size
        self._memory: Arrays | None = None

    def act(self, observation: Observation, first: np.ndarray, noise: Streams) -> np.ndarray:
        action, self._memory, _ = self._actor.exploit(observation, first, self.get_state())
        return action

    def get_state(self) -> State:
        return dict(self._memory or self._actor.initial_memory(self._size))

    def set_state(self, state: State) -> None:
        self._memory = state

    @functools.cached_property
    def _actor(self) -> Actor:
        return with_fixed_weights(restore_actor(self._run, self._spec))


def second_team_of(env: VecEnv) -> "SecondTeam":
    """For the simulator, if it was made for a trained opponent or for self-play."""
    return cast("SecondTeam", cast("BattleVecEnv", env).opponent)


def with_opponent(opponent: TrainedOpponent | None, env: VecEnv) -> VecEnv:
    """Have the opponent, if there is one, play the enemy's side of `env`, seeing what it saw in its own training."""
    if opponent is None:
        return env
    run, label = opponent
    if run.config.backend.game != SIMULATOR.game:
        raise UserError(f"The opponent {label} was trained on {run.config.env}. Choose a run that plays SMAC.")
    for name in ("step_mul", "move_amount"):
        own, other = getattr(cast("BattleVecEnv", env).options, name), getattr(run.config.smac, name)
        if own != other:
            raise UserError(f"The opponent {label} has smac.{name} {other:g}, not {own:g}. Both sides need the same.")
    team = second_team_of(env)
    team.see_with(run.config.smac)
    spec = team.encoder.spec
    if misfit := why_actor_misfits(run, spec):
        raise UserError(
            f"The opponent {label} cannot play the enemy's side, {spec.n_agents} units against {env.spec.n_agents}: "
            f"{misfit}. Train it on the map with the sides exchanged."
        )
    team.player = TrainedPlayer(run, spec, env.size)
    return env
