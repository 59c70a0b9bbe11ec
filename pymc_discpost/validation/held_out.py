"""The rows that a cross-validation can score, and the record of its result."""

import numpy as np
import pandas as pd

from pymc_discpost.compat.traces import Elpd, elpd_data
from pymc_discpost.errors import DataError
from pymc_discpost.queries.results import as_probabilities, by_row
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.validation.scored_rows import ScoredRows, digests_of


def labelled_positions(rewrite: Rewrite) -> np.ndarray:
    """The positions of the training rows that have a label."""
    table = rewrite.table()
    if table.is_stale:
        raise DataError(
            "The model's rows were replaced, but not their labels or weights, so they are not "
            "the rows of any fit. Set the training rows again."
        )
    rows = np.flatnonzero(~np.isnan(rewrite.analysis.labels(table)))
    if not rows.size:
        raise DataError("No row has a label, so there is nothing to score.")
    return rows


def scored_rows(rewrite: Rewrite, positions: np.ndarray) -> ScoredRows:
    """What identifies these of the training rows."""
    analysis, table = rewrite.analysis.for_table(rewrite.table()), rewrite.table().take(positions)
    if not analysis.target.classes:
        labels = pd.Index(analysis.labels(table))
    else:
        labels = pd.Index(analysis.target.class_names, tupleize_cols=False)[
            analysis.label_codes(table)
        ]
    arrays = {
        array.name: np.where(table.gaps_of(array), np.nan, values)
        for array in [*analysis.row.features, *analysis.row.covariates]
        if isinstance(values := table.values.get(array.value), np.ndarray)
    }
    has_classes = bool(analysis.target.classes)
    return ScoredRows(
        table.index, table.is_named, positions, labels, has_classes, digests_of(arrays)
    )


def cross_validation_result(
    rewrite: Rewrite,
    positions: np.ndarray,
    scores: np.ndarray,
    shares: np.ndarray | None,
    *,
    p: float,
    n_samples: int,
    pareto_k: np.ndarray | None = None,
    good_k: float | None = None,
    n_folds: int | None = None,
) -> Elpd:
    """ArviZ's record of these rows' held-out `scores`, with their class probabilities `shares`."""
    table, analysis = rewrite.table().take(positions), rewrite.analysis.for_table(rewrite.table())
    return elpd_data(
        by_row(scores, "elpd", table),
        p,
        n_samples,
        None if pareto_k is None else by_row(pareto_k, "pareto_k", table),
        good_k,
        n_folds,
        probabilities=None if shares is None else as_probabilities(shares, analysis, table),
        scored_rows=scored_rows(rewrite, positions),
    )
