"""The distribution of the target in a rewritten model."""

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.random.basic import categorical
from pytensor.tensor.random.utils import normalize_size_param
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.compat.graphs import normalize_rng_param
from pymc_discpost.rewriting.conditional import log_conditional
from pymc_discpost.rewriting.weights import weighted

# What PyMC casts observed integers to; any other type would be cast in every gradient.
LABEL_DTYPE = "int32"


class ClassGivenRowRV(pm.SymbolicRandomVariable):
    name = "class_given_row"
    extended_signature = "[rng],[size],(k),(),()->[rng],()"
    _print_name = ("ClassGivenRow", "\\operatorname{ClassGivenRow}")

    @classmethod
    def rv_op(
        cls,
        log_joint: Variable,
        first: Variable,
        weight: Variable,
        *,
        size: Variable | None = None,
        rng: Variable | None = None,
    ) -> TensorVariable:
        operands = [normalize_rng_param(rng), normalize_size_param(size), log_joint, first, weight]
        rng, size, log_joint, first, _ = inputs = [operand.type() for operand in operands]
        shares = pt.special.softmax(log_joint, axis=-1)
        next_rng, position = categorical.make_node(rng, size, shares).outputs
        op = cls(inputs=inputs, outputs=[next_rng, (position + first).astype(LABEL_DTYPE)])
        return op(*operands)


class ClassGivenRow(pm.Discrete):
    """A class, given its row of L. Its logp counts `weight` times.

    Unlike ``Categorical(logit_p=L)``, its gradient stays finite when a class is far away.
    """

    rv_type = ClassGivenRowRV
    rv_op = ClassGivenRowRV.rv_op

    @classmethod
    def dist(
        cls, log_joint: TensorVariable, first: int, weight: TensorVariable, **kwargs: object
    ) -> TensorVariable:
        return super().dist([log_joint, pt.as_tensor(first, dtype="int64"), weight], **kwargs)

    def logp(
        value: TensorVariable,
        log_joint: TensorVariable,
        first: TensorVariable,
        weight: TensorVariable,
    ) -> TensorVariable:
        return weighted(weight, log_conditional(value, log_joint, first))

    def support_point(
        rv: TensorVariable,
        size: Variable,
        log_joint: TensorVariable,
        first: Variable,
        weight: Variable,
    ) -> TensorVariable:
        return (pt.argmax(log_joint, axis=-1) + first + pt.zeros_like(rv)).astype(rv.dtype)
