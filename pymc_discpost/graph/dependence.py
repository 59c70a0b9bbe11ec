"""Which cells of some inputs each cell of a tensor can depend on, whatever the values."""

from collections.abc import Iterator, Sequence
from functools import reduce, singledispatch
from math import inf, prod
from operator import add
from typing import TypeAlias

import numpy as np
import scipy.sparse
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import IncSubtensor, Subtensor

from pymc_discpost.graph.axes import links
from pymc_discpost.graph.edit import constant, free_inputs
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.graph.ops.iterate import Iterate

# A mask, with a row for each cell of a tensor and a column for each cell of the sources.
Reads: TypeAlias = scipy.sparse.csr_array
# A cell that reads more than this many is no link of a chain, and is not followed further.
_WIDEST = 64


class _TooWide(Exception):
    """Some cell reads too many of the sources' cells."""


class Dependence:
    """Follows the cells of the `sources`, numbered one source after another, through graphs."""

    def __init__(self, sources: Sequence[Variable]) -> None:
        ends = np.cumsum([0, *map(_size, sources)])
        self.size = int(ends[-1])
        identity = scipy.sparse.eye_array(self.size, dtype=bool, format="csr")
        # None for a tensor that is too wide. One that reads no source has no entry.
        self._reads: dict[Variable, Reads | None] = {
            source: identity[start:end]
            for source, start, end in zip(sources, ends, ends[1:], strict=False)
        }
        self._visited = set(sources)

    def __call__(self, tensor: Variable) -> Reads | None:
        """What each of its cells reads; None if one reads too many."""
        for node in list(toposort([tensor], blockers=self._visited)):
            if any(operand in self._reads for operand in node.inputs):
                self._reads |= zip(node.outputs, self._through(node), strict=True)
            self._visited.update(node.outputs)
        if tensor in self._reads:
            return self._reads[tensor]
        return scipy.sparse.csr_array((_size(tensor), self.size), dtype=bool)

    def width(self, tensor: Variable) -> float:
        """The most cells that one of its cells reads."""
        return _width(self(tensor))

    def _through(self, node: Apply) -> Sequence[Reads | None]:
        operands = {i: self._reads[x] for i, x in enumerate(node.inputs) if x in self._reads}
        are_static = all(None not in _shape(x) for x in [*node.inputs, *node.outputs])
        if are_static and all(reads is not None for reads in operands.values()):
            try:
                return [_narrow(reads) for reads in _pass(node.op, node, operands, self.size)]
            except _TooWide:
                pass
        return [None] * len(node.outputs)


def _shape(variable: Variable) -> tuple[int, ...]:
    return getattr(variable.type, "shape", ())


def _size(variable: Variable) -> int:
    return prod(_shape(variable))


def _width(reads: Reads | None) -> float:
    return inf if reads is None else np.diff(reads.indptr).max(initial=0)


def _narrow(reads: Reads) -> Reads:
    if _width(reads) > _WIDEST:
        raise _TooWide
    return reads


def _numbered(shape: Sequence[int]) -> np.ndarray:
    return np.arange(prod(shape)).reshape(shape)


def _pooled(reads: Reads, shape: Sequence[int], kept: Sequence[int]) -> tuple[Reads, np.ndarray]:
    """What the cells read that share a place on the `kept` axes, and each cell's row in that."""
    groups = _numbered([n if axis in kept else 1 for axis, n in enumerate(shape)])
    if groups.size == prod(shape):
        return reads, groups
    cells = np.broadcast_to(groups, shape).ravel()
    members = scipy.sparse.csr_array(
        (np.ones(cells.size, bool), (cells, np.arange(cells.size))), (groups.size, cells.size)
    )
    return _narrow(members @ reads), groups


def _spread(reads: Reads, rows: np.ndarray, shape: Sequence[int]) -> Reads:
    rows = np.broadcast_to(rows, shape).ravel()
    return reads if np.array_equal(rows, np.arange(reads.shape[0])) else reads[rows]


