"""The on-policy buffer for agents that take turns."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from mappo_tf.buffers.rollout import Arrays, Rollout, RolloutBuffer
from mappo_tf.core.state import State, nest
from mappo_tf.envs.base import Observation


class TurnBuffer(RolloutBuffer):
    """A move is learned from once its agent's next turn has come, so one that is still open waits for the next rollout.

    An agent's memory changes only on its own turn, and its inputs are its own. So the open moves of a team, whenever
    they were made, can be set side by side as one step. That step goes in front of the next rollout, at the end of a
    chunk in which nobody else acts.
    """

    def __init__(self, chunk_length: int, owners: Mapping[str, Sequence[int]]) -> None:
        """`owners` names the agents whose rows each entry of the memory holds."""
        super().__init__()
        self._length = chunk_length
        self._owners = owners
        self._open: Arrays = {}

    def add(self, rollout: Rollout) -> None:
        moves = self._open or {  # before the first rollout, no move is open
            **self._open_moves(rollout),
            "observation/acting": np.zeros_like(rollout.reward[0], bool),
        }
        rollout = self._with_open_moves(rollout, moves)
        self._open = self._open_moves(rollout)
        super().add(rollout)

    def get_state(self) -> State:
        return {name: array.copy() for name, array in self._open.items()}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._open = dict(state)

    def _open_moves(self, rollout: Rollout) -> Arrays:
        """Each agent's last move, as `[B, N, ...]` arrays. `acting` says whether it is still open."""
        acted = rollout.observation.acting[:-1]
        steps, batch, n_agents = acted.shape
        last = steps - 1 - acted[::-1].argmax(axis=0)
        since = np.arange(steps)[:, None, None] >= last
        is_open = rollout.open_moves.any(axis=0)

        def at_last_move(array: np.ndarray, agents: Sequence[int] = range(n_agents)) -> np.ndarray:
            return array[last[:, agents], np.arange(batch)[:, None], np.arange(len(agents))]

        # Memory is stored as it was before `first` cleared it.
        forgotten = rollout.first[last, np.arange(batch)[:, None]]
        seen = {name: at_last_move(array) for name, array in rollout.observation.as_dict().items() if name != "state"}
        return {
            **nest("observation", {**seen, "state": rollout.observation.state[-1], "acting": is_open}),
            **nest("extras", {name: at_last_move(array) for name, array in rollout.extras.items()}),
            **{
                f"memory/{name}": np.where(
                    forgotten[:, agents, None], np.float32(0), at_last_move(rollout.memory[name], agents)
                )
                for name, agents in self._owners.items()
            },
            "action": at_last_move(rollout.action),
            "reward": (rollout.reward * since).sum(axis=0),
        }

    def _with_open_moves(self, rollout: Rollout, moves: Arrays) -> Rollout:
        """The rollout with one more chunk in front, whose last step holds the open `moves`."""

        def prepend(row: np.ndarray, rest: np.ndarray, zero_padded: bool = False) -> np.ndarray:
            """A chunk that ends in `row`, and then `rest`. The chunk is padded with zeros or with copies of `row`."""
            filler = np.zeros_like(row) if zero_padded else row
            return np.stack([*[filler] * (self._length - 1), row, *rest])

        def prepend_each(prefix: str, arrays: Arrays) -> Arrays:
            return {name: prepend(moves[f"{prefix}/{name}"], array) for name, array in arrays.items()}

        still_open = moves["observation/acting"] & ~rollout.first[0, :, None]  # a resumed run may have begun anew
        seen = prepend_each("observation", rollout.observation.as_dict())
        seen["acting"] = prepend(still_open, rollout.observation.acting, zero_padded=True)
        flags: State = {}
        for name in ("first", "terminated", "truncated", "aborted", "agent_terminated", "agent_truncated"):
            flag = getattr(rollout, name)
            flags[name] = np.concatenate([np.zeros((self._length, *flag.shape[1:]), bool), flag])
        return dataclasses.replace(
            rollout,
            observation=Observation(**seen),
            memory=prepend_each("memory", rollout.memory),
            extras=prepend_each("extras", rollout.extras),
            action=prepend(moves["action"], rollout.action),
            reward=prepend(moves["reward"], rollout.reward, zero_padded=True),
            **flags,
        )
