"""A target that is known only in part counts by its mass, which a fine grid gives."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from support import labelled
from support.checks import PYTHON, assert_gradient, likelihood, repeated
from support.labelled import CLASSES, POINT, ROWS

import pymc_discpost as dp

NAN, INF = np.nan, np.inf
SOME = np.array([0, NAN, NAN, 0, NAN, 2, NAN])
POSSIBLE = (
    np.array([[1, 0, 0], [0, 1, 1], [1, 1, 0], [1, 0, 0], [1, 1, 1], [0, 0, 1], [0, 1, 0]]) > 0
)
FORMS = {
    "matrix": POSSIBLE,
    "frame": pd.DataFrame(POSSIBLE, ROWS, CLASSES).sort_index().sort_index(axis=1),
    "numbers": ([NAN, 1, -INF, 2, NAN, 0, 1], [NAN, INF, 1.5, 2, NAN, 0, 1]),
    "names": (
        pd.Series([None, "severe", None, None, None, None, "severe"], ROWS).sort_index(),
        [None, None, "severe", None, None, None, "severe"],
    ),
}


def class_masses():
    return np.log((labelled.probabilities() * POSSIBLE).sum(axis=1))


@pytest.mark.parametrize("form", FORMS)
def test_sets_of_classes(form):
    model = dp.discriminative(labelled.model(y=SOME, containers=False), "c", within=FORMS[form])
    assert likelihood(model, POINT) == pytest.approx(class_masses().sum())


def test_queries_and_scores_of_sets_of_classes():
    model = dp.generative(labelled.model(y=SOME, containers=False), "c", within=POSSIBLE)
    np.testing.assert_allclose(dp.predict_proba(model, POINT), labelled.probabilities())
    scores = dp.loo(model, repeated(POINT))
    assert scores.n_data_points == 6
    table = dp.compare({"a": scores, "b": (model, repeated(POINT))})
    assert table.filter(regex="^elpd(_loo)?$").iloc[0, 0] == pytest.approx(class_masses().sum())
    point = POINT | {"mu": 100 * np.arange(3.0)[:, None] + np.zeros(4)}
    drawn = dp.impute(model, repeated(point, 200), hide={"x": True}, random_seed=0)["x"][..., 0]
    np.testing.assert_array_equal(np.unique((drawn[..., 1] / 100).round()), [1, 2])


X = np.array([0.3, -1.0, 1.2, NAN, 0.5, -0.4, 0.1])
TIMES = np.array([1.4, NAN, NAN, NAN, NAN, NAN, NAN])
LOWER = np.array([NAN, 0.5, 2.0, 1.0, NAN, 5.5, NAN])
UPPER = np.array([NAN, INF, 3.0, NAN, 0.7, INF, NAN])
LOGS = np.linspace(-25, 8, 200_001)
TARGETS = {
    "LogNormal": (lambda **kw: pm.LogNormal("t", 0, 1, **kw), stats.lognorm(1.0)),
    "Weibull": (lambda **kw: pm.Weibull("t", 0.8, 2.0, **kw), stats.weibull_min(0.8, scale=2)),
    "Uniform": (lambda **kw: pm.Uniform("t", 0.1, 6, **kw), stats.uniform(0.1, 5.9)),
}


def survival(kind, times=TIMES):
    with pm.Model() as model:
        pm.Data("lower", np.nan_to_num(LOWER))
        t = TARGETS[kind][0](observed=times)
        pm.Normal("x", pm.Normal("b") * pm.math.log(t), 0.6, observed=X)
    return model


def log_density(kind, t):
    cells = np.nan_to_num(stats.norm.logpdf(X[:, None], 0.9 * np.log(t), 0.6))
    return TARGETS[kind][1].logpdf(t) + cells


def log_mass(kind, lower, upper):
    t = np.exp(LOGS)
    is_outside = (t < np.reshape(lower, (-1, 1))) | (t > np.reshape(upper, (-1, 1)))
    logs = np.where(is_outside, -INF, log_density(kind, t) + LOGS)
    return logsumexp(logs, axis=1) + np.log(LOGS[1] - LOGS[0])


def log_known(kind, lower=LOWER):
    return np.where(np.isnan(TIMES), log_mass(kind, lower, UPPER), log_density(kind, 1.4)[:, 0])


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, PYTHON) for kind in TARGETS),
        pytest.param("Weibull", None, marks=pytest.mark.slow),
    ],
)
def test_censored_times_and_survival_curves(kind, mode):
    model = dp.discriminative(survival(kind), "t", generative_weight=0.4, within=(LOWER, UPPER))
    margins = log_mass(kind, NAN, NAN)
    expected = (log_known(kind) - 0.6 * margins).sum()
    assert likelihood(model, {"b": 0.9}, mode=mode) == pytest.approx(expected, abs=4e-3)
    edges = [NAN, 0.05, 0.5, 2, 7, NAN]
    spans = np.exp([log_mass(kind, *edges[j : j + 2]) - margins for j in range(5)]).T
    np.testing.assert_allclose(
        dp.predict_proba(model, {"b": 0.9}, cuts=edges[1:-1]), spans, atol=1e-3
    )


@pytest.mark.parametrize("kind", ["LogNormal", pytest.param("Weibull", marks=pytest.mark.slow)])
def test_the_gradient(kind):
    with pytensor.config.change_flags(mode=PYTHON, cxx=""):
        model = dp.discriminative(survival(kind), "t", within=(LOWER, UPPER))
        assert_gradient(model, {"b": 0.9}, 1e-3)


def test_a_feature_that_is_linear_in_the_log_of_a_lognormal_time_needs_no_nodes():
    model = dp.discriminative(survival("LogNormal"), "t", within=(LOWER, UPPER))
    assert "closed form" in str(dp.explain(model))


@pytest.mark.parametrize("has_closed_form", [True, False])
def test_far_in_both_tails(has_closed_form):
    lower, upper = np.array([30.0, -INF, 12.0, -INF]), np.array([INF, -45.0, 12.001, 50.0])
    with pm.Model() as model:
        mean, t = pm.Normal("b"), np.full(4, NAN)
        pm.Normal("t", mean, observed=t) if has_closed_form else pm.Logistic("t", mean, observed=t)
    prior = stats.norm(0.9) if has_closed_form else stats.logistic(0.9)
    narrow = prior.logpdf(12.0005) + np.log(1e-3)
    expected = prior.logsf(30) + prior.logcdf(-45) + narrow + prior.logcdf(50)
    found = likelihood(dp.discriminative(model, "t", within=(lower, upper)), {"b": 0.9})
    assert found == pytest.approx(expected, abs=2e-3)


def test_a_count_of_three_or_more_and_a_latent_behind_it():
    x, counts = np.array([0.5, 2.5, 4.0]), np.arange(80)
    with pm.Model() as model:
        frail = pm.Bernoulli("frail", 0.3, shape=3)
        n = pm.Poisson("n", 1 + 3 * frail, observed=[1, NAN, NAN])
        pm.Normal("x", pm.Normal("b") * n, observed=x)
    model = dp.discriminative(model, "n", within=([NAN, 2.5, 30], [NAN, INF, 31]))
    logs = np.log([[0.7], [0.3]]) + stats.poisson.logpmf(counts, [[1], [4]])
    joint = softmax(logs + stats.norm.logpdf(x[:, None, None], 0.9 * counts), axis=(1, 2))
    is_possible = np.array([counts == 1, counts >= 3, np.isin(counts, [30, 31])])
    masses = (joint * is_possible[:, None]).sum(axis=2)
    assert likelihood(model, {"b": 0.9}) == pytest.approx(np.log(masses.sum(axis=1)).sum())
    found = dp.infer(model, {"b": 0.9}, "frail")
    np.testing.assert_allclose(found, masses / masses.sum(axis=1, keepdims=True), atol=1e-9)
    spans = dp.predict_proba(model, {"b": 0.9}, cuts=[0, 2.5])
    np.testing.assert_allclose(spans[:, 1], joint[..., 1:3].sum(axis=(1, 2)), atol=1e-9)


@pytest.mark.parametrize("start", [[1, 1, 1], [100, 1, 1]])
def test_bounds_beside_a_feature_that_only_some_parameters_can_give(start):
    with pm.Model() as model:
        c = pm.Categorical("c", [1 / 3] * 3, observed=[0, NAN])
        pm.Uniform("x", 0, pm.HalfNormal("top", np.array(start))[c], observed=[0.5, 30])
    model = dp.discriminative(model, "c", within=([NAN, 1], [NAN, 2]))
    assert likelihood(model, {"top": [40, 40, 80]}) == pytest.approx(np.log(0.4 * 0.6))


def test_an_atom_on_a_cut_is_in_the_span_below():
    with pm.Model() as model:
        cost = pm.Censored("cost", pm.Normal.dist(pm.Normal("b")), 0, 2, observed=[0, 0.4, 2])
        pm.Normal("x", cost, observed=[0.1, 0.5, 1.5])
    spans = dp.predict_proba(model, {"b": 0.9}, {"x": [NAN]}, target="cost", cuts=[0, 1, 2])
    np.testing.assert_allclose(
        spans[0], np.diff([0, *stats.norm.cdf([0, 1], 0.9), 1, 1]), atol=1e-3
    )


def test_imputing_respects_the_bounds_and_predicting_ignores_them():
    model = dp.generative(survival("LogNormal"), "t", within=(LOWER, UPPER))
    trace = repeated({"b": 0.9}, 2000)
    filled = dp.impute(model, trace, random_seed=0)["x"][..., 3]
    assert filled.mean() == pytest.approx(0.9 * np.sqrt(2 / np.pi), abs=0.06)
    assert (dp.predict(model, trace, random_seed=0)[..., 3] < 1).mean() == pytest.approx(
        0.5, abs=0.04
    )


def test_bounds_follow_set_data_and_are_saved(tmp_path):
    plain, margins = survival("LogNormal"), log_mass("LogNormal", NAN, NAN)
    model = dp.discriminative(plain, "t", within=(plain["lower"], UPPER))
    dp.save(tmp_path / "fit.nc", model, {"b": 0.9})
    loaded, _ = dp.load(tmp_path / "fit.nc", survival("LogNormal"))
    assert likelihood(loaded, {"b": 0.9}) == likelihood(model, {"b": 0.9})
    frozen = pm.do(model, {"b": 0.9})
    pm.set_data({"lower": LOWER / 2}, loaded)
    expected = (log_known("LogNormal", LOWER / 2) - margins).sum()
    assert likelihood(loaded, {"b": 0.9}) == pytest.approx(expected, abs=4e-3)
    pm.set_data({"lower": LOWER / 2}, frozen)
    with pytest.raises(dp.DataError, match="transformed copy"):
        likelihood(frozen, {})


def test_equal_bounds_are_a_label():
    ends = np.where(np.isnan(TIMES), LOWER, 1.4), np.where(np.isnan(TIMES), UPPER, 1.4)
    model = dp.generative(survival("LogNormal", np.full(7, NAN)), "t", within=ends)
    assert likelihood(model, {"b": 0.9}) == pytest.approx(log_known("LogNormal").sum(), abs=4e-3)


@pytest.mark.parametrize(
    ("kind", "within", "message"),
    [
        ("LogNormal", (3.0, 2.0), "row 1 are crossed"),
        ("LogNormal", (None, [1, 1, -1, 1, 1, 1, 1]), "row 2 hold no value"),
        ("Uniform", ([1, 1, 1, 1, 7, 1, 1], None), "row 4 hold no value"),
        ("LogNormal", (LOWER[1:], None), "each of 7 rows"),
        ("LogNormal", POSSIBLE, "must be a pair"),
    ],
)
def test_bad_bounds(kind, within, message):
    with pytest.raises(dp.DataError, match=message):
        dp.discriminative(survival(kind), "t", within=within)


def test_a_target_that_is_censored_by_follow_up_draws_a_warning():
    ended = np.arange(1.0, 8)
    with pm.Model() as model:
        t = pm.Censored("t", pm.LogNormal.dist(), None, ended, observed=np.minimum(ended, 2.5))
        pm.Normal("x", pm.Normal("b") * t, observed=X)
    with pytest.warns(dp.DataWarning, match="within="):
        dp.discriminative(model, "t")
