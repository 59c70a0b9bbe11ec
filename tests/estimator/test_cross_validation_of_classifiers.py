import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.pipeline import make_pipeline

import pymc_discpost as dp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"draws": 60, "tune": 60, "chains": 2, "random_state": 0}


@pytest.fixture
def study(table):
    """Rows with names, of which the classifier leaves out two."""
    X, y = table
    y = y.astype(object)
    y[[0, 11]] = None
    X = X.set_axis([f"p{i}" for i in range(len(X))])
    return X, y, dp.TableClassifier(**QUICK).fit(X, y)


def test_kfold_is_a_fresh_fit_without_the_fold(study):
    X, y, classifier = study
    train, test = np.arange(30), np.arange(30, 40)
    result = dp.kfold(classifier, folds=[(train, test)], hide=["weight"], draws=400)
    fresh = dp.TableClassifier(draws=400, random_state=1).fit(X.iloc[train], y[train])
    expected = fresh.predict_proba(X.iloc[test], hide=["weight"])
    assert result.probabilities["row"].values.tolist() == list(X.index[test])
    assert result.probabilities["class"].values.tolist() == ["ill", "well"]
    np.testing.assert_allclose(result.probabilities, expected, atol=0.06)


def test_groups_are_those_of_the_rows_as_given_even_after_saving(study, tmp_path):
    X, y, classifier = study
    classifier.save(tmp_path / "fit.nc")
    site = pd.Series(np.arange(40) // 20, X.index)
    by_name = dp.kfold(dp.TableClassifier.load(tmp_path / "fit.nc"), groups=site.iloc[::-1])
    by_place = dp.kfold(classifier, groups=site.to_numpy())
    assert by_name.probabilities["row"].values.tolist() == list(X.index[pd.notna(y)])
    assert np.abs(by_name.probabilities - by_place.probabilities).mean() < 0.05


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_loo_is_importance_sampling_of_the_classifiers_own_draws(table):
    X, y = table[0].dropna(), table[1][table[0].notna().all(axis=1)]
    classifier = dp.TableClassifier(random_state=0).fit(X, y)
    draws = classifier.predict_draws(X).to_numpy().reshape(-1, len(X), 2)
    own = np.where(y == "ill", draws[..., 0], draws[..., 1])
    expected = np.einsum("dr,drc->rc", softmax(-np.log(own), axis=0), draws)
    result = dp.loo(classifier)
    assert np.abs(result.probabilities - expected).mean() < 0.01
    assert dp.report(result.probabilities, y) is not None
    noise = dp.TableClassifier(random_state=0).fit(X[["weight"]], y)
    assert list(dp.compare({"noise": noise, "all": classifier}).index) == ["all", "noise"]
    assert dp.perplexity(dp.loo(classifier, hide=["age", "smokes"]).probabilities, y) > 1.8
    with pytest.raises(dp.DataError, match="the same labelled rows"):
        dp.compare({"all": classifier, "fewer": dp.TableClassifier(**QUICK).fit(X[2:], y[2:])})


def test_what_cannot_be_cross_validated_is_refused(study, tmp_path):
    classifier = study[-1]
    with pytest.raises(dp.DataError, match="every row of the class"):
        dp.kfold(classifier, groups=np.arange(40) % 2)
    with pytest.raises(dp.ModelError, match="take no prevalence="):
        dp.kfold(classifier, prevalence=[0.5, 0.5])
    with pytest.raises(dp.ModelError, match="cross_val_predict"):
        dp.loo(make_pipeline(classifier))
    classifier.save(tmp_path / "fit.nc", training_rows=False)
    with pytest.raises(dp.DataError, match="saved without its rows"):
        dp.loo(dp.TableClassifier.load(tmp_path / "fit.nc"))
