"""Poisson cells: a product with the counts."""

import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import constant
from pymc_discpost.joint.kernels.feature import Feature, log_or_impossible, penalty


def poisson(feature: Feature) -> list[TensorVariable]:
    """The factorials are the same under every class, and so cancel."""
    [rate] = feature.parameters
    counts = feature.checked_value(lambda x: x >= 0, "counts")
    return [
        feature.product(counts, log_or_impossible(rate)),
        feature.sum_over_seen(penalty(rate >= 0) - rate),
        feature.product(pt.gammaln(counts + 1), constant(-1.0)),
    ]
