"""Centre measurements, so that expanding a square keeps their digits."""

import numpy as np
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.joint.kernels.feature import Feature

# Squares of values this many spreads from the centre still leave seven digits.
_WIDEST = 3e4
_ROWS_SAMPLED = 1000


def centre(feature: Feature) -> TensorVariable | None:
    """The training median; None if the rows lie too far from it, for how tightly they cluster."""
    site = feature.site
    training = feature.analysis.table
    rows = slice(None, None, 1 + len(training) // _ROWS_SAMPLED)
    gaps = training.gaps.get(site.value)
    values = np.ma.masked_array(
        training.values[site.value][rows], False if gaps is None else gaps[rows]
    )
    median = np.ma.median(values, axis=0).filled(0.0)
    labels = feature.analysis.label_codes(training)[rows]
    steps = np.ma.masked_equal(np.diff(np.sort(values.data, axis=0), axis=0), 0)
    spreads = [np.ma.median(steps, axis=0) * len(values)] if len(steps) else []
    spreads += [values[labels == k].std(axis=0) for k in np.unique(labels) if sum(labels == k) > 1]
    if spreads:
        reach = abs(values - median).max(axis=0)
        tightest = np.ma.masked_less_equal(np.ma.stack(spreads), 1e-14 * abs(median)).min(axis=0)
        if np.ma.filled(reach > _WIDEST * tightest, False).any():
            return None
    return feature.inputs.centre(site, median.astype("float64"))


def pooled_centre(feature: Feature, axis: int) -> TensorVariable | None:
    """As `centre`, but one for all the steps along an axis, given how far apart neighbours lie."""
    site = feature.site
    training = feature.analysis.table
    values = np.ma.masked_array(training.values[site.value], training.gaps_of(site))
    pooled = (0, axis + 1)
    mean = values.mean(axis=pooled, keepdims=True).filled(0.0)
    jumps = np.ma.masked_equal(abs(np.diff(values, axis=axis + 1)), 0)
    tightest = np.ma.median(jumps, axis=pooled, keepdims=True)
    if np.ma.filled(abs(values - mean) > _WIDEST * tightest, False).any():
        return None
    return feature.inputs.shared(mean[0].astype("float64"), any_length=False)
