"""Complete MvNormal vectors: a product with the values, and one with their pairs."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.joint.kernels.centring import centre
from pymc_discpost.joint.kernels.feature import Feature, penalty
from pymc_discpost.joint.marginals.submatrices import whitening


def mvnormal(feature: Feature) -> list[TensorVariable] | None:
    """With a shared covariance, the pairs cancel. Gaps take the path of sub-matrices."""
    if feature.inputs.gaps(feature.site) is not None or (typical := centre(feature)) is None:
        return None
    mu, covariance = feature.parameters
    value = feature.site.value - typical
    mean = mu - typical
    whitener, log_root, is_valid = whitening(covariance)
    precision = whitener.mT @ whitener
    slope = (precision * pt.expand_dims(mean, -2)).sum(axis=-1)
    offset = penalty(is_valid) - log_root - (slope * mean + np.log(2 * np.pi)).sum(axis=-1) / 2
    pairs = pt.expand_dims(value, -1) * pt.expand_dims(value, -2)
    return [feature.product(pairs, -precision / 2), feature.product(value, slope), offset]
