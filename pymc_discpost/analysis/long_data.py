"""Long data: measurements that an index ties to the rows, as in ``mu[c[subject]]``.

To get the density of one observation, each lookup such as ``c[subject]`` is replaced by a
placeholder with an entry for each observation. The graph is sliced to one observation, as others
are to one row. Then each placeholder gives way to the one-row graph of what was looked up, here
``c``.
"""

from collections.abc import Collection, Hashable, Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.normalise import Normaliser
from pymc_discpost.analysis.slicer import ROW_INDEXING, RowSlicer, RowsMixed
from pymc_discpost.graph.edit import constant, free_inputs, reads, reapply, rebuild, substitute
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.rows.structure import Observations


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
    """The observations of one index, and the slicer that treats them as rows."""

    def __init__(
        self,
        index: TensorVariable,
        rows: RowSlicer,
        normalise: Normaliser,
        random: Collection[Variable],
    ) -> None:
        self.index = index
        self.rows = rows
        self._normalise = normalise
        self._random = random
        self.owners = normalise.evaluate(index)
        self._key = self._key_of(index)
        self._sources = set(random)
        self.slicer = RowSlicer(len(self.owners), normalise.evaluate, self._sources)
        self._links: dict[Variable, tuple[TensorVariable, int]] = {}
        # Read in any other way, the index is an array of the training data like any other.
        self._cuts = {leaf: constant(normalise.evaluate(leaf)) for leaf in free_inputs([index])}
        mask = normalise.masks.get(index)
        self._mask = mask if mask is not None and mask.ndim == 1 and free_inputs([mask]) else None

    def _key_of(self, index: TensorVariable) -> Hashable:
        """Equal indices are the same one unless they come from different containers."""
        leaves = free_inputs([self._normalise.masks.get(index, index)])
        return frozenset(leaves), self._normalise.evaluate(index).astype("int64").tobytes()

    def _position(self, node: Apply) -> int | None:
        """Which index of this node is the observations', if it looks up the rows with it."""
        for position, index in enumerate(node.inputs[1:] if isinstance(node.op, Gather) else ()):
            if (
                node.inputs[0].type.shape[position] == self.rows.n
                and self.slicer.n in index.type.shape
            ):
                vector = as_observation_index(index, self._random)
                if vector is not None and self._key_of(vector) == self._key:
                    return position
        return None

    def is_read_by(self, graph: Variable) -> bool:
        """Whether the graph has these observations."""
        crosses = any(self._position(node) is not None for node in toposort([graph]))
        return crosses or reads(graph, set(self.slicer.inputs) & set(self._random))

    def cut(self, graph: TensorVariable) -> TensorVariable:
        """The graph with a placeholder of the observations for each lookup of the rows."""
        [result] = rebuild([graph], self._cuts, self._cut_node)
        for link in set(free_inputs([result])) & set(self._links):
            base, axis = self._links[link]
            if (traced := self.rows.trace(base)) is None:
                self.rows.align(base, axis)
            elif traced != axis:
                raise RowsMixed(ROW_INDEXING)
        if reads(result, set(self.rows.inputs) & set(self._random)):
            raise RowsMixed("reading both a row's own values and those that an index picks")
        return result

    def _cut_node(self, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        if (position := self._position(node)) is None:
            return reapply(node, inputs)
        base = node.inputs[0]
        evaluate = self._normalise.evaluate
        value = np.take(evaluate(base), self.owners, position)
        link = pt.tensor(dtype=base.dtype, shape=value.shape)
        evaluate.values[link] = value
        self._links[link] = (base, position)
        self._sources.add(link)
        self.slicer.inputs[link] = position
        indices = inputs[1:]
        indices[position] = constant(np.arange(self.slicer.n).reshape(indices[position].type.shape))
        return [node.op(link, *indices)]

    def one_observation(self, graph: TensorVariable, axis: int | None = None) -> TensorVariable:
        """The graph for one observation. Its observations' axis is traced, unless it is given."""
        graph = self.cut(graph)
        if axis is None:
            sliced = self.slicer.one_row_of(graph)
        else:
            self.slicer.align(graph, axis)
            sliced = self.slicer.one_row(graph, axis)
        links = {self.slicer.one_row(link, a): (base, a) for link, (base, a) in self._links.items()}
        read = [leaf for leaf in free_inputs([sliced]) if leaf in links]
        return substitute(sliced, {leaf: self.rows.one_row(*links[leaf]) for leaf in read})

    def align_index(self) -> None:
        """Record that the index's containers have an entry for each observation, or row."""
        if self._mask is None:
            self.slicer.align(self.index, 0)
        else:
            self.rows.align(self._mask, 0)

    @cached_property
    def observations(self) -> Observations:
        """What the row model keeps of all this."""
        self.align_index()
        by_mask = self._mask is not None
        owner = self.rows.one_row(self._mask, 0) if by_mask else self.slicer.one_row(self.index, 0)
        return Observations(owner, by_mask, self.slicer.row_number, self.slicer.n)
