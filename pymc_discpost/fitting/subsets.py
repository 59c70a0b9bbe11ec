"""Fit a rewritten model to many subsets of its rows, with one compilation and one full tuning."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pymc as pm

from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.backends import has_blackjax, why_not_jax
from pymc_discpost.fitting.nuts import Nuts
from pymc_discpost.rewriting.assemble import assemble
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.types import Seed, Trace


@dataclass(frozen=True)
class SubsetFitter:
    """XLA compiles for each shape, so there the rows that are left out stay, with a weight of 0."""

    rewrite: Rewrite
    nuts: Nuts

    def warmed_on(self, rows: np.ndarray, random_seed: Seed) -> Self:
        """The fitter whose chains start from the metric and step size that suit these rows."""
        if has_blackjax() and why_not_jax() is None:
            with suppress(ModelError):  # Each subset then answers for itself.
                return replace(self, nuts=self.nuts.warmed_on(self._weighted(rows), random_seed))
        return self

    def __call__(self, rows: np.ndarray, random_seed: Seed) -> Trace:
        """The posterior given these rows alone. A row counts as often as it is listed."""
        if self.nuts.warm is not None:
            with suppress(ModelError):
                fit = self.nuts(self._weighted(rows), random_seed)
                # Where a row is impossible, 0 times its gradient may be NaN, which would keep the
                # chain out of a region that the other rows allow.
                if not fit.sample_stats["undefined_gradient"].any():
                    return fit
        table = self.rewrite.table().take(rows)
        return self.nuts(assemble(self.rewrite.model, self.rewrite, table), random_seed)

    def _weighted(self, rows: np.ndarray) -> pm.Model:
        table = self.rewrite.table()
        counts = np.bincount(np.arange(len(table))[rows], minlength=len(table)).astype(float)
        weights = counts if table.weights is None else counts * table.weights
        return assemble(self.rewrite.model, self.rewrite, replace(table, weights=weights))
