"""Saving the fit of a user's own model."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from support import grid
from support.checks import likelihood, trace_of

import pymc_discpost as dp
from pymc_discpost.compat.sampling import data_groups
from pymc_discpost.compat.traces import make_trace, trace_groups

DAYS = pd.date_range("2024-01-01", periods=2)


def build(x=grid.X, y=grid.Y, noise=1.0, prior=1.0, classes=("well", "ill"), shrink=1.0):
    with pm.Model(coords={"state": classes, "day": DAYS}) as model:
        mu = pm.Normal("mu", 0, prior, dims="state")
        pm.Potential("shrink", -shrink * (pm.Normal("dose", dims="day") ** 2).sum())
        c = pm.Bernoulli("c", 0.5, observed=y)
        pm.Normal("x", mu[c], noise, observed=pm.Data("readings", x))
    return model


def fit(model):
    rng, sample = np.random.default_rng(0), ("chain", "draw")
    mu = ((*sample, "state"), rng.normal([-1, 1], 0.3, (2, 10, 2)))
    posterior = xr.Dataset(
        {"mu": mu, "mu_margin": mu, "dose": ((*sample, "day"), rng.normal(size=(2, 10, 2)))},
        {"chain": [0, 1], "draw": range(10), "state": ["well", "ill"], "day": DAYS},
        {"sampler": "none", "seconds": 1.5},
    )
    statistics = xr.Dataset({"diverging": (sample, np.eye(2, 10, dtype=bool))})
    groups = {"posterior": posterior, "sample_stats": statistics, "prior": posterior * 2}
    return make_trace(groups | data_groups(model))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


@pytest.mark.parametrize(
    "rewrite",
    [
        partial(dp.discriminative, as_potential=True, latents=[], order=np.int64(5)),
        partial(dp.discriminative, generative_weight=0.3, weights=np.arange(24) % 3),
        dp.generative,
        partial(dp.coupled, scale=0.4),
    ],
    ids=["potential", "weights", "generative", "coupled"],
)
def test_the_rewrite_and_the_whole_trace_come_back(rewrite, path):
    model = rewrite(build(), "c")
    dp.save(path, model, idata := fit(model))
    again, loaded = dp.load(path, build())
    before, after = trace_groups(idata), trace_groups(loaded)
    assert set(after) == set(before)
    for name in before:
        xr.testing.assert_equal(after[name], before[name])
    assert after["posterior"].attrs == before["posterior"].attrs
    for kind in ("free_RVs", "observed_RVs", "potentials"):
        assert str(getattr(again, kind)) == str(getattr(model, kind))
    point = {"mu": [0.2, 0.9], "dose": [0, 0], "mu_tie": [1, -1]}
    assert likelihood(again, point) == likelihood(model, point)


def test_the_file_holds_no_training_row(path):
    model = dp.discriminative(build(), "c")
    dp.save(path, model, fit(model))
    assert grid.X[5].tobytes() not in path.read_bytes()
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert set(tree.children) == {"posterior", "sample_stats", "prior", "rewrite"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"noise": 1.001}, "predicts differently"),
        ({"x": grid.X + 0.1 * (np.arange(24) == 1)}, "likelihood differs"),
        ({"y": 1 - grid.Y}, "likelihood differs"),
        ({"prior": 2.0}, "prior differs"),
        ({"shrink": 2.0}, "prior differs"),
        ({"classes": ("no", "yes")}, "draws do not fit"),
        ({"classes": ("ill", "well")}, "predicts differently"),
    ],
)
def test_a_changed_model_is_refused(change, cause, path):
    dp.save(path, build(), fit(build()), target="c")
    with pytest.raises(dp.ModelError, match=cause):
        dp.load(path, build(**change))


def test_a_model_that_was_changed_after_its_rewrite(path):
    def pinned():
        with dp.discriminative(build(), "c") as model:
            pm.Normal("expert", model["mu"][0], 0.1, observed=-1.0)
        return model

    dp.save(path, pinned(), fit(pinned()))
    with pytest.raises(dp.ModelError, match="prior differs"):
        dp.load(path, build())
    assert "expert" in dp.load(path, pinned())[1].observed_data


def test_long_data_a_continuous_target_and_quadrature(path, rng):
    def visits():
        with pm.Model("clinic") as model:
            t = pm.Normal("t", observed=grid.X[:4])
            pm.Poisson("x", pm.math.exp(pm.Normal("a") + t[[3, 0, 0, 1]]), observed=[2, 0, 1, 5])
        return model

    model, idata = dp.discriminative(visits(), "t"), trace_of(**{"clinic::a": rng.random((1, 5))})
    dp.save(path, model, idata)
    again, loaded = dp.load(path, visits())
    xr.testing.assert_equal(loaded.posterior["clinic::a"], idata.posterior["clinic::a"])
    assert likelihood(again, {"clinic::a": 0.3}) == likelihood(model, {"clinic::a": 0.3})


def test_a_version_1_file_still_loads():
    model, idata = dp.load(Path(__file__).parent / "released" / "fit_version_1.nc", build())
    np.testing.assert_array_equal(idata.posterior["mu"], fit(build()).posterior["mu"])
    expected = dp.discriminative(build(), "c", generative_weight=0.3, weights=np.arange(24))
    point = {"mu": [-1.0, 0.5], "dose": [0.0, 0.0]}
    assert likelihood(model, point) == pytest.approx(likelihood(expected, point))


def test_a_label_of_none_and_coords_that_index_nothing(path):
    plain = build(classes=("well", None))
    posterior = trace_groups(fit(build()))["posterior"]
    posterior = posterior.assign_coords(state=["well", None], cost=("state", [1.5, 2]), site="Oslo")
    dp.save(path, dp.discriminative(plain, "c"), posterior)
    _, idata = dp.load(path, build(classes=("well", None)))
    xr.testing.assert_equal(idata.posterior["mu"], posterior["mu"])


EXAMPLE = {"x": [-1.0, 0.3, 2.0]}
OTHER_ROWS = {"x": np.array([40.0, 50.0]), "y": np.array([0, 1])}


@pytest.mark.parametrize(
    "rewrite",
    [partial(dp.discriminative, weights=np.arange(24) % 3), partial(dp.coupled, scale=0.4)],
    ids=["weights", "coupled"],
)
def test_with_an_example_a_fit_serves_without_its_training_rows(rewrite, path):
    model = rewrite(build(), "c")
    dp.save(path, model, idata := fit(model), example=EXAMPLE)
    served, draws = dp.load(path, build(**OTHER_ROWS), example=EXAMPLE)
    new = {"x": [0.7, np.nan]}
    xr.testing.assert_allclose(
        dp.predict_proba(served, draws, new), dp.predict_proba(model, idata, new)
    )
    assert "observed_data" not in trace_groups(draws)
    for needs_rows in (
        partial(dp.kfold, served),
        partial(dp.save, path, served, draws),
        partial(dp.predict_proba, served, draws, new, prevalence=[0.9, 0.1]),
    ):
        with pytest.raises(dp.ModelError, match="needs the training rows"):
            needs_rows()
    assert dp.load(path, build())[0].named_vars.keys() == model.named_vars.keys()


def test_an_example_shows_what_the_other_rows_changed(path):
    model = dp.discriminative(build(), "c")
    dp.save(path, model, fit(model))
    with pytest.raises(dp.DataError, match="saved without example="):
        dp.load(path, build(**OTHER_ROWS), example=EXAMPLE)
    dp.save(path, model, fit(model), example=EXAMPLE)
    with pytest.raises(dp.ModelError, match="predicts the example differently"):
        dp.load(path, build(**OTHER_ROWS, noise=OTHER_ROWS["x"].std()), example=EXAMPLE)
    served, draws = dp.load(path, build(**OTHER_ROWS, prior=5.0), example=EXAMPLE)
    with pytest.raises(dp.ModelError, match="prior depends on its rows"):
        dp.predict_proba(served, draws, EXAMPLE, new_groups=True)


def test_the_example_of_a_continuous_target_holds_its_values(path):
    def line(x, y):
        with pm.Model() as model:
            level = pm.Normal("y", 0, 1, observed=y)
            pm.Normal("x", pm.Normal("slope") * level, 1, observed=x)
        return model

    model, point = dp.discriminative(line([0.1, 2.0, 1.0], [0.0, 1.0, 0.4]), "y"), {"slope": 2.0}
    with pytest.raises(dp.DataError, match="a value of it too"):
        dp.save(path, model, point, example={"x": [1.0]})
    dp.save(path, model, point, example=(example := {"x": [1.0], "y": [0.5]}))
    served, draws = dp.load(path, line([0.0, 0.0], [0.0, 0.0]), example=example)
    found = dp.log_predictive(served, draws, {"x": [1.0]}, [0.4])
    np.testing.assert_allclose(found, -np.log(2 * np.pi / 5) / 2, atol=1e-6)


def test_a_file_of_0_3_0_opens_with_its_rows_or_its_example():
    saved = Path(__file__).parent / "released/0.3.0/fit.nc"
    expected = dp.predict_proba(build(), fit(build()), EXAMPLE, target="c")
    for loaded in (dp.load(saved, build()), dp.load(saved, build(**OTHER_ROWS), example=EXAMPLE)):
        np.testing.assert_allclose(dp.predict_proba(*loaded, EXAMPLE), expected)
