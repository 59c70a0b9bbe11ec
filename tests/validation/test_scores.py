import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.metrics import brier_score_loss, confusion_matrix, log_loss, roc_auc_score

import pymc_discpost as dp

P = np.random.default_rng(0).dirichlet(np.ones(3), 20)
Y = np.random.default_rng(1).integers(3, size=20)
EXPECTED = np.exp(log_loss(Y, P))


def named(classes):
    return xr.DataArray(P, {"class": classes}, ("row", "class"))


def test_it_is_the_exponential_of_the_log_loss():
    assert dp.perplexity(P, Y) == pytest.approx(EXPECTED)


def test_labels_are_names_or_numbers():
    assert dp.perplexity(named(list("cab")), np.array(list("cab"))[Y]) == pytest.approx(EXPECTED)
    assert dp.perplexity(named(list("cab")), Y) == pytest.approx(EXPECTED)
    assert dp.perplexity(named([1, 2, 3]), Y + 1) == pytest.approx(EXPECTED)


def test_a_probability_of_zero_is_clipped():
    assert dp.perplexity([[1.0, 0.0]], [1]) == pytest.approx(np.exp(22))


def test_unlabelled_rows_are_left_out():
    assert dp.perplexity([[0.5, 0.5], [0.9, 0.1]], [0, None]) == pytest.approx(2)


@pytest.mark.parametrize(
    ("shares", "labels"),
    [(P, Y - 1), (P, Y + 0.5), (P, Y[1:]), (2 * P, Y), (named([1, 2, 3]), Y), (P[:, 0], Y)],
)
def test_what_does_not_fit_is_refused(shares, labels):
    with pytest.raises(dp.DataError):
        dp.perplexity(shares, labels)


def by_row(rows, **attrs):
    return xr.DataArray(P, {"row": rows, "class": range(3)}, attrs=attrs)


IDS = [f"id{i}" for i in range(20)]


