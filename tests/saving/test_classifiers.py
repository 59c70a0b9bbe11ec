import json
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.sparse

import pymc_discpost as dp
from pymc_discpost import DiscriminativeClassifier
from pymc_discpost.data import read_penguins

pytestmark = pytest.mark.usefixtures("short_chains")
RELEASED = Path(__file__).with_name("released")
VERSION_1 = RELEASED / "version_1.nc"


@pytest.fixture
def saved(table, tmp_path):
    classifier = DiscriminativeClassifier(kinds={"age": "count"}, random_state=0).fit(*table)
    classifier.save(tmp_path / "model.nc")
    return classifier, tmp_path / "model.nc"


def test_loading_restores_everything(saved, table):
    classifier, path = saved
    loaded = DiscriminativeClassifier.load(path)
    np.testing.assert_array_equal(
        loaded.predict_proba(table[0]), classifier.predict_proba(table[0])
    )
    assert loaded.get_params() == classifier.get_params()
    assert loaded.idata_.posterior.equals(classifier.idata_.posterior)


@pytest.mark.parametrize(
    ("family", "convert"),
    [
        (partial(dp.families.gaussian_classes, covariance="diagonal"), np.asarray),
        ("logistic_regression", pd.DataFrame),
        ("mixture_of_unigrams", scipy.sparse.csr_matrix),
    ],
)
def test_other_families_and_labels(family, convert, tmp_path):
    X, y = convert(np.random.default_rng(0).poisson(3, (12, 3))), np.arange(12) % 2 == 0
    classifier = DiscriminativeClassifier(family).fit(X, y)
    classifier.save(tmp_path / "model.nc")
    loaded = DiscriminativeClassifier.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(loaded.predict_proba(X), classifier.predict_proba(X))
    assert loaded.predict(X).dtype == bool


def test_a_version_1_file_gives_the_predictions_it_gave_when_written():
    expected = json.loads(VERSION_1.with_suffix(".json").read_text())
    found = DiscriminativeClassifier.load(VERSION_1).predict_proba(expected["rows"])
    np.testing.assert_allclose(found, expected["probabilities"], rtol=1e-12)


@pytest.mark.slow
def test_another_process(saved, table):
    classifier, path = saved
    row = {"age": 60, "colour": "red", "smokes": True, "weight": None}
    load = f"dp.DiscriminativeClassifier.load({str(path)!r})"
    code = f"import pymc_discpost as dp; print({load}.predict_proba({row}).tolist())"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert json.loads(output) == classifier.predict_proba(row).tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("kind", ["pymc5 file", "pymc6 file", "pickle"])
def test_what_the_first_release_saved_predicts_the_same(kind, tmp_path):
    # A pickle holds ArviZ's own trace, and so opens only beside the same major version of PyMC.
    version = f"pymc{pm.__version__[0]}" if kind == "pickle" else kind.split()[0]
    if kind == "pickle":
        classifier = pickle.loads((RELEASED / f"pickle_{version}.pkl").read_bytes())
    else:
        classifier = DiscriminativeClassifier.load(RELEASED / f"penguins_{version}.nc")
    rows = read_penguins()[1::40].drop(columns="species")
    expected = json.loads((RELEASED / f"expected_{version}.json").read_text())
    np.testing.assert_allclose(classifier.predict_proba(rows), expected, rtol=1e-9)
    assert "c" in classifier.model_.named_vars
    classifier.save(tmp_path / "again.nc")
    again = DiscriminativeClassifier.load(tmp_path / "again.nc")
    np.testing.assert_allclose(again.predict_proba(rows), expected, rtol=1e-9)


def test_a_version_2_file_gives_the_predictions_it_gave_when_written():
    expected = json.loads((RELEASED / "version_2.json").read_text())
    found = dp.TableClassifier.load(RELEASED / "version_2.nc").predict_proba(expected["rows"])
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-5)


