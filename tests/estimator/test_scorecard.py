import csv

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import pymc_discpost as dp
from pymc_discpost.estimator.bands import Bands
from pymc_discpost.tables.columns import Column

HOSTILE = "=HYPERLINK(<b>)"


@pytest.fixture(scope="module")
def study():
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "age": rng.normal(60, 10, n).round(),
            "+stage": rng.choice(["early", HOSTILE], n),
            "noise": rng.normal(size=n),
        },
        index=[f"p{i}" for i in range(n)],
    )
    is_ill = rng.random(n) < expit((X["age"] - 60) / 10 + 2 * (X["+stage"] == HOSTILE) - 1)
    X["test"] = np.where(rng.random(n) < np.where(is_ill, 0.8, 0.3), rng.normal(size=n), np.nan)
    classifier = dp.TableClassifier(random_state=0).fit(X, np.where(is_ill, "ill", "well"))
    return X, classifier, classifier.scorecard(event="ill")


def test_the_card_states_its_true_loss(study):
    X, classifier, card = study
    full, risk = classifier.predict_proba(X)[:, 0], card.apply(X)["risk"]
    added = full * np.log(full / risk) + (1 - full) * np.log((1 - full) / (1 - risk))
    expected = [added.mean(), abs(full - risk).mean(), abs(full - risk).max()]
    np.testing.assert_allclose(card.loss, expected, rtol=1e-6)
    assert card.loss["mean_difference"] < 0.05
    assert risk.index.equals(X.index)


def test_points_added_up_by_hand_give_the_risk(study):
    _, _, card = study
    row = pd.DataFrame({"age": [95], "+stage": ["early"], "noise": np.nan, "test": np.nan})
    bands = {"age": card.points["age"].index[-2], "+stage": "early"}
    total = sum(card.points[x, bands.get(x, "(missing)")] for x in card.points.index.unique(0))
    assert card.apply(row).iloc[0].tolist() == [total, card.risks[total]]
    assert card.points.max() == 10
    assert card.points["age"].iloc[:-1].is_monotonic_increasing
    assert card.points["test", "(missing)"] < card.points["test"].iloc[:-1].min()
    per_point = np.diff(logit(card.risks)).mean()
    assert per_point * card.points["+stage", HOSTILE] == pytest.approx(2, abs=0.6)


def test_fewer_columns_cost_more(study):
    X, classifier, card = study
    short = classifier.scorecard(columns=["age"])
    assert short.event == "well"
    assert short.loss["added_log_loss"] > 3 * card.loss["added_log_loss"]
    assert short.apply(X[["age"]])["risk"].corr(X["age"]) < -0.9
    with pytest.raises(dp.DataError, match="not among those in use"):
        classifier.scorecard(columns=["height"])
    with pytest.raises(dp.DataError, match="the classes are"):
        classifier.scorecard(event="dead")


def test_users_text_stays_text(study, tmp_path):
    _, _, card = study
    assert "<b>" not in card._repr_html_()
    assert HOSTILE in str(card)
    card.to_csv(tmp_path / "card.csv")
    lines = list(csv.reader((tmp_path / "card.csv").read_text("utf-8-sig").splitlines()))
    assert ["points", "'+stage", f"'{HOSTILE}", str(card.points["+stage", HOSTILE])] in lines
    assert len(lines) == 1 + len(card.points) + len(card.risks) + len(card.loss)


@pytest.mark.parametrize("seed", range(12))
def test_a_value_lies_in_the_band_that_names_it(seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=60) * 10.0 ** rng.integers(-5, 6) * rng.choice([-1, 1])
    values[: rng.integers(55)] = 0
    bands = Bands.learn(Column("x", "number"), 0, values[:, None], 5)
    assert 2 <= len(bands.labels) - 1 <= 5
    for value, band in zip(values, bands.of(values[:, None]), strict=True):
        words = bands.labels[band].split()
        assert words[0] != "from" or value >= float(words[1])
        assert "under" not in words or value < float(words[-1])


def test_importance_tells_noise_from_signal(study):
    table = study[1].importance()
    assert table.loc["noise", "lower"] == 0
    assert (table.loc[["age", "+stage"], "lower"] > table.loc["noise", "upper"]).all()
