"""Cross-validation, against exact refits on a grid."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.model_selection import KFold
from support import grid
from support.checks import trace_of

import pymc_discpost as dp
from pymc_discpost.compat.traces import pointwise_elpd


def fit(weight):
    model = dp.discriminative(grid.model(), "c", generative_weight=weight)
    return model, trace_of(mu=grid.exact_draws(weight, (4, 50_000)))


@pytest.mark.parametrize("weight", [0.0, 0.3, 1.0])
@pytest.mark.filterwarnings("ignore:Pareto k")
def test_loo_matches_exact_refits(weight):
    result, exact = dp.loo(*fit(weight)), grid.exact_loo(weight)
    np.testing.assert_allclose(pointwise_elpd(result), exact, atol=0.04)
    np.testing.assert_allclose(
        result.probabilities.values[range(24), grid.Y], np.exp(exact), atol=0.01
    )


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_loo_of_a_plain_generative_model():
    result = dp.loo(grid.model(), fit(1.0)[1], target="c")
    np.testing.assert_allclose(pointwise_elpd(result), grid.exact_loo(1.0), atol=0.04)
    assert "elpd_loo" in str(result)


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_loo_of_a_coupled_fit():
    rng, scale = np.random.default_rng(0), 0.5
    coarse = np.flatnonzero((np.abs(grid.GRID * 4 % 1) < 1e-9).all(axis=1))
    points, conditional, margin = grid.GRID[coarse], grid.CONDITIONAL[coarse], grid.MARGIN[coarse]
    prior = (
        stats.norm.logpdf(points[:, None], points, scale).sum(-1)
        + stats.norm.logpdf(points).sum(1)[:, None]
    )

    def posterior(rows):
        return softmax(prior + conditional[:, rows].sum(1)[:, None] + margin[:, rows].sum(1))

    rows = np.arange(24)
    exact = np.log([posterior(rows != i).sum(axis=1) @ np.exp(conditional[:, i]) for i in rows[:8]])
    first, second = np.divmod(
        rng.choice(prior.size, (4, 50_000), p=posterior(rows).ravel()), len(points)
    )
    idata = trace_of(mu=points[first], mu_margin=points[second])
    result = dp.loo(dp.coupled(grid.model(), "c", scale=scale), idata)
    np.testing.assert_allclose(pointwise_elpd(result)[:8], exact, atol=0.04)


def regression():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=2)
        log_odds = (mu[1] - mu[0]) * (grid.X - mu.mean())
        pm.Bernoulli("c", logit_p=log_odds, observed=grid.Y)
    return model


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_compare_scores_only_the_class():
    fits = {"discriminative": fit(0.0), "standard": (grid.model(), fit(1.0)[1])}
    fits["regression"] = (regression(), fit(0.0)[1])
    elpd = dp.compare(fits).filter(regex="^elpd(_loo)?$").squeeze()
    expected = {"discriminative": 0.0, "standard": 1.0, "regression": 0.0}
    for name, weight in expected.items():
        assert elpd[name] == pytest.approx(grid.exact_loo(weight).sum(), abs=0.6)


def scored(x=grid.X, y=grid.Y, names=None):
    with pm.Model(coords={} if names is None else {"patient": names}) as model:
        c = pm.Bernoulli("c", 0.5, observed=y, dims=names and "patient")
        pm.Normal("x", pm.Normal("mu", shape=2)[c], 1, observed=x)
    return model, trace_of(mu=np.random.default_rng(0).normal([-0.3, 0.3], 0.02, (1, 100, 2)))


NAMES = [f"p{i}" for i in range(24)]
SWAPPED = [2, 1, 0, *range(3, 24)]  # Two rows of one class.


def hiding(row):
    return np.ma.array(grid.Y, mask=np.arange(24) == row)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({}, {"x": grid.X[1:], "y": grid.Y[1:]}, "24 rows and the other 23"),
        ({"y": hiding(0)}, {"y": hiding(23)}, "different positions"),
        ({}, {"y": np.sort(grid.Y)}, "labels differ"),
        ({}, {"x": grid.X[SWAPPED]}, "same data come in another order"),
        ({"names": NAMES}, {"names": NAMES[::-1]}, "other names"),
    ],
)
def test_compare_refuses_fits_and_results_of_other_rows(first, second, cause):
    with pytest.raises(dp.DataError, match=f"same labelled rows.*{cause}"):
        dp.compare(
            {"result": dp.loo(*scored(**first), target="c"), "fit": scored(**second)}, target="c"
        )


def test_compare_takes_other_features_and_another_coding_of_the_same_rows():
    fits = {"a": scored(names=NAMES), "b": scored(-grid.X, 1 - grid.Y)}
    elpd = dp.compare(fits, target="c").filter(regex="^elpd(_loo)?$").squeeze()
    assert elpd["a"] == pytest.approx(elpd["b"], abs=0.1)


def test_results_keep_the_rows_names_and_go_to_report_and_to_arviz():
    import arviz as az

    result = dp.loo(*scored(y=hiding(3), names=NAMES), target="c")
    for part in (pointwise_elpd(result), result.pareto_k, result.probabilities):
        assert list(part["row"]) == NAMES[:3] + NAMES[4:]
    for labels in (hiding(3), pd.Series(grid.Y, NAMES)[::-1]):
        loss = dp.report(result.probabilities, labels, resamples=1).loc["log_loss", "value"]
        assert loss == pytest.approx(-pointwise_elpd(result).mean())
    np.testing.assert_allclose(az.compare({"a": result, "b": result})["weight"], 0.5)


def test_a_pareto_k_that_cannot_be_estimated_warns():
    draws = grid.exact_draws(1.0, (2, 200))
    draws[0, :150] = [3, -3]
    with pytest.warns(UserWarning, match="Pareto k"):
        result = dp.loo(grid.model(), trace_of(mu=draws), target="c")
    assert result.warning
    assert not np.isnan(result.pareto_k).any()


def test_loo_removes_a_row_with_its_weight_and_all_its_visits(rng):
    y, weights = np.arange(12) % 2, np.arange(12) % 3
    patient = rng.integers(11, size=30)
    x, axis = rng.normal(y[patient], 1.4), np.linspace(-4, 4, 801)
    with pm.Model() as model:
        own = pm.Normal("own", pm.Normal("a") * pm.Bernoulli("c", 0.5, observed=y))
        pm.Normal("x", own[patient], 1, observed=x)
    n, totals, a = np.bincount(patient, minlength=12), np.bincount(patient, x, 12), axis[:, None]
    own_class = np.log(expit((2 * y - 1) * (a * totals - n * a**2 / 2) / (1 + n)))
    posterior = stats.norm.logpdf(a) + (own_class @ weights)[:, None]
    exact = logsumexp(own_class, b=softmax(posterior - weights * own_class, axis=0), axis=0)
    idata = trace_of(a=rng.choice(axis, (2, 10_000), p=softmax(posterior.ravel())))
    result = dp.loo(dp.discriminative(model, "c", weights=weights), idata)
    np.testing.assert_allclose(pointwise_elpd(result), exact, atol=0.03)


def test_loo_of_a_continuous_target_has_its_closed_form(rng):
    t = rng.normal(size=20)
    x = rng.normal(t + 1)
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("a") + pm.Normal("t", observed=t), observed=x)
    # Given a and x, t is Normal((x - a) / 2, 1 / 2), so each x - 2 t measures a with variance 2.
    z, rewritten = x - 2 * t, dp.discriminative(model, "t")
    idata = trace_of(a=rng.normal(z.sum() / 22, 11**-0.5, (2, 4000)))
    exact = stats.norm.logpdf(t, (x - (z.sum() - z) / 21) / 2, np.sqrt(0.5 + 0.25 / 10.5))
    result = dp.loo(rewritten, idata)
    np.testing.assert_allclose(pointwise_elpd(result), exact, atol=0.02)
    assert result.probabilities is None
    refitted = dp.kfold(rewritten, folds=2, draws=30, tune=30, chains=1, max_depth=2)
    np.testing.assert_allclose(pointwise_elpd(refitted).mean(), exact.mean(), atol=0.15)


def test_an_outlier_gets_a_pareto_warning_and_unlabelled_rows_no_score():
    x, y = np.append(grid.X, [40, 0]), np.ma.masked_equal(np.append(grid.Y, [0, -1]), -1)
    with pytest.warns(UserWarning, match="Pareto k.*kfold"):
        result = dp.loo(dp.discriminative(grid.model(x, y), "c"), fit(0.0)[1])
    assert result.warning
    assert result.n_data_points == 25


@pytest.fixture
def exact_refits(monkeypatch):
    def exact_sampler(self, model, seed):
        rows = dp.predict_proba(model, {"mu": [0, 0]})["row"].to_numpy()
        picks = np.random.default_rng(seed).choice(
            len(grid.GRID), (1, 20_000), p=grid.posterior(1, rows)
        )
        return trace_of(mu=grid.GRID[picks])

    monkeypatch.setattr("pymc_discpost.fitting.nuts.Nuts.__call__", exact_sampler)


@pytest.mark.usefixtures("exact_refits")
@pytest.mark.parametrize(
    "options", [{"groups": np.repeat(list("bca"), 8)}, {"folds": KFold(3)}], ids=["groups", "KFold"]
)
def test_kfold_scores_each_row_without_its_fold(options):
    result, fold = dp.kfold(*fit(1.0), **options), np.arange(24) // 8
    exact = [grid.posterior(1, fold != fold[i]) @ np.exp(grid.CONDITIONAL[:, i]) for i in range(24)]
    np.testing.assert_allclose(np.exp(pointwise_elpd(result)), exact, atol=0.01)
    np.testing.assert_allclose(result.probabilities.values[range(24), grid.Y], exact, atol=0.01)


@pytest.mark.usefixtures("exact_refits")
def test_rows_held_out_twice_are_averaged_and_the_rest_are_not_scored():
    trains = [range(4, 14), range(14, 24)]
    result = dp.kfold(fit(1.0)[0], folds=[(train, [2, 0]) for train in trains])
    exact = np.mean([grid.posterior(1, x) @ np.exp(grid.CONDITIONAL[:, [0, 2]]) for x in trains], 0)
    assert list(result.probabilities["row"]) == [0, 2]
    np.testing.assert_allclose(result.probabilities[:, 0], exact, atol=0.01)
    np.testing.assert_allclose(np.exp(pointwise_elpd(result)), exact, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("centred", [False, True])
def test_a_held_out_site_is_a_new_group(centred):
    site, y = np.repeat([0, 1, 2], 10), np.r_[[1] * 9, 0, [1] * 8, 0, 0, [0] * 9, 1]
    with pm.Model() as model:
        level = pm.Normal("level")
        effect = (
            pm.Normal("e", level, 1.5, shape=3)
            if centred
            else level + 1.5 * pm.Normal("e", shape=3)
        )
        pm.Bernoulli("c", logit_p=effect[pm.Data("site", site)], observed=y)
    axis, ones = np.linspace(-10, 10, 401), np.bincount(site, y)
    effects = softmax(stats.norm.logpdf(axis, axis[:, None], 1.5), axis=1)
    evidence = np.log(effects @ stats.binom.pmf(ones, 10, expit(axis)[:, None]))
    levels = softmax(stats.norm.logpdf(axis) + evidence.sum(axis=1) - evidence.T, axis=1)
    result = dp.kfold(model, groups="site", chains=1, draws=4000)
    exact = levels @ effects @ expit(axis)
    np.testing.assert_allclose(result.probabilities[:, 1], exact[site], atol=0.025)


@pytest.mark.slow
def test_kfold_by_nuts_matches_exact_refits():
    result = dp.kfold(fit(0.0)[0], folds=24, chains=2, draws=5000)
    np.testing.assert_allclose(pointwise_elpd(result), grid.exact_loo(0.0), atol=0.1)


@pytest.mark.slow
def test_folds_and_studies_on_a_dask_cluster_equal_a_serial_run(tmp_path):
    import joblib
    from distributed import Client, LocalCluster

    from pymc_discpost.experiments import toy_study

    def run(name, n_jobs):
        folds = dp.kfold(fit(0.0)[0], folds=3, draws=100, tune=100, chains=1, n_jobs=n_jobs)
        options = {"sizes": [32], "slopes": [2], "repeats": 1, "quick": True, "n_jobs": n_jobs}
        return pointwise_elpd(folds), toy_study(tmp_path / name, **options)["perplexity"]

    serial = run("serial", 1)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **settings) as cluster,
        Client(cluster),
        joblib.parallel_config("dask"),
    ):
        parallel = run("dask", 2)
    for expected, found in zip(serial, parallel, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-12)
