import pickle
import warnings

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import pymc_discpost as dp
from pymc_discpost import TableClassifier
from pymc_discpost.families.smooth.completions import GapModel
from pymc_discpost.fitting.nuts import Nuts
from pymc_discpost.queries.row_terms import fitted_terms
from pymc_discpost.rewriting.record import rewrite_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def quick(**settings):
    return TableClassifier(**{"draws": 20, "tune": 30, "chains": 1, "random_state": 0} | settings)


def cohort(seed, rows):
    """A skewed marker with a noisy twin, a U-shaped risk, a category and a useless column."""
    rng = np.random.default_rng(seed)
    level, age = rng.normal(size=rows), rng.uniform(20, 80, rows)
    X = pd.DataFrame(
        {
            "marker": np.exp(level),
            "twin": level + rng.normal(0, 0.5, rows),
            "age": age,
            "_ward $1 $2": rng.choice(["east", "west", "north"], rows),
            "noise": rng.normal(size=rows),
        },
        [f"patient {i}" for i in range(rows)],
    )
    risk = expit(2.5 * level + ((age - 50) / 15) ** 2 + (X["_ward $1 $2"] == "east") - 3)
    return X, np.where(rng.random(rows) < risk, "yes", "no"), risk.to_numpy()


@pytest.fixture(scope="module")
def fit():
    return TableClassifier(chains=2, draws=60, random_state=0).fit(*cohort(0, 300)[:2])


@pytest.fixture(scope="module")
def new_rows():
    X = cohort(2, 12)[0]
    return X.mask(np.random.default_rng(0).random(X.shape) < 0.15)


def test_it_comes_close_to_the_true_risks(fit):
    X, y, risk = cohort(1, 1000)
    assert log_loss(y, fit.predict_proba(X)) < log_loss(y, risk) + 0.04
    assert fit.sampling_error_ < 0.03
    assert len(az.summary(fit.idata_, var_names=["tau"])) == 5


def test_it_finds_an_interaction(rng):
    X = rng.normal(size=(500, 3))
    y = X[:, 0] * X[:, 1] > 0
    classifier = quick(tune=80).fit(X[:150], y[:150])
    assert classifier.score(X[150:], y[150:]) > 0.85
    assert classifier.importance().index[-1] == 2


def test_complete_rows_get_the_pymc_models_probabilities(fit):
    found = dp.predict_proba(fit.model_, fit.idata_)
    np.testing.assert_allclose(found, fit.predict_proba(cohort(0, 300)[0]), atol=1e-10)


def test_a_lost_column_is_inferred_from_the_others(fit):
    X, y, _ = cohort(1, 400)
    share = (cohort(0, 300)[1] == "yes").mean()
    lost = fit.predict_proba(X.assign(marker=np.nan))
    assert lost[:, 1].mean() == pytest.approx(fit.predict_proba(X)[:, 1].mean(), abs=0.04)
    assert (
        log_loss(y, lost) < log_loss(y, fit.predict_proba(X.assign(marker=None, twin=None))) - 0.1
    )
    assert fit.predict_proba(dict.fromkeys(X))[0, 1] == pytest.approx(share, abs=1e-3)


def test_completions_follow_the_gaussian_mixture(rng):
    means, loadings = rng.normal(size=(2, 4)), rng.normal(size=(4, 2))
    model = GapModel(np.array([0.8, 0.2]), means, loadings, np.full(4, 0.7))
    covariance, row = loadings @ loadings.T + 0.49 * np.eye(4), means.mean(axis=0)
    shares = model.shares * stats.multivariate_normal.pdf(
        row[1:] - means[:, 1:], cov=covariance[1:, 1:]
    )
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[0, 1:])
    centres, shares = means[:, 0] + (row - means)[:, 1:] @ slopes, shares / shares.sum()
    variance = (
        covariance[0, 0] - covariance[0, 1:] @ slopes + np.cov(centres, aweights=shares, ddof=0)
    )
    drawn, weights = (x.ravel() for x in model.complete(row, np.arange(4) == 0))
    assert np.average(drawn, weights=weights) == pytest.approx(shares @ centres, abs=0.05)
    assert np.cov(drawn, aweights=weights) == pytest.approx(variance, rel=0.25)


