import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit, logit
from support import grid
from support.checks import trace_of

import pymc_discpost as dp


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_calibrated_probabilities_lie_on_the_diagonal(rng):
    p = rng.random(20_000)
    ax = dp.plots.calibration({"true": np.column_stack([1 - p, p])}, (rng.random(20_000) < p) * 1)
    np.testing.assert_allclose(*ax.containers[0][0].get_data(orig=False), atol=0.04)


def test_posteriors_side_by_side():
    traces = {
        name: trace_of(mu=grid.exact_draws(w, (2, 100))) for name, w in [("one", 0), ("two", 1)]
    }
    figure = dp.plots.posteriors(traces)
    legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    assert {text.get_text() for text in legends[0].get_texts()} == {"one", "two"}


def test_the_boundary_lies_halfway_between_the_means(rng):
    points, labels = rng.normal(size=(10, 2)), ["a", "b"] * 5
    model = dp.families.toy_gaussians(points, labels, k=0)
    idata = trace_of(mu=rng.normal([[-1, 0], [1, 0]], 0.01, (2, 50, 2, 2)))
    ax = dp.plots.decision_boundary(dp.discriminative(model, "c"), idata, points, labels)
    assert np.abs(ax.collections[0].get_paths()[0].vertices[:, 0]).max() < 0.05
    with pytest.raises(dp.DataError, match="to_data"):
        dp.plots.decision_boundary(grid.model(), idata, points, target="c")


def test_learning_curves_show_the_mean_over_repeats():
    results = pd.DataFrame({"n": [8, 8, 16, 16], "perplexity": [2, 3, 1, 2], "method": "m"})
    np.testing.assert_allclose(dp.plots.learning_curves(results).lines[0].get_ydata(), [2.5, 1.5])


def test_the_smooth_curve_finds_the_true_frequencies(rng):
    def truth(p):
        return expit(0.5 * logit(p) + 0.4)

    p = rng.random(20_000)
    ax = dp.plots.calibration(np.c_[p, 1 - p], rng.random(20_000) > truth(p), smooth=True, event=0)
    x, y = ax.lines[1].get_data()
    np.testing.assert_allclose(y, truth(x), atol=0.02)


def test_net_benefit_beside_treating_all_and_none(rng):
    shares, y = rng.dirichlet(np.ones(3), 50).round(6), rng.integers(3, size=50)
    at = np.sort([0.1, shares[0, 2], 0.6])
    ax = dp.plots.net_benefit({"mine": shares}, y, thresholds=at, event=2)
    rules = {"mine": shares[:, 2], "treat all": np.ones(50), "treat none": np.zeros(50)}
    assert [line.get_label() for line in ax.lines] == list(rules)
    for line, risk in zip(ax.lines, rules.values(), strict=True):
        expected = [np.mean((risk >= t) * np.where(y == 2, 1, -t / (1 - t))) for t in at]
        np.testing.assert_allclose(line.get_ydata(), expected)
    with pytest.raises(dp.DataError, match="name one of the classes"):
        dp.plots.net_benefit(shares, y)
    with pytest.raises(dp.DataError, match="thresholds"):
        dp.plots.net_benefit(shares, y, event=2, thresholds=[10, 20])


def test_the_next_measurement_is_marked():
    coords = {"row": list("abc"), "feature": ["pulse", "scan"]}
    gains = xr.DataArray([[0.1, 0.3], [0, 0], [0.2, 0]], coords)
    dots = dp.plots.value_of_information(gains.T).lines[0].get_xydata()
    np.testing.assert_array_equal(dots, [[1, 0], [0, 2]])
    bars = dp.plots.value_of_information(gains.sel(row="a")).patches
    assert [bar.get_width() for bar in bars] == [0.3, 0.1]


def test_names_are_shown_as_they_are():
    names, shares = ["_first", "$a_{$"], [[0.5, 0.5], [0.2, 0.8]]
    for plot in (dp.plots.calibration, dp.plots.net_benefit):
        ax = plot(dict.fromkeys(names, shares), [0, 1])
        ax.figure.canvas.draw()  # It raises if the dollars start mathematics.
        shown = [text.get_text() for text in ax.get_legend().get_texts()]
        assert shown[:2] == ["\N{ZERO WIDTH SPACE}_first", r"\$a_{\$"]


def test_survival_curves_with_bands():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("b") * pm.Normal("t", observed=[0.1, 0.3]), observed=[0.0, 2.0])
    slopes, cuts = np.linspace(0.5, 1.5, 41), np.array([-1, 0.5, 2])
    spans = dp.predict_proba(
        model, trace_of(b=slopes[None]), target="t", cuts=cuts, keep_draws=True
    )
    ax = dp.plots.survival(spans, level=0.5)
    precision = 1 + slopes[:, None] ** 2
    curves = stats.norm.sf(cuts, 2 * slopes[:, None] / precision, precision**-0.5)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), curves.mean(axis=0))
    assert ax.collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        np.quantile(curves[:, 0], 0.75)
    )
