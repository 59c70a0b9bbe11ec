"""The logistic regression that two Gaussian classes imply."""

import numpy as np
from numpy.typing import ArrayLike

from pymc_discpost.errors import DataError


def weights_from_gaussians(
    means: ArrayLike, covariance: ArrayLike, class_probabilities: ArrayLike
) -> np.ndarray:
    """Return the logistic weights implied by two Gaussian classes with one covariance.

    Leading axes, such as a posterior's chain and draw, broadcast.

    Parameters
    ----------
    means : array-like of shape (..., 2, columns)
    covariance : array-like of shape (..., columns, columns)
    class_probabilities : array-like of shape (..., 2)

    Returns
    -------
    ndarray of shape (..., columns + 1)
        The bias, then the slopes, of the log-odds of class 1 against class 0.

    Examples
    --------
    >>> weights_from_gaussians([[0.0], [2.0]], [[1.0]], [0.5, 0.5]).tolist()
    [-2.0, 2.0]
    """
    means, covariance, probabilities = (
        np.asarray(value, dtype=float) for value in (means, covariance, class_probabilities)
    )
    _check_gaussians(means, covariance, probabilities)
    gap = means[..., 1, :] - means[..., 0, :]
    slopes = np.linalg.solve(covariance, gap[..., None])[..., 0]
    # From the midpoint: a difference of two quadratic forms would cancel far from the origin.
    bias = np.log(probabilities[..., 1] / probabilities[..., 0]) - (
        slopes * means.mean(axis=-2)
    ).sum(axis=-1)
    slopes = np.broadcast_to(slopes, (*bias.shape, slopes.shape[-1]))
    return np.concatenate([bias[..., None], slopes], axis=-1)


def _check_gaussians(means: np.ndarray, covariance: np.ndarray, probabilities: np.ndarray) -> None:
    if means.shape[-2:-1] != (2,) or not np.isfinite(means).all():
        raise DataError(f"means must be finite, of shape (..., 2, columns); got {means.shape}.")
    if covariance.shape[-2:] != (means.shape[-1],) * 2:
        raise DataError(
            f"covariance must end in the shape {(means.shape[-1],) * 2}; got {covariance.shape}. "
            "For independent features, pass a diagonal matrix of variances."
        )
    if probabilities.shape[-1:] != (2,) or not (
        (probabilities > 0).all() and np.allclose(probabilities.sum(-1), 1)
    ):
        raise DataError("class_probabilities must be pairs of positive numbers that sum to 1.")
    invalid = DataError("covariance must be symmetric and positive definite.")
    try:
        spread = np.linalg.norm(np.linalg.cholesky(covariance), axis=-1)
    except np.linalg.LinAlgError:
        raise invalid from None
    correlation = covariance / (spread[..., :, None] * spread[..., None, :])
    if not np.allclose(correlation, np.swapaxes(correlation, -1, -2), atol=1e-6):
        raise invalid
