"""The distribution of the target in a rewritten model."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.basic import categorical
from pytensor.tensor.random.utils import normalize_size_param
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.rewriting.conditional import log_conditional

# What PyMC casts observed integers to; any other type would be cast in every gradient.
LABEL_DTYPE = "int32"


class ClassGivenRowRV(pm.SymbolicRandomVariable):
    name = "class_given_row"
    extended_signature = "[rng],[size],(k),()->[rng],()"
    _print_name = ("ClassGivenRow", "\\operatorname{ClassGivenRow}")

    @classmethod
    def rv_op(cls, log_joint: Any, first: Any, *, size: Any = None, rng: Any = None) -> Any:
        operands = [normalize_rng_param(rng), normalize_size_param(size), log_joint, first]
        rng, size, log_joint, first = inputs = [operand.type() for operand in operands]
        shares = pt.special.softmax(log_joint, axis=-1)
        next_rng, position = categorical.make_node(rng, size, shares).outputs
        return cls(inputs=inputs, outputs=[next_rng, (position + first).astype(LABEL_DTYPE)])(
            *operands
        )


class ClassGivenRow(pm.Discrete):
    """A class, given its row of L.

    Unlike ``Categorical(logit_p=L)``, its gradient stays finite when a class is far away.
    """

    rv_type = ClassGivenRowRV
    rv_op = ClassGivenRowRV.rv_op

    @classmethod
    def dist(cls, log_joint: TensorVariable, first: int, **kwargs: Any) -> TensorVariable:
        return super().dist([log_joint, pt.as_tensor(first, dtype="int64")], **kwargs)

    def logp(value: Any, log_joint: TensorVariable, first: TensorVariable) -> TensorVariable:
        return log_conditional(value, log_joint, first)

    def support_point(rv: Any, size: Any, log_joint: TensorVariable, first: Any) -> TensorVariable:
        return (pt.argmax(log_joint, axis=-1) + first + pt.zeros_like(rv)).astype(rv.dtype)