@pytest.mark.parametrize(
    "shares",
    [by_row(IDS), by_row(range(20), named_rows=1), by_row(range(19, -1, -1)), pd.DataFrame(P, IDS)],
)
def test_labels_are_matched_to_named_rows(shares, rng):
    rows = shares.index if isinstance(shares, pd.DataFrame) else shares["row"].to_numpy()
    labels = pd.Series(Y, rows).iloc[rng.permutation(20)]
    for given in (labels, labels.rename_axis("patient").to_xarray()):
        assert dp.perplexity(shares, given) == pytest.approx(EXPECTED)
    assert dp.perplexity(shares[5:], labels) == pytest.approx(dp.perplexity(P[5:], Y[5:]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("shares", "index"),
    [
        (by_row(range(20)), IDS),
        (by_row(range(20), named_rows=1), range(5, 25)),
        (by_row(range(20), named_rows=0), range(19, -1, -1)),
        (by_row(range(0, 40, 2), named_rows=0), IDS),
        (by_row(IDS), range(20)),
        (by_row([0, 1] * 10), [0, 1] * 10),
    ],
)
def test_a_side_without_names_is_paired_by_position(shares, index):
    assert dp.perplexity(shares, pd.Series(Y, index)) == pytest.approx(EXPECTED)


def test_numbers_that_may_be_names_or_positions_warn():
    with pytest.warns(dp.DataWarning, match="sort_index"):
        found = dp.perplexity(pd.DataFrame(P), pd.Series(Y, range(19, -1, -1)))
    assert found == pytest.approx(EXPECTED)


@pytest.mark.parametrize(
    ("index", "message"), [([*IDS[1:], "other"], "no row 'id0'"), ([*IDS, "id0"], "repeats")]
)
def test_labels_of_other_rows_are_refused(index, message):
    with pytest.raises(dp.DataError, match=message):
        dp.perplexity(by_row(IDS), pd.Series(0, index))


def test_probabilities_of_the_labelled_rows_take_all_the_labels():
    assert dp.perplexity(P, np.insert(Y.astype(float), 3, np.nan)) == pytest.approx(EXPECTED)


def shift(risk, occurred):
    return brentq(lambda a: np.sum(expit(logit(risk) + a) - occurred), -9, 9)


def test_the_report_for_two_classes(rng):
    risk = rng.uniform(0.05, 0.95, 300).round(1).clip(0.01, 0.99)
    y = rng.random(300) < expit(0.6 * logit(risk) - 0.5)
    slope = minimize(lambda b: 300 * log_loss(y, expit(b[0] * logit(risk) + b[1])), [1, 0]).x[0]
    expected = {
        "auc": roc_auc_score(y, risk),
        "brier": brier_score_loss(y, risk),
        "log_loss": log_loss(y, risk),
        "calibration_slope": slope,
        "calibration_intercept": shift(risk, y),
    }
    found = dp.report(np.c_[1 - risk, risk], y, resamples=200)
    assert found["value"].to_dict() == pytest.approx(expected, abs=1e-5)
    assert list(found) == ["value", "lower", "upper"]
    assert (found["lower"] < found["value"]).all() and (found["value"] < found["upper"]).all()


def test_the_report_for_three_classes(rng):
    shares = rng.dirichlet(np.ones(3), 300)
    hits = rng.multinomial(1, softmax(1.5 * np.log(shares) + [0, 0, -1], axis=1))
    y = hits.argmax(axis=1)
    best = minimize(
        lambda b: -np.sum(hits * log_softmax(b[0] * np.log(shares) + [0, *b[1:]], 1)), np.zeros(3)
    )
    expected = [
        roc_auc_score(y, shares, multi_class="ovr"),
        np.mean(np.sum((shares - hits) ** 2, axis=1)),
        log_loss(y, shares),
        best.x[0],
        shift(shares[:, 2], y == 2),
    ]
    np.testing.assert_allclose(dp.report(shares, y, resamples=1)["value"], expected, atol=1e-5)


def test_the_intervals_have_the_width_of_the_sampling_distribution(rng):
    def study(resamples):
        risk = rng.uniform(0.05, 0.7, 400)
        return dp.report(np.c_[1 - risk, risk], rng.random(400) < risk, resamples=resamples)

    spread, one = np.std([study(1)["value"] for _ in range(150)], axis=0), study(400)
    np.testing.assert_allclose(one["upper"] - one["lower"], 2 * 1.96 * spread, rtol=0.25)


def test_the_report_does_not_depend_on_the_order_of_the_rows():
    pd.testing.assert_frame_equal(
        dp.report(P, Y, resamples=20), dp.report(P[::-1], Y[::-1], resamples=20), atol=1e-6
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("risk", "y", "auc", "slope"),
    [
        ([0.1, 0.3, 0.31, 0.9], [0, 0, 1, 1], 1.0, np.inf),
        ([0.1, 0.5, 0.5, 0.9], [1, 1, 0, 0], 0.125, -np.inf),
        ([0.0, 0.0, 1.0, 1.0], [0, 0, 1, 1], 1.0, np.inf),
        ([0.0, 0.0, 1.0, 1.0], [0, 1, 0, 1], 0.5, 0.0),
        ([0.3, 0.3, 0.3, 0.3], [0, 0, 1, 1], 0.5, np.nan),
        ([0.1, 0.3, 0.6, 0.9], [1, 1, 1, 1], np.nan, np.nan),
    ],
)
def test_degenerate_predictions(risk, y, auc, slope):
    found = dp.report(np.c_[1 - np.array(risk), risk], y, resamples=20)["value"]
    np.testing.assert_allclose(found[["auc", "calibration_slope"]], [auc, slope], atol=1e-9)


def test_weights_and_scikit_learns_columns(rng):
    risk, weights = rng.random(60), rng.gamma(2, size=60)
    labels = pd.Series(np.where(rng.random(60) < risk, "dead", "alive"), rng.permutation(60))
    given = pd.Series(weights, labels.index).sort_index()
    found = dp.report(np.c_[1 - risk, risk], labels, weights=given, resamples=5)["value"]
    peers = [f(labels, risk, sample_weight=weights) for f in (roc_auc_score, log_loss)]
    np.testing.assert_allclose(found[["auc", "log_loss"]], peers)
    perplexity = dp.perplexity(np.c_[1 - risk, risk], (labels == "dead") + 1, weights=weights)
    assert perplexity == pytest.approx(np.exp(peers[1]))
    with pytest.raises(dp.DataError, match="classes_"):
        dp.report(P, ["a", "b"] * 10)


def test_a_weight_of_two_is_the_row_twice():
    twice = np.repeat(range(20), np.arange(20) % 3)
    weighted = dp.report(P, Y, weights=np.arange(20) % 3, resamples=1)["value"]
    np.testing.assert_allclose(weighted, dp.report(P[twice], Y[twice], resamples=1)["value"], 1e-4)


def test_thresholds(rng):
    risk, weights = rng.random(200).round(1), rng.gamma(2, size=200)
    labels = rng.random(200) < risk
    table = dp.thresholds(np.c_[1 - risk, risk], labels, [0.7, 0.3], weights=weights, resamples=200)
    for at, row in table.iterrows():
        (tn, fp), (fn, tp) = confusion_matrix(labels, risk >= at, sample_weight=weights)
        benefit = (tp - fp * at / (1 - at)) / weights.sum()
        expected = [tp / (tp + fn), tn / (tn + fp), tp / (tp + fp), tn / (tn + fn), benefit]
        np.testing.assert_allclose(row.iloc[::3], expected)
        assert (row.iloc[1::3].values < expected).all() and (row.iloc[2::3].values > expected).all()
    line = dp.plots.roc(np.c_[1 - risk, risk], labels, weights=weights).lines[0]
    area = np.trapezoid(line.get_ydata(), line.get_xdata())
    assert area == pytest.approx(roc_auc_score(labels, risk, sample_weight=weights))


def test_draws_of_a_continuous_target(rng):
    """The truth is twice as spread as the draws say."""
    truth = pd.Series(rng.normal(0, 2, 2000)).add_prefix("row ")
    cells = rng.normal(size=(1, 400, 2000))
    draws = xr.DataArray(cells, {"row": truth.index}, ("chain", "draw", "row"))
    found = dp.report(draws, truth[::-1], resamples=5)["value"]
    crps = truth * (2 * stats.norm.cdf(truth) - 1) + 2 * stats.norm.pdf(truth) - np.pi**-0.5
    covered = 2 * stats.norm.cdf(stats.norm.ppf([0.75, 0.95]) / 2) - 1
    np.testing.assert_allclose(
        found, [truth.std(), truth.abs().mean(), crps.mean(), *covered], atol=0.025
    )
    levels, below = dp.plots.calibration(draws, truth).lines[1].get_data()
    np.testing.assert_allclose(
        below[5:-5], stats.norm.cdf(stats.norm.ppf(levels[5:-5]) / 2), atol=0.03
    )


def test_one_risk_for_each_row_is_that_of_the_label_1():
    risks = pd.Series([0.9, 0.2, 0.6], list("abc"))
    labels = pd.Series([None, False, True], list("cba"))
    expected = (0.9 * 0.8) ** -0.5
    assert dp.perplexity(risks, labels) == pytest.approx(expected)
    assert dp.perplexity(risks.to_numpy(), [1, 0, np.nan]) == pytest.approx(expected)
    array = xr.DataArray(risks.to_numpy(), {"row": list("abc"), "class": 1}, "row")
    assert dp.perplexity(array, labels) == pytest.approx(expected)
    for given, truth in [
        (risks, ["ill", "well", "ill"]),
        (array.assign_coords({"class": 0}), labels),
    ]:
        with pytest.raises(dp.DataError, match="a column for each class"):
            dp.perplexity(given, truth)
