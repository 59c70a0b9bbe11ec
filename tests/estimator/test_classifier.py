import pickle
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.sparse
from scipy.special import logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import pymc_discpost as dp
from pymc_discpost import DiscriminativeClassifier
from pymc_discpost.estimator import stacking
from pymc_discpost.fitting.density import Density
from pymc_discpost.fitting.nuts import Nuts

pytestmark = pytest.mark.usefixtures("short_chains")


def fitted(X, y, family="naive_bayes", **settings):
    return DiscriminativeClassifier(family, random_state=0, **settings).fit(X, y)


def quickly(X, y):
    """For the reading of tables, which the classifiers share: this one builds no PyMC model."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return dp.TableClassifier(random_state=0).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_learns_from_a_raw_table(table, monkeypatch):
    monkeypatch.undo()  # Learning takes whole trajectories.
    X, y = table
    classifier = fitted(X, y, draws=20, tune=40, chains=1, target_accept=0.6)
    assert classifier.classes_.tolist() == ["ill", "well"]
    assert classifier.feature_names_in_.tolist() == list(X)
    assert classifier.score(X, y) > 0.75
    np.testing.assert_allclose(
        classifier.predict_proba(X.iloc[4]), classifier.predict_proba(X)[[4]]
    )


VARIANTS = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda X: X.astype({"colour": "category"}),
    "reordered": lambda X: X[X.columns[::-1]],
    "repeated index": lambda X: X.set_axis([0] * len(X)),
    "spaces and case": lambda X: X.assign(
        colour=X["colour"].where(X.index < 9, " " + X["colour"].str.upper())
    ),
    "useless columns": lambda X: X.assign(same=1, empty=np.nan),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_have_it_gives_the_clean_result(table, name):
    X, y = table
    messy = VARIANTS[name](X)
    np.testing.assert_array_equal(
        quickly(messy, y).predict_proba(messy), quickly(X, y).predict_proba(X)
    )


def test_empty_rows_change_nothing(table):
    X, y = table
    padded = quickly(X.reindex(range(43)), [*y, None, None, None])
    np.testing.assert_allclose(padded.predict_proba(X), quickly(X, y).predict_proba(X))


def test_an_unseen_category_is_a_gap(table):
    X, y = table
    classifier = fitted(X, y)
    with pytest.warns(UserWarning, match="'colour' holds.*purple"):
        unseen = classifier.predict_proba(X.assign(colour="purple"))
    np.testing.assert_allclose(unseen, classifier.predict_proba(X.assign(colour=None)))
    with pytest.raises(dp.DataError, match="'age' is missing"):
        classifier.predict(X.drop(columns="age"))


def test_the_contributions_add_up_to_the_log_odds(table):
    X, y = table
    classifier = fitted(X, y)
    explanation = classifier.explain(X.iloc[3], between=("ill", "well"))
    data = dp.families.TableEncoding.learn(X).encode(X.iloc[[3]])
    draws = dp.predict_proba(classifier.model_, classifier.idata_, data, keep_draws=True)[..., 0]
    assert explanation.contributions["mean"].sum() == pytest.approx(logit(draws.values).mean())
    assert explanation.contributions.loc["age", "mean"] == pytest.approx(0)
    assert "(interactions)" not in explanation.contributions.index
    np.testing.assert_allclose(explanation.probabilities.iloc[0, 1:], draws.quantile([0.05, 0.95]))


def test_a_contribution_is_what_the_feature_adds_on_its_own(table, monkeypatch):
    monkeypatch.delattr("pymc_discpost.families.scorer.Scorer.alone")  # Its factors must do.
    X, y = table
    classifier, rows = fitted(X, y), X[2:6]
    alone = pd.concat(
        [rows[[name]].reindex(columns=X.columns) for name in X] + [X[:0].reindex([0])]
    )
    odds = logit(classifier.predict_draws(alone).values[..., 1]).mean(axis=(0, 1))
    expected = np.column_stack([np.full(4, odds[-1]), (odds[:-1] - odds[-1]).reshape(-1, 4).T])
    np.testing.assert_allclose(classifier.contributions(rows), expected, atol=1e-8)


def own_family(x, y, scale=1.0):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, scale, shape=(y.max() + 1, x.shape[1]))
        pm.Laplace("x", mu[pm.Bernoulli("c", 0.5, observed=y)], 1, observed=x)
    return model


@pytest.mark.parametrize(
    "family", ["gaussian_classes", dp.families.logistic_regression, own_family]
)
def test_other_families(table, family):
    X, y = table[0][["age", "weight"]], table[1]
    classifier = pickle.loads(pickle.dumps(fitted(X, y, family)))
    assert classifier.score(X, y) > 0.7
    has_interactions = "(interactions)" in classifier.explain(X.iloc[0]).contributions.index
    assert has_interactions == (family == "gaussian_classes")


def test_sparse_documents():
    y = np.arange(30) % 2
    counts = np.random.default_rng(0).poisson(np.array([[3, 1, 0.2], [0.2, 1, 3]])[y])
    classifier = fitted(scipy.sparse.csr_array(counts), y, "mixture_of_unigrams")
    assert classifier.score(counts, y) > 0.85


def test_auto_mixes_the_draws_of_its_candidates(table):
    classifier = fitted(*table, generative_weight="auto")
    assert list(classifier.weights_) == [0, 0.1, 1]
    assert sum(classifier.weights_.values()) == pytest.approx(1)
    assert classifier.idata_.posterior.sizes["draw"] == 25
    with pytest.raises(dp.DataError, match="mixture of several fits"):
        dp.loo(classifier.model_, classifier.idata_)


def test_stacking_follows_the_fit_that_predicts_best(monkeypatch):
    monkeypatch.setattr(
        stacking, "loo", lambda p: dict.fromkeys(["loo_i", "elpd_i"], np.log([p] * 200))
    )
    assert stacking.stacking_weights([(0.5,), (0.5,), (0.9,)])[2] > 0.9


@pytest.mark.parametrize(
    "settings",
    [{"family": "tree"}, {"family_options": {"depth": 1}}, {"generative_weight": 2}, {"draws": 0}],
)
def test_bad_settings(table, settings):
    with pytest.raises(dp.ModelError):
        DiscriminativeClassifier(**settings).fit(*table)


def test_what_is_ambiguous_names_its_column(table):
    X, y = table
    with pytest.raises(dp.DataError, match=r"'weight' holds '\?'"):
        fitted(X.assign(weight=X["weight"].astype(object).where(X.index > 0, "?")), y)
    with pytest.raises(dp.DataError, match="'seen' holds dates"):
        fitted(X.assign(seen=pd.date_range("2020", periods=len(X))), y)


@pytest.mark.parametrize(("clean_from", "tried"), [(0.99, 1), (0.997, 2), (1, 3)])
def test_divergences_are_met_with_smaller_steps(table, monkeypatch, clean_from, tried):
    sample, targets = Nuts.__call__, []

    def diverging(nuts, model, seed):
        targets.append(nuts.target_accept)
        idata = sample(nuts, model, seed)
        idata.sample_stats["diverging"][0, :2] = nuts.target_accept < clean_from
        return idata

    monkeypatch.setattr(Nuts, "__call__", diverging)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted(*table)
    said = [str(w.message)[:13] for w in caught if w.category is ConvergenceWarning]
    assert targets == [0.99, 0.997, 0.999][:tried]
    assert said == ["2 draws ended"] * (clean_from == 1)


def test_each_thing_is_said_once_by_the_columns_name(table):
    X, y = table[0].assign(weight=table[0]["weight"].mask(lambda w: w.index == 2, -999)), table[1]
    with pytest.warns(dp.DataWarning) as caught:
        classifier = fitted(X, y)
        classifier.predict_proba(X.assign(smokes=None, weight=70))
    first, second = (str(w.message) for w in caught if w.category is dp.DataWarning)
    assert "'weight' holds -999" in first
    assert "'smokes' was complete in training" in second


def test_its_draws_suit_the_family_of_the_same_table(table):
    X, y = table[0].iloc[::-1, ::-1], table[1][::-1]
    classifier, model = fitted(X, y), dp.families.naive_bayes(X, y)
    found = dp.predict_proba(model, classifier.idata_, target="c")
    np.testing.assert_allclose(found, classifier.predict_proba(X))


@pytest.mark.parametrize("family", ["naive_bayes", "logistic_regression"])
def test_odds_ratios_are_in_the_tables_units(table, family):
    classifier = fitted(*table, family)
    ratios = classifier.odds_ratios(between=("ill", "well"), level=0.8)
    level, rival = ratios.loc["colour"].index[0].split(" against ")
    row = {"age": 40, "colour": rival, "smokes": True, "weight": 90}
    rows = [row, row | {"age": 41}, row | {"colour": level}]
    odds = logit(classifier.predict_draws(rows).values[..., 0]).reshape(-1, 3)
    for name, rise in zip(["age", "colour"], (odds[:, 1:] - odds[:, :1]).T, strict=True):
        expected = np.exp([rise.mean(), *np.quantile(rise, [0.1, 0.9])])
        np.testing.assert_allclose(ratios.loc[name].iloc[0], expected)


def test_curved_log_odds_have_no_odds_ratio(table):
    options = {"family_options": {"covariance": "diagonal"}}
    classifier = fitted(table[0][["age", "weight"]], table[1], "gaussian_classes", **options)
    with pytest.raises(dp.ModelError, match="not linear"):
        classifier.odds_ratios()


def test_weights_raise_each_rows_likelihood(table, rng):
    X, y = table
    weights = rng.uniform(0.2, 2, len(y))
    classifier = DiscriminativeClassifier(class_weight={"ill": 3}).fit(X, y, weights)
    density = Density(classifier.model_)
    position = density.start + rng.normal(0, 0.3, density.start.size)
    p = dp.predict_proba(classifier.model_, density.constrained(position[None, None])).values
    own = np.log(np.where(y == "ill", p[:, 0], p[:, 1]))
    extra = density(position)[0] - Density(fitted(X, y).model_)(position)[0]
    assert extra == pytest.approx((weights * np.where(y == "ill", 3, 1) - 1) @ own)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(monkeypatch):
    monkeypatch.undo()  # With the real sampler.
    settings = {"draws": 25, "tune": 40, "chains": 1, "target_accept": 0.6}
    results = check_estimator(DiscriminativeClassifier(**settings), on_fail=None)
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
