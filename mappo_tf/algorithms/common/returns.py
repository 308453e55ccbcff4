"""Advantages and returns, in NumPy: they are computed once for each rollout."""

import numpy as np


def gae(
    reward: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    acting: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    aborted: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Generalised advantage estimation (Schulman et al., 2016, equation 16), over each agent's own moves.

        δ[t] = r[t] + γ (1 − terminated[t]) V'[t] − V[t]
        A[t] = δ[t] + γ λ (1 − done[t]) A[t+1]

    Where agents take turns, t+1 is the agent's next move, and r and the ends cover all the steps until then.

    reward, value: [T, B, N].
    next_value: [T, B, N], the value of what step t led to; after a truncation, of the episode's last observation.
    acting: [T+1, B, N] bool.
    terminated, truncated, aborted: [T, B, N] bool. If several are set, the first of these counts.
    Returns the advantages, and which moves have one: not those that were aborted or still await their next turn.
    Where a move has none, the agent's previous move bootstraps from its value.
    """
    advantage = np.zeros_like(value)
    has_advantage = np.zeros(value.shape, bool)
    ended = terminated | truncated | aborted
    # Going backwards, these describe what lies between step t and each agent's next move, or the end.
    is_ahead_seen = acting[-1]  # whether that move or end has been seen
    value_ahead = next_value[-1]  # the value there
    advantage_ahead = np.zeros_like(value[0])  # the advantage there
    reward_ahead = np.zeros_like(value[0])  # the rewards on the way
    for t in reversed(range(len(value))):
        is_ahead_seen = np.where(ended[t], terminated[t] | truncated[t], is_ahead_seen)
        value_ahead = np.where(terminated[t], 0, np.where(truncated[t], next_value[t], value_ahead))
        reward_ahead = reward[t] + reward_ahead * ~ended[t]
        advantage_ahead = advantage_ahead * ~ended[t]
        has_advantage[t] = acting[t] & is_ahead_seen
        target = reward_ahead + gamma * (value_ahead + gae_lambda * advantage_ahead)
        advantage[t] = np.where(has_advantage[t], target - value[t], 0)

        is_ahead_seen = is_ahead_seen | acting[t]
        reward_ahead = reward_ahead * ~acting[t]
        value_ahead = np.where(acting[t], value[t], value_ahead)
        advantage_ahead = np.where(acting[t], advantage[t], advantage_ahead)
    return advantage, has_advantage


def standardise(x: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Shift and scale `x` so that its entries under `mask` have mean 0 and standard deviation 1."""
    return (x - x[mask].mean()) / (x[mask].std() + 1e-5) if mask.any() else x


def explained_variance(prediction: np.ndarray, target: np.ndarray) -> float:
    """1 for a perfect prediction and 0 for a constant one; also 0 if there is no variance to explain."""
    variance = target.var() if target.size else 0
    return float(1 - (target - prediction).var() / variance) if variance > 0 else 0.0
