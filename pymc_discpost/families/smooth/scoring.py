"""L of `smooth_mixtures` in NumPy; and better predictions than L gives for a row with new gaps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from pymc_discpost.families.scorer import Scorer
from pymc_discpost.families.smooth.basis import LINE, Basis
from pymc_discpost.families.smooth.completions import SETS, GapModel
from pymc_discpost.families.smooth.density import component_scores
from pymc_discpost.families.smooth.prior import SmoothPrior
from pymc_discpost.tables.columns import Column

# exp gives no less than this, in single precision too, so a log probability is always finite.
_LOWEST_SCORE = -80.0
# One column's loss biases little unless it is among the most telling.
_CORRECTED_COLUMNS = 2
_CORRECTION_ROWS = 300
_CORRECTION_DRAWS = 12
# Where at least this share of a marked column was missing, the fit knows what such a row implies.
_FAMILIAR_GAPS = 0.25
_GAP_DIMS = {
    "shares": ("class",),
    "means": ("class", "term"),
    "loadings": ("term", "factor"),
    "noise": ("term",),
}


class LabelledRows(NamedTuple):
    """The training rows that have a label."""

    cells: np.ndarray
    codes: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class SmoothTerms:
    """What prediction needs of the training rows.

    The terms are φ, then a flag for each column that was `gappy` in training. A new gap is
    completed with what training might have shown in its place: in such a column, a gap again.

    The completions are Gaussian and the terms are not, which can bias the mean probability. The
    `offsets` to the log probabilities undo that: a row for each column lost, then one for all.
    """

    basis: Basis
    gappy: np.ndarray
    gap_model: GapModel
    offsets: np.ndarray

    @classmethod
    def learn(
        cls,
        prior: SmoothPrior,
        columns: Sequence[Column],
        rows: LabelledRows,
        posterior: xr.Dataset,
    ) -> Self:
        """Fit the model of the gaps to the rows, and correct its bias on them."""
        basis = prior.basis
        cells = rows.cells
        gappy = np.flatnonzero(np.isnan(cells).any(axis=0))
        gap_model = GapModel.learn(
            np.hstack([basis.terms(cells), np.isnan(cells[:, gappy])]),
            np.append(basis.kinds == LINE, np.zeros(len(gappy), bool)),
            rows.codes,
            rows.weights,
        )
        terms = cls(basis, gappy, gap_model, np.zeros((cells.shape[1] + 1, prior.classes)))
        _fit_offsets(terms, prior, columns, rows, posterior)
        return terms

    def to_groups(self) -> dict[str, xr.Dataset]:
        """The arrays, for a saved file."""
        arrays = {name: (dims, getattr(self.gap_model, name)) for name, dims in _GAP_DIMS.items()}
        gaps = xr.Dataset(arrays).assign(
            gappy=("gappy_column", self.gappy), offsets=(("lost", "class"), self.offsets)
        )
        return {"basis": self.basis.to_dataset(), "gaps": gaps}

    @classmethod
    def from_groups(cls, groups: Mapping[str, xr.Dataset], columns: Sequence[Column]) -> Self:
        """The inverse of `to_groups`."""
        arrays = {name: values.to_numpy() for name, values in groups["gaps"].items()}
        basis = Basis.from_dataset(groups["basis"], columns)
        gappy = arrays.pop("gappy")
        offsets = arrays.pop("offsets")
        return cls(basis, gappy, GapModel(**arrays), offsets)

    def offset(self, lost: np.ndarray) -> np.ndarray:
        """For a row that lacks these columns: exact for one and for all, and linear between."""
        each = self.offsets[:-1]
        together = self.offsets[-1]
        share = 1.0 if lost.all() else (lost.sum() - 1) / (len(lost) - 1)
        return lost @ each + share * (together - each.sum(axis=0))


class SmoothScorer(Scorer):
    """A column alone is that column with every other term at 0, which is its training mean.

    Unless `completes_gaps`, a gap is marginalised within each component, as the PyMC model does it.
    """

    def __init__(
        self,
        prior: SmoothPrior,
        columns: Sequence[Column],
        terms: SmoothTerms,
        posterior: xr.Dataset,
        *,
        completes_gaps: bool = True,
    ) -> None:
        self._classes = prior.classes
        self._terms = terms
        self._completes_gaps = completes_gaps
        self._gappy = terms.gappy if completes_gaps else np.arange(len(columns))
        self._intercepts, self._weights = component_scores(prior, posterior, self._gappy)
        self._owners = np.append(terms.basis.owners, self._gappy)
        self._marks = marks_of_gaps(columns)
        self._is_familiar = np.zeros(len(columns), bool)
        for source, mark in self._marks.items():
            self._is_familiar[source] = columns[mark].shares[1] >= _FAMILIAR_GAPS
        self.width = self._intercepts.size

    def log_probabilities(self, cells: np.ndarray) -> np.ndarray:
        lost, unexpected = self._to_complete(cells)
        terms = self._seen_terms(cells, lost)
        scores = self._scores(terms, slice(None))
        is_whole = ~lost.any(axis=1)
        logs = np.empty((self._classes, *scores.shape[1:]))
        logs[..., is_whole] = np.log(self._by_class(scores[..., is_whole]))
        for i in np.flatnonzero(~is_whole):
            mean = self._completed(scores[..., i], terms[i], lost[i], unexpected[i])
            mean *= np.exp(self._terms.offset(lost[i]))[:, None]
            logs[..., i] = np.log(mean / mean.sum(axis=0))
        return logs

    def _to_complete(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gaps that are lost values; and the marks too rare to say what those values were."""
        lost = np.isnan(cells) & self._completes_gaps
        unexpected = np.zeros(cells.shape, bool)
        for source, mark in self._marks.items():
            if self._is_familiar[source]:
                lost[:, source] &= cells[:, mark] != 1
            else:
                unexpected[:, mark] = cells[:, mark] == 1
        return lost, unexpected

    def without_inference(self, cells: np.ndarray) -> np.ndarray:
        terms = self._seen_terms(cells, self._to_complete(cells)[0])
        return np.log(self._by_class(self._scores(terms, slice(None))))

    def _seen_terms(self, cells: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """A `lost` cell is at its mean, and any other gap is marginalised."""
        marginalised = np.isnan(cells) & ~lost
        return np.hstack([self._terms.basis.terms(cells), marginalised[:, self._gappy]])

    def alone(self, cells: np.ndarray, columns: Sequence[int]) -> Iterator[np.ndarray]:
        basis = self._terms.basis
        normalisers = {
            self._marks[int(source)]: len(basis.kinds) + position
            for position, source in enumerate(self._gappy)
            if self._is_familiar[source]
        }
        yield np.log(self._by_class(self._intercepts[..., None].copy()))
        for j in columns:
            values, inverse = np.unique(cells[:, j], return_inverse=True)
            scores = self._scores(basis.column_terms(j, values), basis.spans[j])
            if j in normalisers:  # The fit cannot tell a mark from its column's normaliser.
                scores += self._weights[..., normalisers[j], None] * (values == 1)
            yield np.log(self._by_class(scores))[..., inverse]

    def _scores(self, terms: np.ndarray, span: slice) -> np.ndarray:
        """Each component's score, of shape (groups, draws, rows)."""
        return self._weights[..., span] @ terms.T + self._intercepts[..., None]

    def _by_class(self, scores: np.ndarray) -> np.ndarray:
        """The classes' probabilities, from their components' `scores`, which it overwrites."""
        scores -= scores.max(axis=0)
        np.exp(np.maximum(scores, _LOWEST_SCORE, out=scores), out=scores)
        totals = scores.reshape(self._classes, len(scores) // self._classes, *scores.shape[1:])
        totals = totals.sum(axis=1)
        return totals / totals.sum(axis=0)

    def _completed(
        self, scores: np.ndarray, terms: np.ndarray, lost: np.ndarray, unexpected: np.ndarray
    ) -> np.ndarray:
        """One row's probabilities (classes, draws), given the `scores` of its seen terms."""
        missing = lost[self._owners]
        unknown = (lost | unexpected)[self._owners]
        completions, importance = self._terms.gap_model.complete(terms, unknown)
        completions = completions[..., missing[unknown]]
        means = np.empty((self._classes, scores.shape[1]))
        for i, weights in enumerate(self._weights_by_set):
            added = completions[i].astype(np.float32) @ weights[missing]
            added = added.reshape(len(added), len(scores), -1).swapaxes(0, 1)
            added += scores[:, None, i::SETS].astype(np.float32)
            means[:, i::SETS] = importance[i] @ self._by_class(added)
        return means

    @cached_property
    def _weights_by_set(self) -> list[np.ndarray]:
        """(terms, groups × draws) for each set, in single precision: ample for a sampled mean."""
        by_term = np.moveaxis(self._weights, -1, 0)
        return [
            np.ascontiguousarray(by_term[..., i::SETS], np.float32).reshape(len(by_term), -1)
            for i in range(min(SETS, by_term.shape[-1]))
        ]


def marks_of_gaps(columns: Sequence[Column]) -> dict[int, int]:
    """For each column whose gaps are marked, the position of the marks."""
    position = {column.name: j for j, column in enumerate(columns)}
    return {position[x.source]: j for j, x in enumerate(columns) if x.source is not None}


def _fit_offsets(
    terms: SmoothTerms,
    prior: SmoothPrior,
    columns: Sequence[Column],
    rows: LabelledRows,
    posterior: xr.Dataset,
) -> None:
    """Fill in the offsets, which are 0 so far."""
    nothing = np.full((1, len(columns)), np.nan)
    draws = np.exp(SmoothScorer(prior, columns, terms, posterior).log_probabilities(nothing))
    of_all = _offset_to(terms.gap_model.shares, draws[..., 0].T, None)

    step = max(1, posterior.sizes["chain"] * posterior.sizes["draw"] // _CORRECTION_DRAWS)
    scorer = SmoothScorer(prior, columns, terms, posterior.isel(draw=slice(None, None, step)))
    some = np.unique(np.linspace(0, len(rows.codes) - 1, _CORRECTION_ROWS, dtype=int))
    cells = rows.cells[some]
    weights = rows.weights[some]
    _, *alone = scorer.alone(cells, range(len(columns)))
    telling = np.argsort([np.exp(logs).mean(axis=1).var(axis=1).sum() for logs in alone])
    target = np.average(scorer.probabilities(cells), axis=0, weights=weights)

    def offset_without(*lost: int) -> np.ndarray:
        without = np.where(np.isin(np.arange(len(columns)), lost), np.nan, cells)
        return _offset_to(target, scorer.probabilities(without), weights)

    marks = marks_of_gaps(columns)
    sources = {mark: source for source, mark in marks.items()}
    corrected = sorted({sources.get(j, j) for j in telling[-_CORRECTED_COLUMNS:]})
    # A marked column is corrected where it is hidden, and so has lost its mark too.
    places = [marks.get(j, j) for j in corrected]
    terms.offsets[places] = list(map(offset_without, corrected, places))
    terms.offsets[-1] = of_all


def _offset_to(
    target: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """What to add to the logs of rows of probabilities, so that their mean is `target`."""
    factors = np.ones(len(target))
    for _ in range(20):  # Iterative proportional fitting
        moved = probabilities * factors / (probabilities @ factors)[:, None]
        factors *= np.maximum(target, 1e-12) / np.average(moved, axis=0, weights=weights)
    return np.log(factors)
