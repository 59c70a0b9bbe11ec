"""A mixture of Gaussians within each class."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from pymc_discpost.families._classes import observe_classes
from pymc_discpost.families._inputs import (
    read_labels,
    read_measurements,
    require_positive,
    require_whole,
    standardisation,
)
from pymc_discpost.tables import RawTable


def gaussian_mixtures(
    features: RawTable,
    labels: ArrayLike,
    *,
    components: int = 2,
    class_prior: float = 1.0,
    component_prior: float = 2.0,
    mean_scale: float = 1.0,
    log_sigma_scale: float = 0.5,
) -> pm.Model:
    """Build a model in which each class is a mixture of Gaussians.

    The components share one diagonal covariance. They can swap places, so judge convergence on
    the predictions.

    Parameters
    ----------
    features : array-like of shape (rows, columns)
        Numbers, with gaps anywhere.
    labels : array-like of shape (rows,)
        A gap marks an unlabelled row.
    components : int, default 2
        The number of Gaussians in each class.
    class_prior : float, default 1
        The Dirichlet concentration of the class probabilities.
    component_prior : float, default 2
        That of the components' shares within a class.
    mean_scale : float, default 1
        The prior standard deviation of a component's mean, in training standard deviations.
    log_sigma_scale : float, default 0.5
        That of the log of a standard deviation within a component, relative to the whole.

    Returns
    -------
    pm.Model
        It observes "c" and "x". The rewrite sums over "z", each row's component.

    Examples
    --------
    >>> gaussian_mixtures([[-3.0], [0.0], [3.0]], ["outer", "inner", "outer"]).free_RVs
    [pi, shares, mu, sigma, z]
    """
    require_whole(2, components=components)
    require_positive(
        class_prior=class_prior,
        component_prior=component_prior,
        mean_scale=mean_scale,
        log_sigma_scale=log_sigma_scale,
    )
    matrix = read_measurements(features)
    centre, scale = standardisation(matrix)
    coords, codes = read_labels(features, labels, len(matrix.values))
    coords |= {"feature": matrix.names, "component": np.arange(components)}

    with pm.Model(coords=coords) as model:
        c = observe_classes(codes, class_prior)
        concentration = np.full(components, component_prior, dtype=float)
        shares = pm.Dirichlet("shares", concentration, dims=("class", "component"))
        mu = pm.Normal("mu", 0, mean_scale, dims=("class", "component", "feature"))
        sigma = pm.LogNormal("sigma", 0, log_sigma_scale, dims="feature")
        z = pm.Categorical("z", shares[c], dims="row")
        means = centre + scale * mu
        pm.Normal("x", means[c, z], scale * sigma, observed=matrix.values, dims=("row", "feature"))
    return model
