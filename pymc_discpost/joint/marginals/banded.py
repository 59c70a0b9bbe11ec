"""Integrate a Gaussian chain exactly, in time linear in its length.

With its cells in steps, the precision H is block tridiagonal, with a border for any hubs. Its
Cholesky factor L then comes from one recursion, which is the Kalman filter in information form.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.dependence import Dependence
from pymc_discpost.graph.edit import broadcast_to, constant, substitute
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.graph.ops.recursion import recursion
from pymc_discpost.joint.marginals.gaussian import Gaussian, at_zero, inverse_root
from pymc_discpost.joint.marginals.steps import HUB, Steps, cheapest_steps
from pymc_discpost.joint.marginals.submatrices import times
from pymc_discpost.joint.marginals.unknown import normal_scores

# Up to this many cells, a dense factorisation is quicker than a loop.
ALWAYS_DENSE = 32


def banded_if_cheaper(dense: Gaussian) -> Gaussian:
    """The same posterior, as a chain if it is a long one."""
    if dense.size <= ALWAYS_DENSE:
        return dense
    dependence = Dependence([unknown.index for unknown in dense.group])
    steps = cheapest_steps(dense.group, dependence, [m.linear for m in dense.monomials], _cost)
    if steps is None or _cost(steps) > dense.size**3:
        return dense
    return Banded(dense.group, dense.monomials, steps)


def _cost(steps: Steps) -> float:
    return steps.count * float(2 * steps.width + np.sum(steps.step == HUB)) ** 3


@dataclass(frozen=True)
class Banded(Gaussian):
    """A Gaussian whose vector is all the group's cells, which fall into `steps`."""

    steps: Steps

    @cached_property
    def _plates(self) -> dict[Variable, list[int]]:
        return {unknown.index: [] for unknown in self.group}

    @property
    def _hubs(self) -> np.ndarray:
        return np.flatnonzero(self.steps.step == HUB)

    @cached_property
    def _places(self) -> np.ndarray:
        """Each cell's place in a vector of all the steps' slots, followed by the hubs' cells."""
        steps = self.steps
        return np.where(steps.step == HUB, steps.count, steps.step) * steps.width + steps.slot

    def _by_step(self, vector: TensorVariable, spare: float) -> TensorVariable:
        """(steps, slots) from a vector of the cells, with this number in the spare slots."""
        shape = (self.steps.count, self.steps.width)
        cells = np.full(shape[0] * shape[1] + len(self._hubs), self.size)
        cells[self._places] = np.arange(self.size)
        cells = cells[: shape[0] * shape[1]]
        if cells.max() == self.size:
            vector = pt.concatenate([vector, constant([spare])])
        return gather(vector, cells).reshape(shape)

    @cached_property
    def _expansion(self) -> tuple[TensorVariable, TensorVariable]:
        """For each step, the slope and minus the curvature of the cells that end there.

        They are in the slots of the step before, then in its own, and then in the hubs' cells.
        """
        steps = self.steps
        width = steps.width
        size = 2 * width + len(self._hubs)
        # No cell reads two steps that are both even or both odd, so one probe serves all of those.
        colours = np.where(steps.step == HUB, 2, steps.step % 2) * width + steps.slot
        probes = self.split(constant(colours == np.arange(size)[:, None], "float64"))
        slopes = []
        curvatures = []
        for monomial in self.monomials:
            last = steps.span(monomial.linear)[1]
            jacobian = broadcast_to(batch(monomial.linear, probes), (size, *last.shape))
            weighted = jacobian * monomial.weight
            if monomial.power == 2:
                curvatures.append((-2 * weighted[:, None] * jacobian, last))
                weighted *= 2 * substitute(monomial.base, at_zero(self.group))
            slopes.append((weighted, last))
        slope = steps.totals(slopes, (size,))
        curvature = steps.totals(curvatures, (size, size))
        swap = np.r_[width : 2 * width, :width, 2 * width : size]
        swapped = gather(pt.moveaxis(curvature, 0, -1), swap[:, None], swap)
        is_odd = np.arange(steps.count)[:, None] % 2 == 1
        return (
            pt.switch(is_odd, slope, gather(slope.T, swap).T),
            pt.switch(is_odd[..., None], curvature, pt.moveaxis(swapped, -1, 0)),
        )

    @cached_property
    def _factor(self) -> list[TensorVariable]:
        """For each step: the inverse of L's block on the diagonal, L⁻¹ times the slope and the
        border, L's block below the diagonal, and the step's part of half log det H.
        """
        slope, curvature = self._expansion
        width = self.steps.width
        before, own, hubs = slice(width), slice(width, 2 * width), slice(2 * width, None)
        diagonal = curvature[:, own, own] + _from_next(curvature[:, before, before])
        diagonal += pt.shape_padright(self._by_step(self._prior, 1.0)) * np.eye(width)
        sides = pt.expand_dims(slope, 1)
        if len(self._hubs):
            sides = pt.concatenate([sides, curvature[:, hubs]], axis=1)
        sides = sides[..., own] + _from_next(sides[..., before])

        def forward(
            root: Variable, solved: Variable, block: Variable, link: Variable, side: Variable
        ) -> list[Variable]:
            below = _product(link, root)
            root, log_root = inverse_root(block - _product(below, below))
            return [root, _product(side - _product(solved, below), root), below, log_root]

        start = [constant(np.zeros(x.type.shape[1:])) for x in (diagonal, sides)]
        return recursion(forward, start, [diagonal, curvature[:, own, before], sides])

    @cached_property
    def _border(self) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
        """For the hubs: the inverse of L's last block, its log determinant, and L⁻¹ slope."""
        slope, curvature = (x.sum(axis=0) for x in self._expansion)
        hubs = slice(2 * self.steps.width, None)
        solved = self._factor[1]
        products = _product(solved, solved).sum(axis=0)
        prior = pt.shape_padright(gather(self._prior, self._hubs)) * np.eye(len(self._hubs))
        root, log_root = inverse_root(prior + curvature[hubs, hubs] - products[1:, 1:])
        return root, log_root, times(root, slope[hubs] - products[0, 1:])

    def _solved(self, shifts: TensorVariable | None) -> TensorVariable:
        """L⁻ᵀ (L⁻¹ slope + shifts): the mode, or with standard Normal shifts a draw."""
        roots, solved, below, _ = self._factor
        right = solved[:, 0] if shifts is None else solved[:, 0] + self._by_step(shifts, 0.0)
        of_hubs = []
        if len(self._hubs):
            root, _, last = self._border
            of_hubs = [
                times(root.mT, last if shifts is None else last + gather(shifts, self._hubs))
            ]
            right -= times(solved[:, 1:].mT, of_hubs[0])

        def backward(after: Variable, root: Variable, link: Variable, side: Variable) -> list:
            return [times(root.mT, side - times(link.mT, after))]

        start = constant(np.zeros(self.steps.width))
        [path] = recursion(backward, [start], [roots, _from_next(below), right], backwards=True)
        flat = path.reshape((self.steps.count * self.steps.width,))
        return gather(pt.concatenate([flat, *of_hubs]), self._places)

    @cached_property
    def _solution(self) -> tuple[TensorVariable, TensorVariable]:
        log_root = self._factor[-1].sum()
        return self._solved(None), log_root + self._border[1] if len(self._hubs) else log_root

    def draw(self, quantiles: TensorVariable) -> dict[Variable, Variable]:
        return self.split(self._solved(normal_scores(quantiles)))


def _from_next(blocks: TensorVariable) -> TensorVariable:
    """At each step the next one's block, and zeros at the last."""
    return pt.concatenate([blocks[1:], constant(np.zeros((1, *blocks.type.shape[1:])))])


def _product(left: TensorVariable, right: TensorVariable) -> TensorVariable:
    """left rightᵀ, for small matrices in large stacks."""
    return (pt.expand_dims(left, -2) * pt.expand_dims(right, -3)).sum(axis=-1)
