"""Long data: measurements that an index ties to the rows, as in ``mu[c[subject]]``.

To get the density of one observation, each lookup such as ``c[subject]`` is replaced by a
placeholder with an entry for each observation. The graph is sliced to one observation, as others
are to one row. Then each placeholder gives way to the one-row graph of what was looked up, here
``c``.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.normalise import Normaliser
from pymc_discpost.analysis.slicer import ROW_INDEXING, RowSlicer, RowsMixed
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import constant, free_inputs, reads, reapply, rebuild, substitute
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.rows.structure import Observations, Term


def as_observation_index(
    index: TensorVariable, random: Collection[Variable]
) -> TensorVariable | None:
    """The index as a vector, if it is one and the data alone decide it."""
    if reads(index, random) or sum(n > 1 for n in index.type.shape) > 1:
        return None
    while index.ndim > 1 and index.owner and isinstance(index.owner.op, DimShuffle):
        index = index.owner.inputs[0]
    if isinstance(index, Constant) and index.data.size < 2:
        return None
    if isinstance(index, Constant) and index.ndim > 1:
        return constant(index.data.ravel())
    return index if index.ndim == 1 else None


class ObservationSet:
    """The observations of one index, and the slicer that treats them as rows.

    The index picks among the `rows`, or else among the observations of a `parent`.
    """

    def __init__(
        self,
        index: TensorVariable,
        rows: RowSlicer,
        normalise: Normaliser,
        random: Collection[Variable],
        parent: "ObservationSet | None" = None,
    ) -> None:
        self.index = index
        self.rows = rows
        self.parent = parent
        self._normalise = normalise
        self._random = random
        self.owners = normalise.evaluate(index)
        self._key = self._key_of(index)
        self._sources = set(random)
        self.slicer = RowSlicer(len(self.owners), normalise.evaluate, self._sources)
        self._links: dict[Variable, _Lookup] = {}
        # Read in any other way, the index is an array of the training data like any other.
        self._cuts = {leaf: constant(normalise.evaluate(leaf)) for leaf in free_inputs([index])}
        mask = normalise.masks.get(index)
        self._mask = mask if mask is not None and mask.ndim == 1 and free_inputs([mask]) else None

    @property
    def lineage(self) -> list["ObservationSet"]:
        """Itself, and then each set within which it is nested."""
        return [self, *(self.parent.lineage if self.parent else ())]

    @property
    def _above(self) -> RowSlicer:
        return self.rows if self.parent is None else self.parent.slicer

    def _key_of(self, index: TensorVariable) -> Hashable:
        """Equal indices are the same one unless they come from different containers."""
        leaves = free_inputs([self._normalise.masks.get(index, index)])
        return frozenset(leaves), self._normalise.evaluate(index).astype("int64").tobytes()

    def _lookup(self, node: Apply, *, direct: bool = False) -> "_Lookup | None":
        """How this node reads what the observations belong to, if it does."""
        for axis, index in enumerate(node.inputs[1:] if isinstance(node.op, Gather) else ()):
            base = node.inputs[0]
            if self.slicer.n not in index.type.shape:
                continue
            if (vector := as_observation_index(index, self._random)) is None:
                continue
            if base.type.shape[axis] == self._above.n and self._key_of(vector) == self._key:
                return _Lookup(base, axis, vector, self)
            # Replicates may also read their patient, by an index that skips the visits.
            owners = self.owners
            for outer in [] if direct else self.lineage[1:]:
                owners = outer.owners[owners]
                is_alike = np.array_equal(self._normalise.evaluate(vector), owners)
                if is_alike and base.type.shape[axis] == outer._above.n:
                    return _Lookup(base, axis, vector, outer)
        return None

    def axis_after(self, node: Apply) -> int | None:
        """The observations' axis in the node's output, if the node is a lookup by their index."""
        if (lookup := self._lookup(node)) is None:
            return None
        return node.inputs[1 + lookup.axis].type.shape.index(self.slicer.n)

    def is_read_by(self, graph: Variable) -> bool:
        """Whether the graph has these observations."""
        crosses = any(self._lookup(node, direct=True) for node in toposort([graph]))
        return crosses or reads(graph, set(self.slicer.inputs) & set(self._random))

    def nested_index(self, graph: Variable) -> TensorVariable | None:
        """An index by which the graph picks among these observations, as in ``day[visit]``."""
        for node in toposort([graph]):
            for axis, index in enumerate(node.inputs[1:] if isinstance(node.op, Gather) else ()):
                base = node.inputs[0]
                if base.type.shape[axis] != self.slicer.n or not self.is_read_by(base):
                    continue
                vector = as_observation_index(index, self._random)
                stays = isinstance(vector, Constant) and np.array_equal(
                    vector.data, np.arange(self.slicer.n)
                )
                if vector is not None and not stays and self.slicer.trace(self.cut(base)) == axis:
                    return vector
        return None

    def cut(self, graph: TensorVariable) -> TensorVariable:
        """The graph with a placeholder of the observations for each lookup of the rows."""
        [result] = rebuild([graph], self._cuts, self._cut_node)
        for link in set(free_inputs([result])) & set(self._links):
            base, axis, _, via = self._links[link]
            base = base if via.parent is None else via.parent.cut(base)
            if (traced := via._above.trace(base)) is None:
                via._above.align(base, axis)
            elif traced != axis:
                raise RowsMixed(ROW_INDEXING)
        above = {x for each in self.lineage for x in each._above.inputs}
        if reads(result, above & set(self._random)):
            raise RowsMixed("reading both a row's own values and those that an index picks")
        return result

    def _cut_node(self, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        if (lookup := self._lookup(node)) is None:
            return reapply(node, inputs)
        base, axis, index, _ = lookup
        evaluate = self._normalise.evaluate
        value = np.take(evaluate(base), evaluate(index), axis)
        link = pt.tensor(dtype=base.dtype, shape=value.shape)
        evaluate.values[link] = value
        self._links[link] = lookup
        self._sources.add(link)
        self.slicer.inputs[link] = axis
        indices = inputs[1:]
        indices[axis] = constant(np.arange(self.slicer.n).reshape(indices[axis].type.shape))
        return [node.op(link, *indices)]

    def one_observation(self, graph: TensorVariable, axis: int | None = None) -> TensorVariable:
        """The graph for one observation. Its observations' axis is traced, unless it is given."""
        graph = self.cut(graph)
        if axis is None:
            sliced = self.slicer.one_row_of(graph)
        else:
            self.slicer.align(graph, axis)
            sliced = self.slicer.one_row(graph, axis)
        links = {self.slicer.one_row(link, x.axis): x for link, x in self._links.items()}
        read = {leaf: links[leaf] for leaf in free_inputs([sliced]) if leaf in links}
        return substitute(
            sliced, {leaf: x.via._one_owner(x.base, x.axis) for leaf, x in read.items()}
        )

    def _one_owner(self, graph: TensorVariable, axis: int) -> TensorVariable:
        if self.parent is not None:
            return self.parent.one_observation(graph, axis)
        self.rows.align(graph, axis)
        return self.rows.one_row(graph, axis)

    def agreements(self) -> Iterator[Term]:
        """Assertions that each index which skips a level leads where the levels' own indices do."""
        mine = set(free_inputs([self.index]))
        chain = set(free_inputs(each.index for each in self.lineage))
        for _, _, index, via in list(self._links.values()):
            leaves = set(free_inputs([index]))
            if via is self or mine <= leaves <= chain:
                continue
            if via.observations.by_mask:
                raise ModelError(
                    "Replicates read their row by an index of their own, though the visits are "
                    "tied to the rows by counts or a mask. Index level by level: u[patient][visit]."
                )
            self.slicer.align(index, 0)
            is_same = pt.eq(self.slicer.one_row(index, 0), via.observations.owner)
            yield Term("the indices of the levels must agree.", is_same, self.observations)

    def align_index(self) -> None:
        """Record that the index's containers have an entry for each observation, or row."""
        if self._mask is None:
            self.slicer.align(self.index, 0)
        else:
            self._above.align(self._mask, 0)

    @cached_property
    def observations(self) -> Observations:
        """What the row model keeps of all this."""
        self.align_index()
        by_mask = self._mask is not None
        owner = (
            self._above.one_row(self._mask, 0) if by_mask else self.slicer.one_row(self.index, 0)
        )
        parent = self.parent.observations if self.parent else None
        return Observations(owner, by_mask, self.slicer.row_number, self.slicer.n, parent)


class _Lookup(NamedTuple):
    """The index `picks` along an `axis` of `base`, which has an entry for each owner of `via`."""

    base: TensorVariable
    axis: int
    picks: TensorVariable
    via: ObservationSet
