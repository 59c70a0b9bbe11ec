"""The coordinates in which NUTS moves, learnt from the draws and gradients of tuning."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Beyond this many parameters, two products with a dense matrix take longer than most gradients.
MOST_DENSE = 256
_FEWEST_DRAWS = 15
# Shrinks a dense metric towards the diagonal one, in the directions that few draws have shown.
_RIDGE = 0.1
# Whitening must leave no more than this much of the diagonal metric's misfit.
_GAIN = 0.6


@dataclass(frozen=True)
class Metric:
    """A position is `centre + factor @ z`, where z should be near to a standard Normal.

    The factor's shape depends on the size alone, so that one program serves all of tuning: it is a
    matrix even when diagonal, unless there are too many parameters, when it is that diagonal.
    """

    centre: np.ndarray
    factor: np.ndarray

    @classmethod
    def diagonal(cls, centre: np.ndarray, scales: np.ndarray) -> "Metric":
        return cls(centre, np.diag(scales) if scales.size <= MOST_DENSE else scales)

    @classmethod
    def identity(cls, size: int) -> "Metric":
        return cls.diagonal(np.zeros(size), np.ones(size))

    @property
    def scales(self) -> np.ndarray:
        """The standard deviation that it expects of each parameter."""
        return np.linalg.norm(self.factor, axis=1) if self.factor.ndim == 2 else self.factor

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.factor) if self.factor.ndim == 2 else 1 / self.factor

    def whiten(self, positions: np.ndarray) -> np.ndarray:
        return _times(positions - self.centre, self._inverse.T)

    def whiten_gradient(self, gradients: np.ndarray) -> np.ndarray:
        return _times(gradients, self.factor)

    def restore(self, whitened: np.ndarray) -> np.ndarray:
        return self.centre + _times(whitened, self.factor.T)

    def restore_gradient(self, whitened: np.ndarray) -> np.ndarray:
        return _times(whitened, self._inverse)


@dataclass(frozen=True)
class Tuned:
    """The outcome of a chain's tuning."""

    metric: Metric
    step_size: float


def _times(rows: np.ndarray, factor: np.ndarray) -> np.ndarray:
    # Unlike BLAS, einsum rounds a row alike however many rows come with it.
    return np.einsum("...i,ij->...j", rows, factor) if factor.ndim == 2 else rows * factor


def diagonal_metric(positions: np.ndarray, gradients: np.ndarray, before: Metric) -> Metric:
    """The scales that bring the draws nearest to a standard Normal, in Fisher divergence."""
    return Metric.diagonal(positions.mean(axis=0), _scales(positions, gradients, before.scales))


def whitening_metric(positions: np.ndarray, gradients: np.ndarray, before: Metric) -> Metric | None:
    """The dense metric, if on draws that it has not seen it is far better than the diagonal one.

    Its gain is small where the posterior is curved, as a funnel is. It would there only stretch
    the directions in which trajectories diverge.
    """
    count, size = positions.shape
    if size > MOST_DENSE or count < _FEWEST_DRAWS:
        return None
    seen, unseen = slice(2 * count // 3), slice(2 * count // 3, None)
    dense, diagonal = (
        _misfit(fit(positions[seen], gradients[seen], before), positions[unseen], gradients[unseen])
        for fit in (_dense_metric, diagonal_metric)
    )
    return _dense_metric(positions, gradients, before) if dense < _GAIN * diagonal else None


def suits(metric: Metric, positions: np.ndarray, gradients: np.ndarray) -> bool:
    """Whether a metric from elsewhere has every scale of these draws right, to a factor of 2."""
    scales = _scales(metric.whiten(positions), metric.whiten_gradient(gradients), np.inf)
    return bool(np.all(np.abs(np.log2(scales)) < 1))


def _scales(
    positions: np.ndarray, gradients: np.ndarray, otherwise: np.ndarray | float
) -> np.ndarray:
    with np.errstate(all="ignore"):
        scales = np.sqrt(positions.std(axis=0) / gradients.std(axis=0))
    # The spread of a constant is rounding error, and not always 0.
    varies = (np.ptp(positions, axis=0) > 0) & (np.ptp(gradients, axis=0) > 0)
    return np.where(varies & np.isfinite(scales) & (scales > 0), scales, otherwise)


def _dense_metric(positions: np.ndarray, gradients: np.ndarray, before: Metric) -> Metric:
    """The geometric mean of the draws' covariance and the inverse of the gradients' covariance.

    For a Normal posterior it is exact from as many draws as there are parameters.
    """
    count, size = positions.shape
    scales = _scales(positions, gradients, before.scales)
    ridge = _RIDGE * size / count * np.eye(size)
    spread = np.cov(positions / scales, rowvar=False) + ridge
    curvature = np.cov(gradients * scales, rowvar=False) + ridge
    root, inverse_root = _powers(curvature, 0.5, -0.5)
    [middle] = _powers(root @ spread @ root, 0.5)
    [factor] = _powers(inverse_root @ middle @ inverse_root, 0.5)
    return Metric(positions.mean(axis=0), scales[:, None] * factor)


def _powers(matrix: np.ndarray, *exponents: float) -> list[np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, 1e-14 * values[-1])
    return [(vectors * values**exponent) @ vectors.T for exponent in exponents]


def _misfit(metric: Metric, positions: np.ndarray, gradients: np.ndarray) -> float:
    """The Fisher divergence from a Normal of unit variance, whose gradient at z is -z."""
    return float((metric.whiten(positions) + metric.whiten_gradient(gradients)).var(axis=0).mean())
