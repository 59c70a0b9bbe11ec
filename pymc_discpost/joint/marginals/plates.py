"""Sum an unknown's cells one by one where they are independent, and split it up where not.

A *plate* is an axis along which no term mixes the cells, as in a graphical model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.axes import carriers
from pymc_discpost.graph.edit import constant, reads, reapply, rebuild, substitute
from pymc_discpost.graph.ops.gather import Gather, gather
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals.unknown import LogTerm, Unknown, new_index

# Taking more apart would be slow, only to find that their joint states are over the budget.
_MOST_PARTS = 200


@dataclass(frozen=True, eq=False)
class Factor:
    """Cells of a log density. `plates` holds the term's axes that follow each unknown's cells."""

    term: TensorVariable
    plates: dict[Unknown, tuple[int, ...]]
    names: frozenset[str]


class _Entangled(Exception):
    """A term mixes an unknown's cells along an axis."""

    def __init__(self, unknown: Unknown, axis: int) -> None:
        self.unknown = unknown
        self.axis = axis


def as_factors(
    terms: list[LogTerm], unknowns: list[Unknown], inputs: Inputs
) -> tuple[list[Factor], list[Unknown], list[dict[Variable, Variable]]]:
    """The terms as factors, over unknowns whose remaining plates are all independent.

    Last comes each unknown that was taken apart, as a graph of its parts.
    """
    joins: list[dict[Variable, Variable]] = []
    while True:
        try:
            return [_factor(term, unknowns) for term in terms], unknowns, joins
        except _Entangled as found:
            _refuse_long_chain(found.unknown, found.axis)
            terms, joined, parts = _take_apart(terms, found.unknown, found.axis, inputs)
            joins.append({found.unknown.index: joined})
            terms = [replace(term, graph=substitute(term.graph, joins[-1])) for term in terms]
            unknowns = [other for other in unknowns if other is not found.unknown] + parts


def by_plates(terms: list[LogTerm], unknowns: list[Unknown]) -> list[Factor] | None:
    """The terms as factors; None if one of them mixes the cells of one of these unknowns."""
    try:
        return [_factor(term, unknowns) for term in terms]
    except _Entangled:
        return None


def _refuse_long_chain(unknown: Unknown, axis: int) -> None:
    length = unknown.index.type.shape[axis]
    if length > _MOST_PARTS and unknown.gaps is None:
        raise ModelError(
            f'The {length:,} cells of "{unknown.name}" in a row depend on each other, and not as a '
            "chain that can be removed exactly. That is a discrete one, in which a term reads only "
            "a few neighbouring steps, or a Gaussian one, with Normal features whose means are "
            "linear in it."
        )


def _factor(named: LogTerm, unknowns: list[Unknown]) -> Factor:
    term = named.graph
    leaves = set(ancestors([term]))
    plates = {}
    for unknown in unknowns:
        if unknown.index in leaves:
            axes = [carriers([term], unknown.index, axis).get(term) for axis in unknown.plates]
            for axis, term_axis in zip(unknown.plates, axes, strict=True):
                if term_axis is None or axes.count(term_axis) > 1:
                    raise _Entangled(unknown, axis)
            plates[unknown] = tuple(term_axis for term_axis in axes if term_axis is not None)
    # Plates must nest, or summing over one would tie the cells of another.
    for first, second in permutations(plates, 2):
        crossing = [axis for axis in plates[first] if axis not in plates[second]]
        if crossing and set(plates[second]) - set(plates[first]):
            raise _Entangled(first, first.plates[plates[first].index(crossing[0])])
    return Factor(term, plates, named.names)


def _take_apart(
    terms: list[LogTerm], unknown: Unknown, axis: int, inputs: Inputs
) -> tuple[list[LogTerm], TensorVariable, list[Unknown]]:
    parts = [_part(unknown, axis, j) for j in range(unknown.index.type.shape[axis])]
    real = [part for part in parts if part.gaps is None or part.gaps.any()]
    unused = constant(np.zeros(parts[0].index.type.shape), unknown.index.dtype)
    indices = [part.index if part in real else unused for part in parts]
    split = _split(terms, unknown.index, axis, indices)
    if unknown.gaps is not None and any(reads(term.graph, [unknown.index]) for term in split):
        by_row = unknown.gaps.reshape(len(unknown.gaps), -1)
        if by_row.sum(axis=1).max() < by_row.any(axis=0).sum():
            return terms, *_slots(unknown, by_row, inputs)
    return split, pt.concatenate(indices, axis=axis), real


def _cell(tensor: TensorVariable, axis: int, position: int) -> TensorVariable:
    return gather(pt.moveaxis(tensor, axis, 0), position)


def _part(unknown: Unknown, axis: int, position: int) -> Unknown:
    shape = tuple(1 if a == axis else n for a, n in enumerate(unknown.index.type.shape))
    if unknown.gaps is None:
        return replace(unknown, index=new_index(shape, unknown.index.dtype))
    seen = pt.expand_dims(_cell(unknown.seen, axis, position), axis)
    gaps = unknown.gaps.take([position], axis + 1)
    return replace(unknown, index=new_index(shape, unknown.index.dtype), seen=seen, gaps=gaps)


def _split(
    terms: list[LogTerm], index: TensorVariable, axis: int, parts: list[TensorVariable]
) -> list[LogTerm]:
    """Let whatever reads a single cell along the axis, as z[:, j] does, read that part alone."""
    carried = carriers([term.graph for term in terms], index, axis)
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
        LogTerm(_cell(only(term.graph, position), carried[term.graph], position), term.names)
        for term in terms
        if term.graph in carried
        for position in range(len(parts))
    ]
    others = [term for term in terms if term.graph not in carried]
    graphs = rebuild([term.graph for term in others], {}, rule)
    return cells + [LogTerm(x, term.names) for x, term in zip(graphs, others, strict=True)]


def _slots(
    unknown: Unknown, gaps: np.ndarray, inputs: Inputs
) -> tuple[TensorVariable, list[Unknown]]:
    """One unknown for a row's first gap, one for its second, and so on: fewer than the columns."""
    counts = gaps.sum(axis=1)
    shape = unknown.index.type.shape
    rank = inputs.per_row(np.where(gaps, gaps.cumsum(axis=1) - 1, -1).reshape(-1, *shape))
    count = inputs.per_row(counts)
    slots = [
        replace(unknown, index=new_index((), unknown.index.dtype), seen=count <= j, gaps=counts > j)
        for j in range(counts.max())
    ]
    return pt.add(*(pt.eq(rank, j) * slot.index for j, slot in enumerate(slots))), slots
