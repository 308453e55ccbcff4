"""Learning on Ray's nodes."""

from typing import Any

import ray

from mappo_tf.algorithms.base import Algorithm, Clock
from mappo_tf.core.state import State
from mappo_tf.envs.base import EnvSpec
from mappo_tf.envs.faults import Crash
from mappo_tf.runtime.cluster.actor_pool import Crew


class RayLearner:
    """The trainer's own algorithm follows each update, so it can be saved, and can start the replicas anew.

    A collective cannot lose a member. If one replica fails, all are replaced, and they make that update again.
    """

    def __init__(self, crew: Crew, algorithm: Algorithm, spec: EnvSpec) -> None:
        self._crew, self._weights, self._learner, self._spec = crew, algorithm.weights, algorithm.learner, spec
        self._joined = False

    @property
    def updates(self) -> int:
        return self._learner.updates

    @property
    def restarts(self) -> int:
        return self._crew.restarts

    def update(self, batch: Any, clock: Clock) -> dict[str, float]:
        stored = ray.put(batch)
        while True:
            try:
                if not self._joined:
                    state = self._weights.get_state(), self._learner.get_state()
                    self._together("join", self._together("address"), self._spec, *state)
                    self._joined = True
                figures, weights, learner = self._together("update", stored, clock)[0]
            except Crash:
                self._joined = False
            else:
                self._crew.delivered(self._crew.everyone)
                self._weights.set_state(weights)
                self._learner.set_state(learner)
                return figures

    def get_state(self) -> State:
        return self._learner.get_state()

    def set_state(self, state: State) -> None:
        """Only before the first update."""
        self._learner.set_state(state)

    def _together(self, method: str, *arguments: Any) -> list[Any]:
        crew = self._crew
        answers, crashes = crew.gather({w: crew.call(w, method, *arguments) for w in crew.everyone}, impatient=True)
        if crashes:
            crew.replace(crashes, too=crew.everyone)
            raise Crash
        return [answers[w] for w in crew.everyone]
