"""Bayesian logistic and softmax regression, which model the class alone."""

from typing import Literal, get_args

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.families._inputs import read_labels, require_positive
from pymc_discpost.tables import RawTable
from pymc_discpost.tables.identifiability import refuse_collinearity, refuse_separation
from pymc_discpost.tables.matrices import NumberMatrix, read_matrix

Prior = Literal["normal", "uniform", "flat"]

_ENCODE_FIRST = (
    "A regression has no model of its covariates: pass TableEncoding.design_matrix(table), "
    "or fill the gaps with impute_per_chain."
)


def logistic_regression(
    features: RawTable,
    labels: ArrayLike,
    *,
    prior: Prior = "normal",
    weight_scale: float = 1.0,
    intercept_scale: float = 2.5,
    standardise: bool = True,
) -> pm.Model:
    """Build a logistic regression, or a softmax regression for more than two classes.

    Parameters
    ----------
    features : array-like of shape (rows, columns)
        Numbers without gaps, such as :meth:`TableEncoding.design_matrix` returns.
    labels : array-like of shape (rows,)
        A gap marks an unlabelled row, which tells a regression nothing.
    prior : {"normal", "uniform", "flat"}
        The flat prior is improper, and is refused where the posterior would be too: for
        collinear columns and for separated classes.
    weight_scale, intercept_scale : float, default 1 and 2.5
        The standard deviation of a Normal prior, or the half-width of a uniform one.
    standardise : bool, default True
        Let the weights apply to columns that are scaled by their training standard deviations.
        They are centred in either case. Pass False for a design matrix.

    Returns
    -------
    pm.Model
        It observes "c", and holds the covariates as the ``pm.Data`` "x". "intercept" and
        "weights" give each class's log-odds against the first. With a Normal prior and more
        than two classes, every class has its own, so that their order does not matter.

    Examples
    --------
    >>> logistic_regression([[1.0], [2.0], [4.0]], ["a", "b", "a"]).free_RVs
    [intercept, weights]
    """
    if prior not in get_args(Prior):
        raise ModelError(f"prior is {prior!r}; use one of {get_args(Prior)}.")
    require_positive(weight_scale=weight_scale, intercept_scale=intercept_scale)
    matrix = read_matrix(features, _ENCODE_FIRST)
    matrix.refuse_gaps(_ENCODE_FIRST)
    coords, codes = read_labels(features, labels, len(matrix.values))
    if prior == "flat":
        _refuse_improper_posterior(matrix, codes)
    centre, spread = matrix.centre_and_scale()
    scale = np.where(standardise & (spread > 0), spread, 1.0)
    symmetric = prior == "normal" and len(coords["class"]) > 2
    coords |= {"feature": matrix.names, "logit": coords["class"][0 if symmetric else 1 :]}

    with pm.Model(coords=coords) as model:
        x = pm.Data("x", matrix.values, dims=("row", "feature"))
        intercept = _coefficients("intercept", prior, intercept_scale, ("logit",))
        weights = _coefficients("weights", prior, weight_scale, ("feature", "logit"))
        logits = intercept + ((x - centre) / scale) @ weights
        if len(coords["class"]) == 2:
            pm.Bernoulli("c", logit_p=logits[:, 0], observed=codes, dims="row")
        else:
            if not symmetric:
                logits = pt.concatenate([pt.zeros_like(logits[:, :1]), logits], axis=1)
            pm.Categorical("c", logit_p=logits, observed=codes, dims="row")
    return model


def _coefficients(name: str, prior: Prior, scale: float, dims: tuple[str, ...]) -> TensorVariable:
    if prior == "normal":
        return pm.Normal(name, 0, scale, dims=dims)
    if prior == "uniform":
        return pm.Uniform(name, -scale, scale, dims=dims)
    return pm.Flat(name, dims=dims)


def _refuse_improper_posterior(matrix: NumberMatrix, codes: np.ndarray) -> None:
    labelled = ~np.ma.getmaskarray(codes)
    centre, spread = matrix.centre_and_scale()
    standardised = (matrix.values[labelled] - centre) / np.where(spread > 0, spread, np.inf)
    design = np.column_stack([np.ones(labelled.sum()), standardised])
    remedy = "use prior='normal' or 'uniform', since a flat prior gives no proper posterior here"
    refuse_collinearity(design, matrix.names, remedy)
    refuse_separation(design, np.asarray(codes[labelled]), matrix.names, remedy)
