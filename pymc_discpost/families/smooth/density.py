"""The discriminative posterior of `smooth_mixtures` in NumPy, so that nothing is compiled.

A component's score for a row is its intercept plus ``weights · φ`` of the seen cells, plus log Z of
each missing one: the intercept of a complete row already holds every column's -log Z.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse
import xarray as xr

from pymc_discpost.errors import DataError
from pymc_discpost.families.smooth.basis import Basis
from pymc_discpost.families.smooth.prior import COMPONENTS, SmoothPrior
from pymc_discpost.memory import require_memory
from pymc_discpost.tables import Labels, TableEncoding

Matrix: TypeAlias = np.ndarray | scipy.sparse.csr_array
# Below this share of nonzero entries, and above this size, sparse products are the quicker.
_SPARSE_SHARE, _SPARSE_SIZE = 0.05, 50_000


class SmoothDensity:
    """The log density and its gradient, equal to those of the rewritten PyMC model.

    A gradient takes tens of microseconds, most of it in calls to NumPy, so these are kept few.
    The work for each row is done in `precision`; single leaves errors far below what NUTS notices.
    """

    def __init__(
        self,
        encoding: TableEncoding,
        cells: np.ndarray,
        labels: Labels,
        weights: np.ndarray | None = None,
        *,
        components: int = COMPONENTS,
        effect_scale: float = 1.0,
        precision: type = np.float32,
    ) -> None:
        basis, classes = Basis.learn(encoding.columns, cells), len(labels.classes)
        self.prior = prior = SmoothPrior(basis, classes, components, effect_scale)
        groups, terms = classes * components, len(basis.kinds)
        require_memory(
            2.0 * len(cells) * (terms + groups) + 200.0 * groups * terms + 3.0 * groups**2,
            f"A fit of {len(cells):,} rows, {terms:,} terms and {classes:,} classes",
            "Use fewer rows, levels, classes or components.",
            DataError,
        )
        self._coords = prior.coords(encoding.columns)
        self._lay_out_parameters()

        labelled = ~np.isnan(labels.codes)  # The others add nothing to the conditional.
        cells, codes = cells[labelled], labels.codes[labelled].astype(int)
        self._weights = np.ones(len(codes)) if weights is None else weights[labelled]
        self._own = codes * len(codes) + np.arange(len(codes))
        self._row_weights: np.ndarray = self._weights.astype(precision)
        self._is_own = (np.arange(classes)[:, None] == codes) * self._row_weights
        self._contrasts: np.ndarray = prior.contrasts.astype(precision)
        self._terms = _compact(basis.terms(cells).astype(precision))
        self._terms_by_row = _transposed(self._terms)

        gappy = np.flatnonzero(np.isnan(cells).any(axis=0))
        self._gaps: np.ndarray = np.isnan(cells[:, gappy]).astype(precision)
        self._normalisers = Normalisers(basis, gappy) if len(gappy) else None

    def _lay_out_parameters(self) -> None:
        parameters = self.prior.parameters.values()
        self._shapes = [tuple(len(self._coords[dim]) for dim in p.dims) for p in parameters]
        ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in self._shapes)]).tolist()
        self._spans = list(map(slice, ends, ends[1:]))
        self.start, self._precision = np.empty(ends[-1]), np.empty(ends[-1])
        for span, parameter in zip(self._spans, parameters, strict=True):
            self.start[span], self._precision[span] = parameter.mean, parameter.sd**-2.0
        self._constant = 0.5 * np.log(self._precision / (2 * np.pi)).sum()

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        prior, gradient = self.prior, self.start - position
        pull = gradient * self._precision
        value, gradient = self._constant - 0.5 * gradient.dot(pull), pull
        tau, sparsity, relevance, curviness, intercept, effect = self._spans

        spread = np.exp(position[sparsity.start])
        log_relevance = spread * position[relevance]
        table = np.exp(position[tau, None] + log_relevance + prior.bends * position[curviness])
        scale = table.take(prior.scale_index) * prior.fixed
        tilts = scale * position[effect].reshape(scale.shape)
        precision = self._contrasts.dtype
        scores = tilts.astype(precision) @ self._terms_by_row
        scores += position[intercept, None].astype(precision)
        scores = self._contrasts.dot(scores)
        if self._normalisers:
            log_z, pull_back = self._normalisers.with_gradient(prior.contrasts.dot(tilts))
            scores += log_z.astype(precision).dot(self._gaps.T)

        likelihood, by_score = self._conditional(scores)
        by_contrast = self._contrasts.T.dot(by_score)
        by_tilt = (by_contrast @ self._terms).astype(float)
        if self._normalisers:
            by_tilt += prior.contrasts.T.dot(pull_back(by_score.dot(self._gaps)))
        by_table = np.bincount(prior.scale_index.ravel(), (by_tilt * tilts).ravel(), table.size)
        by_table = by_table.reshape(table.shape)
        by_column = by_table.sum(axis=0)
        gradient[tau] += by_table.sum(axis=1)
        gradient[sparsity.start] += by_column.dot(log_relevance)
        gradient[relevance] += spread * by_column
        gradient[curviness] += prior.bends[:, 0].dot(by_table)
        gradient[intercept] += by_contrast.sum(axis=1)
        gradient[effect] += (by_tilt * scale).ravel()
        return value + likelihood, gradient

    def _conditional(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The labels' log likelihood and its gradient, which overwrites `scores`."""
        scores -= scores.max(axis=0)
        shares = np.exp(scores, out=scores).reshape(self.prior.classes, -1, scores.shape[1])
        by_class = shares.sum(axis=1)
        own, total = by_class.take(self._own), by_class.sum(axis=0)
        shares *= (self._is_own / own - self._row_weights / total)[:, None]
        return self._weights.dot(np.log(own / total)), scores

    def constrained(self, positions: np.ndarray) -> xr.Dataset:
        """The parameters, as the PyMC model names them."""
        variables, leading = {}, positions.shape[:2]
        layout = zip(self.prior.parameters.items(), self._spans, self._shapes, strict=True)
        for (name, parameter), span, shape in layout:
            values = positions[..., span].reshape(*leading, *shape)
            values = np.exp(values) if parameter.is_positive else values
            variables[name] = (("chain", "draw", *parameter.dims), values)
        coords = {"chain": range(leading[0]), "draw": range(leading[1])}
        return xr.Dataset(variables, coords | self._coords)


