"""Integrate Normal unknowns exactly, wherever the log density is quadratic in them.

With the terms written as -(r + J ε)ᵀ W (r + J ε) / 2, the posterior of ε has the precision
H = I + Jᵀ W J. The integral is then the density at the mode, over the root of det H.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.axes import carriers
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import (
    broadcast_to,
    constant,
    free_inputs,
    is_filled_with,
    reads,
    reapply,
    rebuild,
    scalar_op_name,
    substitute,
    with_shape,
)
from pymc_discpost.graph.quadratic import Monomial, NotQuadratic, monomials
from pymc_discpost.joint.marginals.submatrices import times, whitening, written_out
from pymc_discpost.joint.marginals.unknown import LogTerm, Unknown, normal_scores

# A closed form ties together all the other unknowns that its terms read. Past this many joint
# states, it is cheaper to keep them apart and integrate numerically.
_MOST_TIED_STATES = 256
_NODES_A_CELL = 16


def collapse(
    terms: list[LogTerm], unknowns: list[Unknown]
) -> tuple[list[LogTerm], list[Unknown], list["Gaussian"]]:
    """The terms and the unknowns that are left, and the posteriors of those that were removed."""
    solved = []
    for group in connected(terms, _jointly_quadratic(terms, unknowns)):
        touching = [term for term in terms if reads(term.graph, [u.index for u in group])]
        gaussian = Gaussian(group, _monomials(touching, group))
        if _ties_too_much(touching, [u for u in unknowns if u not in group], gaussian):
            continue
        names = frozenset().union(*(term.names for term in touching))
        at_mode = rebuild([term.graph for term in touching], gaussian.split(gaussian.mode), reapply)
        terms = [term for term in terms if term not in touching]
        terms += [LogTerm(x, names) for x in [*at_mode, gaussian.log_volume] if touching]
        unknowns = [unknown for unknown in unknowns if unknown not in group]
        solved.append(gaussian)
    return terms, unknowns, solved


def connected(terms: Sequence[LogTerm], unknowns: Sequence[Unknown]) -> list[list[Unknown]]:
    """The unknowns in groups that no term links."""
    groups = [[unknown] for unknown in unknowns]
    for term in terms:
        leaves = set(free_inputs([term.graph]))
        linked = [group for group in groups if any(u.index in leaves for u in group)]
        if len(linked) > 1:
            merged = [unknown for group in linked for unknown in group]
            groups = [group for group in groups if group not in linked] + [merged]
    return groups


def _jointly_quadratic(terms: list[LogTerm], unknowns: list[Unknown]) -> list[Unknown]:
    normal = sorted((u for u in unknowns if u.kind == "normal"), key=lambda u: u.flat is None)

    def holds(group: list[Unknown], changed: list[Unknown]) -> bool:
        try:
            _monomials([t for t in terms if reads(t.graph, [u.index for u in changed])], group)
        except NotQuadratic:
            return False
        return True

    if holds(normal, normal):
        return normal
    chosen: list[Unknown] = []
    for unknown in normal:
        chosen += [unknown] * holds([*chosen, unknown], [unknown])
    return chosen


def _monomials(terms: list[LogTerm], group: list[Unknown]) -> list[Monomial]:
    zeros = _zeros(group)

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        # The guard of the gradient asks where a term is -inf. A quadratic one is so for every ε.
        is_guard = scalar_op_name(node.outputs[0]) == "EQ" and is_filled_with(inputs[1], -np.inf)
        return [substitute(node.outputs[0], zeros)] if is_guard else reapply(node, inputs)

    graphs = rebuild([written_out(term.graph) for term in terms], {}, rule)
    return [monomial for graph in graphs for monomial in monomials(graph, zeros)]


def _zeros(group: list[Unknown]) -> dict[Variable, Variable]:
    return {u.index: constant(np.zeros(u.index.type.shape)) for u in group}


def _ties_too_much(terms: list[LogTerm], others: list[Unknown], gaussian: "Gaussian") -> bool:
    def states(unknown: Unknown, cells: int = 1) -> float:
        return float(unknown.states if unknown.kind == "states" else _NODES_A_CELL) ** min(
            cells, 50
        )

    read = [[u for u in others if reads(term.graph, [u.index])] for term in terms]
    apart = max((prod(map(states, of_term)) for of_term in read), default=1)
    tied = prod(
        states(u, max(prod(u.index.type.shape) // prod(gaussian.plate_shape), 1))
        for u in {u for of_term in read for u in of_term}
    )
    return tied > max(apart, _MOST_TIED_STATES) and all(u.flat is None for u in gaussian.group)


@dataclass(frozen=True)
class Gaussian:
    """The posterior of a group of unknowns: a vector for each cell of their shared plates."""

    group: list[Unknown]
    monomials: list[Monomial]

    @cached_property
    def _plates(self) -> dict[Variable, list[int]]:
        """For each unknown and each base, the axes along which its cells are independent."""
        bases = [m.base for m in self.monomials]
        first = self.group[0]
        found: dict[Variable, list[int]] = {x: [] for x in [*(u.index for u in self.group), *bases]}
        for axis in first.plates:
            plate: dict[Variable, int] | None = {first.index: axis}
            for unknown in self.group:
                plate = plate and _extended(plate, unknown, bases, first.index.type.shape[axis])
            if plate and all(plate.get(x) not in (None, *axes) for x, axes in found.items()):
                for tensor, axes in found.items():
                    axes.append(plate[tensor])
        return found

    @property
    def plate_shape(self) -> tuple[int, ...]:
        index = self.group[0].index
        return tuple(index.type.shape[axis] for axis in self._plates[index])

    @property
    def _sizes(self) -> list[int]:
        return [prod(u.index.type.shape) // prod(self.plate_shape) for u in self.group]

    def _flat(self, cells: TensorVariable, like: Variable, leading: int = 0) -> TensorVariable:
        """(leading..., *like's shape) as (*plates, leading..., the other cells)."""
        before = cells.type.shape[:leading]
        plates = self._plates[like]
        cells = broadcast_to(cells, (*before, *like.type.shape))
        cells = pt.moveaxis(cells, [leading + axis for axis in plates], range(len(plates)))
        return _reshaped(
            cells, (*self.plate_shape, *before, prod(like.type.shape) // prod(self.plate_shape))
        )

    def split(self, vectors: TensorVariable) -> dict[Variable, Variable]:
        """Each unknown's cells, from vectors of shape (..., *plates, size)."""
        leading = vectors.ndim - 1 - len(self.plate_shape)
        result = {}
        start = 0
        for unknown, size in zip(self.group, self._sizes, strict=True):
            plates = self._plates[unknown.index]
            shape = unknown.index.type.shape
            cells = vectors if len(self.group) == 1 else vectors[..., start : start + size]
            rest = [n for axis, n in enumerate(shape) if axis not in plates]
            cells = _reshaped(cells, (*vectors.type.shape[:-1], *rest))
            moved = range(leading, leading + len(plates)), [leading + axis for axis in plates]
            result[unknown.index] = pt.moveaxis(cells, *moved)
            start = start + size
        return result

    @cached_property
    def _arrays(self) -> list[tuple[TensorVariable, TensorVariable, TensorVariable]]:
        """For each monomial: its weights, its base at 0, and its Jacobian with the cells last."""
        size = sum(self._sizes)
        basis = np.eye(size).reshape(size, *[1] * len(self.plate_shape), size)
        units = self.split(constant(np.broadcast_to(basis, (size, *self.plate_shape, size))))
        zeros = _zeros(self.group)
        return [
            (
                self._flat(m.weight, m.base),
                self._flat(substitute(m.base, zeros), m.base),
                self._flat(batch(m.linear, units), m.base, leading=1),
            )
            for m in self.monomials
        ]

    @cached_property
    def _prior(self) -> TensorVariable:
        """The prior's precision, which is diagonal."""
        each = [constant(1.0) if u.flat is None else 1.0 - u.flat for u in self.group]
        parts = [self._flat(x, u.index) for x, u in zip(each, self.group, strict=True)]
        return pt.concatenate(parts, axis=-1).astype("float64")

    @cached_property
    def _precision(self) -> TensorVariable:
        precision = pt.shape_padright(self._prior) * np.eye(sum(self._sizes))
        for monomial, (weight, _, jacobian) in zip(self.monomials, self._arrays, strict=True):
            if monomial.power == 2:
                precision -= 2 * _gram(jacobian * pt.expand_dims(weight, -2), jacobian)
        return precision

    @cached_property
    def _root(self) -> tuple[TensorVariable, TensorVariable]:
        """The inverse Cholesky factor of H, and half its log determinant."""
        return _inverse_root(self._precision)

    @cached_property
    def _solution(self) -> tuple[TensorVariable, TensorVariable]:
        """The mode and half of log det H, in the smaller of the two dimensions."""
        cells = sum(weight.type.shape[-1] for weight, _, _ in self._arrays)
        are_squares = all(m.power == 2 and m.sign < 0 for m in self.monomials)
        if 0 < cells < sum(self._sizes) and are_squares and all(u.flat is None for u in self.group):
            weight, base, jacobian = (
                pt.concatenate(x, axis=-1) for x in zip(*self._arrays, strict=True)
            )
            scale = pt.switch(weight < 0, pt.sqrt(pt.switch(weight < 0, -2 * weight, 1.0)), 0.0)
            design = (jacobian * pt.expand_dims(scale, -2)).mT
            root, log_root = _inverse_root(np.eye(cells) + _gram(design, design))
            return -times(design.mT, times(root.mT, times(root, scale * base))), log_root
        slope = pt.zeros(self._prior.type.shape, "float64")
        for monomial, (weight, base, jacobian) in zip(self.monomials, self._arrays, strict=True):
            slope += times(jacobian, 2 * weight * base if monomial.power == 2 else weight)
        root, log_root = self._root
        if sum(self._sizes) == 1:
            return slope / self._precision.squeeze(-1), log_root
        return times(root.mT, times(root, slope)), log_root

    @property
    def mode(self) -> TensorVariable:
        return self._solution[0]

    @property
    def log_volume(self) -> TensorVariable:
        """The log of the integral, less the terms' value at the mode."""
        prior = (1 - self._prior) * np.log(2 * np.pi) - self._prior * self.mode**2
        return prior.sum(axis=-1) / 2 - self._solution[1]

    def moments(self, unknown: Unknown) -> tuple[TensorVariable, TensorVariable]:
        """The mean and the standard deviation of each cell of one unknown."""
        loadings = self.split(pt.moveaxis(self._root[0], -2, 0))[unknown.index]
        return self.split(self.mode)[unknown.index], pt.sqrt((loadings**2).sum(axis=0))

    def draw(self, quantiles: TensorVariable) -> dict[Variable, Variable]:
        """A value of each unknown, from uniform numbers of the mode's shape."""
        return self.split(self.mode + times(self._root[0].mT, normal_scores(quantiles)))


def _extended(
    axes: dict[Variable, int], unknown: Unknown, bases: Collection[Variable], length: int
) -> dict[Variable, int] | None:
    """The axes of one plate, with those of a further unknown and of the bases that read it."""
    index = unknown.index
    for axis in [axes[index]] if index in axes else unknown.plates:
        carried = carriers(list(bases), index, axis) if index.type.shape[axis] == length else {}
        reached = {x: carried.get(x) for x in [index, *bases] if reads(x, [index])}
        if all(a is not None and axes.get(x, a) == a for x, a in reached.items()):
            return axes | {x: carried[x] for x in reached}
    return None


def _reshaped(tensor: TensorVariable, shape: tuple[int, ...]) -> TensorVariable:
    """A transpose where that will do, since it keeps the axes easy to follow and to fuse."""
    long = [axis for axis, n in enumerate(tensor.type.shape) if n != 1]
    if [tensor.type.shape[axis] for axis in long] != [n for n in shape if n != 1]:
        return tensor.reshape(shape)
    return tensor.dimshuffle([long.pop(0) if n != 1 else "x" for n in shape])


def _gram(left: TensorVariable, right: TensorVariable) -> TensorVariable:
    size = left.type.shape[-2]
    if size == 1:
        return (left * right).sum(axis=-1, keepdims=True)
    return with_shape(left @ right.mT, (*left.type.shape[:-1], size))


def _inverse_root(matrix: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    if matrix.type.shape[-1] == 1:
        return 1 / pt.sqrt(matrix), pt.log(matrix).squeeze((-2, -1)) / 2
    root, log_root, is_valid = whitening(matrix)
    return root, pt.switch(is_valid, log_root, np.inf)
