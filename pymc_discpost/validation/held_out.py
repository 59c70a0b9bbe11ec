"""The rows that a cross-validation can score, and the record of its result."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pymc_discpost.compat.traces import Elpd, elpd_data
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.queries.request import Options
from pymc_discpost.queries.results import as_probabilities, by_row
from pymc_discpost.queries.row_terms import RowTerms
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.validation.scored_rows import ScoredRows, digests_of


def labelled_positions(rewrite: Rewrite) -> np.ndarray:
    """The positions of the training rows that have a label, or bounds."""
    table = rewrite.table()
    if table.is_stale:
        raise DataError(
            "The model's rows were replaced, but not their labels or weights, so they are not "
            "the rows of any fit. Set the training rows again."
        )
    rows = np.flatnonzero(rewrite.analysis.is_informed(table))
    if not rows.size:
        raise DataError("No row has a label, so there is nothing to score.")
    return rows


def scored_rows(rewrite: Rewrite, positions: np.ndarray) -> ScoredRows:
    """What identifies these of the training rows."""
    analysis = rewrite.analysis.for_table(rewrite.table())
    table = rewrite.table().take(positions)
    labels = analysis.target.names_of(analysis.labels(table))
    arrays = {
        array.name: np.where(table.gaps_of(array), np.nan, values)
        for array in [*analysis.row.features, *analysis.row.covariates]
        if isinstance(values := table.values.get(array.value), np.ndarray)
    }
    has_classes = bool(analysis.target.classes)
    return ScoredRows(
        table.index,
        table.is_named,
        positions,
        labels,
        has_classes,
        digests_of(arrays),
        table.within,
    )


def refuse_new_groups(options: Options) -> None:
    """For a cross-validation that leaves out rows, and not whole groups."""
    if options.get("new_groups"):
        raise ModelError(
            "new_groups=True scores rows as of groups that the fit has not seen, but here the rest "
            "of a row's group stays in the fit. Use kfold with groups=."
        )


@dataclass(frozen=True)
class HeldOut:
    """Some rows' log predictive densities, and for each column of L the mean of its exponential."""

    scores: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def of(cls, terms: RowTerms, log_weights: np.ndarray | None = None) -> "HeldOut":
        """Average over the draws: evenly, or by normalised log weights of shape (draws, rows)."""
        if log_weights is None:
            log_weights = np.full(terms.conditional.shape, -np.log(len(terms.conditional)))
        return cls(
            logsumexp(log_weights + terms.conditional, axis=0),
            np.exp(terms.columns + log_weights).sum(axis=1).T,
        )


def cross_validation_result(
    rewrite: Rewrite,
    positions: np.ndarray,
    held_out: HeldOut,
    *,
    p: float,
    n_samples: int,
    pareto_k: np.ndarray | None = None,
    good_k: float | None = None,
    n_folds: int | None = None,
) -> Elpd:
    """ArviZ's record of what was predicted for these of the training rows."""
    table = rewrite.table().take(positions)
    target = rewrite.analysis.for_table(rewrite.table()).target
    return elpd_data(
        by_row(held_out.scores, "elpd", table),
        p,
        n_samples,
        None if pareto_k is None else by_row(pareto_k, "pareto_k", table),
        good_k,
        n_folds,
        probabilities=(
            as_probabilities(held_out.probabilities, target, table) if target.classes else None
        ),
        scored_rows=scored_rows(rewrite, positions),
    )
