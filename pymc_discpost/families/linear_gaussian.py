"""A continuous target, and features that are linear in it."""

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from pymc_discpost.errors import DataError
from pymc_discpost.families._inputs import (
    read_measurements,
    require_positive,
    row_coord,
    standardisation,
)
from pymc_discpost.tables import RawTable
from pymc_discpost.tables.frames import in_order_of
from pymc_discpost.tables.matrices import read_matrix


def linear_gaussian(
    features: RawTable,
    target: ArrayLike,
    *,
    mean_scale: float = 0.5,
    slope_scale: float = 0.5,
    log_sigma_scale: float = 0.5,
) -> pm.Model:
    """Build a model of a Normal target, given which the columns are independent, linear and Normal.

    Its conditional is a linear regression, whose weights and spread adapt to each row's gaps.

    Parameters
    ----------
    features : array-like of shape (rows, columns)
        Numbers, with gaps anywhere.
    target : array-like of shape (rows,)
        Numbers. A gap marks an unlabelled row.
    mean_scale : float, default 0.5
        The prior standard deviation of each mean, in training standard deviations.
    slope_scale : float, default 0.5
        That of a column's slope on the target, both in training standard deviations.
    log_sigma_scale : float, default 0.5
        That of the log of the target's spread, and of each column's noise, relative to the whole.

    Returns
    -------
    pm.Model
        It observes "t" and "x", on their own scales.

    Examples
    --------
    >>> linear_gaussian([[1.0, 5.0], [2.0, None], [4.0, 4.0]], [0.1, 0.3, 0.7]).free_RVs[:5]
    [location, spread, intercept, slope, sigma]
    """
    require_positive(
        mean_scale=mean_scale, slope_scale=slope_scale, log_sigma_scale=log_sigma_scale
    )
    matrix = read_measurements(features)
    given = in_order_of(features, target, "target")
    if np.shape(given) != (len(matrix.values),):
        raise DataError(
            f"There are {len(matrix.values)} rows of features, but the target has shape "
            f"{np.shape(given)}. Pass one number for each row, with NaN where it is unknown."
        )
    cells = np.ma.asarray(given, dtype=object).filled(np.nan)
    values = read_matrix(pd.DataFrame({"target": cells}), "For classes, use naive_bayes.")
    (centre, scale) = standardisation(matrix)
    ([middle], [width]) = standardisation(values)

    coords = {"row": row_coord(features, len(cells)), "feature": matrix.names}
    with pm.Model(coords=coords) as model:
        location = middle + width * pm.Normal("location", 0, mean_scale)
        spread = width * pm.LogNormal("spread", 0, log_sigma_scale)
        intercept = pm.Normal("intercept", 0, mean_scale, dims="feature")
        slope = pm.Normal("slope", 0, slope_scale, dims="feature")
        sigma = pm.LogNormal("sigma", 0, log_sigma_scale, dims="feature")
        t = pm.Normal("t", location, spread, observed=values.values[:, 0], dims="row")
        mean = centre + scale * (intercept + slope * (t[:, None] - middle) / width)
        pm.Normal("x", mean, scale * sigma, observed=matrix.values, dims=("row", "feature"))
    return model
