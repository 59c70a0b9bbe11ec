import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import grid
from support.checks import trace_of

import pymc_discpost as dp

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_calibrated_probabilities_lie_on_the_diagonal():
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


def test_the_boundary_lies_halfway_between_the_means():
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
