"""What a cross-validation predicted for its held-out rows, and the record of its result."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pymc_discpost.compat.traces import Elpd, elpd_data
from pymc_discpost.errors import ModelError
from pymc_discpost.queries.request import Options
from pymc_discpost.queries.results import by_row
from pymc_discpost.queries.row_terms import RowTerms
from pymc_discpost.validation.subject import Subject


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
    subject: Subject,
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
    table = subject.table.take(positions)
    return elpd_data(
        by_row(held_out.scores, "elpd", table),
        p,
        n_samples,
        None if pareto_k is None else by_row(pareto_k, "pareto_k", table),
        good_k,
        n_folds,
        probabilities=subject.as_probabilities(held_out.probabilities, positions),
        scored_rows=subject.scored_rows(positions),
    )
