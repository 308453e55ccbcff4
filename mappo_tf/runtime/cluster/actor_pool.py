"""Ray actors of one kind, each of which is replaced if it dies or hangs."""

import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from mappo_tf.config.cluster import RayConfig
from mappo_tf.core.errors import last_line
from mappo_tf.envs.faults import Crash, EnvError, Hang


class Post(NamedTuple):
    """A place in the crew, which outlives those who hold it."""

    name: str
    group: PlacementGroup
    bundle: int
    arguments: tuple[Any, ...]


class Crew:
    def __init__(self, kind: type, posts: Sequence[Post], options: RayConfig) -> None:
        """`kind` is quick to make, and has a method `ping`. It does its slow preparations on its first real call."""
        self._kind, self._posts, self._options = ray.remote(kind), posts, options
        self.everyone = range(len(posts))
        self._actors = [self._hire(post) for post in posts]
        self._faults = [0] * len(posts)
        """Of each post, since its last result."""
        self._new = set(self.everyone)
        self.restarts = 0

    def call(self, w: int, method: str, *arguments: Any) -> ray.ObjectRef:
        return getattr(self._actors[w], method).remote(*arguments)

    def ask(self, method: str, *arguments: Any, who: Iterable[int] | None = None) -> list[Any]:
        """A call that is not tried again, as at the start."""
        calls = {w: self.call(w, method, *arguments) for w in (self.everyone if who is None else who)}
        answers, crashes = self.gather(calls, impatient=True)
        for w, crash in crashes.items():
            self._give_up(w, crash)
        return [answers[w] for w in calls]

    def patience(self) -> float:
        return self._options.timeout + self._options.start_timeout * bool(self._new)

    def gather(
        self, calls: Mapping[int, ray.ObjectRef], seconds: float | None = None, impatient: bool = False
    ) -> tuple[dict[int, Any], dict[int, Crash]]:
        """The answers, and the crashes; if `impatient`, up to the first. Any other exception is raised here."""
        deadline = time.monotonic() + (self.patience() if seconds is None else seconds)
        open_calls, answers, crashes = {call: w for w, call in calls.items()}, dict[int, Any](), dict[int, Crash]()
        while open_calls and not (impatient and crashes):
            ready, _ = ray.wait(list(open_calls), timeout=max(deadline - time.monotonic(), 1))
            if not ready:
                hang = Hang(f"it gave no answer in {self.patience():g} s (if it is merely slow, raise ray.timeout)")
                return answers, crashes | dict.fromkeys(open_calls.values(), hang)
            w = open_calls.pop(ready[0])
            try:
                answers[w] = _result(ready[0])
            except Crash as crash:
                crashes[w] = crash
        return answers, crashes

    def delivered(self, who: Iterable[int]) -> None:
        for w in who:
            self._faults[w] = 0
            self._new.discard(w)

    def replace(self, crashes: Mapping[int, Crash], too: Iterable[int] = ()) -> None:
        for w, crash in crashes.items():
            if self._faults[w] >= self._options.restarts:
                self._give_up(w, crash)
            self._faults[w] += 1
            self.restarts += 1
            warnings.warn(f"Replacing {self._posts[w].name}: {crash}.", stacklevel=1)
        who = sorted({*crashes, *too})
        self._new.update(who)
        for w in who:
            ray.kill(self._actors[w])
            self._actors[w] = self._hire(self._posts[w])
        # Ray moves a lost node's reservations to where there is room. Without any, the others share their cores.
        for w in self.gather({w: self.call(w, "ping") for w in who}, self._options.place_timeout)[1]:
            if "GPU" in self._posts[w].group.bundle_specs[self._posts[w].bundle]:
                continue  # a GPU is not shared, so it waits for its reservation
            warnings.warn(f"The cluster has no free cores for {self._posts[w].name}, so it shares some.", stacklevel=1)
            ray.kill(self._actors[w])
            self._actors[w] = self._hire(self._posts[w], reserved=False)

    def dismiss(self) -> None:
        """Each has a few seconds to close its environments."""
        ray.wait([self.call(w, "close") for w in self.everyone], num_returns=len(self.everyone), timeout=3)
        for actor in self._actors:
            ray.kill(actor)

    def _hire(self, post: Post, reserved: bool = True) -> Any:
        bundle = post.group.bundle_specs[post.bundle]
        place = PlacementGroupSchedulingStrategy(post.group, post.bundle) if reserved else "SPREAD"
        needs = {"num_cpus": bundle["CPU"] * reserved, "num_gpus": bundle.get("GPU", 0)}
        return self._kind.options(scheduling_strategy=place, **needs).remote(*post.arguments)

    def _give_up(self, w: int, crash: Crash) -> NoReturn:
        tries = f" after replacement {self._faults[w]} in a row (ray.restarts)" if self._faults[w] else ""
        raise EnvError(f"Gave up on {self._posts[w].name}{tries}: {crash}. Ray's logs on its node say more.") from None


def _result(call: ray.ObjectRef) -> Any:
    try:
        return ray.get(call)
    except ray.exceptions.RayError as error:
        if isinstance(error, ray.exceptions.RayTaskError) and not isinstance(error, ray.exceptions.RayActorError):
            raise error.cause from error
        unborn = getattr(error, "actor_init_failed", False) or isinstance(error, ray.exceptions.RuntimeEnvSetupError)
        raise Crash(f"it could not start ({last_line(error)})" if unborn else "its process or its node died") from None
