"""Nodes and weights for integrals over standard Normal unknowns, before any data move them."""

from functools import cache
from itertools import product

import numpy as np
from scipy.special import logsumexp, ndtri, roots_hermitenorm

# From here on, evenly spaced nodes resolve a sharp likelihood better than Gauss-Hermite's do.
_TRAPEZOID_FROM = 24
_STRETCHED_FROM = 16


def normal_scores_rule(order: int, limit: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and log weights that include the Normal density."""
    if order < _TRAPEZOID_FROM:
        scores, weights = roots_hermitenorm(order)
        return scores, np.log(weights / weights.sum())
    scores = np.linspace(-1, 1, order) * min(3 * order**0.25, limit)
    return scores, -(scores**2) / 2 - logsumexp(-(scores**2) / 2)


def log_normal(points: np.ndarray) -> np.ndarray:
    """The standard Normal's log density, of vectors along the last axis."""
    return -((points**2).sum(axis=-1) + points.shape[-1] * np.log(2 * np.pi)) / 2


@cache
def hermite_grid(order: int, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss–Hermite nodes, and log weights for an integrand that has its density in it."""
    scores, weights = roots_hermitenorm(order)
    picks = np.array(list(product(range(order), repeat=dimensions)))
    log_weights = np.log(weights / weights.sum())[picks].sum(axis=-1)
    return scores[picks], log_weights - log_normal(scores[picks])


def is_stretched(order: int, dimensions: int) -> bool:
    """Whether the rule is an even grid under a sinh, which reaches heavy tails and bears kinks."""
    return dimensions == 1 and order >= _STRETCHED_FROM


def stretched_grid(count: int, order: int) -> tuple[np.ndarray, float, float]:
    """Even steps, their size, and the `a` of a sinh(step / a), for a rule of this `order`."""
    steps = np.linspace(-1, 1, count) * 9.3 * (count / 32) ** 0.25
    return steps, steps[1] - steps[0], max(5 * (20 / order) ** 0.5, 2.0)


@cache
def lattice(count: int, dimensions: int) -> np.ndarray:
    """Sobol points in the unit cube, with their mirror images. They are always the same."""
    from scipy.stats import qmc

    points = qmc.Sobol(dimensions, seed=0).random(count // 2)
    return np.concatenate([points, 1 - points])


@cache
def scattered(count: int, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Quasi-random Normal nodes of unit variance, with log weights as in `hermite_grid`."""
    points = ndtri(lattice(count, dimensions))
    points = points @ np.linalg.inv(np.linalg.cholesky(points.T @ points / count)).T
    return points, -np.log(count) - log_normal(points)