@pytest.mark.parametrize("family", ["naive_bayes", "logistic_regression"])
def test_saving_without_the_training_rows(table, tmp_path, family):
    X, y = table[0].set_axis([f"patient {i}" for i in range(40)]), table[1]
    classifier = DiscriminativeClassifier(family, kinds={"age": "count"}).fit(X, y)
    for training_rows in (True, False):
        classifier.save(tmp_path / "model.nc", training_rows=training_rows)
        content = (tmp_path / "model.nc").read_bytes()
        assert (b"patient 7" in content) == training_rows
        for weight in X["weight"]:
            found = np.float64(weight).tobytes() in content or repr(weight).encode() in content
            assert found == training_rows
    loaded = DiscriminativeClassifier.load(tmp_path / "model.nc")
    np.testing.assert_allclose(loaded.predict_proba(X), classifier.predict_proba(X))
    assert not hasattr(loaded, "model_")
    with pytest.warns(dp.DataWarning, match="'weight' holds -999"):
        loaded.predict(X[:1].assign(weight=-999))


def laplace(x, y, spread=1.0):
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=(2, x.shape[1]))
        pm.Laplace("x", mu[pm.Bernoulli("c", 0.5, observed=y)], spread, observed=x)
    return model


def test_a_family_of_your_own_is_given_again_and_checked(table, tmp_path):
    X, y, path = table[0][["weight"]], table[1], tmp_path / "model.nc"
    classifier = DiscriminativeClassifier(laplace, family_options={"spread": 2.0}).fit(X, y)
    classifier.save(path, training_rows=False)
    loaded = DiscriminativeClassifier.load(path, family=laplace)
    np.testing.assert_allclose(loaded.predict_proba(X), classifier.predict_proba(X))
    assert loaded.get_params() == classifier.get_params()
    with pytest.raises(dp.ModelError, match="family="):
        DiscriminativeClassifier.load(path)
    with pytest.raises(dp.ModelError, match="no longer gives"):
        DiscriminativeClassifier.load(path, family=lambda x, y, spread: laplace(x, y, 2 * spread))


def test_a_family_that_needs_its_rows_is_not_saved_without_them(table, tmp_path):
    classifier = DiscriminativeClassifier(lambda x, y: laplace(x, y, np.abs(x).max()))
    classifier.fit(table[0][["weight"]], table[1])
    with pytest.raises(dp.ModelError, match="Save the rows too"):
        classifier.save(tmp_path / "model.nc", training_rows=False)
    assert not list(tmp_path.iterdir())


def rows_with_gaps():
    rows = read_penguins()[1::40].drop(columns="species")
    rows.iloc[0, 1] = np.nan
    rows.iloc[1, 0] = None
    return rows


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["table", "discriminative"])
def test_a_pickle_of_0_2_0_predicts_the_same(name, tmp_path):
    folder, version = RELEASED / "0.2.0", f"pymc{pm.__version__[0]}"
    classifier = pickle.loads((folder / f"{name}_{version}.pkl").read_bytes())
    expected = json.loads((folder / f"expected_{version}.json").read_text())[name]
    np.testing.assert_allclose(classifier.predict_proba(rows_with_gaps()), expected, atol=1e-6)
    classifier.save(tmp_path / "again.nc")
    again = type(classifier).load(tmp_path / "again.nc")
    np.testing.assert_allclose(again.predict_proba(rows_with_gaps()), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["table", "discriminative"])
def test_a_file_of_0_2_0_without_rows_predicts_the_same(name, tmp_path):
    folder, kind = RELEASED / "0.2.0", getattr(dp, f"{name.title()}Classifier")
    classifier = kind.load(folder / f"{name}_without_rows.nc")
    expected = json.loads((folder / "expected_pymc6.json").read_text())[name]
    np.testing.assert_allclose(classifier.predict_proba(rows_with_gaps()), expected, atol=1e-6)
    classifier.save(tmp_path / "again.nc")
    again = kind.load(tmp_path / "again.nc")
    np.testing.assert_allclose(again.predict_proba(rows_with_gaps()), expected, atol=1e-6)
    assert not hasattr(again, "model_")


def test_a_file_of_0_3_0_predicts_the_same():
    expected = json.loads((RELEASED / "0.3.0/expected.json").read_text())
    classifier = dp.TableClassifier.load(RELEASED / "0.3.0/table.nc")
    np.testing.assert_allclose(classifier.predict_proba(rows_with_gaps()), expected, atol=1e-5)
