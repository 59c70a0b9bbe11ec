"""What a kernel is given, and the products from which it builds a log density."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.compat.graphs import SHORTEST_LOOKUP
from pymc_discpost.errors import DataError
from pymc_discpost.graph.ops.contract import contract
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.graph.stability import safe_log, simplified_log
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.rows.structure import Site

# Stands for log(0) inside a product, where 0 × -inf would be NaN.
IMPOSSIBLE = np.float64(-1e200)


@dataclass(frozen=True)
class Feature:
    """A site whose `parameters` are the same for all rows of a class."""

    site: Site
    parameters: tuple[TensorVariable, ...]
    inputs: Inputs
    analysis: Analysis

    def is_positive(self, position: int) -> bool:
        """Whether the priors keep this parameter positive, so that it needs no check."""
        return self.analysis.row.facts.is_positive(self.site.distribution.parameters[position])

    def log_probabilities(self, position: int) -> tuple[TensorVariable, list[TensorVariable]]:
        """The log of a parameter that holds probabilities, and a penalty if it may not."""
        p = self.parameters[position]
        if self.analysis.row.facts.is_simplex(self.site.distribution.parameters[position]):
            return log_or_impossible(p), []
        # The tolerance is that of PyMC's own check.
        is_valid = abs(pt.switch(p < 0, np.inf, p).sum(axis=-1) - 1) <= 1e-5 + 1e-8
        return log_or_impossible(p), [penalty(is_valid)]

    def checked_value(self, is_valid: Callable, expected: str) -> TensorVariable:
        """The value, once the data are known to be valid; NaN where later data are not."""
        site = self.site
        cells = self.inputs.rows[self.site.value]
        cells = cells if isinstance(cells, np.ndarray) else cells.data
        if not np.all(valid := is_valid(cells)):
            raise DataError(
                f'"{site.name}" holds {cells[~valid][0]}, which its {site.distribution.name} '
                f"distribution cannot give. Pass {expected}, with NaN for gaps."
            )
        value = site.value.astype("float64")
        return pt.switch(is_valid(value), value, np.nan) if site in self.inputs.live else value

    def product(self, statistic: TensorVariable, coefficient: TensorVariable) -> TensorVariable:
        """The sum over the seen cells of statistic × coefficient, both of the same shape."""
        seen = self.inputs.seen(self.site)
        shape = statistic.type.shape
        if seen is not None:
            statistic = pt.switch(pt.shape_padright(seen, len(shape) - seen.ndim), statistic, 0.0)
        return contract(flat(statistic, shape), flat(coefficient, shape))

    @cached_property
    def _indicator(self) -> TensorVariable:
        """One array for all the sums, which then stays in the processor's cache."""
        seen = self.inputs.seen(self.site)
        return flat(pt.constant(1) if seen is None else seen, self.site.value.type.shape)

    def sum_over_seen(self, coefficient: TensorVariable) -> TensorVariable:
        """A term whose cells add up to the sum of a coefficient over the seen cells.

        The complete columns share one statistic. How many others there are is left open, so
        that data with other gaps give the same graph.
        """
        shape = self.site.value.type.shape
        gaps = self.inputs.gaps(self.site)
        is_mostly_gappy = gaps is not None and gaps.any(axis=0).mean() > 0.5
        if self.site in self.inputs.live or (is_mostly_gappy and not self.inputs.reusable):
            return contract(self._indicator, flat(coefficient, shape))
        if gaps is None and not self.inputs.reusable:
            return flat(coefficient, shape)
        rows = len(self.inputs.table)
        gaps = np.zeros((1, prod(shape)), bool) if gaps is None else gaps.reshape(rows, -1)
        gappy = np.flatnonzero(gaps.any(axis=0))
        columns = np.append(0, gappy + 1)
        statistic = np.ones((rows, len(columns)))
        statistic[:, 1:] = ~gaps[:, gappy]
        if len(columns) < SHORTEST_LOOKUP:
            columns = np.tile(columns, 2)
            statistic = np.tile(statistic / 2, 2)
        cells = flat(coefficient, shape)
        complete = (cells * self.inputs.shared(~gaps.any(axis=0), any_length=False)).sum()
        coefficients = gather(pt.concatenate([complete[None], cells]), self.inputs.shared(columns))
        return contract(self.inputs.per_row(statistic, any_length=True), coefficients)


def flat(tensor: TensorVariable, shape: tuple[int, ...]) -> TensorVariable:
    """The tensor, broadcast to `shape`, as a vector of doubles."""
    tensor = pt.atleast_Nd(tensor.astype("float64"), n=len(shape))
    if tensor.type.shape != shape:
        tensor = pt.alloc(tensor, *shape)
    long_axes = [axis for axis, n in enumerate(shape) if n > 1]
    return tensor.dimshuffle(long_axes) if len(long_axes) == 1 else tensor.reshape((prod(shape),))


def log_or_impossible(x: TensorVariable, *, complement: bool = False) -> TensorVariable:
    """log(x), or log(1 - x), with `IMPOSSIBLE` where that is not finite."""
    log = simplified_log(x, complement=complement)
    log = (safe_log(1 - x if complement else x) if log is None else log).astype("float64")
    return pt.switch(log > IMPOSSIBLE, log, IMPOSSIBLE)


def penalty(is_valid: TensorVariable) -> TensorVariable:
    """Zero, or `IMPOSSIBLE` where a parameter is not valid."""
    return pt.switch(is_valid, 0.0, IMPOSSIBLE)


def restore_infinity(log_density: TensorVariable) -> TensorVariable:
    """The inverse of writing `IMPOSSIBLE` for log(0)."""
    return pt.switch(log_density < IMPOSSIBLE / 10, -np.inf, log_density)
