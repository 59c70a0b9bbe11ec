"""Multinomial vectors, dense or sparse: a product with the counts."""

import numpy as np
import pytensor.tensor as pt
import scipy.sparse
from pytensor.tensor.variable import TensorVariable
from scipy.special import gammaln

from pymc_discpost.graph.contract import contract
from pymc_discpost.graph.edit import reads
from pymc_discpost.kernels.feature import Feature, flat, log_or_impossible, penalty, sums_to_one


def multinomial(feature: Feature) -> list[TensorVariable] | None:
    """The coefficient is the same under every class, and so cancels."""
    site, inputs = feature.site, feature.inputs
    if inputs.gaps(site) is not None:
        return None
    counts, stored = feature.checked_value(lambda x: x >= 0, "counts"), inputs.rows[site.value]
    n, p = feature.parameters
    log_p = log_or_impossible(p)
    if scipy.sparse.issparse(stored):
        stored = stored.astype("float64")
        product = contract(inputs.per_row(stored), flat(log_p, counts.type.shape))
        totals = inputs.per_row(np.asarray(stored.sum(axis=1)))
        logs = scipy.sparse.csr_matrix((gammaln(stored.data + 1), stored.indices, stored.indptr), stored.shape)
        log_factorials = inputs.per_row(np.asarray(logs.sum(axis=1)))
    else:
        product = feature.product(counts, log_p)
        totals, log_factorials = counts.sum(axis=-1), pt.gammaln(counts + 1).sum(axis=-1)
    is_valid = sums_to_one(p)
    if not reads(n, [site.value]):
        is_valid &= pt.eq(totals, n)
    return [product, penalty(is_valid), pt.gammaln(totals + 1) - log_factorials]
