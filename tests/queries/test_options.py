"""Every query, with every option, gives what a model changed by hand gives, or says why not."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from support.checks import repeated, trace_of

import pymc_discpost as dp

Y = np.array([0, 1, 1, 0, 1, 0])
X = np.array([[-0.9, 0.2], [1.2, np.nan], [0.4, 0.9], [np.nan, -1.1], [0.8, 1.4], [0.1, -0.3]])
SITE = np.array([0, 1, 0, 1, 0, 1])
POINT = {"mu": np.array([[-0.5, 0.0], [0.7, 1.0]]), "bias": np.array([0.2, -0.3])}
NEW = {"x": np.array([[0.3, 1.1], [np.nan, -0.4], [1.5, 0.6]]), "site": np.array([0, 1, 1])}
SECOND = np.array([False, True])


def build(x=X, risk=0.4, n_sites=2):
    """A new site's bias is all but certain, so that it can be compared with a known one."""
    with pm.Model() as model:
        c = pm.Bernoulli("c", risk, observed=Y)
        bias = pm.Normal("bias", 0.8, 1e-9, shape=n_sites)[pm.Data("site", SITE)]
        smoker = pm.Bernoulli("smoker", 0.2 + 0.5 * c)
        mean = pm.Normal("mu", shape=(2, 2))[c] + (bias + smoker)[:, None]
        pm.Normal("x", mean, 1, observed=x)
    return dp.generative(model, "c")


# For each option: its value and the rows; then the model, point and rows that need no option.
def by_hand(option):
    without_second = NEW | {"x": np.where(SECOND, np.nan, NEW["x"])}
    elsewhere = NEW | {"site": np.array([2, 1, 2])}
    three_sites = POINT | {"bias": np.append(POINT["bias"], 0.8)}
    return {
        "hide": lambda: ({"x": SECOND}, NEW, build(), POINT, without_second),
        "prevalence": lambda: ([0.9, 0.1], NEW, build(risk=0.1), POINT, NEW),
        "new_groups": lambda: (True, elsewhere, build(n_sites=3), three_sites, elsewhere),
        "order": lambda: (5, NEW, build(), POINT, NEW),
        "integration": lambda: ("monte_carlo", NEW, build(), POINT, NEW),
        "progressbar": lambda: (True, NEW, build(), POINT, NEW),
    }[option]()


def impute(model, point, data, **options):
    return dp.impute(model, repeated(point, 20), data, random_seed=0, **options)["x"]


QUERIES = {
    "predict_proba": dp.predict_proba,
    "cuts": lambda *given, **options: dp.predict_proba(*given, cuts=[0.5], **options),
    "predict": lambda model, point, data, **options: dp.predict(
        model, repeated(point, 20), data, random_seed=0, **options
    ),
    "log_predictive": lambda *given, **options: dp.log_predictive(*given, [1, 0, 1], **options),
    "infer": lambda model, point, data, **options: dp.infer(
        model, point, "smoker", data, **options
    ),
    "impute": impute,
    "contributions": dp.contributions,
    "value_of_information": dp.value_of_information,
    "integration_error": lambda *given, **options: (
        dp.integration_error(*given, **options).probability
    ),
}


@pytest.fixture(scope="module")
def model():
    return build()


@pytest.fixture(
    scope="module",
    params=["hide", "prevalence", "new_groups", "order", "integration", "progressbar"],
)
def case(request):
    return request.param, *by_hand(request.param)


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_with_an_option(model, case, query):
    option, value, data, *plain = case
    found = QUERIES[query](model, POINT, data, **{option: value})
    np.testing.assert_allclose(found, QUERIES[query](*plain), atol=2e-3 * ("value" in query) + 1e-6)


def test_an_unknown_option_is_named(model):
    with pytest.raises(TypeError, match="no option prevalance="):
        dp.predict(model, POINT, prevalance=[0.5, 0.5])


def test_prevalence_needs_classes():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("b") * pm.Normal("t", observed=X[:, 0]), observed=X[:, 1])
    with pytest.raises(dp.ModelError, match="prevalence= needs classes"):
        dp.predict(model, {"b": 1.0}, target="t", prevalence=[0.5, 0.5])


@pytest.mark.parametrize(
    "options", [{"hide": {"x": SECOND}}, {"prevalence": [0.9, 0.1]}, {"order": 5}], ids=str
)
def test_cross_validation_scores_the_fit_as_it_will_be_used(model, options):
    """Where the parameters are fixed, a held-out row gets what it gets in the fit."""
    expected = dp.predict_proba(model, POINT, **options)
    np.testing.assert_allclose(dp.loo(model, repeated(POINT), **options).probabilities, expected)
    table = dp.compare(dict.fromkeys("ab", (model, repeated(POINT))), **options)
    total = table.filter(regex="^elpd(_loo)?$").iloc[0, 0]
    assert total == pytest.approx(np.log(expected.values[range(6), Y]).sum())


def test_folds_are_scored_with_the_options_too():
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.4, observed=Y)
        pm.Normal("x", pm.Normal("mu", shape=(2, 2))[c], observed=X)
    short = {"draws": 3, "tune": 3, "chains": 1, "max_treedepth": 1, "target": "c"}
    options = {"hide": {"x": True}, "prevalence": [0.9, 0.1], "new_groups": True}
    found = dp.kfold(model, groups=SITE, **short, **options).probabilities
    np.testing.assert_allclose(found, np.tile([0.9, 0.1], (6, 1)))


def test_leaving_out_rows_makes_no_new_groups(model):
    for validate in (dp.loo, dp.kfold):
        with pytest.raises(dp.ModelError, match="kfold with groups="):
            validate(model, repeated(POINT), new_groups=True)
    with pytest.raises(dp.DataError, match="computed already"):
        dp.compare({"a": dp.loo(model, repeated(POINT))}, hide={"x": True})


def test_a_mask_goes_by_its_labels():
    rows, tests = list("fedcba"), ["blood", "scan"]
    with pm.Model(coords={"row": rows, "test": tests}) as model:
        c = pm.Bernoulli("c", 0.4, observed=Y)
        pm.Normal("x", pm.Normal("mu", shape=(2, 2))[c], observed=X, dims=("row", "test"))
    cells = pd.DataFrame(np.eye(6, 2, dtype=bool), rows, tests)
    masks = {
        "cells": (cells.iloc[::-1, ::-1], cells.to_numpy()),
        "transposed": (cells.T, cells.to_numpy()),
        "columns": (pd.Series({"scan": False, "blood": True}), ~SECOND),
        "rows": (cells["scan"].sort_index(), cells[["scan"]].to_numpy()),
        "plain rows": (Y == 1, Y[:, None] == 1),
    }
    for name, (mask, hidden) in masks.items():
        logs = np.nansum(stats.norm.logpdf(np.where(hidden, np.nan, X)[:, None], POINT["mu"]), -1)
        found = dp.predict_proba(model, {"mu": POINT["mu"]}, target="c", hide={"x": mask})
        odds = stats.logistic.ppf(found[:, 1])
        np.testing.assert_allclose(odds, np.diff(logs)[:, 0] + np.log(4 / 6), err_msg=name)


@pytest.mark.parametrize(
    ("hide", "message"),
    [
        ({"site": True}, "only these can be hidden"),
        ({"x": [True] * 3}, "does not broadcast"),
        ({"x": [0, 1]}, "Pass True"),
        (["x"], "mask for each variable"),
    ],
)
def test_a_bad_mask(model, hide, message):
    with pytest.raises(dp.DataError, match=message):
        dp.predict_proba(model, trace_of(**{k: x[None, None] for k, x in POINT.items()}), hide=hide)
