"""The log density of each variable and Potential, in normal form."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np
import pymc as pm
import scipy.sparse
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.variables import ModelVariable
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import fold_node, reads, reapply, rebuild, scalar_op_name
from pymc_discpost.graph.interpret import Interpreter


def logp_of(rv: TensorVariable, value: TensorVariable) -> TensorVariable:
    """`pm.logp`, with any constant bounds in the open."""

    def fold_padding(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        outputs = reapply(node, inputs)
        return fold_node(outputs) if isinstance(node.op, DimShuffle | Elemwise) else outputs

    # PyMC leaves out an infinite bound, whose gradient is NaN, only if it is a plain constant.
    return pm.logp(rebuild([rv], {}, fold_padding)[0], value, warn_rvs=False)


def log_density(variable: ModelVariable) -> TensorVariable:
    """The variable's logp at its placeholder."""
    try:
        return logp_of(variable.rv, variable.placeholder)
    except NotImplementedError as error:
        raise ModelError(
            f'"{variable.name}" has no logp ({error}), so it cannot be evaluated under other '
            "classes. Use a distribution that has one, or pm.CustomDist with logp=."
        ) from error


def with_row_totals(
    variable: ModelVariable, evaluate: Interpreter, random: Collection[Variable]
) -> ModelVariable:
    """A Multinomial whose `n` is each row's total, rewritten to say so: new rows have their own."""
    node = variable.rv.owner
    data = variable.observed
    if not isinstance(node.op, pm.Multinomial | pm.DirichletMultinomial) or data is None:
        return variable
    n = node.op.dist_params(node)[0]
    if reads(n, random) or np.ma.is_masked(data) or _is_one_number(n):
        return variable
    counts = data if scipy.sparse.issparse(data) else evaluate(variable.placeholder)
    totals = np.asarray(counts.sum(axis=-1)).reshape(counts.shape[:-1])
    if not np.all(evaluate(n) == totals):
        return variable
    inputs = [variable.placeholder.sum(axis=-1) if x is n else x for x in node.inputs]
    return replace(variable, rv=reapply(node, inputs)[variable.rv.index])


def _is_one_number(variable: Variable) -> bool:
    is_padded = variable.owner and isinstance(variable.owner.op, DimShuffle)
    return (variable.owner.inputs[0] if is_padded else variable).ndim == 0


def summands(term: TensorVariable, per_row: Collection[Variable]) -> Iterator[TensorVariable]:
    """Tensors whose cells add up to the term's, with any outer sum over the rows undone."""
    node = term.owner
    name = scalar_op_name(term)
    if node and isinstance(node.op, Sum) and prod(term.type.shape) == 1:
        yield from summands(node.inputs[0], per_row)
    elif node is None or not _holds_a_total(term):
        yield term
    elif isinstance(node.op, DimShuffle | Sum) or name == "Cast":
        yield from summands(node.inputs[0], per_row)
    elif name in ("Add", "Sub", "Neg"):
        for position, operand in enumerate(node.inputs):
            negated = name == "Neg" or (name == "Sub" and position == 1)
            yield from (-piece if negated else piece for piece in summands(operand, per_row))
    elif (scaled := _scaled_operand(term, per_row)) is not None:
        for piece in summands(scaled, per_row):
            yield node.op(*(piece if x is scaled else x.squeeze() for x in node.inputs))
    else:
        yield term


def _holds_a_total(term: Variable) -> bool:
    """Whether this is a single number, computed from a sum of several."""
    node = term.owner
    if node is None or prod(term.type.shape) != 1:
        return False
    if isinstance(node.op, Sum):
        return term.ndim == 0
    passes_on = isinstance(node.op, DimShuffle) or scalar_op_name(term) is not None
    return passes_on and term.ndim == 0 and any(map(_holds_a_total, node.inputs))


def _scaled_operand(term: Variable, per_row: Collection[Variable]) -> Variable | None:
    name = scalar_op_name(term)
    operands = term.owner.inputs
    varying = [operand for operand in operands if reads(operand, per_row)]
    if len(varying) == 1 and (name == "Mul" or (name == "TrueDiv" and varying[0] is operands[0])):
        return varying[0]
    return None
