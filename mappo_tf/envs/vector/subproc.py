"""A `VecEnv` spread over worker processes, each of which is replaced if it crashes or hangs."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np

from mappo_tf.core.errors import UserError
from mappo_tf.core.machine import TRAINER_GB, shares_of, total_memory
from mappo_tf.core.schema import setting
from mappo_tf.core.state import State
from mappo_tf.core.streams import derive_seed
from mappo_tf.envs.base import EnvSpec, Observation, Step, VecEnv
from mappo_tf.envs.faults import CannotResume, Crash, EnvError, Hang, MatchOver
from mappo_tf.envs.vector.worker import CLOSING_SECONDS, Launching, WorkerProcess

Limit = Literal["timeout", "start_timeout"]
"""Which of the `PoolOptions` says how long to wait for a worker."""
Build = Callable[[range], VecEnv]
"""Makes the environments with these indices. It is pickled, and called in the worker."""


@dataclass(frozen=True)
class PoolOptions:
    """The `pool` settings: how many worker processes there are, and when one is restarted."""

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
        self._workers: list[WorkerProcess] = []
        try:
            for share in self._shares:
                self._workers.append(WorkerProcess(quiet))
                self._workers[-1].send("build", build, share)
            self.spec: EnvSpec = self._gather("start_timeout", self._give_up)[0]
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int) -> Observation:
        self._seed = seed
        self._steps = 0
        for worker in self._workers:
            worker.send("reset", seed)
        observations = self._gather("start_timeout", self._restart)
        self._has_started = True
        return Observation.join(observations, np.concatenate)

    def step(self, actions: np.ndarray) -> Step:
        self._steps += 1
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.send("step", actions[share.start - self._start : share.stop - self._start])
        steps: list[Step] = self._gather("timeout", self._abort)
        self._faults = [0 if step.episodes else faults for step, faults in zip(steps, self._faults, strict=True)]
        return Step.join(steps)

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of the first environment."""
        self._workers[0].send("ask", method, *arguments)
        try:
            return self._receive(0, "start_timeout")
        except Crash as crash:
            self._give_up(0, crash)

    def get_state(self) -> State:
        """A worker that fails now leaves a gap in the state, and is restarted at its next step."""
        for worker in self._workers:
            worker.send("get_state")
        state: State = {}
        for worker_state in self._gather("timeout", self._lose_state):
            state |= worker_state
        return state

    def set_state(self, state: State) -> None:
        for worker in self._workers:
            worker.send("set_state", state)
        self._gather("start_timeout", self._give_up)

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

    def _gather(self, limit: Limit, recover: Callable[[int, Crash], Any]) -> list[Any]:
        """Each worker's answer or, after a crash, what `recover` makes of it."""
        answers = []
        refusal = None
        waited = 0.0
        for w in range(len(self._workers)):
            began = time.monotonic()
            try:
                answers.append(self._receive(w, limit, waited))
            except Crash as crash:
                answers.append(recover(w, crash))
            except CannotResume as error:  # the other answers must still be read, as the pool lives on
                refusal = error
            waited += time.monotonic() - began
        if refusal:
            raise refusal
        return answers

    def _abort(self, w: int, crash: Crash) -> Step:
        """Restart worker w, and return a step in which all of its episodes are aborted."""
        start = self._restart(w, crash)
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

    def _restart(self, w: int, crash: Crash) -> Observation:
        """Replace worker w and reset its environments, trying as often as `pool.restarts` allows."""
        never_started = isinstance(crash, Hang) and not self._has_started  # another try would only hang as long again
        while isinstance(crash, MatchOver) or (self._faults[w] < self._options.restarts and not never_started):
            if not isinstance(crash, MatchOver):
                self._faults[w] += 1
                self.restarts += 1
                warnings.warn(
                    f"Restarting {self._subject(w)}: {crash}. What was under way does not count.", stacklevel=1
                )
            self._workers[w].end()
            worker = self._workers[w] = WorkerProcess(self._quiet)
            try:
                worker.send("build", self._build, self._shares[w])
                self._receive(w, "start_timeout")
                worker.send("reset", derive_seed(self._seed, "restart", self._steps, self._faults[w]))
                return self._receive(w, "start_timeout")
            except Crash as again:
                crash = again
            except UserError as error:  # it has started before, so this may pass
                crash = Crash(str(error).partition("\n")[0].rstrip("."))
        return self._give_up(w, crash)

    def _lose_state(self, w: int, crash: Crash) -> State:
        """End the worker, so that a late answer cannot be taken for that of the next call."""
        self._workers[w].end()
        return {}

    def _give_up(self, w: int, crash: Crash) -> NoReturn:
        tries = f" after restart {self._faults[w]} in a row (pool.restarts)" if self._faults[w] else ""
        raise EnvError(f"Gave up on {self._subject(w)}{tries}: {crash}.{self._workers[w].last_output()}") from None

    def _subject(self, w: int) -> str:
        """What a message calls worker w's environments."""
        share = self._shares[w]
        return f"environment {share.start}" if len(share) == 1 else f"environments {share.start} to {share[-1]}"
