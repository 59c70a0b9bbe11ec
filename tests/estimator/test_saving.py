import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import pymc_discpost as dp
from pymc_discpost import DiscriminativeClassifier

pytestmark = pytest.mark.usefixtures("near_the_mode")
VERSION_1 = Path(__file__).with_name("version_1.nc")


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


def test_another_process(saved, table):
    classifier, path = saved
    row = {"age": 60, "colour": "red", "smokes": True, "weight": None}
    load = f"dp.DiscriminativeClassifier.load({str(path)!r})"
    code = f"import pymc_discpost as dp; print({load}.predict_proba({row}).tolist())"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert json.loads(output) == classifier.predict_proba(row).tolist()
