"""Split a variable's segments where another density may jump, so that no rule straddles an edge.

Such an edge is a comparison: a threshold, as in ``switch(z > 0, ...)``, or the end of a support, as
in ``Uniform(0, z)``. A split in the wrong place costs time, but leaves the integral as it is.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable, equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.graph.edit import (
    constant,
    descendants,
    fold,
    free_inputs,
    is_filled_with,
    reads,
    scalar_op_name,
    unexpanded,
)
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.rows.structure import Site

_COMPARISONS = ("LT", "LE", "GT", "GE")
# Of a comparison with more cells than this, only the lowest and the highest edge are taken.
_MOST_CELLS = 4
_MOST_EDGES = 6


def split_at_jumps(site: Site, analysis: Analysis, inputs: Inputs, *, thresholds: bool) -> Site:
    """The site with a segment between each two edges; the site itself if it meets none.

    Without `thresholds`, only the ends of supports count. Many of the other comparisons in PyMC's
    densities merely choose between two forms of one smooth function.
    """
    if site.is_discrete or not site.is_cellwise or not site.segments:
        return site
    edges: list[TensorVariable] = []
    for edge in [*_edges(site, analysis, inputs, thresholds=thresholds)][:_MOST_EDGES]:
        for position, earlier in enumerate(edges):  # A sort by insertion, cell by cell.
            edges[position], edge = pt.minimum(earlier, edge), pt.maximum(earlier, edge)
        edges.append(edge)
    if not edges:
        return site
    intervals = list(pairwise([constant(-np.inf), *edges, constant(np.inf)]))
    atoms = [x for x in site.segments if x.log_density is None]
    pieces = [x.within(*ends) for x in site.segments if x not in atoms for ends in intervals]
    return replace(site, segments=(*atoms, *pieces), is_narrowed=True)


def _edges(
    site: Site, analysis: Analysis, inputs: Inputs, *, thresholds: bool
) -> Iterator[TensorVariable]:
    row = analysis.row
    later = row.sites[[x.name for x in row.sites].index(site.name) + 1 :]
    # These have no value yet, or will take one that depends on this site's.
    unsettled = {x.value for x in later if x.is_parent or x.observed is None or not x.is_cellwise}
    unsettled |= {x.value for x in later if x is row.target and not analysis.target.classes}
    readers = [(x.logp, x) for x in later] + [(x.graph, None) for x in row.potentials]
    found: list[TensorVariable] = []
    for graph, reader in readers:
        reached = descendants([graph], [site.value])
        if graph not in reached:
            continue
        supports = _checks_of_support(reader) if reader else []
        for side, other in _comparisons(ancestors([graph]) if thresholds else supports, reached):
            level = pt.switch(abs(other) < np.inf, other, 0.0).astype("float64")
            if (roots := _solved(side, level, site.value, reached)) is None:
                continue
            roots = fold(roots)
            is_new = not any(equal_computations([roots], [x]) for x in found)
            if is_new and unsettled.isdisjoint(free_inputs([roots])) and _is_inside(roots, site):
                found.append(roots)
                seen = inputs.seen(reader) if reader and reader.is_cellwise else None
                yield from _for_each_cell(roots, site, seen)


def _checks_of_support(site: Site) -> Iterator[Variable]:
    """The conditions on the site's value that decide whether its density is zero."""
    conditions = [
        x.owner.inputs[0]
        for x in ancestors([site.logp])
        if scalar_op_name(x) == "Switch"
        and any(is_filled_with(unexpanded(branch), -np.inf) for branch in x.owner.inputs[1:])
    ]
    while conditions:
        condition = conditions.pop()
        if scalar_op_name(condition) in _COMPARISONS:
            yield from [condition] * reads(condition, [site.value])
        elif condition.owner and condition.dtype == "bool":
            conditions += condition.owner.inputs


def _comparisons(
    steps: Iterable[Variable], reached: set[Variable]
) -> Iterator[tuple[TensorVariable, TensorVariable]]:
    """For the comparisons among the steps: the side that is `reached`, and the side that is not."""
    for step in steps:
        if step in reached and scalar_op_name(step) in _COMPARISONS:
            other, side = sorted(step.owner.inputs, key=reached.__contains__)
            if other not in reached:
                yield side, other


def _solved(
    side: TensorVariable, level: TensorVariable, value: Variable, reached: set[Variable]
) -> TensorVariable | None:
    """The `value` at which `side` is `level`. Where there is none, it is any finite number."""
    if side is value:
        return level
    inner, *again = [x for x in side.owner.inputs if x in reached]
    if again:
        return None
    others = [x for x in side.owner.inputs if x not in reached]
    is_first = inner is side.owner.inputs[0]
    match scalar_op_name(side):
        case None if isinstance(side.owner.op, DimShuffle) and prod(inner.type.shape) == 1:
            pass
        case "Add":
            level -= pt.add(*others)
        case "Sub":
            level = level + others[0] if is_first else others[0] - level
        case "Neg":
            level = -level
        case "Mul":
            level /= _nonzero(pt.mul(*others))
        case "TrueDiv":
            level = level * others[0] if is_first else others[0] / _nonzero(level)
        case "Exp":
            level = pt.log(abs(_nonzero(level)))
        case _:
            return None
    return _solved(inner, level, value, reached)


def _nonzero(x: TensorVariable) -> TensorVariable:
    return pt.switch(pt.eq(x, 0), 1.0, x)


def _is_inside(roots: TensorVariable, site: Site) -> bool:
    """False for an edge that is known to miss the support, as that of a check for a sign does."""
    ends = [(fold(x.lower), fold(x.upper)) for x in site.segments]
    if not all(isinstance(x, Constant) for x in [roots, *chain(*ends)]):
        return True
    lowest, highest = roots.data.min(), roots.data.max()
    return any(lower.data.min() < highest and lowest < upper.data.max() for lower, upper in ends)


def _for_each_cell(
    roots: TensorVariable, site: Site, seen: TensorVariable | None
) -> list[TensorVariable]:
    """The edges that the roots give, each of which broadcasts against the site."""
    shape = site.value.type.shape
    if prod(shape) > 1:
        fits = roots.ndim == len(shape) and all(
            n in (1, m) for n, m in zip(roots.type.shape, shape, strict=True)
        )
        return [roots] * fits
    count = prod(roots.type.shape)
    if count <= _MOST_CELLS:
        return [gather(roots.reshape((count,)), j) for j in range(count)]
    if seen is None or seen.type.shape != roots.type.shape:
        return [roots.min(), roots.max()]
    return [pt.switch(seen, roots, roots.max()).min(), pt.switch(seen, roots, roots.min()).max()]
