"""A `VecEnv` made of single environments, stepped one after the other."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import derive_seed, small_seed
from mappo_tf.envs.base import Observation, Step
from mappo_tf.envs.faults import CannotResume, blaming_the_env
from mappo_tf.envs.vector.single import SingleEnv
from mappo_tf.envs.vector.slot import EnvSlot, Watcher


class SyncVecEnv:
    """A `VecEnv` that steps `SingleEnv`s one after the other, in this process.

    `indices` are the environments' indices in the whole run, which seed them and name their state.
    `make` is given a seed, for an environment that takes one only when it is made.
    """

    @blaming_the_env()
    def __init__(
        self,
        make: Callable[[int], SingleEnv],
        seed: int,
        limit: int | None,
        indices: Sequence[int],
        watcher: Watcher | None = None,
    ) -> None:
        self.size = len(indices)
        self._slots: dict[int, EnvSlot] = {}
        try:
            for index in indices:
                self._slots[index] = EnvSlot(make, small_seed(seed, "making", index), limit, index, watcher)
        except BaseException:
            self.close()
            raise
        self._first = self._slots[indices[0]].env
        self.spec = self._first.spec
        self.first_user_env = self._first.user_env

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

    def ask(self, method: str) -> Any:
        """Call a method of the first environment."""
        return getattr(self._first, method)()

    @blaming_the_env()
    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of each of the user's environments, through any wrappers, and return the results in order.

        Each is given its own copy of the arguments, as it would be in a worker process.
        """
        return [slot.call(name, *copy.deepcopy((args, kwargs))) for slot in self._slots.values()]

    @blaming_the_env()
    def get_persistent_state(self) -> State:
        """What the environments keep between episodes. It is empty if they have no `get_persistent_state`."""
        state: State = {}
        for index, slot in self._slots.items():
            state |= nest(f"{index}/persistent", slot.persistent.get_state())
        return state

    @blaming_the_env()
    def set_persistent_state(self, state: State) -> None:
        """Restore from `get_persistent_state` or `get_state`. An environment missing from `state` gets the first's."""
        for index, slot in self._slots.items():
            slot.persistent.set_state(unnest(f"{index}/persistent", state) or unnest("0/persistent", state))

    def get_state(self) -> State:
        state = self.get_persistent_state()
        for index, slot in self._slots.items():
            state |= nest(str(index), slot.get_state())
        return state

    @blaming_the_env()
    def set_state(self, state: State) -> None:
        """What the environments keep between episodes is restored even if the episodes cannot be."""
        try:
            for index, slot in self._slots.items():
                slot.set_state(unnest(str(index), state))
        except CannotResume:
            self.set_persistent_state(state)
            raise

    def close(self) -> None:
        for slot in self._slots.values():
            slot.env.close()

    def _stack_flags(self, rows: Sequence[np.ndarray | None]) -> np.ndarray:
        """`[B, N]` bool, from each environment's `[N]` flags. None stands for a row of False."""
        all_false = np.zeros(self.spec.n_agents, bool)
        return np.array([all_false if row is None else row for row in rows])

    def _observe(self) -> Observation:
        return Observation.join([slot.observation for slot in self._slots.values()], np.array)
