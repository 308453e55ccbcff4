"""A `VecEnv` spread over worker processes, each of which is replaced if it crashes or hangs."""

import pickle
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.core.machine import TRAINER_GB, shares_of, total_memory
from mappo_tf.core.schema import setting
from mappo_tf.core.state import State
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs import persistent
from mappo_tf.envs.base import EnvSpec, Observation, Step, VecEnv
from mappo_tf.envs.faults import CannotResume, Crash, EnvError, Hang, MatchOver
from mappo_tf.envs.vector.worker import CLOSING_SECONDS, Launching, WorkerProcess

Limit = Literal["timeout", "start_timeout"]
"""Which of the `PoolOptions` says how long to wait for a worker."""
Build = Callable[[range], VecEnv]
"""Makes the environments with these indices. It is pickled, and called in the worker."""


@dataclass(frozen=True)
class PoolOptions:
    """How many worker processes there are, and when one is restarted."""

    processes: int = setting(0, "Worker processes for your own env or Hanabi; 0 steps them here.", least=0, most=1024)
    timeout: float = setting(60.0, "Seconds for a step, after which a worker counts as hung.", above=0, most=1e6)
    start_timeout: float = setting(300.0, "Seconds for a worker to start, or to reset.", above=0, most=1e6)
    restarts: int = setting(3, "How often a worker is restarted without finishing an episode in between.", least=0)
    process_gb: float = setting(0.1, "The memory to set aside for each worker, with its game.", above=0)

    def most_processes(self) -> int:
        """How many workers fit into this machine's memory beside the trainer."""
        return max(int((total_memory() / 1e9 - TRAINER_GB) / self.process_gb), 1)

    def check_memory(self, processes: int, remedy: str) -> None:
        if processes > self.most_processes():
            raise UserError(
                f"{processes} worker processes at {self.process_gb:g} GB each do not fit into this machine's "
                f"{total_memory() / 1e9:.1f} GB beside the trainer; {self.most_processes()} would. "
                f"{remedy}, or lower pool.process_gb if they need less."
            )


