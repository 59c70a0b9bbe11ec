"""Cross-validation, against exact refits on a grid."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax
from support import grid
from support.checks import trace_of

import pymc_discpost as dp
from pymc_discpost.compat.traces import pointwise_elpd


def fit(weight):
    model = dp.discriminative(grid.model(), "c", generative_weight=weight)
    return model, trace_of(mu=grid.exact_draws(weight, (4, 50_000)))


@pytest.mark.parametrize("weight", [0.0, 0.3, 1.0])
def test_loo_matches_exact_refits(weight):
    np.testing.assert_allclose(
        pointwise_elpd(dp.loo(*fit(weight))), grid.exact_loo(weight), atol=0.04
    )


def test_loo_of_a_plain_generative_model():
    result = dp.loo(grid.model(), fit(1.0)[1], target="c")
    np.testing.assert_allclose(pointwise_elpd(result), grid.exact_loo(1.0), atol=0.04)
    assert "elpd_loo" in str(result)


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


def test_compare_scores_only_the_class():
    fits = {"discriminative": fit(0.0), "standard": (grid.model(), fit(1.0)[1])}
    fits["regression"] = (regression(), fit(0.0)[1])
    elpd = dp.compare(fits).filter(regex="^elpd(_loo)?$").squeeze()
    expected = {"discriminative": 0.0, "standard": 1.0, "regression": 0.0}
    for name, weight in expected.items():
        assert elpd[name] == pytest.approx(grid.exact_loo(weight).sum(), abs=0.6)


def test_compare_refuses_fits_to_other_rows():
    other = dp.discriminative(grid.model(grid.X[1:], grid.Y[1:]), "c")
    with pytest.raises(dp.DataError, match="same labelled rows"):
        dp.compare({"all": fit(0.0), "fewer": (other, fit(0.0)[1])})


def test_an_outlier_gets_a_pareto_warning_and_unlabelled_rows_no_score():
    x, y = np.append(grid.X, [40, 0]), np.ma.masked_equal(np.append(grid.Y, [0, -1]), -1)
    with pytest.warns(UserWarning, match="Pareto k.*kfold"):
        result = dp.loo(dp.discriminative(grid.model(x, y), "c"), fit(0.0)[1])
    assert result.warning
    assert result.n_data_points == 25


def test_kfold_scores_each_row_without_it(monkeypatch):
    def exact_sampler(self, model, seed):
        rows = dp.predict_proba(model, {"mu": [0, 0]})["row"].to_numpy()
        picks = np.random.default_rng(seed).choice(
            len(grid.GRID), (1, 50_000), p=grid.posterior(1, rows)
        )
        return trace_of(mu=grid.GRID[picks])

    monkeypatch.setattr("pymc_discpost.fitting.nuts.Nuts.__call__", exact_sampler)
    result = dp.kfold(*fit(1.0), folds=24)
    np.testing.assert_allclose(pointwise_elpd(result), grid.exact_loo(1.0), atol=0.06)
    assert len(dp.compare({"a": result, "b": dp.kfold(fit(1.0)[0], folds=2)})) == 2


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
