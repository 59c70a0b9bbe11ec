"""Each row's terms of the likelihood, under each draw."""

from typing import Any

import numpy as np

from pymc_discpost.errors import DataError
from pymc_discpost.joint.log_shares import log_shares
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.memory import require_memory
from pymc_discpost.rewriting.coupling import margin_name
from pymc_discpost.rewriting.rewrite import Rewrite
from pymc_discpost.rows.draws import Draws, read_draws
from pymc_discpost.rows.table import Table


def row_terms(rewrite: Rewrite, table: Table, idata: Any) -> tuple[Draws, np.ndarray, np.ndarray]:
    """The draws; log p(c | x), of shape (draws, rows); and the margin's term in the fit, or 0."""
    analysis = rewrite.analysis
    draws, codes = read_draws(analysis.row, idata), analysis.label_codes(table)
    require_memory(
        4.0 * len(draws) * len(table),
        f"Scoring {len(table):,} rows under {len(draws):,} draws",
        "Thin the draws, or score a held-out set with predict_proba.",
        DataError,
    )
    joint = build_joint(analysis, table, rewrite.integration)
    conditional, margins = np.zeros((2, len(draws), len(table)))
    has_margin, is_tied = rewrite.weight > 0, rewrite.tie is not None
    for block in log_shares(joint, draws, margin=has_margin and not is_tied):
        own = codes[block.rows]
        picked = block.log_conditional[own, :, np.arange(len(own))].T
        conditional[block.draws, block.rows] = np.where(own < 0, 0.0, picked)
        if block.log_margin is not None:
            margins[block.draws, block.rows] = block.log_margin
    if has_margin and is_tied:
        for block in log_shares(joint, read_draws(analysis.row, idata, margin_name), margin=True):
            margins[block.draws, block.rows] = block.log_margin
    return draws, conditional, rewrite.weight * margins