@singledispatch
def _pass(op: Op, node: Apply, operands: dict[int, Reads], size: int) -> Sequence[Reads]:
    """The rule of one op. By default, a cell reads whatever no linked axis keeps from it."""
    shape = _shape(node.outputs[0])
    linked = {axis: links(node, axis, n) for axis, n in enumerate(shape) if n > 1}
    is_alike = all(_shape(output) == shape for output in node.outputs)

    def parts(output: Variable) -> Iterator[Reads]:
        for position, reads in operands.items():
            own = _shape(node.inputs[position])
            axes = {
                source: axis
                for axis, found in linked.items()
                if is_alike and found and (source := found[position]) is not None
                if own[source] == shape[axis]
            }
            pooled, groups = _pooled(reads, own, list(axes))
            places = np.indices(shape, sparse=True)
            rows = groups[tuple(places[axes[a]] if a in axes else 0 for a in range(len(own)))]
            yield _spread(pooled, rows, _shape(output))

    return [reduce(add, parts(output)) for output in node.outputs]


@_pass.register(Subtensor | IncSubtensor | Join | Reshape)
def _moved(op: Op, node: Apply, operands: dict[int, Reads], size: int) -> Sequence[Reads]:
    """Run the op on the numbers of the cells, and see where they land."""
    if isinstance(op, Join):
        data = [i for i, x in enumerate(node.inputs) if x.ndim == node.outputs[0].ndim]
    else:
        data = [0, 1] if isinstance(op, IncSubtensor) else [0]
    if free_inputs(x for i, x in enumerate(node.inputs) if i not in data):
        return _pass.dispatch(object)(op, node, operands, size)

    def landed(positions: Sequence[int]) -> Reads:
        inputs = list(node.inputs)
        for i in data:
            inputs[i] = constant(np.zeros(_shape(inputs[i])))
        stack = [scipy.sparse.csr_array((1, size), dtype=bool)]
        first = 1
        for i in positions:
            inputs[i] = constant(first + _numbered(_shape(inputs[i])), "float64")
            stack.append(operands[i])
            first += operands[i].shape[0]
        rows = Interpreter()(op.make_node(*inputs).outputs[0])
        return scipy.sparse.vstack(stack, "csr")[np.ravel(rows).astype(int)]

    if isinstance(op, IncSubtensor):  # Numbers that are added up could not be told apart.
        return [reduce(add, (landed([position]) for position in operands))]
    return [landed(list(operands))]


@_pass.register(MakeVector)
def _stacked(op: Op, node: Apply, operands: dict[int, Reads], size: int) -> Sequence[Reads]:
    nothing = scipy.sparse.csr_array((1, size), dtype=bool)
    return [scipy.sparse.vstack([operands.get(i, nothing) for i in range(node.nin)], "csr")]


@_pass.register(Gather)
def _looked_up(op: Op, node: Apply, operands: dict[int, Reads], size: int) -> Sequence[Reads]:
    base, *indices = node.inputs
    trailing = (1,) * (base.ndim - len(indices))
    parts = [
        (reads, _numbered(_shape(node.inputs[i]) + trailing)) for i, reads in operands.items() if i
    ]
    if 0 in operands:
        # An index that is not constant could be any.
        free = [axis for axis, index in enumerate(indices) if free_inputs([index])]
        kept = [axis for axis in range(base.ndim) if axis not in free]
        pooled, groups = _pooled(operands[0], _shape(base), kept)
        picks = [0 if axis in free else Interpreter()(x) for axis, x in enumerate(indices)]
        parts.append((pooled, groups[tuple(picks)]))
    return [reduce(add, (_spread(*part, _shape(node.outputs[0])) for part in parts))]


@_pass.register(Iterate)
def _settled(op: Iterate, node: Apply, operands: dict[int, Reads], size: int) -> Sequence[Reads]:
    """Follow the body until a further step reads nothing new."""
    given = {op.placeholders[i]: reads for i, reads in operands.items()}
    while True:
        inner = Dependence([])
        inner.size = size
        inner._reads |= given
        before: list = [inner(x) for x in op.state]
        after = [inner(x) for x in op.body]
        if any(reads is None for reads in after):
            raise _TooWide
        grown = list(map(add, before, after))
        if all(new.nnz == old.nnz for new, old in zip(grown, before, strict=True)):
            return grown
        given |= zip(op.state, grown, strict=True)
