"""A trained team, loaded from its run folder."""

import numbers
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.algorithms.base import Decision
from mappo_tf.buffers.rollout import Arrays
from mappo_tf.config.loading import eval_config
from mappo_tf.core.errors import UserError
from mappo_tf.core.streams import Streams
from mappo_tf.envs import spaces
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.envs.registry import SIMULATOR
from mappo_tf.inference.preferences import Samples, preferences_of
from mappo_tf.inference.teams import Keys, Team, TeamConverter, keys_of
from mappo_tf.runs.folder import RunFolder, SavedRun
from mappo_tf.runs.trust import code_of, require_trust
from mappo_tf.runtime.building import spec_of_map
from mappo_tf.runtime.fitting import restore_actor, why_actor_misfits
from mappo_tf.runtime.process_setup import device_for_acting


def spec_to_play(run: SavedRun, map_name: str | None) -> EnvSpec:
    """The spec of the named map with the run's own options or, without a name, the spec that the run trained on."""
    if map_name is None:
        if len(run.config.maps) > 1:
            raise UserError(f"This run has several maps. Name the map to play: one of {run.config.map}, or any other.")
        return run.spec
    if run.config.backend.game != SIMULATOR.game:
        raise UserError(
            f"Only a team that was trained on SMAC can play another map, and this one was trained on {run.config.env}."
        )
    config = eval_config(run.config, {"env": SIMULATOR.name, "map": map_name})
    spec = spec_of_map(config, config.maps[0])
    if misfit := why_actor_misfits(run, spec):
        raise UserError(f"The run's team cannot play {map_name}: {misfit}. Use the map that it trained on.")
    return spec if run.config.network.general else run.spec


class ActorInputs(NamedTuple):
    """The arguments of `Actor.exploit`."""

    observation: Observation
    first: np.ndarray
    memory: Arrays


