"""Predictions of `smooth_mixtures` from its draws, in NumPy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from pymc_discpost.estimator.design import Design
from pymc_discpost.estimator.scoring import Scorer, columns_of
from pymc_discpost.estimator.training import Training
from pymc_discpost.families.smooth.basis import LINE, Basis
from pymc_discpost.families.smooth.completions import SETS, GapModel
from pymc_discpost.families.smooth.density import component_scores
from pymc_discpost.families.smooth.prior import SmoothPrior

# exp gives no less than this, in single precision too, so a log probability is always finite.
_LOWEST_SCORE = -80.0
# One column's loss biases little unless it is among the most telling.
_CORRECTED_COLUMNS, _CORRECTION_ROWS, _CORRECTION_DRAWS = 2, 300, 12
_GAP_DIMS = {
    "shares": ("class",),
    "means": ("class", "term"),
    "loadings": ("term", "factor"),
    "noise": ("term",),
}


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
    def learn(cls, training: Training, basis: Basis, posterior: xr.Dataset) -> Self:
        """Fit the model of the gaps to the labelled rows, and correct its bias on them."""
        training = training.take(np.flatnonzero(~np.isnan(training.codes)))
        cells, weights = training.cells, training.weights
        gappy = np.flatnonzero(np.isnan(cells).any(axis=0))
        gap_model = GapModel.learn(
            np.hstack([basis.terms(cells), np.isnan(cells[:, gappy])]),
            np.append(basis.kinds == LINE, np.zeros(len(gappy), bool)),
            training.codes.astype(int),
            np.ones(len(cells)) if weights is None else weights,
        )
        biased = cls(basis, gappy, gap_model, np.zeros((cells.shape[1] + 1, len(training.classes))))
        return replace(biased, offsets=_offsets(training, biased, posterior))

    def to_groups(self) -> dict[str, xr.Dataset]:
        """The arrays, for a saved file."""
        arrays = {name: (dims, getattr(self.gap_model, name)) for name, dims in _GAP_DIMS.items()}
        gaps = xr.Dataset(arrays).assign(
            gappy=("gappy_column", self.gappy), offsets=(("lost", "class"), self.offsets)
        )
        return {"basis": self.basis.to_dataset(), "gaps": gaps}

    @classmethod
    def from_groups(cls, groups: Mapping[str, xr.Dataset], design: Design) -> Self:
        """The inverse of `to_groups`."""
        arrays = {name: values.to_numpy() for name, values in groups["gaps"].items()}
        basis = Basis.from_dataset(groups["basis"], columns_of(design))
        gappy, offsets = arrays.pop("gappy"), arrays.pop("offsets")
        return cls(basis, gappy, GapModel(**arrays), offsets)

    def offset(self, lost: np.ndarray) -> np.ndarray:
        """For a row that lacks these columns: exact for one and for all, and linear between."""
        each, together = self.offsets[:-1], self.offsets[-1]
        share = 1.0 if lost.all() else (lost.sum() - 1) / (len(lost) - 1)
        return lost @ each + share * (together - each.sum(axis=0))


class SmoothScorer(Scorer):
    """A column alone is that column with every other term at 0, which is its training mean."""

    def __init__(self, training: Training, terms: SmoothTerms, posterior: xr.Dataset) -> None:
        self._classes, self._terms = len(training.classes), terms
        prior = SmoothPrior(terms.basis, self._classes, **training.design.options)
        self._intercepts, self._weights = component_scores(prior, posterior, terms.gappy)
        self._owners = np.append(terms.basis.owners, terms.gappy)
        super().__init__(training.design, self._intercepts.size)

    def whole(self, cells: np.ndarray) -> np.ndarray:
        terms, gaps = self._terms.basis.terms(cells), np.isnan(cells)
        scores, is_gappy = self._scores(terms, slice(terms.shape[1])), gaps.any(axis=1)
        logs = np.empty((self._classes, *scores.shape[1:]))
        logs[..., ~is_gappy] = np.log(self._shares(scores[..., ~is_gappy]))
        terms = np.pad(terms, ((0, 0), (0, len(self._terms.gappy))))
        for i in np.flatnonzero(is_gappy):
            shares = self._completed(scores[..., i], terms[i], gaps[i, self._owners])
            shares *= np.exp(self._terms.offset(gaps[i]))[:, None]
            logs[..., i] = np.log(shares / shares.sum(axis=0))
        return logs

    def without_inference(self, cells: np.ndarray) -> np.ndarray:
        terms = self._terms.basis.terms(cells)
        return np.log(self._shares(self._scores(terms, slice(terms.shape[1]))))

    def alone(self, cells: np.ndarray, columns: Sequence[int]) -> Iterator[np.ndarray]:
        basis = self._terms.basis
        yield np.log(self._shares(self._intercepts[..., None].copy()))
        for j in columns:
            values, inverse = np.unique(cells[:, j], return_inverse=True)
            scores = self._scores(basis.column_terms(j, values), basis.spans[j])
            yield np.log(self._shares(scores))[..., inverse]

    def _scores(self, terms: np.ndarray, span: slice) -> np.ndarray:
        """Each component's score, of shape (groups, draws, rows)."""
        return self._weights[..., span] @ terms.T + self._intercepts[..., None]

    def _shares(self, scores: np.ndarray) -> np.ndarray:
        """The classes' probabilities, from their components' `scores`, which it overwrites."""
        scores -= scores.max(axis=0)
        np.exp(np.maximum(scores, _LOWEST_SCORE, out=scores), out=scores)
        shares = scores.reshape(self._classes, len(scores) // self._classes, *scores.shape[1:])
        shares = shares.sum(axis=1)
        return shares / shares.sum(axis=0)

    def _completed(self, scores: np.ndarray, terms: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """One row's probabilities (classes, draws), given the `scores` of its seen terms."""
        completions, importance = self._terms.gap_model.complete(terms, missing)
        means = np.empty((self._classes, scores.shape[1]))
        for i, weights in enumerate(self._weights_by_set):
            added = completions[i].astype(np.float32) @ weights[missing]
            added = added.reshape(len(added), len(scores), -1).swapaxes(0, 1)
            added += scores[:, None, i::SETS].astype(np.float32)
            means[:, i::SETS] = importance[i] @ self._shares(added)
        return means

    @cached_property
    def _weights_by_set(self) -> list[np.ndarray]:
        """(terms, groups × draws) for each set, in single precision: ample for a sampled mean."""
        by_term = np.moveaxis(self._weights, -1, 0)
        return [
            np.ascontiguousarray(by_term[..., i::SETS], np.float32).reshape(len(by_term), -1)
            for i in range(min(SETS, by_term.shape[-1]))
        ]


def _offsets(training: Training, terms: SmoothTerms, posterior: xr.Dataset) -> np.ndarray:
    offsets, rows = terms.offsets.copy(), len(training.codes)
    nothing = np.full((1, training.cells.shape[1]), np.nan)
    draws = np.exp(SmoothScorer(training, terms, posterior).whole(nothing)[..., 0].T)
    offsets[-1] = _offset_to(terms.gap_model.shares, draws, None)

    step = max(1, posterior.sizes["chain"] * posterior.sizes["draw"] // _CORRECTION_DRAWS)
    scorer = SmoothScorer(training, terms, posterior.isel(draw=slice(None, None, step)))
    sample = training.take(np.unique(np.linspace(0, rows - 1, _CORRECTION_ROWS, dtype=int)))
    cells, weights = sample.cells, sample.weights
    _, *alone = scorer.alone(cells, range(cells.shape[1]))
    telling = np.argsort([np.exp(logs).mean(axis=1).var(axis=1).sum() for logs in alone])
    target = np.average(scorer.probabilities(cells), axis=0, weights=weights)
    for j in telling[-_CORRECTED_COLUMNS:]:
        without = np.where(np.arange(cells.shape[1]) == j, np.nan, cells)
        offsets[j] = _offset_to(target, scorer.probabilities(without), weights)
    return offsets


def _offset_to(target: np.ndarray, shares: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """What to add to the logs of rows of probabilities, so that their mean is `target`."""
    factors = np.ones(len(target))
    for _ in range(20):  # Iterative proportional fitting
        moved = shares * factors / (shares @ factors)[:, None]
        factors *= np.maximum(target, 1e-12) / np.average(moved, axis=0, weights=weights)
    return np.log(factors)
