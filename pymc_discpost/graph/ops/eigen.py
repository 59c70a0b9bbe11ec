"""The eigendecomposition of a stack of symmetric matrices, with a gradient that compiles."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Variable
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import Eigh, HasPullback


class SymmetricEigh(HasPullback, Eigh):
    """PyTensor's own gradient uses ops that Numba can run on a stack only through Python."""

    def pullback(self, inputs: Sequence, outputs: Sequence, gradients: Sequence) -> list[Variable]:
        values, vectors = outputs
        of_values, of_vectors = (
            pt.zeros_like(output) if isinstance(gradient.type, DisconnectedType) else gradient
            for output, gradient in zip(outputs, gradients, strict=True)
        )
        positions = pt.arange(values.shape[0])
        is_diagonal = pt.eq(positions[:, None], positions)
        distances = pt.switch(is_diagonal, 1.0, values - values[:, None])
        inner = pt.switch(is_diagonal, of_values, vectors.T @ of_vectors / distances)
        return [vectors @ inner @ vectors.T]


def eigh(matrices: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Eigenvalues and eigenvectors. The gradient holds for symmetric changes of the matrices."""
    values, vectors = Blockwise(SymmetricEigh(), signature="(m,m)->(m),(m,m)")(matrices)
    shape = matrices.type.shape
    return pt.specify_shape(values, shape[:-1]), pt.specify_shape(vectors, shape)
