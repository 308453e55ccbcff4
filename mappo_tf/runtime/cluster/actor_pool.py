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
from mappo_tf.envs import persistent
from mappo_tf.envs.faults import Crash, EnvError, Hang
from mappo_tf.runtime.cluster.messages import EnvCallResult

CLOSING_SECONDS = 3


class ActorSlot(NamedTuple):
    """One worker slot. If its Ray actor dies, a new one is started in the same slot."""

    name: str
    group: PlacementGroup
    bundle: int
    """Which of the group's reservations is this slot's."""
    arguments: tuple[Any, ...]
    """The arguments of the actor's constructor."""

    @property
    def resources(self) -> dict[str, float]:
        return self.group.bundle_specs[self.bundle]


class ActorPool:
    """One Ray actor for each slot. An actor is addressed by the index of its slot.

    `actor_class` has the methods `ping` and `close`, and is quick to make: it prepares itself on its first real call.
    """

    def __init__(self, actor_class: type, slots: Sequence[ActorSlot], options: RayConfig) -> None:
        self._remote_class = ray.remote(actor_class)
        self._slots = slots
        self._options = options
        self.indices = range(len(slots))
        self.restarts = 0
        self._actors = [self._spawn(slot) for slot in slots]
        self._replacements = [0] * len(slots)
        """How often each slot's actor has been replaced since its last result."""
        self._starting = set(self.indices)
        """The slots whose actor has had no result yet."""
        self._lost_call_warning = ""
        """Added to the warning of a replacement, if that also loses the effect of a call to the environments."""

    def call(self, index: int, method: str, *arguments: Any) -> ray.ObjectRef:
        return getattr(self._actors[index], method).remote(*arguments)

    def ask(self, method: str, *arguments: Any, indices: Iterable[int] | None = None) -> list[Any]:
        """Call all actors, or these, and wait. A crash ends the run, so this is for calls that prepare it or end it."""
        chosen = self.indices if indices is None else indices
        calls = {index: self.call(index, method, *arguments) for index in chosen}
        results, crashes = self.gather(calls, stop_at_crash=True)
        for index, crash in crashes.items():
            self._give_up(index, crash)
        return [results[index] for index in calls]

    def timeout(self) -> float:
        """The seconds that a call may take, which are more while any actor is starting."""
        if self._starting:
            return self._options.timeout + self._options.start_timeout
        return self._options.timeout

    def gather(
        self, calls: Mapping[int, ray.ObjectRef], seconds: float | None = None, stop_at_crash: bool = False
    ) -> tuple[dict[int, Any], dict[int, Crash]]:
        """Wait for these calls, and return their results and their crashes. Any other exception is raised here."""
        deadline = time.monotonic() + (self.timeout() if seconds is None else seconds)
        pending = {call: index for index, call in calls.items()}
        results: dict[int, Any] = {}
        crashes: dict[int, Crash] = {}
        while pending and not (stop_at_crash and crashes):
            ready, _ = ray.wait(list(pending), timeout=max(deadline - time.monotonic(), 1))
            if not ready:
                hang = Hang(f"it gave no answer in {self.timeout():g} s (if it is merely slow, raise ray.timeout)")
                return results, crashes | dict.fromkeys(pending.values(), hang)
            index = pending.pop(ready[0])
            try:
                results[index] = _result(ready[0])
            except Crash as crash:
                crashes[index] = crash
        return results, crashes

    def mark_healthy(self, indices: Iterable[int]) -> None:
        """These actors have done real work, so their slots' earlier crashes no longer count."""
        for index in indices:
            self._replacements[index] = 0
            self._starting.discard(index)

    def note_call(self, name: str, answers: Sequence[EnvCallResult]) -> None:
        """Prepare a warning if a call returned nothing, so was made for its effect, and no state records that."""
        if not any(answer.persistent or any(x is not None for x in answer.results) for answer in answers):
            self._lost_call_warning = f" What {name} did to the environment is lost. To keep it, {persistent.ADVICE}."

    def replace(self, crashes: Mapping[int, Crash], also: Iterable[int] = ()) -> None:
        """Start new actors in the slots that crashed, and in `also`. Gives up on a slot that keeps crashing."""
        for index, crash in crashes.items():
            if self._replacements[index] >= self._options.restarts:
                self._give_up(index, crash)
            self._replacements[index] += 1
            self.restarts += 1
            warnings.warn(f"Replacing {self._slots[index].name}: {crash}.{self._lost_call_warning}", stacklevel=1)
        replaced = sorted({*crashes, *also})
        self._starting.update(replaced)
        for index in replaced:
            self._respawn(index, reserved=True)

        # Ray moves a lost node's reservations to where there is room. Without any, the others share their cores.
        pings = {index: self.call(index, "ping") for index in replaced}
        _, unplaced = self.gather(pings, self._options.place_timeout)
        for index in unplaced:
            slot = self._slots[index]
            if "GPU" in slot.resources:
                continue  # a GPU is not shared, so it waits for its reservation
            warnings.warn(f"The cluster has no free cores for {slot.name}, so it shares some.", stacklevel=1)
            self._respawn(index, reserved=False)

    def shutdown(self) -> None:
        """Each actor has a few seconds to close its environments."""
        calls = [self.call(index, "close") for index in self.indices]
        ray.wait(calls, num_returns=len(calls), timeout=CLOSING_SECONDS)
        for actor in self._actors:
            ray.kill(actor)

    def _spawn(self, slot: ActorSlot, reserved: bool = True) -> Any:
        return self._remote_class.options(
            scheduling_strategy=PlacementGroupSchedulingStrategy(slot.group, slot.bundle) if reserved else "SPREAD",
            num_cpus=slot.resources["CPU"] if reserved else 0,
            num_gpus=slot.resources.get("GPU", 0),
        ).remote(*slot.arguments)

    def _respawn(self, index: int, reserved: bool) -> None:
        ray.kill(self._actors[index])
        self._actors[index] = self._spawn(self._slots[index], reserved)

    def _give_up(self, index: int, crash: Crash) -> NoReturn:
        name = self._slots[index].name
        count = self._replacements[index]
        tries = f" after replacement {count} in a row (ray.restarts)" if count else ""
        raise EnvError(f"Gave up on {name}{tries}: {crash}. Ray's logs on its node say more.") from None


def _result(call: ray.ObjectRef) -> Any:
    """Raises the actor's own exception, or `Crash` if the actor is gone."""
    errors = ray.exceptions
    try:
        return ray.get(call)
    except errors.RayError as error:
        if isinstance(error, errors.RayTaskError) and not isinstance(error, errors.RayActorError):
            raise error.cause from error
        if getattr(error, "actor_init_failed", False) or isinstance(error, errors.RuntimeEnvSetupError):
            raise Crash(f"it could not start ({last_line(error)})") from None
        raise Crash("its process or its node died") from None
