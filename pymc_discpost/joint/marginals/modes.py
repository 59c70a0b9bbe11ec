"""Find the modes of a row's integrand, and its width there, from its values alone.

An *integrand* maps points of shape (n, *plates, d) to log densities of shape (n, *plates). Each
cell of the plates is a problem of its own.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import broadcast_to, constant, with_shape
from pymc_discpost.graph.ops.eigen import eigh
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.graph.ops.iterate import iterate
from pymc_discpost.joint.marginals.submatrices import whitening

Integrand = Callable[[TensorVariable], TensorVariable]

# The points along each axis, and the reach in sinh units, of the first look for peaks.
_FIRST_LOOK = {1: (48, 6.0), 2: (10, 2.2), 3: (6, 1.7)}
_STEP_LENGTHS = np.array([0, 1 / 64, 1 / 8, 1 / 2, 1, 3])
# One step changes a width by at most these factors, squared.
_WIDENING = 64.0
_NARROWING = 4096.0
_OUTSIDE_SUPPORT = -20.0
_LOWEST = -1e300
# A mode with this many nats less mass than the largest gives its nodes to that.
_NEGLIGIBLE = 16.0
# Derivatives at this spacing give the curvature at the mode itself, as Gauss-Hermite nodes need.
FINE_SPACING = 0.01
_LADDER = 2.0 ** np.arange(-9, 4)


class Modes(NamedTuple):
    """Centres (count, *plates, d), roots of the covariances, their log det, and the integrand."""

    centre: TensorVariable
    root: TensorVariable
    log_size: TensorVariable
    height: TensorVariable


def can_find_several(dimensions: int) -> bool:
    """Whether there are few enough dimensions to look for more than one mode."""
    return dimensions in _FIRST_LOOK


def find_modes(
    integrand: Integrand,
    plates: tuple[int, ...],
    dimensions: int,
    count: int,
    spacing: float,
    tolerance: float,
) -> Modes:
    """Newton's method, with derivatives from points `spacing` widths apart.

    It stops where a step would change the centre and the width by less than `tolerance` widths.
    Where there are fewer than `count` modes, the first is repeated.
    """
    shape = (count, *plates, dimensions)
    centres = constant(0.01 * (-1.0) ** np.arange(dimensions))  # Zero is often a saddle.
    if can_find_several(dimensions):
        centres = _highest_peaks(integrand, plates, dimensions, count)
    roots = constant(np.broadcast_to(np.eye(dimensions) / 2, (*shape, dimensions)).copy())
    log_sizes = constant(np.full(shape[:-1], -dimensions * np.log(2)))

    def step(centre: TensorVariable, root: TensorVariable, log_size: TensorVariable) -> list:
        slope, curvature = _derivatives(integrand, centre, root, spacing)
        sizes, axes = (curvature.squeeze(-1), None) if dimensions == 1 else eigh(curvature)
        sizes = pt.clip(abs(sizes), 1 / _WIDENING, np.inf)
        before = [centre, root, log_size]
        if axes is not None:
            root = (root[..., None] * pt.expand_dims(axes, -3)).sum(-2)
            slope = times(axes.mT, slope)
        move = times(root, slope / sizes)
        tries = centre + constant(_STEP_LENGTHS.reshape(-1, *[1] * move.ndim)) * move
        heights = finite(at(integrand, tries))
        best = pt.argmax(heights, axis=0)
        sizes = pt.minimum(sizes, _NARROWING)
        length = pt.shape_padright(gather(constant(_STEP_LENGTHS), best))
        change = pt.maximum(abs(length * slope / sizes), abs(pt.log(sizes)) / 2).max(axis=-1)
        is_done = (change < tolerance) | (heights.max(axis=0) <= _LOWEST)
        after = [
            centre + length * move,
            root / pt.expand_dims(pt.sqrt(sizes), -2),
            log_size - pt.log(sizes).sum(axis=-1) / 2,
        ]
        return [
            pt.switch(pt.shape_padright(is_done, old.ndim - is_done.ndim), old, new)
            for old, new in zip(before, after, strict=True)
        ]

    start = [broadcast_to(centres, shape), roots, log_sizes]
    centre, root, log_size = iterate(step, start, 8 if dimensions == 1 else 14)
    if dimensions == 1 and spacing > FINE_SPACING:
        root, height = _measured_width(integrand, centre, root)
        log_size = pt.log(root).squeeze((-2, -1))
    else:
        height = disconnected_grad(finite(integrand(centre)))
    if dimensions > 1:  # Any rotation is a root too, but only this one moves smoothly.
        root = with_shape(pt.linalg.cholesky(root @ root.mT), root.type.shape)
    modes = Modes(centre, root, log_size, height)
    return modes if count == 1 else _without_negligible(modes)


def _measured_width(
    integrand: Integrand, centre: TensorVariable, root: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    """A width from the area under the steeper side, and the height. A flat top has no curvature."""
    offsets = np.concatenate([[0], _LADDER, -_LADDER]).reshape(-1, *[1] * centre.ndim)
    values = disconnected_grad(finite(at(integrand, centre + constant(offsets) * root.squeeze(-1))))
    height = gather(values, 0)
    sides = np.arange(2 * len(_LADDER)).reshape(2, -1) + 1
    falls = pt.minimum(gather(values, sides).min(axis=0) - height, 0)
    steps = _LADDER.reshape(-1, *[1] * height.ndim) * np.log(2) / np.sqrt(np.pi / 2)
    return root * pt.shape_padright(_LADDER[0] + (steps * pt.exp(falls)).sum(axis=0), 2), height


def _without_negligible(modes: Modes) -> Modes:
    masses = modes.height + modes.log_size
    count, *plates = masses.type.shape
    positions = np.arange(count).reshape(-1, *[1] * len(plates))
    picks = pt.switch(
        masses > masses.max(axis=0) - _NEGLIGIBLE, positions, pt.argmax(masses, axis=0)
    )
    return Modes(*(gather(x, picks, *np.indices(plates, sparse=True)) for x in modes))


def follow_mode(integrand: Integrand, modes: Modes, spacing: float) -> Modes:
    """The modes as differentiable graphs, since a rule of few nodes depends on where they lie."""
    centre, root, log_size, height = modes
    # At the mode the curvature is 1 in these coordinates, so this is one more Newton step.
    centre = centre + times(root, _derivatives(integrand, centre, root, spacing)[0])
    factor, log_root, _ = whitening(_derivatives(integrand, centre, root, spacing)[1])
    root = (pt.expand_dims(root, -2) * pt.expand_dims(factor, -3)).sum(-1)
    return Modes(centre, root, log_size - log_root, height)


def at(integrand: Integrand, points: TensorVariable) -> TensorVariable:
    """The integrand at points with two leading axes."""
    first, second, *rest = points.type.shape
    values = integrand(points.reshape((first * second, *rest)))
    return values.reshape((first, second, *rest[:-1]))


def times(matrix: TensorVariable, vector: TensorVariable) -> TensorVariable:
    """Matrices times vectors, for small ones in large stacks."""
    if matrix.type.shape[-1] == 1:
        return matrix.squeeze(-1) * vector
    return (matrix * pt.expand_dims(vector, -2)).sum(axis=-1)


def finite(values: TensorVariable) -> TensorVariable:
    """Log densities that can be compared: the lowest, where they were infinite or undefined."""
    return pt.switch(abs(values) < np.inf, values, _LOWEST)


def _derivatives(
    integrand: Integrand, centre: TensorVariable, root: TensorVariable, spacing: float
) -> tuple[TensorVariable, TensorVariable]:
    """The gradient and minus the Hessian, in the coordinates that `root` gives."""
    dimensions = centre.type.shape[-1]
    offsets, first, second = _stencil(dimensions)
    offsets = constant(spacing * offsets.reshape(-1, *[1] * (centre.ndim - 1), dimensions))
    values = at(integrand, centre + times(root, offsets))
    rises = values - gather(values, 0)
    rises = pt.moveaxis(pt.switch(abs(rises) < 1e100, rises, _OUTSIDE_SUPPORT * spacing**2), 0, -1)
    if dimensions > 2:
        slope, curvature = (
            with_shape(pt.dot(rises, x.reshape(-1, len(x.T)).T), (*centre.type.shape[:-1], None))
            for x in (first, second)
        )
    else:
        slope, curvature = (
            times(constant(x.reshape(-1, len(x.T))), rises) for x in (first, second)
        )
    return slope / spacing, -curvature.reshape((*centre.type.shape, dimensions)) / spacing**2


@cache
def _stencil(dimensions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets, and the central differences that give first and second derivatives from them."""
    units = np.eye(dimensions)
    pairs = list(combinations(range(dimensions), 2))
    half = np.array([*units, *(units[i] + units[j] for i, j in pairs)])
    ahead, behind = np.split(np.eye(1 + 2 * len(half))[1:], 2)
    along = ahead + behind
    second = np.zeros((dimensions, dimensions, 1 + 2 * len(half)))
    second[range(dimensions), range(dimensions)] = along[:dimensions]
    for (i, j), diagonal in zip(pairs, along[dimensions:], strict=True):
        second[i, j] = second[j, i] = (diagonal - along[i] - along[j]) / 2
    return np.concatenate([0 * half[:1], half, -half]), (ahead - behind)[:dimensions] / 2, second


