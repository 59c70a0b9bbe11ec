"""Find what is computed across the entries of per-row data, as in ``when[first]``.

A statistic, such as ``w.mean()``, keeps its training value. Anything else that mixes the entries
must be computed again for new data, so it becomes a covariate in its own right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import Assert
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.discover import Discovery
from pymc_discpost.analysis.untraced import tested_axes
from pymc_discpost.analysis.variables import ModelParts
from pymc_discpost.compat.graphs import ScatterOp
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.axes import follow, has_links
from pymc_discpost.graph.edit import constant, free_inputs, reads, reapply, rebuild, used
from pymc_discpost.graph.integers import must_be_whole
from pymc_discpost.rows.structure import Container

_WHOLE_NUMBERS = Assert("an index holds a fraction or a gap")


@dataclass(frozen=True)
class Formula:
    """A `graph` for data of any length; see `Computed`. The sources are the model's containers."""

    graph: TensorVariable
    sources: dict[Variable, Variable]
    sizes: dict[Variable, int]


def with_computed_containers(found: Discovery) -> tuple[ModelParts, dict[Variable, Formula]]:
    """The model with a container in place of each such array, and the formula of each."""
    parts = found.parts
    placeholders: dict[Variable, Variable] = {}
    containers: dict[Variable, Container] = {}
    formulas = {}
    for tensor in _largest_of_data(found):
        normal = found.normalise(tensor)
        if not mixing_nodes(found, [normal]) or (formula := _formula(found, tensor)) is None:
            continue
        names = dict.fromkeys(parts.containers[x].name or "data" for x in formula.sources.values())
        placeholder = placeholders[tensor] = tensor.type(f"function of {' and '.join(names)}")
        value = constant(found.normalise.evaluate(normal))
        containers[placeholder] = Container(placeholder.name, value, value)
        formulas[placeholder] = formula
    return _replaced(parts, placeholders, containers) if formulas else parts, formulas


def mixing_nodes(found: Discovery, graphs: Sequence[Variable]) -> list[Apply]:
    """The nodes of normalised graphs at which one entry of a per-row container reaches another."""
    carried = {
        x: (axis, slicer.n)
        for slicer in found.slicers
        for x, axis in slicer.inputs.items()
        if x in found.containers
    }
    mixing = []
    for node in toposort(graphs if carried else []):
        known = {x: carried[x] for x in node.inputs if x in carried}
        if not known:
            continue
        if (result := _continued(found, node, known)) is not None:
            carried |= dict.fromkeys(node.outputs, result)
        elif not _is_statistic(found, node, node.outputs[0].type):
            mixing.append(node)
    return mixing


def _continued(
    found: Discovery, node: Apply, known: dict[Variable, tuple[int, int]]
) -> tuple[int, int] | None:
    """The output's axis of entries, and their number, if the node keeps them apart."""
    for observations in found.observation_sets:
        if (axis := observations.axis_after(node)) is not None:
            return axis, observations.slicer.n
    n = next(iter(known.values()))[1]
    axes = {x: axis for x, (axis, _) in known.items()}
    if any(count != n for _, count in known.values()):
        return None
    if has_links(node.op):
        followed = follow(node, axes, n)
        return followed and (followed[0], n)
    tested = tested_axes(node, axes, n, found.normalise.evaluate)
    return tested and (tested[0][node.outputs[0]], n)


def _is_statistic(found: Discovery, node: Apply, kind: TensorType) -> bool:
    shape = getattr(kind, "shape", (None,))
    reduces = isinstance(getattr(node.op, "core_op", node.op), CAReduce | Argmax | Dot | ScatterOp)
    has_entries = any(slicer.n in shape for slicer in found.slicers)
    return not shape or (reduces and not has_entries)


def _normal_form(found: Discovery, tensor: Variable) -> TensorVariable | None:
    try:
        return found.normalise(tensor) if type(tensor.type) is TensorType else None
    except ModelError:
        return None


