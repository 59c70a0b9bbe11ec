"""What must be known of a per-row variable to remove it or its gaps, besides its density."""

from contextlib import suppress

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob import transforms
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.discover import Discovery
from pymc_discpost.analysis.long_data import ObservationSet
from pymc_discpost.analysis.slicer import RowsMixed
from pymc_discpost.analysis.variables import ModelVariable
from pymc_discpost.compat.graphs import default_transform, support_point
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.axes import carriers, has_links
from pymc_discpost.graph.edit import descendants, free_inputs
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.structure import Distribution, Unconstrained

_ONE_TO_ONE = (
    transforms.LogTransform,
    transforms.LogOddsTransform,
    transforms.IntervalTransform,
    type(pm.distributions.transforms.log_exp_m1),
)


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

    def _one_row(self, graph: TensorVariable, axis: int | None = None) -> TensorVariable:
        result = self._found.one_row(self._found.normalise(graph), self._observations, axis)
        if not self._known.issuperset(free_inputs([result])):
            raise RowsMixed("reading all the rows")
        return result

    def distribution(self, rv: TensorVariable | None = None) -> Distribution:
        """The op and its parameters."""
        node = (self._variable.rv if rv is None else rv).owner
        operands = [operand for operand in node.inputs if isinstance(operand.type, TensorType)]
        with suppress(AttributeError, NotImplementedError, TypeError, ValueError):
            operands = list(node.op.dist_params(node))
        inner = [x for x in operands if x.owner and isinstance(x.owner.op, MeasurableOp)]
        try:
            parameters = tuple(self._one_row(x) for x in operands if x not in inner)
        except (RowsMixed, ModelError):
            return Distribution(None)
        return Distribution(node.op, parameters, tuple(map(self.distribution, inner)))

    def icdf(self) -> TensorVariable | None:
        """The inverse CDF, at the variable's own placeholder, if PyMC has one."""
        try:
            return self._one_row(
                pm.icdf(self._variable.rv, self._variable.placeholder, warn_rvs=False)
            )
        except (NotImplementedError, RowsMixed):
            return None

    def unconstrained(self, axis: int) -> Unconstrained | None:
        """How the sampler would reach the variable's values, if it does so cell by cell."""
        name = self._variable.name
        rv = self._variable.rv
        free = self._variable.placeholder
        usual = default_transform(rv.owner.op, rv)
        inputs = rv.owner.inputs
        transform = self._variable.transform or usual
        if transform is not None and not isinstance(transform, _ONE_TO_ONE):
            if type(transform) is type(usual):
                return None
            raise ModelError(
                f'"{name}" is a per-row latent with the transform "{transform.name}", which '
                "changes its support in a way that cannot be integrated over. Build it from "
                "unconstrained variables instead."
            )
        narrows = not np.allclose(self._ends(transform), self._ends(usual))
        start = pt.zeros_like(free)
        with suppress(NotImplementedError):
            typical = support_point(rv)
            typical = typical if transform is None else transform.forward(typical, *inputs)
            start = pt.switch(pt.isnan(typical) | pt.isinf(typical), 0.0, typical)
        value = free
        slope = pt.zeros_like(free)
        if transform is not None:
            value = transform.backward(free, *inputs)
            slope = transform.log_jac_det(free, *inputs)
        try:
            value, slope, start = (self._one_row(x, axis) for x in (value, slope, start))
        except RowsMixed:
            if narrows:
                raise
            return None
        return Unconstrained(value, slope, start, narrows)

    def _ends(self, transform: transforms.Transform | None) -> np.ndarray:
        """The ends of a transform's range, at the probe point."""
        variable = self._variable
        evaluate = Interpreter(self._found.probe)
        far = [np.full(evaluate(variable.placeholder).shape, end) for end in (-1e30, 1e30)]
        if transform is not None:
            far = [
                evaluate(transform.backward(pt.as_tensor(x), *variable.rv.owner.inputs))
                for x in far
            ]
        return np.clip(far, -1e20, 1e20)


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
