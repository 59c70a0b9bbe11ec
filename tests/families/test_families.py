"""Each family is a plain model whose predictions have a closed form."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from support.checks import trace_of, with_gaps

import pymc_discpost as dp
from pymc_discpost import families
from pymc_discpost.fitting.density import Density

LABELS = np.array(["b", "a", "c"] * 4)
X = with_gaps(np.random.default_rng(0).normal(50, 10, (12, 2)), 0.2, np.random.default_rng(1))


def at_a_random_point(model):
    rng = np.random.default_rng(0)
    rewritten = dp.discriminative(model, "c")
    density = Density(rewritten)
    draw = density.constrained(density.jittered_start(rng)[None, None])
    predicted = dp.predict_proba(rewritten, draw)
    assert list(predicted["class"].values) == ["a", "b", "c"]
    return {name: values.to_numpy()[0, 0] for name, values in draw.items()}, predicted


def test_naive_bayes_on_a_mixed_table(rng):
    size, flag, visits = X[:, 0], rng.random(12) < 0.5, rng.poisson(3, 12)
    table = pd.DataFrame({"size": size, "flag": flag, "visits": visits})
    p, predicted = at_a_random_point(families.naive_bayes(table, LABELS, kinds={"visits": "count"}))
    mean = p["baseline"] + p["tau"] * p["effect"][:, 0]
    standardised = (size - np.nanmean(size)) / np.nanstd(size)
    joint = np.log(p["pi"]) + np.nan_to_num(
        stats.norm.logpdf(standardised[:, None], mean, p["sigma"])
    )
    joint += np.log(softmax(p["level_baseline"] + p["tau"] * p["level_effect"], axis=1)).T[flag * 1]
    log_rate = p["count_baseline"] + p["tau"] * p["count_effect"][:, 0] / np.sqrt(1 + visits.mean())
    joint += stats.poisson.logpmf(visits[:, None], visits.mean() * np.exp(log_rate))
    np.testing.assert_allclose(predicted, softmax(joint, axis=1))


@pytest.mark.parametrize("covariance", ["diagonal", "shared", "per_class"])
def test_gaussian_classes(covariance):
    p, predicted = at_a_random_point(families.gaussian_classes(X, LABELS, covariance=covariance))
    if covariance == "diagonal":
        p["covariance"] = (np.nanstd(X, axis=0) * p["sigma"])[..., None] ** 2 * np.eye(2)
    pairs = list(zip(p["means"], np.broadcast_to(p["covariance"], (3, 2, 2)), strict=True))
    cells = [
        [
            stats.multivariate_normal.logpdf(x[s], m[s], c[s][:, s]) if s.any() else 0
            for m, c in pairs
        ]
        for x, s in zip(X, ~np.isnan(X), strict=True)
    ]
    np.testing.assert_allclose(predicted, softmax(np.log(p["pi"]) + cells, axis=1))


def test_gaussian_mixtures():
    p, predicted = at_a_random_point(families.gaussian_mixtures(X, LABELS))
    z = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)
    cells = np.nansum(stats.norm.logpdf(z[:, None, None], p["mu"], p["sigma"]), axis=-1)
    joint = np.log(p["pi"]) + logsumexp(cells, b=p["shares"], axis=-1)
    np.testing.assert_allclose(predicted, softmax(joint, axis=1))


def test_the_toy_family_keeps_sigma_positive():
    model = families.toy_gaussians(X / 5, LABELS, k=2)
    p, predicted = at_a_random_point(model)
    cells = stats.norm.logpdf(X[:, None] / 5, p["mu"], 2 * p["mu"] + 2)
    np.testing.assert_allclose(predicted, softmax(np.nansum(cells, axis=-1), axis=1))
    assert pm.logp(model["mu"], np.full((3, 2), -1.01)).eval().max() == -np.inf


def test_unigrams(rng):
    counts = rng.poisson(1, (12, 5))
    p, predicted = at_a_random_point(families.mixture_of_unigrams(counts, LABELS))
    np.testing.assert_allclose(
        predicted, softmax(np.log(p["pi"]) + counts @ np.log(p["beta"]).T, 1)
    )


def test_softmax_regression(rng):
    x = rng.normal(3, 2, (12, 2))
    p, predicted = at_a_random_point(families.logistic_regression(x, LABELS))
    np.testing.assert_allclose(
        predicted, softmax(p["intercept"] + stats.zscore(x) @ p["weights"], 1)
    )


def test_each_chain_imputes_its_own_table():
    mu = np.stack([np.full((1, 3, 2), level) for level in (100.0, -100.0)])
    tables = families.impute_per_chain(
        families.toy_gaussians(X, LABELS, k=0), trace_of(mu=mu), random_seed=0
    )
    for table, level in zip(tables, (100, -100), strict=True):
        np.testing.assert_allclose(table, np.nan_to_num(X, nan=level), atol=10)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: families.logistic_regression(X, LABELS), "has a gap"),
        (lambda: families.logistic_regression([[0], [1]], [0, 1], prior="flat"), "Separation"),
        (lambda: families.mixture_of_unigrams([[0.5, 1], [1, 0]], [0, 1]), "not a count"),
        (lambda: families.gaussian_classes(np.ones((12, 2)), LABELS), "constant"),
        (lambda: families.naive_bayes(X, LABELS[1:]), "11 labels"),
    ],
)
def test_unusable_data_is_refused(build, message):
    with pytest.raises(dp.DataError, match=message):
        build()


@pytest.mark.parametrize("per_feature_scale", [False, True])
def test_naive_bayes_with_hundreds_of_levels(rng, per_feature_scale):
    codes = np.column_stack([np.arange(300) % 100, rng.integers(2, size=300)])
    table = pd.DataFrame(with_gaps(codes.astype(float), 0.02, rng))
    options = {"kinds": dict.fromkeys(table, "category"), "per_feature_scale": per_feature_scale}
    model = families.naive_bayes(table, np.resize(LABELS, 300), **options)
    p, predicted = at_a_random_point(model)
    scales = p["tau"] * np.repeat(p.get("category_feature_scale", [1, 1]), [100, 2])
    parts = np.split(p["level_baseline"] + scales * p["level_effect"], [100], axis=1)
    joint = np.log(p["pi"]) + sum(
        np.log(softmax(logits, axis=1)).T[column] * table[j].notna().to_numpy()[:, None]
        for j, (logits, column) in enumerate(zip(parts, codes.T, strict=True))
    )
    np.testing.assert_allclose(predicted, softmax(joint, axis=1))
    drawn = pm.draw(model["x_category"], random_seed=rng)
    assert drawn.min() == 0 and drawn[:, 1].max() == 1 and 50 < drawn[:, 0].max() < 100


@pytest.mark.parametrize("first", [3e9, np.nan])
def test_large_counts_do_not_wrap(first):
    counts = {"bytes": [first, 5e9, 4e9, 6e9]}
    model = families.naive_bayes(counts, [0, 0, 1, 1], kinds={"bytes": "count"})
    assert model.rvs_to_values[model.observed_RVs[-1]].eval().max() == 6 * 10**9


def test_rows_keep_their_names_and_their_labels():
    names = [f"bird {i}" for i in range(12)]
    model = families.gaussian_classes(pd.DataFrame(X, names), pd.Series(LABELS, names)[::-1])
    assert list(model.coords["row"]) == names
    np.testing.assert_array_equal(model.rvs_to_values[model["c"]].eval(), [1, 0, 2] * 4)