def _largest_of_data(found: Discovery) -> Iterator[TensorVariable]:
    """The largest arrays of rows or observations that the containers alone decide."""
    per_row = [x for x in found.parts.containers if found.place_of(found.normalise(x))]
    names = [name for name in found.pieces if per_row]
    stack = [found.variables[x].rv if x in found.variables else found.written[x] for x in names]

    random = [x.placeholder for x in found.variables.values()]
    seen = set()
    while stack:
        tensor = stack.pop()
        if tensor in seen or tensor.owner is None or not reads(tensor, per_row):
            continue
        seen.add(tensor)

        is_padding = isinstance(tensor.owner.op, DimShuffle)
        is_plain = not (is_padding or _has_generators(tensor) or used([tensor], random))
        normal = _normal_form(found, tensor) if is_plain else None
        if normal is not None and any(slicer.n in normal.type.shape for slicer in found.slicers):
            yield tensor
        else:
            stack += tensor.owner.inputs


def _has_generators(tensor: Variable) -> bool:
    return any(isinstance(leaf.type, RandomType) for leaf in free_inputs([tensor]))


def _formula(found: Discovery, tensor: TensorVariable) -> Formula | None:
    """None if it reads a plain array with an entry for each training row, or a variable's shape."""
    containers = found.parts.containers
    per_row = [x for x in containers if found.place_of(found.normalise(x))]
    lengths = {slicer.n for slicer in found.slicers}
    inputs = {
        x: pt.tensor(dtype="float64", shape=[None if n != 1 else 1 for n in x.type.shape])
        for x in containers
    }
    sizes = {n: pt.lscalar("length") for n in lengths}

    def rule(node: Apply, operands: list[Variable]) -> Sequence[Variable]:
        normal = _normal_form(found, node.outputs[0]) if len(node.outputs) == 1 else None
        if normal is not None and reads(node.outputs[0], per_row) and free_inputs([normal]):
            if _is_statistic(found, node, normal.type):
                return [constant(found.normalise.evaluate(normal))]
        elif normal is not None and normal.ndim and normal.type.shape[0] in lengths:
            cells = found.normalise.evaluate(normal)
            if not free_inputs([normal]) and np.all(cells == cells[0]):  # As in zeros(n_rows).
                first = constant(cells[0], "float64")
                return [pt.alloc(first, sizes[len(cells)], *cells.shape[1:])]
        for position in must_be_whole(node, operands):
            given = operands[position]
            if node.inputs[position].dtype != "bool":
                given = _WHOLE_NUMBERS(given, pt.all(pt.eq(given, pt.floor(given))))
            operands[position] = given.astype(node.inputs[position].dtype)
        return reapply(node, operands)

    [graph] = rebuild([tensor], dict(inputs), rule)
    leaves = set(free_inputs([graph]))
    is_tied = any(
        isinstance(x, Constant) and lengths & set(getattr(x.type, "shape", ())) - {1}
        for x in ancestors([graph])
    )
    if is_tied or not leaves <= {*inputs.values(), *sizes.values()}:
        return None
    return Formula(
        graph,
        {new: old for old, new in inputs.items() if new in leaves},
        {size: n for n, size in sizes.items() if size in leaves},
    )


def _replaced(
    parts: ModelParts, placeholders: dict[Variable, Variable], added: dict[Variable, Container]
) -> ModelParts:
    memo = dict(placeholders)

    def edit(graph: Variable) -> TensorVariable:
        return rebuild([graph], memo, reapply)[0]

    return replace(
        parts,
        variables=[replace(x, rv=edit(x.rv)) for x in parts.variables],
        potentials={name: edit(graph) for name, graph in parts.potentials.items()},
        deterministics={name: edit(graph) for name, graph in parts.deterministics.items()},
        containers=parts.containers | added,
    )


def place_sources(found: Discovery, formulas: dict[Variable, Formula]) -> None:
    """Give rows or observations to the containers that nothing but a formula reads."""
    for placeholder, formula in formulas.items():
        result = found.normalise(placeholder)
        slicers = sorted(found.slicers, key=lambda slicer: result not in slicer.inputs)
        for source in map(found.normalise, formula.sources.values()):
            slicer = next((x for x in slicers if x.n in source.type.shape), None)
            if slicer is not None and found.place_of(source) is None:
                slicer.align(source, source.type.shape.index(slicer.n))