class Policy:
    """Plays for one team or for a batch of `teams`, and keeps their memory between steps."""

    def __init__(
        self, run: SavedRun, teams: int | None = None, seed: int = 0, device: str | None = None, map: str | None = None
    ) -> None:
        if teams is not None and not (isinstance(teams, numbers.Integral) and teams > 0):
            raise UserError(f"teams must be a whole number of at least 1, not {teams!r}. Leave it out for one team.")
        self._spec = spec_to_play(run, map)
        self._algo = run.config.algo
        self._converter = TeamConverter(self._spec)
        self._is_batch = teams is not None
        self._size = teams or 1
        self._device = device_for_acting(device)
        with self._device.scope():
            self._actor = restore_actor(run, self._spec, self._device.xla)
        self._memory = self._actor.initial_memory(self._size)
        self._first = np.ones(self._size, bool)
        self._latest: ActorInputs | None = None
        self._keys: list[Keys] = []
        """For each team, the keys of the observations that the latest `act` was given."""
        self._streams = _streams(seed, self._size)

    def reset(self, done: Sequence[bool] | np.ndarray | None = None, *, seed: int | None = None) -> None:
        """Forget the episode. Call this before each new one. In a batch, `done` says which teams' episodes are over.

        A `seed` starts the draws of `sample` afresh. Those of team i depend on the seed and i alone.
        """
        flags = np.ones(self._size, bool) if done is None else np.atleast_1d(done)
        if flags.shape != (self._size,) or flags.dtype != bool:
            raise UserError(
                f"done must have True or False for each team, of which there are {self._size}, "
                f"but is {flags.dtype} of shape {flags.shape}. Give a seed by keyword."
            )
        self._first = self._first | flags
        if seed is not None:
            self._streams = _streams(seed, self._size)

    def act(self, obs: Team | Observation, action_mask: Team | None = None, *, sample: bool = False) -> Any:
        """Each agent's action, from its observation and, if not everything is legal, its mask.

        It is the greedy action or, with `sample`, one drawn from the policy.

        A dict by agent gives a dict of actions for the same agents. A list or an array gives an array if all actions
        are `Discrete`, and else a list. An agent that has left, or whose turn it is not, is left out or given None.
        Such an agent sends no messages, and nor does a SMAC unit whose mask shows it to be dead.

        A batch takes a list or an array of such teams. Or it takes a `VecEnv`'s `Observation`, and then returns the
        array that its `step` takes.
        """
        if isinstance(obs, Observation):
            self._check_observation(obs, action_mask)
            return self._decide(obs.map(np.array), [None] * self._size, sample)
        teams = self._each_team(obs, "obs")
        masks = [None] * self._size if action_mask is None else self._each_team(action_mask, "action_mask")
        observation = Observation.join(list(map(self._converter.observation, teams, masks)), np.stack)
        joint = self._decide(observation, list(map(keys_of, teams)), sample)
        return self._together(list(map(self._converter.actions, joint, self._keys)))

    def probabilities(self) -> Any:
        """The probability of each action at the latest `act`, with a column for each of the action mask's.

        That is an `[agents, actions]` array or, if `act` was given a dict, a dict of rows. An illegal action has 0.
        """
        if not any(map(spaces.choices, self._spec.action_spaces)):
            raise UserError("Continuous actions have no probabilities. Draw from their policy with act(sample=True).")
        return self._preferences("probabilities")

    def q_values(self) -> Any:
        """Each agent's own Q-values at the latest `act`, in the form of `probabilities`. An illegal action has −∞."""
        return self._preferences("q_values")

    def _decide(self, observation: Observation, keys: list[Keys], sample: bool) -> np.ndarray:
        inputs = ActorInputs(observation, self._first, self._memory)
        with self._device.scope():
            action, self._memory, _ = self._sample(inputs) if sample else self._actor.exploit(*inputs)
        self._first = np.zeros(self._size, bool)
        self._latest = inputs
        self._keys = keys
        return action

    def _sample(self, inputs: ActorInputs) -> Decision:
        if not isinstance(self._actor, Samples):
            raise UserError(
                f"The actor of {self._algo} cannot sample outside training. "
                "Give it a method sample(observation, first, memory, streams) that returns a Decision."
            )
        return self._actor.sample(*inputs, self._streams)

    def _preferences(self, kind: str) -> Any:
        """Compute the `probabilities` or `q_values` of the latest step. Doing so on demand keeps `act` fast."""
        if self._latest is None:
            raise UserError(f"{kind}() describes the latest step, and there has been none. Call act first.")
        with self._device.scope():
            found = preferences_of(self._actor, *self._latest)
        if not found:
            raise UserError(
                f"The actor of {self._algo} does not show its {kind}. Give it a method "
                f"preferences(observation, first, memory) that returns {{{kind!r}: array[teams, agents, actions]}}."
            )
        if kind not in found:
            (other,) = found
            raise UserError(f"The agents of {self._algo} act on {other}, and have no {kind}. Call {other}().")
        return self._together(list(map(self._converter.options, found[kind], self._keys)))

    def _each_team(self, given: Any, name: str) -> list[Team]:
        """Split an argument into one item for each team. `name` is what an error calls the argument."""
        if not self._is_batch:
            return [given]
        if not (isinstance(given, list | tuple) or np.ndim(given)) or len(given) != self._size:
            raise UserError(f"{name} must be a list or an array with an item for each of the {self._size} teams.")
        return list(given)

    def _together(self, results: list[Any]) -> Any:
        """The inverse of `_each_team`."""
        if not self._is_batch:
            return results[0]
        return np.stack(results) if all(isinstance(result, np.ndarray) for result in results) else results

    def _check_observation(self, observation: Observation, action_mask: Team | None) -> None:
        spec = self._spec
        size = len(observation.obs)
        if action_mask is not None:
            raise UserError("An Observation has its own action mask. Leave action_mask out.")
        if not self._is_batch or size != self._size:
            raise UserError(f"This Observation holds a batch of {size}. Load the policy with teams={size}.")
        found = observation.obs.shape[1:], observation.action_mask.shape[1:]
        trained = (spec.n_agents, spec.obs_size), (spec.n_agents, spec.mask_size)
        if found != trained:
            raise UserError(
                f"A team's observations and masks have the shapes {found}, and the policy takes {trained}. "
                "Give the environment the run's settings, or name its map in load_policy."
            )


def _streams(seed: int, teams: int) -> Streams:
    if not isinstance(seed, numbers.Integral):
        raise UserError(f"seed must be a whole number, not {seed!r}. Nothing here draws from a global generator.")
    return Streams.of(seed, "sampling", range(teams))


def load_policy(
    run: str | os.PathLike[str],
    checkpoint: str | int = "last",
    *,
    map: str | None = None,
    teams: int | None = None,
    seed: int = 0,
    device: str | None = None,
    trust: bool = False,
) -> Policy:
    """Load the checkpoint `last`, `best`, or at a given step. It takes the run's folder alone, and imports no env.

    A run with the general network plays any `map` of SMAC, from SMAC's own observations on it.
    With `teams`, the policy plays for that many at once. `seed` is for `act(sample=True)`.
    It plays on the CPU, unless it is given a `device` such as `gpu:1`. All other GPUs are then hidden from TensorFlow.
    `trust` accepts the algorithm that someone else's run names, if it is not a built-in one.
    """
    folder = RunFolder.existing(run)
    require_trust(run, code_of(folder.read_config(), "algo"), trust)
    return Policy(folder.read(checkpoint), teams, seed, device, map)
