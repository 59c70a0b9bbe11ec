"""Bernoulli cells: a product with the ones, and one with the zeros."""

from pytensor.tensor.variable import TensorVariable

from pymc_discpost.joint.kernels.feature import Feature, log_or_impossible, penalty


def bernoulli(feature: Feature) -> list[TensorVariable]:
    """Two products, since a single one with the log-odds would fail at p = 0 and p = 1."""
    [p] = feature.parameters
    value = feature.checked_value(lambda x: (x >= 0) & (x <= 1), "zeros and ones")
    invalid = penalty((p >= 0) & (p <= 1))
    return [
        feature.product(value, log_or_impossible(p) + invalid),
        feature.product(1 - value, log_or_impossible(p, complement=True) + invalid),
    ]
