"""A `VecEnv` made of single environments, stepped one after the other."""

import contextlib
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import derive_seed, small_seed
from mappo_tf.envs.base import EnvSpec, Episode, Observation, Step, summarise
from mappo_tf.envs.faults import CannotResume, blaming_the_env
from mappo_tf.envs.global_random import GlobalRandom


class Transition(NamedTuple):
    """What follows a joint action in one environment. `observation` is the last of an episode that ends here."""

    observation: Observation
    reward: np.ndarray
    """[N]."""
    terminated: bool
    truncated: bool
    agent_terminated: np.ndarray | None = None
    agent_truncated: np.ndarray | None = None
    """[N] bool, like the one above: see `Step`."""


class SingleEnv:
    """One environment. Its arrays are those of a `VecEnv` without the batch's axis."""

    spec: EnvSpec
    unrepeatable: str | None = None
    """If set, why a seed and the actions since are not enough to bring an episode back."""
    individual_rewards = False
    """Whether each agent's own return is worth logging."""
    may_draw_globally = True
    """Whether it might use `random` or `np.random`. Keeping those apart costs more than a quick step does."""

    def reset(self, seed: int) -> Observation:
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> Transition:
        raise NotImplementedError

    def statistics(self) -> Mapping[str, float]:
        """Metrics of the episode that has just ended."""
        return {}

    def close(self) -> None:
        pass


class EnvSlot:
    """An environment and its episode in progress.

    Each episode has a seed of its own, so that its seed and its actions are all the state there is to save: playing
    them again brings back an environment of which nothing else is known.
    """

    def __init__(self, make: Callable[[int], SingleEnv], seed: int, limit: int | None) -> None:
        self._limit = limit
        self._globals = GlobalRandom()
        with self._globals.seeded(seed):
            self.env = make(seed)

    def begin(self, seed: int, episode: int = 0) -> None:
        """Start the episode of this number. Its own seed is derived from `seed`, which is the environment's."""
        self._seed = seed
        self._episode = episode
        self._actions: list[np.ndarray] = []
        self._return = np.zeros(self.env.spec.n_agents)
        seed = small_seed(seed, "episode", episode)
        with self._globals.seeded(seed) if self.env.may_draw_globally else contextlib.nullcontext():
            self.observation = self.env.reset(seed)

    def step(self, actions: np.ndarray) -> Transition:
        self._actions.append(actions.copy())
        with self._globals if self.env.may_draw_globally else contextlib.nullcontext():
            step = self.env.step(actions)
        self.observation = step.observation
        self._return += step.reward
        if len(self._actions) == self._limit:
            return step._replace(truncated=not step.terminated)
        return step

    def finish(self) -> Episode:
        """Sum the episode up, and begin the next."""
        names = self.env.spec.names if self.env.individual_rewards else None
        episode = summarise(self._return, len(self._actions), names)
        episode |= self.env.statistics()
        self.begin(self._seed, self._episode + 1)
        return episode

    def get_state(self) -> State:
        if self.env.unrepeatable:
            return {}
        actions = np.array(self._actions, self.env.spec.action_dtype)
        return {"seed": self._seed, "episode": self._episode, "actions": actions, "digest": self._digest()}

    def set_state(self, state: State) -> None:
        if self.env.unrepeatable or not state:
            raise CannotResume(self.env.unrepeatable or "the environment had failed when the checkpoint was saved")
        self.begin(state["seed"], state["episode"])
        replayed = all(self._replay(actions) for actions in state["actions"])
        if not replayed or self._digest() != state["digest"]:
            raise CannotResume("the environment did not repeat itself when given the same seed and actions")

    def _replay(self, actions: np.ndarray) -> bool:
        """Take a step of the saved episode. Returns False as soon as it has plainly gone another way."""
        if actions.ndim == 1:
            is_legal = self.observation.action_mask[np.arange(len(actions)), actions]
            if not is_legal[self.observation.acting].all():
                return False
        step = self.step(actions)
        return not (step.terminated or step.truncated)

    def _digest(self) -> str:
        arrays = [*self.observation.as_dict().values(), self._return]
        return hashlib.blake2b(b"".join(array.tobytes() for array in arrays), digest_size=8).hexdigest()


class SyncVecEnv:
    """A `VecEnv` that steps `SingleEnv`s one after the other, in this process.

    `indices` are the environments' places in the whole run, which seed them and name their state.
    `make` is given a seed, for an environment that takes one only when it is made.
    """

    @blaming_the_env()
    def __init__(self, make: Callable[[int], SingleEnv], seed: int, limit: int | None, indices: Sequence[int]) -> None:
        self.size = len(indices)
        self._slots: dict[int, EnvSlot] = {}
        try:
            for index in indices:
                self._slots[index] = EnvSlot(make, small_seed(seed, "making", index), limit)
        except BaseException:
            self.close()
            raise
        self._first = self._slots[indices[0]].env
        self.spec = self._first.spec

    @blaming_the_env()
    def reset(self, seed: int) -> Observation:
        for index, slot in self._slots.items():
            slot.begin(derive_seed(seed, "environment", index))
        observation = self._observe()
        self._empty_observation = observation.take(slice(0))
        return observation

    @blaming_the_env()
    def step(self, actions: np.ndarray) -> Step:
        slots = list(self._slots.values())
        steps = [slot.step(action) for slot, action in zip(slots, actions, strict=True)]
        ended = [b for b, step in enumerate(steps) if step.terminated or step.truncated]
        final = Observation.join([steps[b].observation for b in ended], np.array) if ended else self._empty_observation
        episodes = {b: slots[b].finish() for b in ended}
        return Step(
            observation=self._observe(),
            reward=np.array([step.reward for step in steps], np.float32),
            terminated=np.array([step.terminated for step in steps], bool),
            truncated=np.array([step.truncated for step in steps], bool),
            aborted=np.zeros(self.size, bool),
            final=final,
            episodes=episodes,
            agent_terminated=self._stack_flags([step.agent_terminated for step in steps]),
            agent_truncated=self._stack_flags([step.agent_truncated for step in steps]),
        )

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of the first environment."""
        return getattr(self._first, method)(*arguments)

    def get_state(self) -> State:
        state: State = {}
        for index, slot in self._slots.items():
            state |= nest(str(index), slot.get_state())
        return state

    @blaming_the_env()
    def set_state(self, state: State) -> None:
        for index, slot in self._slots.items():
            slot.set_state(unnest(str(index), state))

    def close(self) -> None:
        for slot in self._slots.values():
            slot.env.close()

    def _stack_flags(self, rows: Sequence[np.ndarray | None]) -> np.ndarray:
        """`[B, N]` bool, from each environment's `[N]` flags. None stands for a row of False."""
        nobody = np.zeros(self.spec.n_agents, bool)
        return np.array([nobody if row is None else row for row in rows])

    def _observe(self) -> Observation:
        return Observation.join([slot.observation for slot in self._slots.values()], np.array)