class SubprocVecEnv:
    """A `VecEnv` whose environments are shared out among worker processes, which step at the same time.

    A worker that fails is restarted, and its episodes are `aborted`. If `quiet`, its output is shown only on a failure.
    """

    def __init__(self, build: Build, indices: range, processes: int, options: PoolOptions, quiet: bool = False) -> None:
        self.size = len(indices)
        self._build = build
        self._options = options
        self._quiet = quiet
        self._shares = [indices[share.start : share.stop] for share in shares_of(len(indices), processes)]
        self._start = indices.start
        self._faults = [0] * len(self._shares)
        """How often each worker has been restarted since it last finished an episode."""
        self.restarts = 0
        self._seed = 0
        self._steps = 0
        self._has_started = False
        self._persistent: list[State] = [{} for _ in self._shares]
        """What each worker's environments keep between episodes, for the worker that may have to replace it."""
        self._replaced: dict[int, Observation] = {}
        """The first observation of each worker that was replaced since the last step."""
        self._setters: set[str] = set()
        """The methods that were called and returned nothing, and so must have changed something."""
        self._workers: list[WorkerProcess] = []
        try:
            for share in self._shares:
                self._workers.append(WorkerProcess(quiet))
                self._workers[-1].send("build", build, share)
            self.spec: EnvSpec = self._gather("start_timeout", self._give_up)[0]
            self.get_persistent_state()
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int) -> Observation:
        self._seed = seed
        self._steps = 0
        self._replaced = {}
        for worker in self._workers:
            worker.send("reset", seed)
        observations = self._gather("start_timeout", self._restart)
        self._has_started = True
        return Observation.join(observations, np.concatenate)

    def step(self, actions: np.ndarray) -> Step:
        self._steps += 1
        aborted = {w: _aborted(start) for w, start in self._replaced.items()}
        self._replaced = {}
        for w, share in enumerate(self._shares):
            if w not in aborted:
                self._workers[w].send("step", actions[share.start - self._start : share.stop - self._start])
        steps: list[Step] = self._gather("timeout", lambda w, crash: _aborted(self._restart(w, crash)), aborted)
        self._faults = [0 if step.episodes else faults for step, faults in zip(steps, self._faults, strict=True)]
        if with_new_episodes := [w for w, step in enumerate(steps) if step.episodes and self._persistent[w]]:
            self._fetch_persistent(with_new_episodes)
        return Step.join(steps)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of each of the user's environments, through any wrappers, and return the results in order.

        A worker that fails now is replaced and asked again. Its episodes are aborted at the next step.
        """
        try:
            pickle.dumps((args, kwargs))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise UserError(
                f"The arguments of {name} cannot be sent to a worker ({error}). Give plain values."
            ) from None

        def ask_again(w: int, crash: Crash) -> list[Any]:
            self._replaced[w] = self._restart(w, crash)
            self._workers[w].send("call", name, *args, **kwargs)
            try:
                return self._receive(w, "start_timeout")
            except Crash as again:
                self._give_up(w, again)

        for worker in self._workers:
            worker.send("call", name, *args, **kwargs)
        results = [result for answers in self._gather("start_timeout", ask_again) for result in answers]
        if all(result is None for result in results):
            self._setters.add(name)
        self.get_persistent_state()
        return results

    def get_persistent_state(self) -> State:
        """What the environments keep between episodes. A worker that has failed contributes its last answer."""
        self._fetch_persistent(range(len(self._workers)))
        return {name: value for state in self._persistent for name, value in state.items()}

    def set_persistent_state(self, state: State) -> None:
        for worker in self._workers:
            worker.send("set_persistent_state", state)
        self._gather("start_timeout", self._give_up)
        self.get_persistent_state()

    def ask(self, method: str) -> Any:
        """Call a method of the first environment."""
        self._workers[0].send("ask", method)
        try:
            return self._receive(0, "start_timeout")
        except Crash as crash:
            self._give_up(0, crash)

    def get_state(self) -> State:
        """A worker that fails now leaves a gap in the state, and is restarted at its next step."""
        for worker in self._workers:
            worker.send("get_state")
        state: State = {}
        for w, worker_state in enumerate(self._gather("timeout", self._end_worker)):
            state |= worker_state if worker_state and w not in self._replaced else self._persistent[w]
        return state

    def set_state(self, state: State) -> None:
        for worker in self._workers:
            worker.send("set_state", state)
        try:
            self._gather("start_timeout", self._give_up)
        except CannotResume:
            self.get_persistent_state()
            raise
        self.get_persistent_state()

    def close(self) -> None:
        workers = self._workers
        self._workers = []
        try:
            for worker in workers:
                worker.send("close")
            deadline = time.monotonic() + CLOSING_SECONDS
            for worker in workers:
                worker.wait(max(deadline - time.monotonic(), 0))
        finally:
            for worker in workers:
                worker.end()

    def _receive(self, w: int, limit: Limit, waited: float = 0.0) -> Any:
        """Worker w's answer. Of its time limit, `waited` seconds have already gone on the workers before it."""
        seconds = getattr(self._options, limit)
        try:
            return self._workers[w].receive(max(seconds - waited, 1.0))
        except Launching:
            return self._receive(w, "start_timeout")
        except Hang:
            what = "stopped answering for" if limit == "timeout" else "did not start within"
            raise Hang(f"it {what} {seconds:g} s (if it is merely slow, raise pool.{limit})") from None

    def _gather(
        self, limit: Limit, recover: Callable[[int, Crash], Any], known: Mapping[int, Any] | None = None
    ) -> list[Any]:
        """Each worker's answer or, if it has crashed, the result of `recover`.

        `known` has the answers of any workers that were not sent the request.
        """
        answers = []
        first_error: Exception | None = None
        waited = 0.0
        for w in range(len(self._workers)):
            began = time.monotonic()
            try:
                answers.append(known[w] if known and w in known else self._receive(w, limit, waited))
            except Crash as crash:
                answers.append(recover(w, crash))
            except (CannotResume, UserError, EnvError) as error:  # the other answers must still be read
                first_error = first_error or error
            waited += time.monotonic() - began
        if first_error:
            raise first_error
        return answers

    def _fetch_persistent(self, workers: Sequence[int]) -> None:
        """Ask these workers what their environments keep. One that fails now is restarted at its next step."""
        for w in workers:
            self._workers[w].send("get_persistent_state")
        others = {w: state for w, state in enumerate(self._persistent) if w not in workers}
        states = self._gather("timeout", self._end_worker, known=others)
        self._persistent = [new or old for new, old in zip(states, self._persistent, strict=True)]

    def _restart(self, w: int, crash: Crash) -> Observation:
        """Replace worker w and reset its environments, trying as often as `pool.restarts` allows."""
        never_started = isinstance(crash, Hang) and not self._has_started  # another try would only hang as long again
        while isinstance(crash, MatchOver) or (self._faults[w] < self._options.restarts and not never_started):
            if not isinstance(crash, MatchOver):
                self._faults[w] += 1
                self.restarts += 1
                self._warn_of_restart(w, crash)
            self._workers[w].end()
            worker = self._workers[w] = WorkerProcess(self._quiet)
            try:
                worker.send("build", self._build, self._shares[w])
                self._receive(w, "start_timeout")
                worker.send("set_persistent_state", self._persistent[w])
                self._receive(w, "start_timeout")
                worker.send("reset", derive_seed(self._seed, "restart", self._steps, self._faults[w]))
                return self._receive(w, "start_timeout")
            except Crash as again:
                crash = again
            except UserError as error:  # it has started before, so the fault may be temporary
                crash = Crash(str(error).partition("\n")[0].rstrip("."))
        return self._give_up(w, crash)

    def _warn_of_restart(self, w: int, crash: Crash) -> None:
        message = f"Restarting {self._subject(w)}: {crash}. What was under way does not count."
        if self._setters and not self._persistent[w]:
            calls = " and ".join(sorted(self._setters))
            message += f" What {calls} did to the environment is lost. To keep it, {persistent.ADVICE}."
        warnings.warn(message, stacklevel=1)

    def _end_worker(self, w: int, crash: Crash) -> State:
        """End the worker, so that its late answer is not mistaken for the answer to the next request."""
        self._workers[w].end()
        return {}

    def _give_up(self, w: int, crash: Crash) -> NoReturn:
        tries = f" after restart {self._faults[w]} in a row (pool.restarts)" if self._faults[w] else ""
        raise EnvError(f"Gave up on {self._subject(w)}{tries}: {crash}.{self._workers[w].last_output()}") from None

    def _subject(self, w: int) -> str:
        """What a message calls worker w's environments."""
        share = self._shares[w]
        return f"environment {share.start}" if len(share) == 1 else f"environments {share.start} to {share[-1]}"


def _aborted(start: Observation) -> Step:
    """The step in which all of a worker's episodes are lost, and others begin with `start`."""
    size = len(start.obs)
    return Step(
        observation=start,
        reward=np.zeros(start.alive.shape, np.float32),
        terminated=np.zeros(size, bool),
        truncated=np.zeros(size, bool),
        aborted=np.ones(size, bool),
        final=start,
        episodes={},
    )
