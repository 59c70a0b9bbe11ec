"""A test that is ordered mostly for the sick: its gap is evidence, unless it is hidden."""

import warnings
from copy import copy

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import pymc_discpost as dp
from pymc_discpost.families import TableEncoding, naive_bayes

pytestmark = pytest.mark.filterwarnings("error::pymc_discpost.DataWarning")
OF_SICK, OF_WELL = 0.85, 0.15


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.binomial(1, 0.3, rows)
    X = pd.DataFrame({"age": rng.normal(0.5 * y), "troponin": rng.normal(y)})
    is_tested = rng.random(rows) < np.where(y, OF_SICK, OF_WELL)
    return X.assign(troponin=X["troponin"].where(is_tested)), y


@pytest.fixture(scope="module")
def fit():
    with warnings.catch_warnings(action="error", category=dp.DataWarning):
        return dp.TableClassifier(components=2, chains=2, random_state=0).fit(*patients(500, 0))


def test_the_untested_get_their_true_risk_and_the_hidden_the_usual_one(fit):
    ages = pd.DataFrame({"age": [-0.5, 0.2, 0.9]})
    usual = np.log(0.3 / 0.7) + 0.5 * ages["age"] - 0.125
    untested = expit(usual + np.log((1 - OF_SICK) / (1 - OF_WELL)))
    np.testing.assert_allclose(
        fit.predict_proba(ages.assign(troponin=None))[:, 1], untested, atol=0.04
    )
    hidden = fit.predict_proba(ages, hide=["troponin"])
    X, y = patients(500, 0)
    by_age_alone = LogisticRegression().fit(X[["age"]], y).predict_proba(ages)
    np.testing.assert_allclose(hidden, by_age_alone, atol=0.03)
    np.testing.assert_array_equal(
        fit.predict_proba(ages.assign(troponin=3), hide="troponin"), hidden
    )
    with pytest.raises(dp.DataError, match="hide names 'crp'"):
        fit.predict(ages, hide=["crp"])


def test_the_gap_has_its_own_part(fit):
    effect = fit.effect("troponin (gap)")[1, "mean"]
    assert effect["missing"] - effect["seen"] < -2
    assert fit.importance().index[0] == "troponin (gap)"
    row = {"age": 0.0, "troponin": None}
    assert fit.explain(row).contributions.loc["troponin (gap)", "upper"] < 0
    assert fit.contributions(row, hide=["troponin"])["troponin (gap)"].item() == pytest.approx(0)


def test_a_column_that_a_whole_batch_lacks_draws_a_warning_and_changes_no_row(fit):
    lost = patients(60, 1)[0].assign(troponin=np.nan)
    with pytest.warns(dp.DataWarning, match="'troponin' is missing in all 60 rows.*hide="):
        together = fit.predict_proba(lost)
    np.testing.assert_allclose(fit.predict_proba(lost[:1]), together[:1])


def test_without_completions_it_is_its_model_on_any_gaps(fit):
    X = patients(6, 2)[0].assign(age=[0.1, None, 0.4, None, 1.0, -1.0])
    data = TableEncoding.learn(patients(500, 0)[0], gaps="auto").encode(X)
    exact = copy(fit).set_params(complete_gaps=False)
    expected = dp.predict_proba(fit.model_, fit.idata_, data)
    np.testing.assert_allclose(exact.predict_proba(X), expected, atol=1e-9)
    expected = dp.predict_proba(
        fit.model_, fit.idata_, data, hide={"x": [False, True], "x_gap": True}
    )
    np.testing.assert_allclose(exact.predict_proba(X, hide=["troponin"]), expected, atol=1e-9)


@pytest.mark.parametrize("training_rows", [True, False])
def test_what_gaps_say_is_saved(fit, tmp_path, training_rows):
    X = patients(8, 1)[0]
    fit.save(tmp_path / "fit.nc", training_rows=training_rows)
    loaded = dp.TableClassifier.load(tmp_path / "fit.nc")
    for hide in ([], ["troponin"]):
        np.testing.assert_array_equal(*(x.predict_proba(X, hide=hide) for x in (loaded, fit)))
    assert ("training" in xr.open_datatree(tmp_path / "fit.nc")) == training_rows


def test_naive_bayes_models_gaps_when_asked_and_otherwise_warns():
    X, y = patients(200, 0)
    with pytest.warns(dp.DataWarning, match='gaps="auto"'):
        dp.discriminative(naive_bayes(X, y), "c")
    model = dp.generative(naive_bayes(X, y, gaps="auto"), "c")
    point = {
        "pi": [0.7, 0.3],
        "tau": 0.0,
        "baseline": np.zeros(2),
        "effect": np.zeros((2, 2)),
        "sigma": np.ones(2),
        "gap_baseline": [0.0],
        "gap_scale": [2.0],
        "gap_effect": [[0.5], [-1.0]],
    }
    is_gap = X["troponin"].isna().to_numpy()
    chance = expit(stats.logistic.ppf(is_gap.mean()) + np.array([1.0, -2.0]))
    expected = softmax(np.log([0.7, 0.3]) + stats.bernoulli.logpmf(is_gap[:, None], chance), axis=1)
    np.testing.assert_allclose(dp.predict_proba(model, point), expected)


def test_an_additive_fit_has_no_interactions_where_a_marked_column_is_hidden(rng):
    y = np.arange(80) % 2
    X = pd.DataFrame({"age": rng.normal(y), "test": rng.normal(2 * y)})
    X["test"] = X["test"].where(rng.random(80) < 0.2 + 0.7 * y)
    classifier = dp.TableClassifier(components=1, random_state=0).fit(X, y)
    assert "(interactions)" not in classifier.contributions(X[:5], hide=["test"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_gaps_that_repeat_the_label_and_an_unlabelled_total_are_named(table):
    X, y = table
    classifier = dp.TableClassifier(draws=5, tune=5, chains=1, random_state=0)
    with pytest.warns(dp.DataWarning, match="'weight' is missing in every row of class ill"):
        classifier.fit(X.assign(weight=X["weight"].mask(y == "ill")), y)
    with_total = X[["weight"]].reindex(range(41), fill_value=X["weight"].sum())
    with pytest.warns(dp.DataWarning, match="'weight' holds"):
        classifier.fit(with_total, [*y, None])
