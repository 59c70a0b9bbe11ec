"""Figures 1 and 2: a family that grows more wrong with k, on ten-dimensional toy data."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pymc.exceptions import ImputationWarning

from pymc_discpost import families
from pymc_discpost.errors import ModelError
from pymc_discpost.experiments.metropolis import Metropolis
from pymc_discpost.experiments.runner import generator_for, run_resumably
from pymc_discpost.experiments.toy_figures import draw_curves, draw_winners
from pymc_discpost.fitting.nuts import Nuts, divergences
from pymc_discpost.queries.probabilities import predict_proba
from pymc_discpost.rewriting.transforms import discriminative, generative
from pymc_discpost.types import Seed
from pymc_discpost.validation.scores import perplexity

SIZES = (32, 64, 128, 256, 512, 1024)
SLOPES = (0.0, 0.5, 1.0, 2.0, 4.0)
_REPEATED_SLOPE = 2.0
_TEST_ROWS = 10_000
# The half-width of the regression's uniform prior, which keeps it proper on separable rows.
_WIDE = 20.0
_REGRESSION_BURN_IN = 5500


def toy_data(
    n: int, missing: float = 0.0, random_seed: Seed = None
) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows from the paper's true model.

    Every column has σ = 2 and mean 9, except that class 0 has mean 5 in the first two.

    Parameters
    ----------
    n : int
    missing : float, default 0
        The chance that a cell is NaN.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    features : ndarray of shape (n, 10)
    labels : ndarray of shape (n,)

    Examples
    --------
    >>> toy_data(32, random_seed=0)[0].shape
    (32, 10)
    """
    rng, means = np.random.default_rng(random_seed), np.full((2, 10), 9.0)
    means[0, :2] = 5.0
    labels = rng.integers(2, size=n)
    features = rng.normal(means[labels], 2.0)
    return np.where(rng.random(features.shape) < missing, np.nan, features), labels


def toy_study(
    out: str | os.PathLike,
    *,
    sampler: Literal["nuts", "metropolis"] = "nuts",
    sizes: Sequence[int] | None = None,
    slopes: Sequence[float] | None = None,
    repeats: int | None = None,
    quick: bool = False,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Compare the two posteriors and Bayesian regression, on full and half-missing data.

    Parameters
    ----------
    out : path
        A folder for the CSV file and the two figures. A second run resumes the first.
    sampler : {"nuts", "metropolis"}
        The latter follows the paper's schedule.
    sizes, slopes : list, optional
        The training sizes, and the values of k.
    repeats : int, optional
        The number of data sets at k = 2, by default ten. Any other k has one.
    quick : bool, default False
        A small grid and short chains, to see that it runs.
    n_jobs : int, optional
        As in joblib. The results do not depend on it, or on the backend.
    progressbar : bool, default True

    Returns
    -------
    pandas.DataFrame
        The test perplexity of each fit.
    """
    if sampler not in ("nuts", "metropolis"):
        raise ModelError(f'sampler is {sampler!r}; use "nuts" or "metropolis".')
    sizes = sizes or ((32, 128) if quick else SIZES)
    slopes = slopes or ((0, 2) if quick else SLOPES)
    tasks = [
        {"missing": missing, "k": float(k), "n": int(n), "repeat": repeat}
        for repeat in range(repeats or (2 if quick else 10))
        for missing, k, n in product((0.0, 0.5), slopes, sizes)
        if repeat == 0 or k == _REPEATED_SLOPE
    ]
    stem = Path(out) / f"toy_{sampler}{'_quick' * quick}"
    results = run_resumably(_fit_all, (sampler, quick), tasks, f"{stem}.csv", n_jobs, progressbar)
    draw_winners(results[results["repeat"] == 0], f"{stem}_figure_1.png")
    if _REPEATED_SLOPE in slopes:
        draw_curves(results[results["k"] == _REPEATED_SLOPE], f"{stem}_figure_2.png")
    return results


def _fit_all(
    sampler: str, quick: bool, missing: float, k: float, n: int, repeat: int
) -> list[dict]:
    features, labels = toy_data(n, missing, generator_for("train", n, repeat))
    test, test_labels = toy_data(1000 if quick else _TEST_ROWS, 0, generator_for("test", repeat))
    rng, fit = generator_for(missing, k, n, repeat), _sampler(sampler, quick)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImputationWarning)
        plain = families.toy_gaussians(features, labels, k=k)
    models = {"standard": generative(plain, "c"), "discriminative": discriminative(plain, "c")}
    fits = {name: [(model, fit(model, rng))] for name, model in models.items()}

    # As in the paper, each chain of the regression has its own table, imputed by the family.
    fit = replace(fit, burn_in=_REGRESSION_BURN_IN) if isinstance(fit, Metropolis) else fit
    tables = [features]
    if missing:
        tables = list(families.impute_per_chain(plain, fits["standard"][0][1], random_seed=rng))
        fit = replace(fit, chains=1)
    regressions = [
        families.logistic_regression(
            x, labels, prior="uniform", weight_scale=_WIDE, intercept_scale=_WIDE, standardise=False
        )
        for x in tables
    ]
    fits["regression"] = [(model, fit(model, rng)) for model in regressions]

    rows = []
    for method, pairs in fits.items():
        shares = np.mean([predict_proba(*pair, {"x": test}) for pair in pairs], axis=0)
        row = {"method": method, "perplexity": perplexity(shares, test_labels)}
        if isinstance(fit, Metropolis):
            row["acceptance"] = np.mean(
                [idata.sample_stats["accepted"].mean() for _, idata in pairs]
            )
        else:
            row["divergences"] = sum(divergences(idata) or 0 for _, idata in pairs)
        rows.append(row)
    return rows


def _sampler(name: str, quick: bool) -> Nuts | Metropolis:
    if name == "metropolis":
        return Metropolis(draws=50, chains=2) if quick else Metropolis()
    # Longer paths would only wander along directions that leave the predictions unchanged.
    nuts = Nuts(draws=150, tune=150, chains=3, max_treedepth=7)
    return replace(nuts, draws=30, tune=50, chains=2) if quick else nuts
