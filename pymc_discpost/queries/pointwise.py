"""Each row's terms of the likelihood, under each draw."""

from dataclasses import dataclass

import numpy as np

from pymc_discpost.errors import DataError
from pymc_discpost.joint.integration_error import accurate_joint
from pymc_discpost.joint.log_probabilities import log_probabilities
from pymc_discpost.memory import require_memory
from pymc_discpost.rewriting.coupling import margin_name
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Fit


@dataclass(frozen=True)
class RowTerms:
    """Arrays of shape (draws, rows).

    Attributes
    ----------
    conditional
        log p(c | x) at the row's own label, and 0 if it has none.
    fitted
        The row's whole term in the fit: with its margin if that has any weight, and its own weight.
    by_class
        If asked for, log p(k | x) for each class k, on a first axis.
    """

    draws: Draws
    conditional: np.ndarray
    fitted: np.ndarray
    by_class: np.ndarray | None


def row_terms(rewrite: Rewrite, table: Table, fit: Fit, by_class: bool = False) -> RowTerms:
    """Evaluate the likelihood row by row."""
    draws, analysis = rewrite.draws(fit), rewrite.analysis.for_table(table)
    shape, n_classes = (len(draws), len(table)), len(analysis.target.classes or ()) * by_class
    require_memory(
        (4.0 + n_classes) * len(draws) * len(table),
        f"Scoring {len(table):,} rows under {len(draws):,} draws",
        "Thin the draws, or score a held-out set with predict_proba.",
        DataError,
    )
    _, joint = accurate_joint(analysis, table, rewrite.integration, draws, "for these rows")
    codes, (conditional, margins) = analysis.label_codes(table), np.zeros((2, *shape))
    all_classes = np.empty((n_classes, *shape)) if n_classes else None
    has_margin, is_tied = rewrite.weight > 0, rewrite.tie is not None
    for block in log_probabilities(joint, draws, margin=has_margin and not is_tied):
        own = codes[block.rows]
        picked = block.log_conditional[own, :, np.arange(len(own))].T
        conditional[block.draws, block.rows] = np.where(own < 0, 0.0, picked)
        if all_classes is not None:
            all_classes[:, block.draws, block.rows] = block.log_conditional
        if block.log_margin is not None:
            margins[block.draws, block.rows] = block.log_margin
    if has_margin and is_tied:
        for block in log_probabilities(joint, rewrite.draws(fit, margin_name), margin=True):
            margins[block.draws, block.rows] = block.log_margin
    fitted = conditional + rewrite.weight * margins
    if table.weights is not None:
        fitted = table.weights * np.where(table.weights > 0, fitted, 0.0)
    return RowTerms(draws, conditional, fitted, all_classes)
