"""When advice is asked for and given, and what a student makes of it.

Arrays have a row for each of R students, and then an axis of N teachers, of K actions, or both. Illegal actions have
Q = −inf, and at least two are legal.
"""

from typing import NamedTuple

import numpy as np

from mappo_tf.algorithms.advice.settings import ConsConfig


class Request(NamedTuple):
    """Students that ask for advice, and what their teachers know."""

    q: np.ndarray
    """[R, N, K]: every agent's values in the student's place."""
    visits: np.ndarray
    """[R, N]: how often each has seen the student's observation."""
    student: np.ndarray
    """[R]: which of them asks."""
    may_answer: np.ndarray
    """[R, N] bool."""


class Advice(NamedTuple):
    """What the students make of their teachers' answers."""

    probabilities: np.ndarray
    """[R, K]: the distribution of the student's action, if any advice counted."""
    counted: np.ndarray
    """[R, N] bool: whose advice counted."""


def ask_probability(visits: np.ndarray, scale: float) -> np.ndarray:
    return (1 + scale) ** -np.sqrt(visits)


def give_probability(visits: np.ndarray, q_range: np.ndarray, scale: float) -> np.ndarray:
    return 1 - (1 + scale) ** -(np.sqrt(visits) * q_range)


def adhoctd(request: Request, scale: float, uniform: np.ndarray) -> Advice:
    """Da Silva et al. (2017): teachers that are confident enough name their best action, and the most votes win."""
    q = request.q
    q_range = q.max(axis=-1) - np.where(np.isfinite(q), q, np.inf).min(axis=-1)
    answers = request.may_answer & (uniform < give_probability(request.visits, q_range, scale))
    votes = (answers[..., None] & _one_hot(q.argmax(axis=-1), q)).sum(axis=1)
    has_most_votes = votes == votes.max(axis=-1, keepdims=True)
    return Advice(_normalised(has_most_votes.astype(float)), answers)


def cons(request: Request, config: ConsConfig, negative: float) -> Advice:
    """Ba et al. (2024): teachers name their best and their worst action, which shift the student's probabilities."""
    legal = np.isfinite(request.q[:, 0])
    shifted, counted = cons_shift(request, config.rate, negative)
    policy = _softmax(np.where(legal, shifted / config.temperature, -np.inf))
    return Advice(cons_probabilities(policy, legal), counted)


def cons_shift(request: Request, rate: float, negative: float) -> tuple[np.ndarray, np.ndarray]:
    """p̃ = p + rate (w₊ Σ_best ω (p_j − p) + w₋ Σ_worst ω (p_j − p)), and whose advice is in it."""
    q, visits = request.q, request.visits
    student = np.arange(len(q)), request.student
    legal = np.isfinite(q)
    p = _softmax(q)
    top = q.max(axis=-1)
    knows_more = (visits > visits[student][:, None]) | (top > top[student][:, None])
    qualifies = request.may_answer & (visits > 0) & knows_more
    prestige = np.sqrt(visits) * confidence(p, legal)
    gap = p - p[student][:, None]

    def pull(among: np.ndarray) -> np.ndarray:
        omega = _softmax(np.where(among, prestige[..., None], -np.inf), axis=1)
        return (omega * gap).sum(axis=1)

    best = qualifies[..., None] & _one_hot(q.argmax(axis=-1), q) & (gap > 0)
    worst = qualifies[..., None] & _one_hot(np.where(legal, q, np.inf).argmin(axis=-1), q) & (gap < 0)
    shifted = p[student] + rate * ((1 - negative) * pull(best) + negative * pull(worst))
    return shifted, (best | worst).any(axis=-1)


def cons_probabilities(policy: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """With probability Γ the best action, else a draw from π without its max(1, ⌈Γ (K − 1)⌉) least likely ones."""
    certainty = confidence(policy, legal)[:, None]
    count = legal.sum(axis=-1, keepdims=True)
    rank = np.where(legal, -policy, np.inf).argsort(axis=-1, kind="stable").argsort(axis=-1)
    kept = rank < count - np.maximum(np.ceil(certainty * (count - 1)), 1)
    return certainty * (rank == 0) + (1 - certainty) * _normalised(policy * kept)


def confidence(p: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """Γ = K std(p) / √(K − 1): 0 for a uniform p and 1 for a certain one."""
    count = legal.sum(axis=-1)
    return np.minimum(count * p.std(axis=-1, where=legal) / np.sqrt(count - 1), 1)


def negative_weight(episodes: int, config: ConsConfig) -> float:
    """w₋, this many episodes after advice began."""
    return 1 / (1 + (1 / config.negative_weight - 1) * episodes / config.negative_episodes)


def _one_hot(index: np.ndarray, like: np.ndarray) -> np.ndarray:
    return index[..., None] == np.arange(like.shape[-1])


def _softmax(x: np.ndarray, axis: int = -1) -> np.ndarray:
    """All zeros where every x is −inf."""
    top = x.max(axis=axis, keepdims=True)
    return _normalised(np.exp(x - np.where(np.isfinite(top), top, 0)), axis)


def _normalised(x: np.ndarray, axis: int = -1) -> np.ndarray:
    total = x.sum(axis=axis, keepdims=True)
    return x / np.where(total > 0, total, 1)
