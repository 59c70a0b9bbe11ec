"""The probability that the target lies in each span between some cuts: L with bounds."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from pymc_discpost.errors import DataError, IntegrationWarning, warn
from pymc_discpost.queries.request import Request
from pymc_discpost.queries.results import by_row

# The spans are integrated apart from their total, so how far they miss it measures the error.
_TOLERANCE = 5e-3


def span_probabilities(request: Request, cuts: ArrayLike, *, keep_draws: bool) -> xr.DataArray:
    """With dims (row, span), after those of the draws if they are kept."""
    edges = np.concatenate([[-np.inf], _read_cuts(cuts), [np.inf]])
    request, target = request.without_labels(), request.target
    n_rows = len(request.table)
    n_spans = len(edges) - 1
    # Bounds are inclusive, but a cut belongs to the span below it, with any atom that lies on it.
    is_discrete = request.analysis.row.target.is_discrete
    above = np.floor(edges[1:-1]) + 1 if is_discrete else np.nextafter(edges[1:-1], np.inf)
    within = np.tile(target.read_bounds(np.append(-np.inf, above), edges[1:]), (n_rows, 1))
    each = request.table.take(np.arange(n_rows).repeat(n_spans))
    spans = request.with_table(replace(each, within=within))

    result = request.zeros(len(request.draws) if keep_draws else 1, len(each))
    for block in spans.blocks():
        unlabelled = np.full(len(block.rows), np.nan)
        masses = np.exp(
            spans.target.log_known(block.log_conditional, unlabelled, within[block.rows])
        )
        if keep_draws:
            result[block.draws, block.rows] = masses
        else:
            result[0, block.rows] += masses.sum(axis=0) / len(request.draws)
    result = result.reshape(len(result), n_rows, n_spans)
    totals = result.sum(axis=-1, keepdims=True)
    if (error := np.abs(totals - 1).max(initial=0)) > _TOLERANCE:
        message = f"The spans' probabilities miss their total by {error:.1e}. Raise order=."
        warn(message, IntegrationWarning)
    result /= totals

    names = [f"({low:g}, {high:g}]" for low, high in pairwise(edges)]
    draws = request.draws if keep_draws else None
    labelled = by_row(
        result if keep_draws else result[0], "probability", request.table, {"span": names}, draws
    )
    return labelled.assign_coords(lower=("span", edges[:-1]), upper=("span", edges[1:]))


def _read_cuts(cuts: ArrayLike) -> np.ndarray:
    values = np.atleast_1d(cuts)
    is_numbers = values.ndim == 1 and values.size and values.dtype.kind in "iuf"
    if not (is_numbers and np.isfinite(values).all() and (np.diff(values) > 0).all()):
        raise DataError(f"cuts is {cuts!r}. Pass finite numbers in rising order.")
    return values.astype(float)