def test_draws_intervals_and_means_agree(fit, new_rows):
    draws, table = fit.predict_draws(new_rows), fit.predict_interval(new_rows, level=0.8)
    assert list(draws["row"].values) == list(table.index) == list(new_rows.index)
    np.testing.assert_allclose(draws.mean(["chain", "draw"]), fit.predict_proba(new_rows))
    ends = np.quantile(draws.sel({"class": "yes"}), [0.1, 0.9], axis=(0, 1)).T
    np.testing.assert_allclose(table["yes"][["lower", "upper"]], ends)
    np.testing.assert_allclose(np.exp(fit.predict_log_proba(new_rows))[:, 1], table["yes", "mean"])
    one_by_one = [fit.predict_proba(row)[0] for _, row in new_rows.iterrows()]
    np.testing.assert_allclose(one_by_one, fit.predict_proba(new_rows), atol=1e-7)
    assert fit.predict_proba(new_rows[:0]).shape == (0, 2)


def test_contributions_keep_one_sign_and_add_up(fit, new_rows):
    parts = fit.contributions(new_rows)
    odds = logit(fit.predict_draws(new_rows).sel({"class": "yes"}).values).mean(axis=(0, 1))
    np.testing.assert_allclose(parts.sum(axis=1), odds, atol=1e-6)
    np.testing.assert_allclose(
        fit.contributions(new_rows, between=("no", "yes")), -parts, atol=1e-9
    )
    assert (parts[new_rows.columns].abs()[new_rows.isna()].fillna(0) < 1e-12).all(axis=None)
    assert fit.contributions(new_rows[:0]).shape == (0, 6)
    one = fit.explain(new_rows.iloc[0], between=("yes", "no")).contributions["mean"]
    np.testing.assert_allclose(one, parts.iloc[0][one.index], atol=1e-6)


def test_importance_and_effects_recover_the_truth(fit):
    assert fit.importance().index[[0, -1]].tolist() == ["marker", "noise"]
    curve = fit.effect("age")["yes"]
    truth = ((curve.index - 50) / 15) ** 2 - 4 / 3
    assert np.corrcoef(curve["mean"], truth)[0, 1] > 0.85
    assert fit.effect("_ward $1 $2")["yes", "mean"].idxmax() == "east"
    figure = fit.plot_effects(["age", "_ward $1 $2"])
    figure.canvas.draw()
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), curve["mean"])
    assert figure.axes[1].get_xlabel().endswith(r"_ward \$1 \$2")
    plt.close(figure)


@pytest.mark.parametrize("training_rows", [True, False])
def test_saving(fit, new_rows, tmp_path, training_rows):
    fit.save(tmp_path / "fit.nc", training_rows=training_rows)
    loaded = pickle.loads(pickle.dumps(TableClassifier.load(tmp_path / "fit.nc")))
    np.testing.assert_array_equal(loaded.predict_proba(new_rows), fit.predict_proba(new_rows))
    assert loaded.get_params() == fit.get_params()
    with pytest.raises(dp.DataError, match=r"TableClassifier\.load"):
        dp.DiscriminativeClassifier.load(tmp_path / "fit.nc")


def test_the_order_of_rows_and_columns_changes_no_draw(table, rng):
    X, y = table[0].set_axis(range(100, 140)), pd.Series(table[1], range(100, 140))
    expected = quick().fit(X, y).predict_proba(X)
    shuffled = X.iloc[rng.permutation(40), ::-1]
    np.testing.assert_array_equal(quick().fit(shuffled, y).predict_proba(X), expected)


def test_whole_weights_are_copies_and_class_weights_move_the_shares(table, rng):
    (X, y), weights = table, rng.integers(0, 3, 40)
    copies = quick().fit(X.iloc[np.repeat(range(40), weights)], np.repeat(y, weights))
    np.testing.assert_allclose(quick().fit(X, y, weights).predict_proba(X), copies.predict_proba(X))
    tilted = quick(class_weight={"ill": 9}).fit(X[["weight"]], y)
    share = np.average(tilted.predict_proba(X)[:, 0], weights=np.where(y == "ill", 9, 1))
    assert share == pytest.approx(0.9, abs=0.05)
    uneven = np.where(y == "ill", 4.5, 0.5)
    balanced = quick(class_weight="balanced").fit(X[["weight"]], y, uneven)
    assert balanced.predict_proba(X)[:, 0].mean() == pytest.approx(0.5, abs=0.05)
    for wrong in (-weights, 0 * weights, weights[1:], weights * np.nan):
        with pytest.raises(dp.DataError, match="sample_weight"):
            quick().fit(X, y, wrong)