class Normalisers:
    """log Z of some columns: the log of the mean of exp(weights · φ) under q."""

    def __init__(self, basis: Basis, columns: np.ndarray) -> None:
        blocks = [
            column.support if j in columns else np.zeros((0, len(column.kinds)))
            for j, column in enumerate(basis.columns)
        ]
        self._support = _compact(
            scipy.sparse.block_diag(list(map(scipy.sparse.coo_array, blocks)), format="csr")
        )
        self._support_by_point = _transposed(self._support)
        shares = [basis.columns[j].shares for j in columns]
        self._shares, self._sizes = np.concatenate(shares), np.array(list(map(len, shares)))
        self._starts = np.cumsum(self._sizes) - self._sizes

    def with_gradient(
        self, weights: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """log Z (groups, columns), and what takes a gradient in it to one in the weights."""
        tilted = np.exp(weights @ self._support_by_point) * self._shares
        z = np.add.reduceat(tilted, self._starts, axis=1)
        return np.log(z), lambda by: (tilted * (by / z).repeat(self._sizes, 1)) @ self._support


def component_scores(
    prior: SmoothPrior, posterior: xr.Dataset, gappy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Intercepts (groups, draws), and weights (groups, draws, terms and then `gappy` columns).

    The last weights are log Z, and apply to an indicator of that column's gap.
    """
    tau, sparsity, relevance, curviness, intercept, effect = (
        posterior[name]
        .stack(sample=("chain", "draw"), create_index=False)
        .transpose("sample", *parameter.dims)
        .to_numpy()
        for name, parameter in prior.parameters.items()
    )
    logs = (sparsity[:, None] * relevance)[:, None] + prior.bends * curviness[:, None]
    table = (tau[..., None] * np.exp(logs)).reshape(len(tau), -1)
    tilts = table[:, prior.scale_index] * prior.fixed * effect
    weights = np.tensordot(prior.contrasts, tilts, (1, 1))
    if len(gappy):
        normalisers = Normalisers(prior.basis, gappy)
        log_z = [normalisers.with_gradient(group)[0] for group in weights]
        weights = np.concatenate([weights, log_z], axis=-1)
    return prior.contrasts @ intercept.T, weights


def _compact(matrix: Matrix) -> Matrix:
    size = matrix.shape[0] * matrix.shape[1]
    if size > _SPARSE_SIZE and (matrix != 0).sum() < _SPARSE_SHARE * size:
        return scipy.sparse.csr_array(matrix)
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _transposed(matrix: Matrix) -> Matrix:
    return np.ascontiguousarray(matrix.T) if isinstance(matrix, np.ndarray) else matrix.T
