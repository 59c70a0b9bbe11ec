"""Each training row's terms of the likelihood, under each draw."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_discpost.queries.request import Request, read_request
from pymc_discpost.rewriting.coupling import margin_name
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.hiding import in_every_way
from pymc_discpost.types import Fit


@dataclass(frozen=True)
class RowTerms:
    """What a fit says of some rows' labels.

    Attributes
    ----------
    columns
        log p(k | x) for each column k of L, of shape (columns, draws, rows).
    conditional
        log p(c | x) at the row's label, or else within its bounds, or else 0; of shape (draws,
        rows).
    margin
        log p(x) if it was asked for, and otherwise 0.
    """

    columns: np.ndarray
    conditional: np.ndarray
    margin: np.ndarray


def row_terms(request: Request, *, margin: bool = False) -> RowTerms:
    """Evaluate L for rows that hold their labels."""
    shape = (len(request.draws), len(request.table))
    columns = request.zeros(request.target.n_columns, *shape)
    margins = request.zeros(*shape)
    for block in request.blocks(margin=margin):
        columns[:, block.draws, block.rows] = block.log_conditional
        if margin:
            margins[block.draws, block.rows] = block.log_margin
    labels = request.analysis.labels(request.table)
    return RowTerms(
        columns, request.target.log_known(columns, labels, request.table.within), margins
    )


def fitted_terms(rewrite: Rewrite, fit: Fit, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Some training rows' whole terms of the fitted likelihood, of shape (draws, rows)."""
    request = read_request(rewrite, fit).take(rows)
    table = request.table
    request = request.with_table(in_every_way(request.analysis.row, table))
    is_tied = rewrite.tie is not None
    terms = row_terms(request, margin=rewrite.weight > 0 and not is_tied)
    margin = terms.margin
    if is_tied and rewrite.weight > 0:
        margin = replace(request, draws=rewrite.draws(fit, margin_name)).log_margin()
    fitted = terms.conditional + rewrite.weight * margin
    fitted = fitted.reshape(len(fitted), table.n_ways, len(table)).mean(axis=1)
    weights = table.weights
    return fitted if weights is None else weights * np.where(weights > 0, fitted, 0.0)
