"""Multinomial vectors, dense or sparse: a product with the counts."""

import numpy as np
import pytensor.tensor as pt
import scipy.sparse
from pytensor.tensor.variable import TensorVariable
from scipy.special import gammaln

from pymc_discpost.graph.edit import reads
from pymc_discpost.graph.ops.contract import contract
from pymc_discpost.joint.kernels.feature import Feature, flat, penalty


def multinomial(feature: Feature) -> list[TensorVariable] | None:
    """The coefficient is the same under every class, and so cancels."""
    site = feature.site
    inputs = feature.inputs
    if inputs.gaps(site) is not None:
        return None
    counts = feature.checked_value(lambda x: x >= 0, "counts")
    stored = inputs.rows[site.value]
    n = feature.parameters[0]
    log_p, penalties = feature.log_probabilities(1)
    if not isinstance(stored, np.ndarray):
        stored = stored.astype("float64")
        product = contract(inputs.per_row(stored), flat(log_p, counts.type.shape))
        totals = inputs.per_row(np.asarray(stored.sum(axis=1)))
        logs = scipy.sparse.csr_matrix(
            (gammaln(stored.data + 1), stored.indices, stored.indptr), stored.shape
        )
        log_factorials = inputs.per_row(np.asarray(logs.sum(axis=1)))
    else:
        product = feature.product(counts, log_p)
        totals = counts.sum(axis=-1)
        log_factorials = pt.gammaln(counts + 1).sum(axis=-1)
    if not reads(n, [site.value]):
        # Tied to the product, so that a wrong total is not dropped as common to the classes.
        product += penalty(pt.eq(totals, n)).sum()
    return [product, *penalties, pt.gammaln(totals + 1) - log_factorials]