def test_unlabelled_rows_are_taken_and_not_scored(table):
    X, y = table
    partial = np.where(np.arange(40) < 30, y, None)
    classifier = quick().fit(X, partial)
    assert classifier.score(X, partial) == (classifier.predict(X) == y)[:30].mean()


def test_it_warns_when_the_chains_disagree(table):
    with pytest.warns(ConvergenceWarning, match="sampling error"):
        quick(draws=4, tune=2, chains=2).fit(*table)


def test_a_stuck_chain_is_run_again_with_smaller_steps(table, monkeypatch):
    sample, runs = Nuts.__call__, []

    def first_chain_sticks(nuts, density, seed):
        runs.append((nuts, sample(nuts, density, seed)))
        runs[-1][1].sample_stats["acceptance_rate"][:] = 0.9
        runs[0][1].sample_stats["acceptance_rate"][0] = 0.1
        return runs[-1][1]

    monkeypatch.setattr(Nuts, "__call__", first_chain_sticks)
    kept = quick(chains=2).fit(*table).idata_.posterior["tau"]
    (usual, first), (careful, second) = runs
    assert careful.chains == 1 and careful.target_accept > usual.target_accept
    np.testing.assert_array_equal(kept, [first.posterior["tau"][1], second.posterior["tau"][0]])


def test_pipelines_and_searches(table):
    pipeline = make_pipeline(FunctionTransformer(), quick())
    grid = {"tableclassifier__components": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    assert search.fit(*table).best_score_ > -0.7


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    results = check_estimator(quick(), on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_a_refit_that_raises_leaves_the_old_fit(table):
    X, y = table
    classifier = quick().fit(X, y)
    before = classifier.predict_proba(X)
    with warnings.catch_warnings(action="error"), pytest.raises(ConvergenceWarning):
        classifier.set_params(draws=1).fit(X[["age"]], y)
    np.testing.assert_array_equal(classifier.predict_proba(X), before)


def test_copies_of_a_row_are_one_term_of_the_model(table):
    X, y = table
    classifier = quick(draws=50, components=1).fit(X, y, np.arange(40) % 3 + 1)
    rewrite = rewrite_of(classifier.model_)
    probabilities = classifier.set_params(complete_gaps=False).predict_draws(X).values[0]
    expected = (np.arange(40) % 3 + 1) * np.log(probabilities[:, range(40), np.arange(40) % 2])
    np.testing.assert_allclose(fitted_terms(rewrite, classifier.idata_), expected, atol=1e-9)


def test_unlabelled_rows_change_nothing(table):
    X, y = table
    partial = quick().fit(X, np.where(np.arange(40) < 30, y, None))
    np.testing.assert_array_equal(
        partial.predict_proba(X), quick().fit(X[:30], y[:30]).predict_proba(X)
    )


def test_a_garbled_label_and_missing_names_draw_warnings(table):
    X, y = table
    with pytest.warns(dp.DataWarning, match="one row has the label 'wel'"):
        classifier = quick().fit(X, np.where(np.arange(40) == 1, "wel", y))
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        unnamed = classifier.predict_proba(X.to_numpy())
    np.testing.assert_array_equal(unnamed, classifier.predict_proba(X))
    assert "TableClassifier" in classifier._repr_html_()
    assert not classifier._training._models


def test_one_sign_and_the_released_name_of_the_level(fit, new_rows):
    row = new_rows.iloc[0]
    one = fit.explain(row, probability=0.5)
    assert one.classes == fit.contributions(row).attrs["between"] == ("yes", "no")
    assert one.probabilities.equals(fit.explain(row, level=0.5).probabilities)
    assert fit.explain(row, between="likeliest").classes[0] == fit.predict(row)[0]
    with pytest.raises(TypeError, match="only one"):
        fit.explain(row, level=0.5, probability=0.5)
