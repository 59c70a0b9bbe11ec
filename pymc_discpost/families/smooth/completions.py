"""What the seen cells of a new row say about its missing ones.

A discriminative fit learns p(c | x) for rows like those it saw, and nothing of how columns stand in
for one another. So for a row with gaps, p(c | seen) is averaged over completions of the row, drawn
from a second model: given the class, the terms are Gaussian, with a few factors in common.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.linalg
from scipy.special import softmax

# Each of `SETS` runs of draws is averaged over its own `PER_SET` completions.
SETS = 4
PER_SET = 32
_MOST_FACTORS = 48
# Correlations are shrunk by rows / (rows + this × terms): lines a little, the other terms more.
_DOUBT_OF_LINES = 0.3
_DOUBT_OF_BENDS = 1.5
_LEAST_NOISE = 2e-3


@dataclass(frozen=True)
class GapModel:
    """terms = `means`[class] + `loadings` @ factors + `noise` × errors, all standard Normal."""

    shares: np.ndarray
    means: np.ndarray
    loadings: np.ndarray
    noise: np.ndarray

    @classmethod
    def learn(
        cls, terms: np.ndarray, is_line: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> Self:
        """Estimate it with shrinkage from the labelled rows' `terms`, which it overwrites."""
        from sklearn.utils.extmath import randomized_svd

        rows = weights.sum() ** 2 / (weights @ weights)
        weights = weights / weights.sum()
        membership = (np.arange(codes.max() + 1)[:, None] == codes) * weights
        shares = membership.sum(axis=1)
        centre = weights @ terms
        z = np.subtract(terms, centre, out=terms)
        spread = np.sqrt(np.einsum("i,ij,ij->j", weights, z, z)) + 1e-6
        z /= spread
        means = membership @ z / np.maximum(shares, 1e-300)[:, None]
        # As James and Stein do: a term whose class means differ only by chance loses them.
        evidence = rows * shares @ means**2
        means *= 1 - (len(shares) - 1) / np.maximum(evidence, len(shares) - 1)

        z -= means[codes]
        z *= np.sqrt(weights)[:, None]
        variances = np.einsum("ij,ij->j", z, z)
        doubt = np.where(is_line, _DOUBT_OF_LINES * is_line.sum(), _DOUBT_OF_BENDS * len(is_line))
        z *= np.sqrt(rows / (rows + doubt))
        _, sizes, directions = randomized_svd(z, min(_MOST_FACTORS, *z.shape), random_state=0)
        loadings = directions.T * sizes
        noise = np.sqrt(variances - (loadings**2).sum(axis=1) + _LEAST_NOISE)
        return cls(shares, centre + spread * means, spread[:, None] * loadings, spread * noise)

    def complete(self, terms: np.ndarray, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One row's missing terms, (SETS, PER_SET, missing), and each one's share in its set.

        The random numbers are the same for every row, so its answer depends on no other.
        """
        seen = ~missing
        loadings = self.loadings[seen] / self.noise[seen, None]
        errors = (terms[seen] - self.means[:, seen]) / self.noise[seen]
        root = np.linalg.cholesky(np.eye(loadings.shape[1]) + loadings.T @ loadings)
        solve = {"lower": True, "check_finite": False}
        factors = scipy.linalg.solve_triangular(root, (errors @ loadings).T, **solve).T
        distances = (errors**2).sum(axis=1) - (factors**2).sum(axis=1)
        # Classes are drawn more evenly than they are likely, so that an unlikely one is not missed.
        proposal = softmax((np.log(self.shares + 1e-300) - distances / 2) / 2)
        strata, factor_noise, term_noise = self._random_numbers
        classes = np.searchsorted(proposal.cumsum(), strata)
        reach = scipy.linalg.solve_triangular(root, self.loadings[missing].T, **solve)
        centres = self.means[:, missing] + factors @ reach
        departures = factor_noise @ reach + term_noise[missing].T * self.noise[missing]
        mirrored = np.stack([departures, -departures], axis=1).reshape(SETS, PER_SET, -1)
        shares = proposal[classes]
        return centres[classes] + mirrored, shares / shares.sum(axis=1, keepdims=True)

    @cached_property
    def _random_numbers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = np.random.RandomState(0)  # Unlike a Generator's, its stream will never change.
        terms, factors = self.loadings.shape
        strata = (np.arange(SETS * PER_SET).reshape(PER_SET, SETS).T + 0.5) / (SETS * PER_SET)
        normals = rng.standard_normal((factors + terms, SETS * PER_SET // 2))
        normals /= np.sqrt((normals**2).mean(axis=1, keepdims=True))
        return strata, normals[:factors].T, normals[factors:]
