"""What must be known of a per-row variable to remove it or its gaps, besides its density."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pymc as pm
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.discover import Discovery
from pymc_discpost.analysis.listed_values import listed_values
from pymc_discpost.analysis.long_data import ObservationSet
from pymc_discpost.analysis.segments import as_bounds, segments_of
from pymc_discpost.analysis.slicer import RowsMixed
from pymc_discpost.analysis.variables import ModelVariable
from pymc_discpost.compat.graphs import (
    default_transform,
    transform_range,
    untruncated,
)
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.axes import carriers, has_links
from pymc_discpost.graph.edit import constant, descendants, free_inputs
from pymc_discpost.graph.integers import is_integer
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.structure import Distribution, Segment


class SiteReader:
    """Gives one-row graphs about a variable, which read nothing but the `known` placeholders."""

    def __init__(
        self,
        found: Discovery,
        variable: ModelVariable,
        observations: ObservationSet | None,
        known: set[Variable],
    ) -> None:
        self._found = found
        self._variable = variable
        self._observations = observations
        self._known = known

    def _one_row(self, graph: TensorVariable) -> TensorVariable:
        return self._checked(self._found.one_row(self._found.normalise(graph), self._observations))

    def _checked(self, result: TensorVariable) -> TensorVariable:
        if not self._known.issuperset(free_inputs([result])):
            raise RowsMixed("reading all the rows")
        return result

    def distribution(self, rv: TensorVariable | None = None) -> Distribution:
        """The op and its parameters."""
        rv = self._variable.rv if rv is None else rv
        node = rv.owner
        is_listable = is_integer(rv) and not isinstance(node.op, RandomVariable)
        values = listed_values(rv, Interpreter(self._found.probe)) if is_listable else None
        operands = _operands(node)
        inner = [x for x in operands if x.owner and isinstance(x.owner.op, MeasurableOp)]
        try:
            parameters = tuple(self._one_row(x) for x in operands if x not in inner)
        except (RowsMixed, ModelError):
            return Distribution(None, values=values)
        return Distribution(node.op, parameters, tuple(map(self.distribution, inner)), values)

    def icdf(self) -> TensorVariable | None:
        """The inverse CDF, at the variable's own placeholder, if PyMC has one that works."""
        try:
            graph = pm.icdf(self._variable.rv, self._variable.placeholder, warn_rvs=False)
            return self._one_row(graph) if self._gives_numbers(graph) else None
        except (NotImplementedError, RowsMixed):
            return None

    def _gives_numbers(self, icdf: TensorVariable) -> bool:
        """A truncated distribution's may be NaN in a tail whose bound is infinite."""
        normalise = self._found.normalise
        graph = normalise(icdf)
        quantile = self._found.values[self._variable.name]
        fixed = {leaf: normalise.evaluate(leaf) for leaf in free_inputs([graph])}
        levels = (np.full(quantile.type.shape, q, quantile.dtype) for q in (0.02, 0.98))
        return all(np.isfinite(Interpreter(fixed | {quantile: q})(graph)).all() for q in levels)

    def segments(self, *, narrowed: bool) -> tuple[Segment, ...]:
        """The parts of a continuous distribution, within the bounds of its transform."""
        variable = self._variable
        try:
            segments = segments_of(variable.rv, variable.placeholder)
            if narrowed:
                ends = as_bounds(transform_range(variable.transform, variable.rv.owner.inputs))
                segments = [segment.within(*ends) for segment in segments]
            return tuple(map(self._of_one_row, segments))
        except (NotImplementedError, RowsMixed):
            return ()

    def _of_one_row(self, segment: Segment) -> Segment:
        if getattr(self._variable.rv.owner.op, "ndim_supp", 0) and not self._is_by_row(segment):
            # It is only where a search starts, and that of a time series is a loop.
            segment = replace(segment, typical=constant(0.0))
        return segment.edited(self._cell_by_cell)

    def _is_by_row(self, segment: Segment) -> bool:
        try:
            self._cell_by_cell(segment.typical)
        except RowsMixed:
            return False
        return True

    def _cell_by_cell(self, graph: TensorVariable) -> TensorVariable:
        """The one-row form of something that broadcasts against the variable."""
        found = self._found
        normal = found.normalise(graph)
        place = found.place_of(whole := found.values[self._variable.name])
        assert place is not None
        axis = place[1] - whole.ndim + normal.ndim
        if axis < 0 or normal.type.shape[axis] != whole.type.shape[place[1]]:
            return self._one_row(graph)
        return self._checked(found.one_row(normal, self._observations, axis))


def _operands(node: Apply) -> list[TensorVariable]:
    """A distribution's parameters and components, without its size."""
    if isinstance(node.op, pm.Truncated):
        return [untruncated(node.default_output()), *node.inputs[-2:]]
    with suppress(AttributeError, NotImplementedError, TypeError, ValueError):
        return list(node.op.dist_params(node))
    return [operand for operand in node.inputs if isinstance(operand.type, TensorType)]


def is_narrowed(variable: ModelVariable, found: Discovery) -> bool:
    """Whether a transform keeps the variable from some values that its distribution can take."""
    rv = variable.rv
    if variable.transform is None:
        return False
    usual = default_transform(rv.owner.op, rv)
    ends, usual_ends = (transform_range(x, rv.owner.inputs) for x in (variable.transform, usual))
    if ends is None and type(variable.transform) is not type(usual):
        raise ModelError(
            f'"{variable.name}" is a per-row latent with the transform '
            f'"{variable.transform.name}", which changes its support in a way that cannot be '
            "integrated over. Build it from unconstrained variables instead."
        )
    if ends is None or usual_ends is None:
        return False
    evaluate = Interpreter(found.probe)
    pairs = zip(as_bounds(ends), as_bounds(usual_ends), strict=True)
    return any(np.any(evaluate(given) != evaluate(default)) for given, default in pairs)


def event_ndim(found: Discovery, name: str, logp: TensorVariable, value: TensorVariable) -> int:
    """The number of trailing axes along which the variable's cells depend on each other."""
    cells = value.type.shape
    terms = logp.type.shape
    core = getattr(found.variables[name].rv.owner.op, "ndim_supp", 0)
    paired = [
        a for a in range(min(len(cells) - core, len(terms))) if cells[: a + 1] == terms[: a + 1]
    ]
    if len(terms) > len(cells):
        paired = []
    for axis in paired:
        is_separate = cells[axis] == 1 or carriers([logp], value, axis).get(logp) == axis
        if not is_separate and not _is_separate_numerically(found, name, logp, value, axis):
            return len(cells) - axis
    return len(cells) - len(paired)


def _is_separate_numerically(
    found: Discovery, name: str, logp: TensorVariable, value: TensorVariable, axis: int
) -> bool:
    """Where an op has no rule: whether moving some cells moves no other cell's term."""
    reached = descendants([logp], [value])
    if all(has_links(node.op) for node in toposort([logp]) if node.outputs[0] in reached):
        return False
    whole = found.values[name]
    [piece] = found.pieces[name]
    evaluate = found.normalise.evaluate
    fixed = {leaf: evaluate(leaf) for leaf in free_inputs([piece.graph])}
    for position in range(whole.type.shape[axis]):
        moved = np.array(fixed[whole])
        np.moveaxis(moved, axis, 0)[position] += 1
        after = Interpreter(fixed | {whole: moved})(piece.graph)
        after, before = (np.delete(x, position, axis) for x in (after, evaluate(piece.graph)))
        if not np.array_equal(after, before, equal_nan=True):
            return False
    return True
