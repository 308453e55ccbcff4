"""Hanabi (Bard et al., 2020), from the reference implementation that `open-spiel` bundles. A step is one move."""

import importlib.util
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium.spaces import Discrete

from mappo_tf.core.errors import UserError, suggest
from mappo_tf.core.schema import setting
from mappo_tf.envs.base import EnvSpec, Observation
from mappo_tf.envs.spaces import vector
from mappo_tf.envs.vector.single import SingleEnv, Transition

RANKS = 5
_SMALL = {"hand_size": 2, "max_information_tokens": 3, "max_life_tokens": 1}
VARIANTS: dict[str, dict[str, Any]] = {
    "Full": {"colors": 5},
    "Full-Minimal": {"colors": 5, "observation_type": "minimal"},
    "Small": {"colors": 2, **_SMALL},
    "Very-Small": {"colors": 1, **_SMALL},
}


@dataclass(frozen=True)
class HanabiOptions:
    """The players of Hanabi, and their inputs."""

    players: int = setting(2, "How many play.", least=2, most=5)
    critic: Literal["own_hand", "all"] = setting(
        "own_hand", "What a central critic sees beside the mover's observation: its own hand, or all the others'."
    )


def find_variant(name: str) -> str:
    """The proper name of one of the `VARIANTS`."""
    plain = name.strip().lower().replace("_", "-").removeprefix("hanabi-")
    for known in VARIANTS:
        if known.lower() == plain:
            return known
    raise UserError(f"Hanabi has no variant called {name!r}. {suggest(name, VARIANTS)}")


def check_package() -> str:
    spec = importlib.util.find_spec("pyspiel")
    if spec is None:
        raise UserError("Hanabi needs the package open-spiel. Run: pip install open-spiel")
    return str(spec.origin)


class Hanabi(SingleEnv):
    """One game of Hanabi, in which the players take turns.

    The player to move sees its observation and a one-hot of whose turn it is. The rows of the others are zeros.
    Every player is paid each move's change in the score, which falls to 0 when the last life is lost.
    """

    may_draw_globally = False

    def __init__(self, variant: str, options: HanabiOptions, seed: int = 0) -> None:
        import pyspiel

        players = options.players
        self._critic = options.critic
        rules = {"players": players, "ranks": RANKS, "hand_size": 5 if players < 4 else 4, **VARIANTS[variant]}
        self._game = pyspiel.load_game("hanabi", rules)
        self._hand_width = rules["hand_size"] * rules["colors"] * RANKS
        self._turn_one_hots = np.eye(players, dtype=np.float32)
        self._only_first_action = np.tile(np.arange(self._game.num_distinct_actions()) == 0, (players, 1))
        width = self._game.observation_tensor_size()
        hidden_width = self._hand_width if self._critic == "own_hand" else (players - 1) * width
        state_size = width + players + hidden_width
        self.spec = EnvSpec(
            observation_spaces=(vector(width + players),) * players,
            action_spaces=(Discrete(self._game.num_distinct_actions()),) * players,
            state_size=state_size,
            agent_state_size=state_size,
            agent_names=tuple(f"player_{i}" for i in range(players)),
            turn_based=True,
        )

    def reset(self, seed: int) -> Observation:
        self._random = np.random.default_rng(seed)
        self._state = self._game.new_initial_state()
        self._deal()
        return self._observe()

    def step(self, actions: np.ndarray) -> Transition:
        state = self._state
        score = state.returns()[0]
        state.apply_action(int(actions[state.current_player()]))
        self._deal()
        reward = np.full(len(actions), state.returns()[0] - score)
        return Transition(self._observe(), reward, terminated=state.is_terminal(), truncated=False)

    def _deal(self) -> None:
        while self._state.is_chance_node():
            cards, chances = zip(*self._state.chance_outcomes(), strict=True)
            drawn = np.searchsorted(np.cumsum(chances[:-1]), self._random.random(), "right")
            self._state.apply_action(cards[drawn])

    def _observe(self) -> Observation:
        spec = self.spec
        players = spec.n_agents
        obs = np.zeros((players, spec.obs_size), np.float32)
        agent_state = np.zeros((players, spec.state_size), np.float32)
        mask = self._only_first_action.copy()
        mover = -1 if self._state.is_terminal() else self._state.current_player()
        if mover >= 0:
            obs[mover] = np.concatenate([self._view(mover), self._turn_one_hots[mover]])
            agent_state[mover] = np.concatenate([obs[mover], *self._hidden(mover)])
            mask[mover] = self._state.legal_actions_mask()
        alive = np.ones(players, bool)
        acting = np.arange(players) == mover
        return Observation(obs, agent_state[mover], mask, alive, acting, agent_state)

    def _hidden(self, mover: int) -> list[np.ndarray]:
        """What the critic is shown, and the player to move is not."""
        players = self.spec.n_agents
        if self._critic == "all":
            return [self._view(mover + offset) for offset in range(1, players)]
        # A view starts with the others' hands in order of play. In the next player's, the mover's hand is the last.
        start = (players - 2) * self._hand_width
        return [self._view(mover + 1)[start : start + self._hand_width]]

    def _view(self, player: int) -> np.ndarray:
        return np.array(self._state.observation_tensor(player % self.spec.n_agents), np.float32)
