"""log p(c | x) from L, in the form that is quickest to compile and to differentiate."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.ops.no_gradient import no_gradient
from pymc_discpost.graph.stability import logsumexp


def log_conditional(
    labels: TensorVariable, log_joint: TensorVariable, first: int | TensorVariable
) -> TensorVariable:
    """log p(c | x) for classes numbered from `first`. The label `first - 1` means unlabelled."""
    position = labels - first
    is_label = pt.eq(pt.shape_padright(position), pt.arange(log_joint.type.shape[-1]))
    # Each step is written so that it fuses with its neighbours, since every loop is compiled apart.
    top = no_gradient(pt.maximum(log_joint, np.finfo(log_joint.dtype).min).max(axis=-1))
    total = pt.exp(log_joint - top[..., None]).sum(axis=-1)
    # The total is 0 only in a row that no class can give, and at least 1 in any other.
    margin = top + pt.log(total + pt.eq(total, 0))
    is_class = (position >= 0) & (position < log_joint.type.shape[-1])
    otherwise = pt.switch(pt.eq(position, -1), 0.0, np.inf)
    return pt.switch(is_label, log_joint, 0.0).sum(axis=-1) - pt.switch(is_class, margin, otherwise)


def log_mass(
    labels: TensorVariable, log_joint: TensorVariable, first: int, possible: TensorVariable
) -> TensorVariable:
    """As `log_conditional`, but a row without a label has one of its `possible` classes."""
    position = pt.shape_padright(labels - first)
    is_label = pt.eq(position, pt.arange(log_joint.type.shape[-1]))
    is_known = pt.switch(pt.eq(position, -1), possible, is_label)
    return logsumexp(pt.switch(is_known, log_joint, -np.inf), -1) - logsumexp(log_joint, -1)
