"""Take a continuous distribution apart into atoms, and densities on intervals."""

from dataclasses import replace
from functools import singledispatch

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.op import Op
from pytensor.tensor import TensorLike
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.terms import logp_of
from pymc_discpost.compat.graphs import (
    AnyMixture,
    CustomDistRV,
    default_transform,
    support_point,
    transform_range,
    untruncated,
)
from pymc_discpost.graph.edit import constant, fold, is_filled_with, reads, scalar_op_name
from pymc_discpost.graph.stability import safe_log
from pymc_discpost.rows.structure import Segment

# A CustomDist has no transform to give its support, but its generator may end in one of these.
_RANGES = {
    **dict.fromkeys(["Abs", "Exp", "Softplus", "Sqr", "Sqrt"], (0, np.inf)),
    "Sigmoid": (0, 1),
    "Tanh": (-1, 1),
}


def segments_of(rv: TensorVariable, value: TensorVariable) -> list[Segment]:
    """The parts whose sum is the distribution, with their densities at `value`.

    Raises NotImplementedError if its support is no union of intervals.
    """
    return _segments(rv.owner.op, rv, value)


def as_bounds(ends: tuple[TensorLike, TensorLike] | None) -> list[TensorVariable]:
    """Two bounds as tensors of doubles."""
    if ends is None:
        raise NotImplementedError
    return [pt.as_tensor(x).astype("float64") if hasattr(x, "type") else _double(x) for x in ends]


def _double(number: TensorLike) -> TensorVariable:
    return constant(number, "float64")


@singledispatch
def _segments(op: Op, rv: TensorVariable, value: TensorVariable) -> list[Segment]:
    if not rv.dtype.startswith("float"):  # Its logp may be finite between its values.
        raise NotImplementedError
    lower, upper = as_bounds(transform_range(default_transform(op, rv), rv.owner.inputs))
    if isinstance(op, pm.Wald):  # Its transform ignores its shift.
        lower = rv.owner.inputs[-1].astype("float64")
    if (
        isinstance(op, OpFromGraph)
        and is_filled_with(lower, -np.inf)
        and is_filled_with(upper, np.inf)
    ):
        last_step = scalar_op_name(op.inner_outputs[rv.index]) or ""
        lower, upper = as_bounds(_RANGES.get(last_step, (-np.inf, np.inf)))
    is_heavy = isinstance(op, pm.Cauchy | pm.StudentT | pm.SkewStudentT)
    return [Segment(_double(0), logp_of(rv, value), lower, upper, _typical(rv), is_heavy)]


def _typical(rv: TensorVariable) -> TensorVariable:
    """A value with a high density. For a CustomDist, a parameter may beat the guess of 0."""
    op = rv.owner.op
    try:
        best = support_point(rv)
    except (NotImplementedError, TypeError):
        best = _double(0)
    best = _double(0) if reads(best, [rv]) else best
    if not isinstance(op, CustomDistRV) or op.ndim_supp or any(op.ndims_params):
        return best
    for parameter in op.dist_params(rv.owner):
        heights = [logp_of(rv, x.astype(rv.dtype)) for x in (best, parameter)]
        best = pt.switch((heights[1] > heights[0]) | pt.isnan(heights[0]), parameter, best)
    return best


def _atom(position: TensorVariable, log_mass: TensorVariable) -> Segment:
    return Segment(log_mass, None, position, position, position)


@_segments.register(pm.DiracDelta)
def _constant(op: Op, rv: TensorVariable, value: TensorVariable) -> list[Segment]:
    return [_atom(rv.owner.inputs[-1].astype("float64"), _double(0))]


@_segments.register(pm.Truncated)
def _truncated(op: Op, rv: TensorVariable, value: TensorVariable) -> list[Segment]:
    [whole, *others] = segments_of(untruncated(rv), value)
    if others or whole.log_density is None:
        raise NotImplementedError
    inside = whole.within(*as_bounds(rv.owner.inputs[-2:]))
    return [replace(inside, log_density=logp_of(rv, value))]


@_segments.register(pm.Censored)
def _censored(op: Op, rv: TensorVariable, value: TensorVariable) -> list[Segment]:
    base, *ends = rv.owner.inputs
    lower, upper = map(fold, as_bounds(tuple(ends)))
    # An atom of the base that lies on the lower bound is in the CDF there.
    segments = [
        replace(x, log_weight=pt.switch(pt.eq(x.lower, lower), -np.inf, x.log_weight))
        if x.log_density is None
        else x
        for x in segments_of(base, value)
    ]
    segments = [segment.within(lower, upper) for segment in segments]
    for bound, open_end in ((lower, -np.inf), (upper, np.inf)):
        if not is_filled_with(bound, open_end):
            position = pt.switch(pt.isinf(bound), segments[0].typical, bound)
            log_mass = pt.switch(pt.isinf(bound), -np.inf, logp_of(rv, position))
            segments.append(_atom(position, log_mass))
    return segments


@_segments.register(AnyMixture)
def _mixture(op: Op, rv: TensorVariable, value: TensorVariable) -> list[Segment]:
    _, weights, *components = rv.owner.inputs
    if len(components) > 1:
        each = [segments_of(component, value) for component in components]
    else:
        stacked = segments_of(components[0], pt.shape_padright(value))
        count = weights.type.shape[-1] or components[0].type.shape[-1]
        if count is None:
            raise NotImplementedError
        each = [[_component(segment, j) for segment in stacked] for j in range(count)]
    return [
        replace(segment, log_weight=segment.log_weight + safe_log(weights[..., j]))
        for j, segments in enumerate(each)
        for segment in segments
    ]


def _component(stacked: Segment, position: int) -> Segment:
    return stacked.edited(lambda x: x[..., position % x.shape[-1]] if x.ndim else x)
