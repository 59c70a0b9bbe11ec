"""The labels of the axes of the data: their own, or those of whatever they line up with."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.math import Dot
from scipy.cluster.hierarchy import DisjointSet

from pymc_discpost.graph.axes import links
from pymc_discpost.rows.alignment import axes_in
from pymc_discpost.rows.structure import Axis


def name_axes(
    model: pm.Model,
    data: Iterable[Variable],
    parameters: Iterable[Variable],
    graphs: Iterable[Variable],
    sources: Mapping[Variable, Variable],
) -> dict[Variable, tuple[Axis, ...]]:
    """The axes of each placeholder of `data`. `sources` are the graphs that some observe."""
    declared = {x: axes_in(model, x.name, x.ndim) for x in data}
    of_parameters = {x: axes_in(model, x.name, x.ndim) for x in parameters}
    if not any(axis.dim for axes in (declared | of_parameters).values() for axis in axes):
        return declared
    lined_up = _lined_up([*graphs, *sources.values()])
    for value, source in sources.items():
        for axis in range(value.ndim):
            _merge(lined_up, (value, axis), (source, axis))

    def borrowed(value: Variable, position: int) -> Axis:
        others = lined_up.subset((value, position)) if (value, position) in lined_up else ()
        for donors in (declared, of_parameters):
            axes = [
                donors[x][a] for x, a in others if x in donors and donors[x][a].labels is not None
            ]
            if axes and all(axis.labels.equals(axes[0].labels) for axis in axes):
                return replace(min(axes, key=lambda x: str(x.dim)), inferred=donors is not declared)
        return Axis()

    return {
        value: tuple(axis if axis.dim else borrowed(value, a) for a, axis in enumerate(axes))
        for value, axes in declared.items()
    }


def _lined_up(graphs: list[Variable]) -> DisjointSet:
    """The sets of (tensor, axis) whose cells meet one to one."""
    found = DisjointSet()
    for node in toposort(graphs):
        for axis, n in enumerate(getattr(node.outputs[0].type, "shape", ())):
            sources = links(node, axis, n) if n and n > 1 else None
            for operand, source in zip(node.inputs, sources or (), strict=False):
                if source is not None and operand.type.shape[source] == n:
                    _merge(found, (node.outputs[0], axis), (operand, source))
        if isinstance(getattr(node.op, "core_op", node.op), Dot):
            left, right = node.inputs
            _merge(found, (left, left.ndim - 1), (right, max(right.ndim - 2, 0)))
    return found


def _merge(sets: DisjointSet, first: tuple, second: tuple) -> None:
    sets.add(first)
    sets.add(second)
    sets.merge(first, second)
