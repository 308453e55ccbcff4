"""Advantages and returns, in NumPy: they are computed once for each rollout."""

import numpy as np


def gae(
    reward: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    aborted: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Generalised advantage estimation (Schulman et al., 2016, equation 16).

        δ[t] = r[t] + γ (1 − terminated[t]) V'[t] − V[t]
        A[t] = δ[t] + γ λ (1 − done[t]) A[t+1]

    reward, value: [T, B, N].
    next_value: [T, B, N], the value of what step t led to; after a truncation, of the episode's last observation.
    terminated, truncated, aborted: [T, B] bool. An aborted step has advantage 0, so the one before it bootstraps.
    """
    delta = reward + gamma * np.where(terminated[..., None], 0, next_value) - value
    delta = np.where(aborted[..., None], 0, delta)
    carry = gamma * gae_lambda * ~(terminated | truncated | aborted)[..., None]
    advantage = np.zeros_like(delta)
    following = np.zeros_like(delta[0])
    for t in reversed(range(len(delta))):
        following = advantage[t] = delta[t] + carry[t] * following
    return advantage


def standardise(x: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Shift and scale `x` so that its entries under `mask` have mean 0 and standard deviation 1."""
    return (x - x[mask].mean()) / (x[mask].std() + 1e-5) if mask.any() else x


def explained_variance(prediction: np.ndarray, target: np.ndarray) -> float:
    """1 for a perfect prediction and 0 for a constant one; also 0 if there is no variance to explain."""
    variance = target.var() if target.size else 0
    return float(1 - (target - prediction).var() / variance) if variance > 0 else 0.0
