"""Regress the labels on the predicted log-odds, to see how far these can be taken at their word."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit, ndtri

_MOST_STEPS = 100
_MOST_HALVINGS = 60
_NEGLIGIBLE_GAIN = 1e-11
# If the likelihood has stopped rising and a step is still this long, its maximum is at infinity.
_RUNAWAY_STEP = 1e-2
_KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
# The prior of a smooth curve's log-odds at each knot: just enough to keep a separated one finite.
_KNOT_SPREAD = 10.0


def calibration_slope(
    log_probabilities: np.ndarray, occurred: np.ndarray, weights: np.ndarray
) -> float:
    """The b of softmax(a + b log p): infinite if p separates the classes, NaN if p is constant."""
    contrasts = log_probabilities - log_probabilities[:, :1]
    centred = contrasts - contrasts.mean(axis=0)
    if (spread := np.abs(centred).max()) < 1e-9:
        return np.nan
    logits = centred.T / spread
    hits = occurred.T
    coefficients = np.zeros(len(logits))  # The slope stands in place of the first intercept.

    def fitted(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        eta = coefficients[0] * logits + np.r_[0, coefficients[1:]][:, None]
        eta -= eta.max(axis=0)
        probabilities = np.exp(eta)
        total = probabilities.sum(axis=0)
        return ((eta * hits).sum(axis=0) - np.log(total)) @ weights, probabilities / total

    value, probabilities = fitted(coefficients)
    for _ in range(_MOST_STEPS):
        deviations = logits - (probabilities * logits).sum(axis=0)
        gradient = (hits - probabilities) @ weights
        gradient[0] = (hits * deviations).sum(axis=0) @ weights
        curvature = np.diag(probabilities @ weights) - (probabilities * weights) @ probabilities.T
        curvature[0] = curvature[:, 0] = (probabilities * deviations) @ weights
        curvature[0, 0] = (probabilities * deviations**2).sum(axis=0) @ weights
        step = np.linalg.lstsq(curvature, gradient, rcond=1e-15)[0]
        if step @ gradient < _NEGLIGIBLE_GAIN:
            break
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            if (ahead := fitted(coefficients + length * step))[0] >= value - _NEGLIGIBLE_GAIN:
                break
        coefficients = coefficients + length * step
        (value, probabilities) = ahead
    if abs(step[0]) > _RUNAWAY_STEP:
        return float(np.copysign(np.inf, coefficients[0]))
    return float((coefficients[0] + step[0]) / spread)


def calibration_intercepts(
    log_odds: np.ndarray, occurred: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each column, the shift of its log-odds that makes the expected count the observed."""
    counts = weights @ occurred
    shifts = np.zeros(log_odds.shape[1])
    for _ in range(_MOST_STEPS):
        probabilities = expit(log_odds + shifts)
        step = (counts - weights @ probabilities) / (
            weights @ (probabilities * (1 - probabilities)) + 1e-300
        )
        shifts += np.clip(step, -1, 1)  # Newton's method overshoots where the curve is flat.
        if np.abs(step).max() < 1e-5:
            break
    return shifts


def calibration_curve(
    log_odds: np.ndarray, occurred: np.ndarray, weights: np.ndarray, grid: np.ndarray, level: float
) -> np.ndarray:
    """The frequency at each log-odds in `grid` by a natural spline, and its pointwise interval."""
    knots = np.unique(np.quantile(log_odds, _KNOT_QUANTILES).round(6))
    if len(knots) < 2:
        knots = log_odds.min() + np.array([0, max(np.ptp(log_odds), 1)])
    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")

    def basis(x: np.ndarray) -> np.ndarray:
        inside = np.clip(x, knots[0], knots[-1])
        return spline(inside) + spline(inside, 1) * (x - inside)[:, None]

    design = basis(log_odds)
    heights = np.zeros(len(knots))
    ridge = _KNOT_SPREAD**-2
    for _ in range(_MOST_STEPS):
        probabilities = expit(design @ heights)
        curvature = (
            design.T * weights * probabilities * (1 - probabilities)
        ) @ design + ridge * np.eye(len(knots))
        step = np.linalg.solve(
            curvature, (weights * (occurred - probabilities)) @ design - ridge * heights
        )
        heights += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-8:
            break
    at = basis(grid)
    error = np.sqrt((at * np.linalg.solve(curvature, at.T).T).sum(axis=1))
    return expit(at @ heights + np.array([[0], [-1], [1]]) * ndtri(0.5 + level / 2) * error)
