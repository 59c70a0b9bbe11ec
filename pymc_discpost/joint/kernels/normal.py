"""Normal cells: a product with the values, and one with their squares."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.joint.kernels.centring import centre
from pymc_discpost.joint.kernels.feature import Feature, flat, penalty


def normal(feature: Feature) -> list[TensorVariable] | None:
    """With a pooled σ, the squares are the same under every class, and so cancel."""
    typical = centre(feature)
    if typical is None:
        return None
    mu, sigma = feature.parameters
    value = feature.site.value - typical
    mean = mu - typical
    scale = sigma.astype("float64")
    offset = -np.log(2 * np.pi) / 2
    if not feature.is_positive(1):
        scale = pt.switch(sigma > 0, scale, 1.0)
        offset = offset + penalty(sigma > 0)
    slope = mean / scale**2
    offset = offset - pt.log(scale) - slope * mean / 2
    statistics = [value**2, value]
    coefficients = [-0.5 / scale**2, slope]
    is_pooled = sigma is feature.site.distribution.parameters[1]
    if not (is_pooled or feature.site in feature.inputs.live):
        # One product, since each needs an array of its own for all the rows and classes.
        cells = [flat(x, value.type.shape).reshape(value.type.shape) for x in coefficients]
        statistics = [pt.stack(statistics, -1)]
        coefficients = [pt.stack(cells, -1)]
    return [*map(feature.product, statistics, coefficients), feature.sum_over_seen(offset)]
