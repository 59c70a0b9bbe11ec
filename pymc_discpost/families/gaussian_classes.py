"""One Gaussian for each class."""

from typing import Literal, get_args

import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.families._classes import observe_classes
from pymc_discpost.families._inputs import (
    read_labels,
    read_measurements,
    require_positive,
    standardisation,
)
from pymc_discpost.tables import RawTable

Covariance = Literal["diagonal", "shared", "per_class"]


def gaussian_classes(
    features: RawTable,
    labels: ArrayLike,
    *,
    covariance: Covariance = "shared",
    class_prior: float = 1.0,
    mean_scale: float = 1.0,
    log_sigma_scale: float = 0.5,
    correlation_prior: float = 2.0,
) -> pm.Model:
    """Build a model with one Gaussian for each class.

    Parameters
    ----------
    features : array-like of shape (rows, columns)
        Numbers, with gaps anywhere.
    labels : array-like of shape (rows,)
        A gap marks an unlabelled row.
    covariance : {"shared", "diagonal", "per_class"}
        One full covariance, which gives linear boundaries; independent columns with each
        class's own variances; or a full covariance for each class.
    class_prior : float, default 1
        The Dirichlet concentration of the class probabilities.
    mean_scale : float, default 1
        The prior standard deviation of a class's mean, in training standard deviations.
    log_sigma_scale : float, default 0.5
        That of the log of a standard deviation within a class, relative to the whole.
    correlation_prior : float, default 2
        The LKJ concentration. Larger values favour weaker correlations.

    Returns
    -------
    pm.Model
        It observes "c" and "x". The Deterministics "means" and, unless it is diagonal,
        "covariance" are on the features' own scale.

    Examples
    --------
    >>> model = gaussian_classes([[1.0, 5.0], [2.0, 3.0], [4.0, 4.0]], ["a", "a", "b"])
    >>> model.free_RVs
    [pi, mu, cholesky]
    """
    if covariance not in get_args(Covariance):
        raise ModelError(f"covariance is {covariance!r}; use one of {get_args(Covariance)}.")
    require_positive(
        class_prior=class_prior,
        mean_scale=mean_scale,
        log_sigma_scale=log_sigma_scale,
        correlation_prior=correlation_prior,
    )
    matrix = read_measurements(features)
    centre, scale = standardisation(matrix)
    coords, codes = read_labels(features, labels, len(matrix.values))
    coords |= {"feature": matrix.names, "other_feature": matrix.names}
    observation = {"observed": matrix.values, "dims": ("row", "feature")}

    def cholesky(name: str) -> TensorVariable:
        if len(scale) == 1:  # LKJ needs two columns
            return scale[:, None] * pm.LogNormal(name, 0, log_sigma_scale, shape=(1, 1))
        factor, _, _ = pm.LKJCholeskyCov(
            name,
            n=len(scale),
            eta=correlation_prior,
            sd_dist=pm.LogNormal.dist(0, log_sigma_scale),
            store_in_trace=False,
        )
        return scale[:, None] * factor

    with pm.Model(coords=coords) as model:
        c = observe_classes(codes, class_prior)
        mu = pm.Normal("mu", 0, mean_scale, dims=("class", "feature"))
        means = pm.Deterministic("means", centre + scale * mu, dims=("class", "feature"))
        if covariance == "diagonal":
            sigma = pm.LogNormal("sigma", 0, log_sigma_scale, dims=("class", "feature"))
            pm.Normal("x", means[c], (scale * sigma)[c], **observation)
        elif covariance == "shared":
            factor = cholesky("cholesky")
            pm.Deterministic("covariance", factor @ factor.T, dims=("feature", "other_feature"))
            pm.MvNormal("x", means[c], chol=factor, **observation)
        else:
            factors = pt.stack([cholesky(f"cholesky_{k}") for k in range(len(coords["class"]))])
            dims = ("class", "feature", "other_feature")
            covariances = pm.Deterministic("covariance", factors @ factors.mT, dims=dims)
            pm.MvNormal("x", means[c], cov=covariances[c], **observation)
    return model
