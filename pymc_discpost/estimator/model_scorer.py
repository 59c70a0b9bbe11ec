"""A classifier's questions, put to its rewritten PyMC model through the queries."""

from collections.abc import Sequence

import numpy as np
import pymc as pm

from pymc_discpost.estimator.design import Design
from pymc_discpost.estimator.training import already_checked
from pymc_discpost.families.scorer import Cells, Scorer
from pymc_discpost.queries.log_odds import BASELINE, log_odds_parts
from pymc_discpost.queries.probabilities import mean_probabilities
from pymc_discpost.queries.request import Request, read_request
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.types import Trace


class ModelScorer(Scorer):
    """The scorer of any family."""

    def __init__(self, design: Design, model: pm.Model, idata: Trace) -> None:
        self._design = design
        self._rewrite = rewrite_of(model)
        self._idata = idata
        sizes = idata.posterior.sizes
        self.width = self._rewrite.analysis.target.n_columns * sizes["chain"] * sizes["draw"]
        self.absent = design.absent
        self.stride = len(design.columns)

    def log_probabilities(self, cells: np.ndarray) -> np.ndarray:
        return self._request(cells).log_conditional()

    def probabilities(self, cells: Cells) -> np.ndarray:
        return mean_probabilities(self._request(cells))

    def odds_alone(
        self, cells: np.ndarray, columns: Sequence[int], pair: tuple[int, int]
    ) -> list[np.ndarray]:
        """Where the columns are independent given the class, one pass gives them all."""
        design = self._design
        row = self._rewrite.analysis.row
        are_independent = not row.latents and all(site.is_cellwise for site in row.features)
        if design.adapter.is_built_in and design.encoding and are_independent and len(cells):
            parts = log_odds_parts(self._request(cells), pair, keep_draws=True)
            baseline = parts.pop(BASELINE)
            by_column = {name.partition("[")[2][:-1]: part for name, part in parts.items()}
            names = list(map(str, design.columns))
            if sorted(by_column) == sorted(names):
                return [baseline, *(baseline + by_column[names[j]] for j in columns)]
        return super().odds_alone(cells, columns, pair)

    def _request(self, cells: Cells) -> Request:
        with already_checked():
            return read_request(self._rewrite, self._idata, self._design.data(cells))
