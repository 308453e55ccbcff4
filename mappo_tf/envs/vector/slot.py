"""One environment of a batch: its episode in progress, and how that is saved and brought back."""

import contextlib
import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.core.state import State, nest, unnest
from mappo_tf.core.streams import small_seed
from mappo_tf.envs import persistent
from mappo_tf.envs.attributes import AttributeWatch
from mappo_tf.envs.base import Episode, summarise
from mappo_tf.envs.faults import CannotResume, blaming_the_env
from mappo_tf.envs.global_random import GlobalRandom
from mappo_tf.envs.vector.single import SingleEnv, Transition
from mappo_tf.envs.wrappers import call_method

Watcher = Callable[[SingleEnv, bool], None]
"""Called after each reset and each step, with the environment and whether that was a reset."""

_MOST_NAMED = 5
"""How many lost attributes a warning names."""


class EnvSlot:
    """An environment and its episode in progress. `index` is its index in the whole run.

    Each episode has a seed of its own, so a checkpoint needs only that seed and the actions so far. Playing them again
    restores the environment. If it has a persistent state, that is saved too: as it was before the episode's reset,
    and as it was after each `call`.
    """

    def __init__(
        self, make: Callable[[int], SingleEnv], seed: int, limit: int | None, index: int, watcher: Watcher | None = None
    ) -> None:
        self._limit = limit
        self._index = index
        self._watcher = watcher
        self._globals = GlobalRandom()
        self._actions: list[np.ndarray] = []
        self._after_calls: dict[int, State] = {}
        """The persistent state after the calls in this episode, by the number of steps before them."""
        self._setters: set[str] = set()
        """The methods that were called and returned nothing, and so must have changed something."""
        with self._globals.seeded(seed):
            self.env = make(seed)
        self.persistent = persistent.PersistentState(self.env.user_env)
        is_watched = index == 0 and self.env.user_env is not None and not self.persistent  # one copy is evidence enough
        self._watch = AttributeWatch(self.env.user_env) if is_watched else None

    def begin(self, seed: int, episode: int = 0) -> None:
        """Start the episode of this number. Its own seed is derived from `seed`, which is the environment's."""
        self._seed = seed
        self._episode = episode
        self._episode_seed = small_seed(seed, "episode", episode)
        self._actions = []
        self._return = np.zeros(self.env.spec.n_agents)
        self._before_reset = self.persistent.get_state()
        self._after_calls = {}
        self._globals.seeded(self._episode_seed)
        with self._own_generators(), blaming_the_env(self._place):
            self.observation = self.env.reset(self._episode_seed)
        if self._watcher:
            self._watcher(self.env, True)

    def step(self, actions: np.ndarray) -> Transition:
        self._actions.append(actions.copy())
        with self._own_generators(), blaming_the_env(self._place):
            step = self.env.step(actions)
        if self._watcher:
            self._watcher(self.env, False)
        self.observation = step.observation
        self._return += step.reward
        if len(self._actions) == self._limit:
            return step._replace(truncated=not step.terminated)
        return step

    def finish(self) -> Episode:
        """Return the finished episode's statistics, and begin the next episode."""
        names = self.env.spec.names if self.env.individual_rewards else None
        episode = summarise(self._return, len(self._actions), names)
        episode |= self.env.statistics()
        self.begin(self._seed, self._episode + 1)
        return episode

    def call(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call a method of the user's environment. It draws nothing from the episode's global generators."""
        if self.env.user_env is None:
            raise UserError(f"This environment is built in, and has no method {name} of yours to call.")
        with GlobalRandom().seeded(small_seed(self._index, "call", len(self._actions))):
            result = call_method(self.env.user_env, name, args, kwargs)
        self._after_calls[len(self._actions)] = self.persistent.get_state()
        if result is None:
            self._setters.add(name)
        return result

    def get_state(self) -> State:
        if self.env.unrepeatable:
            return {}
        actions = np.array(self._actions, self.env.spec.action_dtype)
        state = {"seed": self._seed, "episode": self._episode, "actions": actions, "digest": self._digest()}
        state |= nest("before reset", self._before_reset)
        for steps, after_call in self._after_calls.items():
            state |= nest(f"after step {steps}", after_call)
        if self._watch:
            state["attributes"] = self._watch.changes()
            state["setters"] = sorted(self._setters)
        return state

    def set_state(self, state: State) -> None:
        if self.env.unrepeatable or "seed" not in state:
            raise CannotResume(self.env.unrepeatable or "the environment had failed when the checkpoint was saved")
        self.persistent.set_state(unnest("before reset", state))
        self.begin(state["seed"], state["episode"])
        self._repeat_calls(state)
        if not all(self._replay(actions, state) for actions in state["actions"]) or self._digest() != state["digest"]:
            reason = "the environment did not repeat itself when given the same seed and actions"
            if self.env.user_env is not None and not self.persistent:
                reason += f" (whatever it keeps between episodes is lost, unless you {persistent.ADVICE})"
            raise CannotResume(reason)
        if self._watch:
            missing = self._watch.missing(state.get("attributes", {}))
            self._warn_of_losses(missing[:_MOST_NAMED], state.get("setters", []))

    def _warn_of_losses(self, attributes: list[str], setters: list[str]) -> None:
        if lost := attributes or [f"what {name} did" for name in setters]:
            warnings.warn(
                f"The environment keeps {', '.join(lost)} between episodes, and that starts afresh on resuming. "
                f"If it matters, as a curriculum's level does, {persistent.ADVICE}.",
                stacklevel=1,
            )

    def _replay(self, actions: np.ndarray, state: State) -> bool:
        """Take a step of the saved episode. Returns False if the action is now illegal, or the episode ends early."""
        if actions.ndim == 1:
            is_legal = self.observation.action_mask[np.arange(len(actions)), actions]
            if not is_legal[self.observation.acting].all():
                return False
        step = self.step(actions)
        self._repeat_calls(state)
        return not (step.terminated or step.truncated)

    def _repeat_calls(self, state: State) -> None:
        """Restore the persistent state that any calls left at this step of the saved episode."""
        steps = len(self._actions)
        if after_call := unnest(f"after step {steps}", state):
            self.persistent.set_state(after_call)
            self._after_calls[steps] = after_call

    def _own_generators(self) -> contextlib.AbstractContextManager[None]:
        return self._globals if self.env.may_draw_globally else contextlib.nullcontext()

    def _place(self) -> str | None:
        """For an error message, the index, step and seed of a user's environment: enough to play the episode again."""
        if self.env.user_env is None:
            return None
        when = f"step {len(self._actions):,}" if self._actions else "the reset"
        return f"environment {self._index}, at {when} of the episode with seed {self._episode_seed}"

    def _digest(self) -> str:
        arrays = [*self.observation.as_dict().values(), self._return]
        return hashlib.blake2b(b"".join(array.tobytes() for array in arrays), digest_size=8).hexdigest()
