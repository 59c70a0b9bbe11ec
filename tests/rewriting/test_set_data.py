"""Data that are set later are read as new rows are."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax
from support.checks import PYTHON, conditional, likelihood
from support.labelled import FEATURES, NEW, POINT, POSTERIOR, Y, log_joint, model, probabilities

import pymc_discpost as dp
from pymc_discpost.compat.traces import make_trace

ROWS = {"row": range(5)}
MASKED = np.ma.array(np.nan_to_num(NEW, nan=-9), mask=np.isnan(NEW))


@pytest.mark.parametrize(
    "cells", [NEW, MASKED, pd.DataFrame(NEW, columns=FEATURES)[sorted(FEATURES)]]
)
def test_gaps_and_other_rows(cells):
    rewritten = dp.discriminative(model(), "c")
    pm.set_data({"cells": cells, "y": np.ma.masked_equal(Y[:5], 2)}, rewritten, coords=ROWS)
    labels = np.where(Y[:5] == 2, -1, Y[:5])
    assert likelihood(rewritten, POINT) == pytest.approx(conditional(log_joint(NEW), labels))
    np.testing.assert_allclose(dp.predict_proba(rewritten, POINT), probabilities(NEW))


@pytest.mark.slow
@pytest.mark.every_version
def test_gaps_reach_a_function_that_was_compiled_before():
    with pm.Model() as plain:
        c = pm.Bernoulli("c", 0.5, observed=pm.Data("y", [0, 1, 1]))
        pm.Normal("x", pm.Normal("mu") * c, observed=pm.Data("cells", [0.0, 1.0, 2.0]))
    rewritten = dp.discriminative(plain, "c")
    logp = rewritten.compile_logp(rewritten["c"])
    pm.set_data({"cells": np.ma.masked_equal([0.5, 9.0], 9), "y": [1, 0]}, rewritten)
    assert logp({"mu": 1.0}) == pytest.approx(2 * np.log(0.5))


def test_rows_without_labels_can_be_predicted_but_not_fitted():
    rewritten = dp.discriminative(model(), "c")
    pm.set_data({"cells": NEW}, rewritten, coords=ROWS)
    np.testing.assert_allclose(dp.predict_proba(rewritten, POINT), probabilities(NEW))
    draws = POSTERIOR.isel(draw=[0] * 1000).assign_coords(draw=range(1000))
    trace = make_trace({"posterior": draws})
    drawn = pm.sample_posterior_predictive(
        trace,
        rewritten,
        predictions=True,
        random_seed=0,
        progressbar=False,
    )
    shares = (drawn.predictions["c"].values[0, ..., None] == range(3)).mean(axis=0)
    np.testing.assert_allclose(shares, probabilities(NEW), atol=0.06)
    with pytest.raises(dp.DataError, match="Set the labels too"):
        rewritten.compile_logp(mode=PYTHON)(rewritten.initial_point())


def counts_model(distribution, cells):
    with pm.Model() as plain:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1])
        distribution("x", pm.Normal("mu", shape=2)[c], observed=pm.Data("cells", cells))
    return dp.discriminative(plain, "c")


def test_counts_past_32_bits_do_not_wrap():
    rewritten, counts = counts_model(pm.Poisson, [1, 2]), np.array([2**32 + 5, 2**32 + 70_000])
    rates = np.array([2.0**32, 2.0**32 + 65_000])
    pm.set_data({"cells": counts}, rewritten)
    joint = counts[:, None] * np.log1p(rates / 2**32 - 1) - (rates - 2**32)
    found = dp.predict_proba(rewritten, {"mu": rates})
    np.testing.assert_allclose(found, softmax(joint, axis=1), atol=1e-4)
    assert likelihood(rewritten, {"mu": rates}) == pytest.approx(conditional(joint, [0, 1]), 1e-3)


def test_a_container_that_happened_to_hold_integers_takes_fractions():
    rewritten = counts_model(pm.Normal, [1, 2])
    pm.set_data({"cells": [0.5, 1.25]}, rewritten)
    joint = stats.norm.logpdf([[0.5], [1.25]], [0, 1])
    assert likelihood(rewritten, {"mu": [0, 1]}) == pytest.approx(conditional(joint, [0, 1]))
    with pytest.raises(dp.DataError, match="fractional"):
        pm.set_data({"cells": [0.5, 1.25]}, counts_model(pm.Poisson, [1, 2]))


def test_infinite_bounds_and_a_gap_that_only_gaps_read():
    with pm.Model() as plain:
        c, upper = pm.Bernoulli("c", 0.5, observed=[0, 1, 1]), pm.Data("upper", [1.0, 1.0, 1.0])
        reading = pm.Normal.dist(pm.Normal("mu", shape=2)[c] * pm.Data("w", np.ones(3)))
        pm.Censored("x", reading, None, upper, observed=pm.Data("cells", [0.0, 1.0, 0.5]))
    rewritten = dp.discriminative(plain, "c")
    data = {"upper": [np.inf, 1, 1], "cells": [3, 1, np.nan], "w": [1, 1, np.nan]}
    joint = np.array([stats.norm.logpdf(3, [0, 1]), stats.norm.logsf(1, [0, 1]), [0, 0]])
    np.testing.assert_allclose(dp.predict_proba(rewritten, {"mu": [0, 1]}, data), softmax(joint, 1))
    pm.set_data(data, rewritten)
    assert likelihood(rewritten, {"mu": [0, 1]}) == pytest.approx(conditional(joint, [0, 1, 1]))


@pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore:Passing `log_likelihood`")
def test_unlabelled_rows_reach_arviz_as_gaps():
    rewritten = dp.discriminative(model(y=np.ma.masked_equal(Y, 2), containers=False), "c")
    options = {"tune": 10, "chains": 2, "max_treedepth": 2, "quiet": True, "random_seed": 0}
    idata = dp.sample(50, model=rewritten, idata_kwargs={"log_likelihood": True}, **options)
    np.testing.assert_array_equal(idata.observed_data["c"], np.where(Y == 2, np.nan, Y))
    labelled = idata.isel(row=idata.observed_data["c"].notnull().values)  # As in the manual.
    assert az.loo(labelled).n_data_points == 5
