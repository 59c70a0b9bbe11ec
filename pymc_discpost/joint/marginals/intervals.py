"""Integrate any density by its segments, each mapped from its interval to the whole line."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Constant
from pytensor.tensor import TensorLike
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import broadcast_to, constant, fold, free_inputs, substitute
from pymc_discpost.joint.marginals.quadrature import real_number
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index
from pymc_discpost.rows.structure import Edit, Segment, Site

# Further from its start than this, a bounded value rounds to its bound.
_REACH = 30.0
# Where a vector's density is tried, to find its scale. A longer one would take too many trials.
_STEPS = 4.0 ** np.arange(-12, 16)
_LONGEST_MEASURED = 12


def has_free_cells(site: Site) -> bool:
    """Whether each cell ranges over the whole line, as it must if they depend on each other."""
    return bool(site.segments) and all(segment.is_unbounded for segment in site.segments)


def is_short_vector(site: Site) -> bool:
    """Whether it has few enough cells for the scale of each to be measured."""
    return site.event_ndim == 1 and site.value.type.shape[-1] <= _LONGEST_MEASURED


def over_segments(site: Site, standard: Choice, seen: TensorVariable | None) -> Choice:
    """The variable in terms of a `standard` Normal and, if it has several segments, their index."""
    choices = [_of_segment(site, segment, standard, seen) for segment in site.segments]
    if len(choices) == 1:
        return choices[0]
    index = new_index(site.value.type.shape[: site.value.ndim - site.event_ndim])
    unknowns = [replace(unknown, is_unimodal=True) for unknown in standard.unknowns]
    return Choice(
        chosen(pt.shape_padright(index, site.event_ndim), [choice.value for choice in choices]),
        chosen(index, [choice.log_weight for choice in choices]),
        standard.how,
        [*unknowns, Unknown(site.name, index, states=len(choices))],
    )


def chosen(index: TensorVariable, options: Sequence[TensorVariable]) -> TensorVariable:
    """In each cell, the option that the index names."""
    result = options[0]
    for position, option in enumerate(options[1:], 1):
        result = pt.switch(pt.eq(index, position), option, result)
    return result


def _of_segment(
    site: Site, segment: Segment, standard: Choice, seen: TensorVariable | None
) -> Choice:
    if segment.log_density is None:
        return standard.weighted(segment.lower, segment.log_weight)
    interval = _Interval(segment.lower, segment.upper)

    def log_density(value: TensorVariable) -> TensorVariable:
        value = broadcast_to(value.astype(site.value.dtype), site.value.type.shape)
        return substitute(segment.log_density, {site.value: value})

    start = interval.start(segment.typical.astype("float64"))
    width = constant(1.0)
    if site.is_cellwise:
        width = _where(interval.is_open, _width(log_density, start), width)
    elif is_short_vector(site):
        width = _widths(site, segment, start)
    number, choice = real_number(standard, start, width)
    value, log_slope = interval.value(number, start)
    if segment.has_heavy_tails:  # Under a sinh they fall off exponentially.
        score = pt.clip(standard.value, -_REACH, _REACH)
        far = disconnected_grad(start) + disconnected_grad(width) * pt.sinh(score)
        log_cosh = pt.switch(pt.eq(score, standard.value), pt.log(pt.cosh(score)), -np.inf)
        value = _where(interval.is_open, far, value)
        log_slope = _where(interval.is_open, log_cosh, log_slope)
    if site.is_cellwise:
        return choice.weighted(value, segment.log_weight + log_slope + log_density(value))
    by_cell = choice.log_weight
    if seen is not None:
        value = pt.switch(seen, site.value, value)
        by_cell = pt.switch(seen, 0.0, by_cell)
    leading = site.value.ndim - site.event_ndim
    by_vector = (x.sum(axis=range(leading, x.ndim)) for x in (by_cell, log_density(value)))
    return replace(choice, value=value, log_weight=pt.add(segment.log_weight, *by_vector))


def _width(log_density: Edit, mode: TensorVariable) -> TensorVariable:
    """That of a Normal with the same height; 1 if `mode` turns out to lie in a tail."""
    height = log_density(mode)
    width = pt.exp(pt.clip(-height, -50, 50)) / np.sqrt(2 * np.pi)
    return pt.switch(abs(log_density(mode + width) - height) < 5, width, 1.0)


def _widths(site: Site, segment: Segment, mode: TensorVariable) -> TensorVariable:
    """For each cell of a vector, from the area under the density on the steeper side."""
    shape = site.value.type.shape
    mode = disconnected_grad(broadcast_to(mode, shape))
    moves = np.multiply.outer([_STEPS, -_STEPS], np.eye(shape[-1]))
    points = mode + constant(moves.reshape(-1, *[1] * (len(shape) - 1), shape[-1]))
    heights = batch(segment.log_density, {site.value: points.astype(site.value.dtype)})
    height = substitute(segment.log_density, {site.value: mode.astype(site.value.dtype)})
    falls = pt.moveaxis(heights - height, 0, -1).reshape((*shape[:-1], *moves.shape[:-1]))
    shares = pt.exp(pt.minimum(falls.min(axis=-3), 0))
    areas = (pt.switch(shares > 0, shares, 0.0) * _STEPS[:, None]).sum(axis=-2) * np.log(4)
    return pt.switch(areas > 0, areas / np.sqrt(np.pi / 2), 1.0)


class _Interval:
    """A map from the whole line. Either bound may be infinite, in some cells or in all."""

    def __init__(self, lower: TensorVariable, upper: TensorVariable) -> None:
        self._has_lower = _settled(lower > -np.inf)
        self._has_upper = _settled(upper < np.inf)
        self._is_closed = _where(self._has_lower, self._has_upper, False)
        self.is_open = _where(self._has_lower, False, _settled(~self._has_upper))
        self._is_empty = _where(self._is_closed, _settled(lower >= upper), False)
        # The bound from which the map starts, and the way in which it goes.
        self._origin = _where(self._has_lower, lower, _where(self._has_upper, upper, 0.0))
        self._direction = _where(self._has_lower, 1.0, -1.0)
        self._length = _where(self._is_closed, _where(self._is_empty, 1.0, upper - lower), 1.0)

    def start(self, typical: TensorVariable) -> TensorVariable:
        """The number that gives this value, or else one that suits its distance from the bounds."""
        distance = (typical - self._origin) * self._direction / self._length
        logit = _where(self._is_closed, pt.log(distance / (1 - distance)), pt.log(abs(distance)))
        start = _where(self.is_open, typical, logit)
        return pt.switch(abs(start) < np.inf, start, 0.0)

    def value(
        self, number: TensorVariable, start: TensorVariable
    ) -> tuple[TensorVariable, TensorVariable]:
        """The value for a number, and the log of its derivative; -inf where there is no value."""
        start = disconnected_grad(pt.clip(start, -100, 100))
        near = pt.clip(number, pt.minimum(start, 0) - _REACH, pt.maximum(start, 0) + _REACH)
        distance = _where(self._is_closed, self._length * pt.sigmoid(near), pt.exp(near))
        squeeze = pt.log(self._length) - 2 * pt.softplus(near)
        log_slope = _where(self._is_closed, near + squeeze, near)
        log_slope = _where(
            self._is_empty, -np.inf, pt.switch(pt.eq(near, number), log_slope, -np.inf)
        )
        return (
            _where(self.is_open, number, self._origin + self._direction * distance),
            _where(self.is_open, 0.0, log_slope),
        )


def _settled(condition: TensorVariable) -> TensorVariable:
    return condition if free_inputs([condition]) else fold(condition)


def _where(condition: TensorVariable, first: TensorLike, second: TensorLike) -> TensorVariable:
    """A switch that leaves no trace in the graph if its condition is the same everywhere."""
    first, second = (x if hasattr(x, "type") else constant(x) for x in (first, second))
    if isinstance(condition, Constant) and np.ptp(condition.data.astype(int)) == 0:
        return first if condition.data.all() else second
    return _settled(pt.switch(condition, first, second))
