"""The Normal and Student t densities of the cells that are seen.

A sub-matrix is padded with the identity back to full size. That leaves its determinant and its
quadratic form as they are, and gives every pattern of gaps the same shape.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import reads
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.inputs import Inputs


@dataclass(frozen=True)
class Patterns:
    """A row's mask; and, if it has one vector, the distinct masks and which of them is its own."""

    seen: TensorVariable
    inputs: Inputs
    distinct: TensorVariable | None = None
    own: TensorVariable | None = None

    def with_component_axis(self) -> "Patterns":
        return replace(self, seen=pt.expand_dims(self.seen, -2))


def find_patterns(seen: TensorVariable, gaps: np.ndarray, inputs: Inputs) -> Patterns:
    """Group the rows by their gaps, so that each pattern is factorised once."""
    if gaps[0].size != gaps.shape[-1]:
        return Patterns(seen, inputs)
    distinct, own = np.unique(~gaps.reshape(len(gaps), -1), axis=0, return_inverse=True)
    return Patterns(seen, inputs, inputs.shared(distinct), inputs.per_row(own.ravel()))


def normal_logp(
    value: TensorVariable, mean: TensorVariable, covariance: TensorVariable, patterns: Patterns
) -> TensorVariable:
    """The MvNormal density of the seen cells."""
    distance, log_root, is_valid = _distance(value, mean, covariance, patterns)
    size = patterns.seen.sum(axis=-1)
    return pt.switch(is_valid, -(distance + size * np.log(2 * np.pi)) / 2 - log_root, -np.inf)


def student_logp(
    value: TensorVariable,
    nu: TensorVariable,
    mean: TensorVariable,
    scale: TensorVariable,
    patterns: Patterns,
) -> TensorVariable:
    """The MvStudentT density of the seen cells, which keeps the degrees of freedom."""
    distance, log_root, is_valid = _distance(value, mean, scale, patterns)
    size = patterns.seen.sum(axis=-1)
    norm = pt.gammaln((nu + size) / 2) - pt.gammaln(nu / 2) - size / 2 * pt.log(nu * np.pi)
    logp = norm - log_root - (nu + size) / 2 * pt.log1p(distance / nu)
    return pt.switch(is_valid & (nu > 0), logp, -np.inf)


def conditional_normal(
    value: TensorVariable,
    mean: TensorVariable,
    covariance: TensorVariable,
    seen: TensorVariable | None,
) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
    """The mean and a Cholesky factor of the other cells given the seen ones, and their validity."""
    if seen is not None:
        whitener, _, _ = whitening(_padded(covariance, seen))
        across = whitener @ (pt.shape_padright(seen) * covariance)
        residual = _times(whitener, seen * (value - mean))
        mean, covariance = mean + _times(across.mT, residual), covariance - across.mT @ across
        covariance = _padded(covariance, ~seen)
    return mean, *_factorised(covariance)


def whitening(covariance: TensorVariable) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
    """The inverse Cholesky factor, half the log determinant, and whether they exist."""
    factor, is_valid = _factorised(covariance)
    identity = np.eye(covariance.type.shape[-1])
    inverse = pt.linalg.solve_triangular(factor, identity, lower=True, b_ndim=2)
    log_root = pt.log((factor * identity).sum(axis=-1)).sum(axis=-1)
    return pt.specify_shape(inverse, covariance.type.shape), log_root, is_valid


def _factorised(covariance: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    factor = pt.specify_shape(pt.linalg.cholesky(covariance), covariance.type.shape)
    is_valid = pt.all(pt.eq(factor, factor), axis=(-2, -1))
    identity = np.eye(covariance.type.shape[-1])
    return pt.switch(pt.shape_padright(is_valid, 2), factor, identity), is_valid


def _padded(matrix: TensorVariable, kept: TensorVariable) -> TensorVariable:
    both = pt.expand_dims(kept, -1) & pt.expand_dims(kept, -2)
    return pt.switch(both, matrix, np.eye(kept.type.shape[-1]))


def _times(matrix: TensorVariable, vector: TensorVariable) -> TensorVariable:
    return (matrix * pt.expand_dims(vector, -2)).sum(axis=-1)


def _distance(
    value: TensorVariable, mean: TensorVariable, covariance: TensorVariable, patterns: Patterns
) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
    if patterns.distinct is None or reads(covariance, patterns.inputs.rows):
        whitener, log_root, is_valid = whitening(_padded(covariance, patterns.seen))
    else:
        masks = pt.expand_dims(patterns.distinct, tuple(range(1, covariance.ndim - 1)))
        by_pattern = whitening(_padded(covariance, masks))
        whitener, log_root, is_valid = (gather(part, patterns.own) for part in by_pattern)
    residual = _times(whitener, pt.switch(patterns.seen, value - mean, 0.0))
    return (residual**2).sum(axis=-1), log_root, is_valid