def _highest_peaks(
    integrand: Integrand, plates: tuple[int, ...], dimensions: int, count: int
) -> TensorVariable:
    size, reach = _FIRST_LOOK[dimensions]
    size *= 2 if count > 2 else 1
    cells = np.array(list(product(range(size), repeat=dimensions)))
    grid = 0.8 * np.sinh(np.linspace(-reach, reach, size))[cells]
    points = np.broadcast_to(
        grid.reshape(-1, *[1] * len(plates), dimensions), (len(grid), *plates, dimensions)
    )
    heights = finite(integrand(constant(points.copy())))
    picks = [pt.argmax(heights, axis=0)]
    if count > 1:
        moves = np.concatenate([np.eye(dimensions), -np.eye(dimensions)]).astype(int)
        around = np.clip(cells + moves[:, None], 0, size - 1) @ size ** np.arange(dimensions)[::-1]
        after, before = (gather(heights, constant(x)).max(axis=0) for x in np.split(around, 2))
        is_open = (heights > after) & (heights >= before)  # Far out, rounding makes plateaus.
        numbers = np.arange(len(grid)).reshape(-1, *[1] * len(plates))
        for _ in range(count - 1):
            is_open &= pt.neq(numbers, picks[-1])
            best = pt.argmax(pt.switch(is_open, heights, -np.inf), axis=0)
            picks.append(pt.switch(pt.any(is_open, axis=0), best, picks[0]))
    return gather(constant(grid), pt.stack(picks))
