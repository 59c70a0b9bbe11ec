"""The posterior of Normal unknowns in which the log density is quadratic.

With the terms written as -(r + J ε)ᵀ W (r + J ε) / 2, the posterior of ε has the precision
H = I + Jᵀ W J. The integral is then the density at the mode, over the root of det H.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.axes import carriers
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import (
    broadcast_to,
    constant,
    reads,
    substitute,
    with_shape,
)
from pymc_discpost.graph.quadratic import Monomial
from pymc_discpost.joint.marginals.submatrices import times, whitening
from pymc_discpost.joint.marginals.unknown import Unknown, normal_scores


def at_zero(group: list[Unknown]) -> dict[Variable, Variable]:
    """Zeros in the place of each unknown."""
    return {u.index: constant(np.zeros(u.index.type.shape)) for u in group}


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

    @property
    def size(self) -> int:
        """The length of the vector."""
        return sum(self._sizes)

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
        size = self.size
        basis = np.eye(size).reshape(size, *[1] * len(self.plate_shape), size)
        units = self.split(constant(np.broadcast_to(basis, (size, *self.plate_shape, size))))
        zeros = at_zero(self.group)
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
        precision = pt.shape_padright(self._prior) * np.eye(self.size)
        for monomial, (weight, _, jacobian) in zip(self.monomials, self._arrays, strict=True):
            if monomial.power == 2:
                precision -= 2 * _gram(jacobian * pt.expand_dims(weight, -2), jacobian)
        return precision

    @cached_property
    def _root(self) -> tuple[TensorVariable, TensorVariable]:
        """The inverse Cholesky factor of H, and half its log determinant."""
        return inverse_root(self._precision)

    @cached_property
    def _solution(self) -> tuple[TensorVariable, TensorVariable]:
        """The mode and half of log det H, in the smaller of the two dimensions."""
        cells = sum(weight.type.shape[-1] for weight, _, _ in self._arrays)
        are_squares = all(m.power == 2 and m.sign < 0 for m in self.monomials)
        if 0 < cells < self.size and are_squares and all(u.flat is None for u in self.group):
            weight, base, jacobian = (
                pt.concatenate(x, axis=-1) for x in zip(*self._arrays, strict=True)
            )
            scale = pt.switch(weight < 0, pt.sqrt(pt.switch(weight < 0, -2 * weight, 1.0)), 0.0)
            design = (jacobian * pt.expand_dims(scale, -2)).mT
            root, log_root = inverse_root(np.eye(cells) + _gram(design, design))
            return -times(design.mT, times(root.mT, times(root, scale * base))), log_root
        slope = pt.zeros(self._prior.type.shape, "float64")
        for monomial, (weight, base, jacobian) in zip(self.monomials, self._arrays, strict=True):
            slope += times(jacobian, 2 * weight * base if monomial.power == 2 else weight)
        root, log_root = self._root
        if self.size == 1:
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


def inverse_root(matrix: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """The inverse Cholesky factor, and half the log determinant."""
    if matrix.type.shape[-1] == 1:
        return 1 / pt.sqrt(matrix), pt.log(matrix).squeeze((-2, -1)) / 2
    root, log_root, is_valid = whitening(matrix)
    return root, pt.switch(is_valid, log_root, np.inf)
