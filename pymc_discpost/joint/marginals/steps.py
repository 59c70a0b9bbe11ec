"""Line the cells of some unknowns up in steps, so that a term's cell reads only adjacent steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pytensor.tensor as pt
import scipy.sparse
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable
from scipy.sparse import csgraph

from pymc_discpost.graph.dependence import Dependence, Reads
from pymc_discpost.graph.edit import broadcast_to, constant
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.marginals.unknown import Unknown

_MOST_HUBS = 6
_MOST_CELLS_OF_A_HUB = 32
HUB = -1


@dataclass(frozen=True)
class Steps:
    """The `step` of each cell of the unknowns, which are numbered as `dependence` numbers them.

    A *hub* is read all along the chain, as a row's own intercept is. Its cells have no step.
    """

    unknowns: Sequence[Unknown]
    dependence: Dependence
    step: np.ndarray

    @property
    def count(self) -> int:
        return int(self.step.max()) + 1

    @cached_property
    def slot(self) -> np.ndarray:
        """Each cell's rank among those of its step, or among those of the hubs."""
        order = np.argsort(self.step, kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(self.step[order], self.step[order])
        return ranks[np.argsort(order)]

    @property
    def width(self) -> int:
        """The most cells of one step."""
        return int(self.slot[self.step != HUB].max()) + 1

    @cached_property
    def cells(self) -> dict[Unknown, np.ndarray]:
        """The numbers of each unknown's cells, in its shape."""
        return _numbers(self.unknowns)

    @property
    def linked(self) -> list[Unknown]:
        """The unknowns that are no hubs."""
        return [u for u, cells in self.cells.items() if self.step[cells.flat[0]] != HUB]

    def span(self, tensor: Variable) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last step that each of its cells reads; 0 if it reads none."""
        reads = self.dependence(tensor)
        assert reads is not None
        steps = (self.step + 1).astype(float)
        last = (reads * steps).max(axis=1).toarray()
        first = self.count + 1 - (reads * ((self.count + 1 - steps) * (steps > 0))).max(1).toarray()
        return tuple(
            np.maximum(x - 1, 0).astype(int).reshape(tensor.type.shape)
            for x in (np.minimum(first, last), last)
        )

    def totals(
        self, parts: Sequence[tuple[TensorVariable, np.ndarray]], leading: tuple[int, ...]
    ) -> TensorVariable:
        """For each step, the sum of the cells that belong to it: an array of (steps, *leading).

        A part is a tensor with the leading axes first, and the step of each cell of its others.
        """
        totals = []
        scattered = []
        for tensor, steps in parts:
            cells, steps = _flattened(broadcast_to(tensor, (*leading, *steps.shape)), steps)
            # Padding is quicker than a lookup, whose gradient is a scatter.
            if 2 * len(steps) > self.count and np.all(np.diff(steps) == 1):
                totals.append(_padded(cells, steps[0], self.count - 1 - steps[-1]))
            else:
                scattered.append((cells, steps))
        if scattered:
            cells, steps = zip(*scattered, strict=True)
            totals.append(self._by_lookup(pt.concatenate(cells), np.concatenate(steps)))
        return pt.add(*totals) if totals else constant(np.zeros((self.count, *leading)))

    def _by_lookup(self, cells: TensorVariable, steps: np.ndarray) -> TensorVariable:
        ranks = Steps([], self.dependence, steps).slot
        members = np.full((self.count, ranks.max() + 1), len(steps))
        members[steps, ranks] = np.arange(len(steps))
        return gather(_padded(cells, 0, 1), members).sum(axis=1)


def _flattened(tensor: TensorVariable, steps: np.ndarray) -> tuple[TensorVariable, np.ndarray]:
    """The cells along one first axis, summed over any axis that stays within a step."""
    leading = tensor.ndim - steps.ndim
    within = [axis for axis in range(steps.ndim) if not np.ptp(steps, axis).any()]
    steps = steps[tuple(0 if axis in within else slice(None) for axis in range(steps.ndim))]
    tensor = tensor.sum([leading + axis for axis in within]) if within else tensor
    if steps.ndim != 1:
        tensor = tensor.reshape((*tensor.type.shape[:leading], steps.size))
    return pt.moveaxis(tensor, -1, 0).astype("float64"), steps.ravel()


def _padded(cells: TensorVariable, before: int, after: int) -> TensorVariable:
    first, last = (constant(np.zeros((n, *cells.type.shape[1:]))) for n in (before, after))
    return pt.concatenate([x for x in (first, cells, last) if x.type.shape[0]])


def _numbers(unknowns: Sequence[Unknown]) -> dict[Unknown, np.ndarray]:
    numbers = {}
    start = 0
    for unknown in unknowns:
        shape = unknown.index.type.shape
        numbers[unknown] = np.arange(start, start := start + prod(shape)).reshape(shape)
    return numbers


def cheapest_steps(
    unknowns: Sequence[Unknown],
    dependence: Dependence,
    tensors: Sequence[Variable],
    cost: Callable[[Steps], float],
) -> Steps | None:
    """The best of a few arrangements for these tensors; None if one of them mixes too much."""
    reads = [dependence(tensor) for tensor in tensors]
    if not reads or any(each is None for each in reads):
        return None
    return min((Steps(unknowns, dependence, x) for x in _arrangements(unknowns, reads)), key=cost)


def _arrangements(unknowns: Sequence[Unknown], reads: list[Reads]) -> Iterator[np.ndarray]:
    """With no hub, then with the unknown that has the most neighbours as one, and so on."""
    stacked = scipy.sparse.vstack(reads, "csr")
    neighbours = (stacked.T @ stacked).tocsr()
    degrees = np.diff(neighbours.indptr)
    small = [x for x in _numbers(unknowns).values() if x.size <= _MOST_CELLS_OF_A_HUB]
    hubs = sorted(small, key=lambda cells: -degrees[cells].max())
    is_linked = np.ones(len(degrees), bool)
    for hub in [np.empty(0, int), *hubs[: min(_MOST_HUBS, len(unknowns) - 1)]]:
        is_linked[hub] = False
        for levels in _levels(neighbours[is_linked][:, is_linked]):
            step = np.full(len(degrees), HUB)
            step[is_linked] = levels
            yield step


def _levels(neighbours: Reads) -> Iterator[np.ndarray]:
    """Distances from one end of the graph, by which neighbours differ by at most 1.

    Parts that are not connected follow each other.
    """
    count, part = csgraph.connected_components(neighbours, directed=False)

    def distances(sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = csgraph.dijkstra(neighbours, indices=sources, unweighted=True, min_only=True)
        longest = np.zeros(count, int)
        np.maximum.at(longest, part, found.astype(int))
        return found.astype(int), longest

    found, longest = distances(np.unique(part, return_index=True)[1])
    furthest = np.flatnonzero(found == longest[part])
    for ends in (furthest, furthest[np.unique(part[furthest], return_index=True)[1]]):
        found, longest = distances(ends)
        yield np.cumsum(longest + 1)[part] - 1 - found
