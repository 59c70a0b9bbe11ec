"""Two-class logistic regression, fitted by Newton's method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit

from pymc_discpost.errors import DataError
from pymc_discpost.tables import RawTable, encode_labels
from pymc_discpost.tables.frames import Name, in_order_of, select
from pymc_discpost.tables.identifiability import refuse_collinearity, refuse_separation
from pymc_discpost.tables.matrices import NumberMatrix, read_matrix

_ENCODE_FIRST = "TableEncoding.design_matrix fills gaps and encodes categories."
_PENALISE = "pass ridge > 0"
# Separated data can only seem to converge once some fitted probability is this near 0 or 1.
_SUSPICIOUS_LOG_ODDS = 15.0


@dataclass(frozen=True)
class LogisticFit:
    """The result of :func:`newton_raphson`.

    Attributes
    ----------
    weights : ndarray of shape (columns + 1,)
        The bias, then the slopes, of the log-odds of ``classes[1]`` against ``classes[0]``.
    covariance : ndarray
        The inverse Hessian of the objective, the ridge included.
    influence : ndarray of shape (rows, columns + 1)
        `weights` minus the weights without each row, approximated by one Newton step.
    leverage : ndarray of shape (rows,)
        The hat matrix's diagonal. It fades for rows far from the decision boundary.
    cooks_distance : ndarray of shape (rows,)
        The squared length of a row's `influence` in the Hessian's metric, per weight.
    log_likelihood : float
        Without the ridge.
    iterations : int
    classes : ndarray of shape (2,)
    columns : tuple
        The columns' names, in the order of the slopes.
    """

    weights: np.ndarray
    covariance: np.ndarray
    influence: np.ndarray
    leverage: np.ndarray
    cooks_distance: np.ndarray
    log_likelihood: float
    iterations: int
    classes: np.ndarray
    columns: tuple[Name, ...] = ()

    @property
    def standard_errors(self) -> np.ndarray:
        """The standard error of each weight."""
        return np.sqrt(np.diag(self.covariance))

    def predict_proba(self, X: RawTable) -> np.ndarray:
        """Return probabilities of shape (rows, 2), matching columns by name if both have any."""
        if self.columns:
            X = pd.DataFrame(select(X, self.columns, self.columns))
        values = _covariates(X).values
        if values.shape[1] != len(self.weights) - 1:
            raise DataError(f"X has {values.shape[1]} columns; pass {len(self.weights) - 1}.")
        log_odds = self.weights[0] + values @ self.weights[1:]
        return expit(np.column_stack([-log_odds, log_odds]))


def newton_raphson(
    X: RawTable,
    y: ArrayLike,
    *,
    ridge: float = 0.0,
    tolerance: float = 1e-10,
    max_iterations: int = 100,
) -> LogisticFit:
    """Fit a logistic regression by Newton's method, halving any step that overshoots.

    Parameters
    ----------
    X : array-like of shape (rows, columns)
        Numbers without gaps, and without a column of ones.
    y : array-like of shape (rows,)
        Labels of two classes. The later in sorted order is class 1.
    ridge : float, default 0
        Adds ``ridge / 2`` times the squared slopes to the negative log-likelihood, as
        scikit-learn's ``C = 1 / ridge`` does. The bias is not penalised.
    tolerance : float, default 1e-10
        Stop after a step that moves no row's log-odds by more than its square root; the error
        left is then of this order.
    max_iterations : int, default 100

    Returns
    -------
    LogisticFit

    Raises
    ------
    DataError
        If, without a ridge, the columns are collinear or separate the classes.
    RuntimeError
        If `max_iterations` are not enough.

    Examples
    --------
    >>> fit = newton_raphson([[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1])
    >>> np.exp(fit.weights).round(6).tolist()
    [0.5, 4.0]
    """
    if not 0 <= ridge < np.inf:
        raise ValueError(f"ridge must be finite and not negative, but is {ridge}.")
    matrix = _covariates(X)
    classes, codes = _two_classes(in_order_of(X, y, "labels"), len(matrix.values))
    # Standardised columns keep the Hessian well conditioned whatever their units.
    centre, spread = matrix.centre_and_scale()
    scale = np.where(spread > 0, spread, 1.0)
    design = np.column_stack([np.ones(len(codes)), (spread > 0) * (matrix.values - centre) / scale])
    objective = _Objective(design, 2.0 * codes - 1, np.append(0, ridge / scale**2))

    if ridge == 0:
        refuse_collinearity(design, matrix.names, _PENALISE)
    weights, iterations, converged = _minimise(objective, tolerance, max_iterations)
    if ridge == 0 and (not converged or np.abs(design @ weights).max() > _SUSPICIOUS_LOG_ODDS):
        refuse_separation(design, codes, matrix.names, _PENALISE)
    if not converged:
        raise RuntimeError(
            f"Newton's method had not converged after {iterations} iterations. "
            "Raise max_iterations or ridge."
        )

    to_raw = np.diag(np.append(1, 1 / scale))
    to_raw[0, 1:] = -centre / scale
    covariance = np.linalg.inv(objective.hessian(weights))
    directions = design @ covariance
    distances = (directions * design).sum(axis=1)
    leverage = objective.variances(weights) * distances
    pulls = objective.residuals(weights) / (1 - leverage)
    return LogisticFit(
        weights=to_raw @ weights,
        covariance=to_raw @ covariance @ to_raw.T,
        influence=(pulls[:, None] * directions) @ to_raw.T,
        leverage=leverage,
        cooks_distance=pulls**2 * distances / len(weights),
        log_likelihood=objective.log_likelihood(weights),
        iterations=iterations,
        classes=classes,
        columns=tuple(matrix.names),
    )


@dataclass(frozen=True)
class _Objective:
    """The penalised negative log-likelihood, for labels given as signs."""

    design: np.ndarray
    signs: np.ndarray
    penalty: np.ndarray

    def log_likelihood(self, weights: np.ndarray) -> float:
        return float(log_expit(self.signs * (self.design @ weights)).sum())

    def residuals(self, weights: np.ndarray) -> np.ndarray:
        return self.signs * expit(-self.signs * (self.design @ weights))

    def variances(self, weights: np.ndarray) -> np.ndarray:
        log_odds = self.design @ weights
        return expit(log_odds) * expit(-log_odds)

    def value(self, weights: np.ndarray) -> float:
        return float(self.penalty @ weights**2) / 2 - self.log_likelihood(weights)

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        return self.penalty * weights - self.residuals(weights) @ self.design

    def hessian(self, weights: np.ndarray) -> np.ndarray:
        return (self.design.T * self.variances(weights)) @ self.design + np.diag(self.penalty)


def _minimise(
    objective: _Objective, tolerance: float, max_iterations: int
) -> tuple[np.ndarray, int, bool]:
    weights = np.zeros(objective.design.shape[1])
    for iteration in range(1, max_iterations + 1):
        try:
            step = np.linalg.solve(objective.hessian(weights), objective.gradient(weights))
        except np.linalg.LinAlgError:
            return weights, iteration, False
        if not np.isfinite(step).all():
            return weights, iteration, False
        if np.abs(objective.design @ step).max() ** 2 <= tolerance:
            return weights - step, iteration, True
        ceiling = objective.value(weights) * (1 + 1e-13)  # rounding must not stall the last steps
        while objective.value(weights - step) > ceiling:
            step /= 2
        weights = weights - step
    return weights, max_iterations, False


def _covariates(X: RawTable) -> NumberMatrix:
    matrix = read_matrix(X, _ENCODE_FIRST)
    matrix.refuse_gaps(_ENCODE_FIRST)
    return matrix


def _two_classes(y: ArrayLike, rows: int) -> tuple[np.ndarray, np.ndarray]:
    classes, codes = encode_labels(y)
    if len(codes) != rows:
        raise DataError(f"X has {rows} rows but y has {len(codes)}. Pass one label for each row.")
    if len(classes) > 2:
        raise DataError(
            f"y has {len(classes)} classes. For more than two, use families.logistic_regression."
        )
    if np.isnan(codes).any():
        raise DataError(f"y has no label in row {np.isnan(codes).argmax()}. Drop such rows.")
    return classes, codes.astype(int)
