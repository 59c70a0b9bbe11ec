"""The paper's deliberately wrong family, whose spread is tied to its mean."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_discpost.errors import ModelError
from pymc_discpost.families._inputs import read_labels, read_measurements, require_positive
from pymc_discpost.tables import RawTable


def toy_gaussians(
    features: RawTable,
    labels: ArrayLike,
    *,
    k: float = 2.0,
    prior_mean: float = 7.0,
    prior_scale: float = 7.0,
) -> pm.Model:
    """Build equally likely Gaussian classes with σ = k·μ + 2 in every column.

    Parameters
    ----------
    features : array-like of shape (rows, columns)
        Numbers, with gaps anywhere. They are not standardised.
    labels : array-like of shape (rows,)
        A gap marks an unlabelled row.
    k : float, default 2
        Zero or more. The toy study's data have σ = 2, so the family is right only at 0.
    prior_mean, prior_scale : float, default 7
        The Normal prior on each μ, which is cut off where σ would not be positive.

    Returns
    -------
    pm.Model
        It observes "c" and "x".

    Examples
    --------
    >>> toy_gaussians([[5.0, 9.0], [9.0, 8.0]], [0, 1], k=0.5).free_RVs
    [mu]
    """
    if not 0 <= k < np.inf:
        raise ModelError(f"k must be finite and not negative, but is {k}.")
    require_positive(prior_scale=prior_scale)
    matrix = read_measurements(features)
    coords, codes = read_labels(features, labels, len(matrix.values))
    classes = len(coords["class"])
    dims = ("class", "feature")

    with pm.Model(coords=coords | {"feature": matrix.names}) as model:
        # As data, so that a grid of k shares one compiled graph.
        slope = pm.Data("k", np.float64(k))
        if k == 0:
            mu = pm.Normal("mu", prior_mean, prior_scale, dims=dims)
        else:
            # PyMC would start next to the bound, where a tiny σ traps the chains in a false mode.
            start = np.full((classes, len(matrix.names)), max(prior_mean, 0.0))
            bound = {"lower": -2 / slope, "initval": start}
            mu = pm.TruncatedNormal("mu", prior_mean, prior_scale, **bound, dims=dims)
        c = pm.Categorical("c", np.full(classes, 1 / classes), observed=codes, dims="row")
        sigma = slope * mu + 2
        pm.Normal("x", mu[c], sigma[c], observed=matrix.values, dims=("row", "feature"))
    return model
