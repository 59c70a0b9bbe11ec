"""Keep the cells of an unknown as independent sums where they are, and split them where not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.axes import carriers
from pymc_discpost.graph.edit import constant, reads, reapply, rebuild, substitute
from pymc_discpost.graph.ops.gather import Gather, gather
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals.unknown import Unknown, new_index


@dataclass(frozen=True, eq=False)
class Factor:
    """Cells of a log density; for each unknown that it reads, its axes along that one's plates."""

    term: TensorVariable
    plates: dict[Unknown, tuple[int, ...]]


class _Entangled(Exception):
    """A term mixes an unknown's cells along an axis."""

    def __init__(self, unknown: Unknown, axis: int) -> None:
        self.unknown, self.axis = unknown, axis


def as_factors(
    terms: list[TensorVariable], unknowns: list[Unknown], inputs: Inputs
) -> tuple[list[Factor], list[Unknown]]:
    """The terms as factors, over unknowns whose remaining plates are all independent."""
    while True:
        try:
            return [_factor(term, unknowns) for term in terms], unknowns
        except _Entangled as found:
            terms, parts = _take_apart(terms, found.unknown, found.axis, inputs)
            unknowns = [other for other in unknowns if other is not found.unknown] + parts


def _factor(term: TensorVariable, unknowns: list[Unknown]) -> Factor:
    leaves, plates = set(ancestors([term])), {}
    for unknown in unknowns:
        if unknown.index in leaves:
            axes = [carriers([term], unknown.index, axis).get(term) for axis in unknown.plates]
            for axis, own in zip(unknown.plates, axes, strict=True):
                if own is None or axes.count(own) > 1:
                    raise _Entangled(unknown, axis)
            plates[unknown] = tuple(own for own in axes if own is not None)
    # Plates must nest, or summing over one would tie the cells of another.
    for first, second in permutations(plates, 2):
        crossing = [axis for axis in plates[first] if axis not in plates[second]]
        if crossing and set(plates[second]) - set(plates[first]):
            raise _Entangled(first, first.plates[plates[first].index(crossing[0])])
    return Factor(term, plates)


def _take_apart(
    terms: list[TensorVariable], unknown: Unknown, axis: int, inputs: Inputs
) -> tuple[list[TensorVariable], list[Unknown]]:
    parts = [_part(unknown, axis, j) for j in range(unknown.index.type.shape[axis])]
    real = [part for part in parts if part.gaps is None or part.gaps.any()]
    indices = [p.index if p in real else constant(np.zeros(p.index.type.shape, int)) for p in parts]
    joined = pt.concatenate(indices, axis=axis)
    split = _split(terms, unknown.index, axis, indices)
    if unknown.gaps is not None and any(reads(term, [unknown.index]) for term in split):
        by_row = unknown.gaps.reshape(len(unknown.gaps), -1)
        if by_row.sum(axis=1).max() < by_row.any(axis=0).sum():
            joined, slots = _slots(unknown, by_row, inputs)
            return [substitute(term, {unknown.index: joined}) for term in terms], slots
    return [substitute(term, {unknown.index: joined}) for term in split], real


def _cell(tensor: TensorVariable, axis: int, position: int) -> TensorVariable:
    return gather(pt.moveaxis(tensor, axis, 0), position)


def _part(unknown: Unknown, axis: int, position: int) -> Unknown:
    shape = tuple(1 if a == axis else n for a, n in enumerate(unknown.index.type.shape))
    if unknown.gaps is None:
        return replace(unknown, index=new_index(shape))
    seen = pt.expand_dims(_cell(unknown.seen, axis, position), axis)
    gaps = unknown.gaps.take([position], axis + 1)
    return replace(unknown, index=new_index(shape), seen=seen, gaps=gaps)


def _split(
    terms: list[TensorVariable], index: TensorVariable, axis: int, parts: list[TensorVariable]
) -> list[TensorVariable]:
    """Let whatever reads a single cell along the axis, as z[:, j] does, read that part alone."""
    carried = carriers(terms, index, axis)
    spread = [pt.alloc(part, *index.type.shape) for part in parts]

    def only(tensor: Variable, position: int) -> TensorVariable:
        return substitute(tensor, {index: spread[position]})

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        base, *indices = node.inputs or [None]
        if isinstance(node.op, Gather) and carried.get(base, len(indices)) < len(indices):
            chosen = indices[carried[base]]
            if isinstance(chosen, Constant) and np.ptp(chosen.data) == 0:
                inputs = [only(base, chosen.data.flat[0]), *inputs[1:]]
        return reapply(node, inputs)

    cells = [
        _cell(only(term, position), carried[term], position)
        for term in terms
        if term in carried
        for position in range(len(parts))
    ]
    return cells + rebuild([term for term in terms if term not in carried], {}, rule)


def _slots(
    unknown: Unknown, gaps: np.ndarray, inputs: Inputs
) -> tuple[TensorVariable, list[Unknown]]:
    """One unknown for a row's first gap, one for its second, and so on: fewer than the columns."""
    counts, shape = gaps.sum(axis=1), unknown.index.type.shape
    rank = inputs.per_row(np.where(gaps, gaps.cumsum(axis=1) - 1, -1).reshape(-1, *shape))
    count = inputs.per_row(counts)
    slots = [
        replace(unknown, index=new_index(()), seen=count <= j, gaps=counts > j)
        for j in range(counts.max())
    ]
    return pt.add(*(pt.eq(rank, j) * slot.index for j, slot in enumerate(slots))), slots
