"""The Normal and Student t densities of the cells that are seen.

A sub-matrix is padded with the identity back to full size. That leaves its determinant and its
quadratic form as they are, and gives every pattern of gaps the same shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch_node
from pymc_discpost.graph.edit import (
    broadcast_shape,
    free_inputs,
    reads,
    reapply,
    rebuild,
    with_shape,
)
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.lower import lower, lower_node
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals.precision import corrected_distance

# Of the value, the mean, the covariance, the mask and the number of the pattern.
_CORE_RANKS = (1, 1, 2, 1, 0)


@dataclass(frozen=True)
class Patterns:
    """A row's mask of `seen` cells. For one vector a row, `pattern` picks it from `distinct`."""

    seen: TensorVariable
    inputs: Inputs
    distinct: TensorVariable | None = None
    pattern: TensorVariable | None = None

    def with_component_axis(self) -> "Patterns":
        return replace(self, seen=pt.expand_dims(self.seen, -2))


def find_patterns(seen: TensorVariable, gaps: np.ndarray, inputs: Inputs) -> Patterns:
    """Group the rows by their gaps, so that each pattern is factorised once."""
    if gaps[0].size != gaps.shape[-1]:
        return Patterns(seen, inputs)
    distinct, pattern = np.unique(~gaps.reshape(len(gaps), -1), axis=0, return_inverse=True)
    return Patterns(seen, inputs, inputs.shared(distinct), inputs.per_row(pattern.ravel()))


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
    return _student_logp(nu, patterns.seen, *_distance(value, mean, scale, patterns))


def student_margin(
    value: TensorVariable,
    nu: TensorVariable,
    mean: TensorVariable,
    scale: TensorVariable,
    seen: TensorVariable,
) -> tuple[TensorVariable, TensorVariable]:
    """The same density, with no factorisation shared, and the seen cells' squared distance."""
    distance, *rest = _whitened(value, mean, seen, *whitening(_padded(scale, seen)))
    return _student_logp(nu, seen, distance, *rest), distance


def _student_logp(
    nu: TensorVariable,
    seen: TensorVariable,
    distance: TensorVariable,
    log_root: TensorVariable,
    is_valid: TensorVariable,
) -> TensorVariable:
    size = seen.sum(axis=-1)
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
        residual = times(whitener, seen * (value - mean))
        mean = mean + times(across.mT, residual)
        covariance = covariance - across.mT @ across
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


def times(matrix: TensorVariable, vector: TensorVariable) -> TensorVariable:
    """Matrices times vectors, for small ones in large stacks."""
    return (matrix * pt.expand_dims(vector, -2)).sum(axis=-1)


def _distance(
    value: TensorVariable, mean: TensorVariable, covariance: TensorVariable, patterns: Patterns
) -> Sequence[TensorVariable]:
    """The seen cells' squared distance, half their log determinant, and whether those exist."""
    seen = patterns.seen
    pattern = patterns.pattern
    distinct = patterns.distinct
    if distinct is None or reads(covariance, patterns.inputs.rows):
        return _whitened(value, mean, seen, *whitening(_padded(covariance, seen)))
    results = SeenDistance()(value, mean, covariance, seen, pattern, distinct)
    # All that follows from a fixed covariance is computed beforehand, if it is in the open.
    return results if free_inputs([covariance]) else _by_pattern(*results[0].owner.inputs)


def written_out(graph: TensorVariable) -> TensorVariable:
    """The graph with each `SeenDistance` as a sum of squares, each of them affine in the mean."""

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        return _by_pattern(*inputs) if isinstance(node.op, SeenDistance) else reapply(node, inputs)

    return rebuild([graph], {}, rule)[0]


def _whitened(
    value: TensorVariable,
    mean: TensorVariable,
    seen: TensorVariable,
    whitener: TensorVariable,
    *rest: TensorVariable,
) -> list[TensorVariable]:
    residual = times(whitener, pt.switch(seen, value - mean, 0.0))
    return [(residual**2).sum(axis=-1), *rest]


class SeenDistance(Op):
    """`_distance` for a covariance that all rows share, broadcast over any leading axes.

    It is compiled as one factorisation for each pattern of gaps. Prediction would repeat those for
    every draw, and corrects the one precision instead.
    """

    __props__ = ()

    def make_node(self, *inputs: TensorVariable) -> Apply:
        cores = list(zip(inputs, _CORE_RANKS, strict=False))
        rank = max(x.ndim - core for x, core in cores)
        padded = [pt.atleast_Nd(x, n=rank + core) for x, core in cores]
        leading = [x.type.shape[:rank] for x in padded]
        shapes = [broadcast_shape(leading), *2 * [broadcast_shape(leading[2:])]]
        dtypes = ("float64", "float64", "bool")
        outputs = [pt.tensor(dtype=t, shape=shape) for t, shape in zip(dtypes, shapes, strict=True)]
        return Apply(self, [*padded, inputs[-1]], outputs)

    def perform(self, node: Apply, inputs: list, outputs: list) -> None:
        value, mean, covariance, _, pattern, distinct = inputs
        results = corrected_distance(value, mean, covariance, pattern, distinct)
        if results is None:
            given = [pt.tensor(dtype=x.dtype, shape=x.shape) for x in inputs]
            evaluate = Interpreter(dict(zip(given, inputs, strict=True)))
            results = [evaluate(graph) for graph in _by_pattern(*given)]
        for cell, result, output in zip(outputs, results, node.outputs, strict=True):
            cell[0] = np.asarray(result, output.dtype)


@batch_node.register(SeenDistance)
def _batch(op: SeenDistance, node: Apply, inputs: list[Variable]) -> list[TensorVariable]:
    return op(*inputs)


@lower_node.register(SeenDistance)
def _lower(op: SeenDistance, node: Apply, inputs: list[Variable]) -> list[TensorVariable]:
    pairs = zip(_by_pattern(*inputs), node.outputs, strict=True)
    return lower([with_shape(new.astype(old.dtype), old.type.shape) for new, old in pairs])


def _by_pattern(*inputs: TensorVariable) -> list[TensorVariable]:
    value, mean, covariance, seen, pattern, distinct = inputs
    masks = pt.expand_dims(distinct, tuple(range(1, pattern.ndim + 1)))
    parts = whitening(_padded(covariance, masks))
    if all(pattern.type.broadcastable):
        return _whitened(value, mean, seen, *(gather(part, pattern.squeeze()) for part in parts))
    axis = pattern.type.broadcastable.index(False)
    rows = (gather(part.squeeze(axis + 1), pattern.dimshuffle(axis)) for part in parts)
    return _whitened(value, mean, seen, *(pt.moveaxis(part, 0, axis) for part in rows))
