"""The rewritten model is an ordinary PyMC model."""

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import log_softmax, softmax
from support import grid
from support.checks import conditional, likelihood, trace_of
from support.zoo import CASES, GAUSS, LPI, MU, SD, X, Y

import pymc_discpost as dp


def test_the_input_model_is_untouched():
    model = CASES["data_containers"]().model
    names, before = list(model.named_vars), likelihood(model, GAUSS)
    rewritten = dp.discriminative(model, "c", generative_weight=0.5)
    pm.set_data({"x_data": X + 1}, model=rewritten)
    assert list(model.named_vars) == names
    assert likelihood(model, GAUSS) == before
    assert not set(model.named_vars.values()) & set(rewritten.named_vars.values())


def test_parameters_keep_their_dims_transforms_and_initial_values():
    with pm.Model(coords={"row": range(7), "kind": list("abc")}, check_bounds=False) as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", dims="kind", transform=ordered, initval=[-1, 0, 2])
        pm.Deterministic("twice", 2 * mu, dims="kind")
        c = pm.Categorical("c", np.ones(3) / 3, observed=Y, dims="row")
        z = pm.Bernoulli("z", 0.5, dims="row")
        pm.Normal("x", pm.Deterministic("per_row", mu[c] + z), 1, observed=X[:, 0], dims="row")
    rewritten = dp.discriminative(model, "c")
    assert rewritten.coords == model.coords
    assert not rewritten.check_bounds
    assert [v.name for v in rewritten.deterministics] == ["twice"]
    assert tuple(rewritten.named_vars_to_dims["c"]) == ("row",)
    [(name, start)] = rewritten.initial_point().items()
    np.testing.assert_allclose(start, model.initial_point()[name])


def test_it_can_be_called_inside_the_model():
    with grid.model() as model:
        rewritten = dp.generative(model, "c")
    assert set(model.named_vars) == {"mu", "c", "x"}
    assert set(rewritten.named_vars) == {"mu", "c", "c_margin"}


@pytest.mark.parametrize("name", ["index", "nan_labels", "data_containers"])
def test_the_potential_form_has_the_same_density(name):
    model = CASES[name]().model
    potential = dp.discriminative(model, "c", as_potential=True, generative_weight=0.3)
    observed = dp.discriminative(model, "c", generative_weight=0.3)
    assert not potential.observed_RVs
    assert likelihood(potential, GAUSS) == pytest.approx(likelihood(observed, GAUSS))


def test_log_likelihood_and_posterior_predictive():
    rewritten = dp.discriminative(CASES["labels_from_one"]().model, "c")
    idata = trace_of(mu=np.broadcast_to(MU[:, 0], (1, 1500, 3)))
    expected = log_softmax(stats.norm.logpdf(X[:, :1], MU[:, 0]), axis=1)
    pm.compute_log_likelihood(idata, model=rewritten, progressbar=False)
    np.testing.assert_allclose(idata.log_likelihood["c"][0, 0], expected[np.arange(7), Y])
    drawn = pm.sample_posterior_predictive(idata, rewritten, random_seed=0, progressbar=False)
    shares = (drawn.posterior_predictive["c"].to_numpy()[0, ..., None] == [1, 2, 3]).mean(axis=0)
    np.testing.assert_allclose(shares, np.exp(expected), atol=0.05)


@pytest.mark.parametrize("step", [pm.NUTS, pm.Metropolis])
def test_sampling_and_arviz(step):
    with dp.discriminative(grid.model(), "c"):
        idata = pm.sample(20, tune=20, chains=2, cores=1, step=step(), progressbar=False)
    assert list(az.summary(idata).index) == ["mu[0]", "mu[1]"]
    assert az.plot_trace(idata) is not None
    np.testing.assert_array_equal(idata.observed_data["c"], grid.Y)


def test_graphviz_shows_the_parameters_pointing_at_the_class():
    source = pm.model_to_graphviz(dp.generative(CASES["nan_features"]().model, "c")).source
    assert "mu -> c" in source
    assert "x_unobserved" not in source


@pytest.mark.parametrize("name", ["nan_features", "data_containers", "continuous_latent"])
def test_cloudpickle(name):
    case = CASES[name]()
    restored = cloudpickle.loads(cloudpickle.dumps(dp.discriminative(case.model, "c")))
    assert likelihood(restored, case.point) == pytest.approx(case.log_conditional.sum())
    np.testing.assert_allclose(dp.predict_proba(restored, case.point), softmax(case.log_joint, 1))


def test_set_data_reaches_the_likelihood_and_the_predictions():
    rewritten = dp.discriminative(CASES["data_containers"]().model, "c")
    x = X[:5] + 0.5
    x[1, 2] = np.nan
    pm.set_data({"x_data": x, "y_data": Y[:5]}, model=rewritten)
    joint = LPI + np.nansum(stats.norm.logpdf(x[:, None], MU, SD), axis=-1)
    assert likelihood(rewritten, GAUSS) == pytest.approx(conditional(joint, Y[:5]))
    np.testing.assert_allclose(dp.predict_proba(rewritten, GAUSS), softmax(joint, axis=1))


def test_an_ordered_target():
    with pm.Model() as model:
        w, b = pm.Data("w", X[:, 1]), pm.Normal("b")
        c = pm.OrderedLogistic("c", b * w, [-0.5, 1.0], observed=Y)
        pm.Normal("x", b * c, 1, observed=X[:, 0])
    prior = np.diff(stats.logistic.cdf([-np.inf, -0.5, 1, np.inf], 0.7 * X[:, 1:2]), axis=1)
    joint = np.log(prior) + stats.norm.logpdf(X[:, :1], 0.7 * np.arange(3))
    assert likelihood(dp.discriminative(model, "c"), {"b": 0.7}) == pytest.approx(
        conditional(joint, Y)
    )


def minibatched(x, y, size):
    with pm.Model() as model:
        x_batch, y_batch = pm.Minibatch(x, y.astype("int32"), batch_size=size)
        mu = pm.Normal("mu", shape=2)
        c = pm.Bernoulli("c", 0.5, observed=y_batch, total_size=len(y))
        pm.Normal("x", mu[c], 1, observed=x_batch, total_size=len(y))
    return model


@pytest.mark.parametrize("options", [{}, {"generative_weight": 0.5}, {"as_potential": True}])
def test_a_minibatch_estimates_the_full_likelihood(options):
    x = np.where(np.arange(24) == 3, np.nan, grid.X)
    rewritten = dp.discriminative(minibatched(x, grid.Y, 6), "c", **options)
    logp = pm.pytensorf.compile(rewritten.value_vars, rewritten.datalogp, random_seed=0)
    estimates = np.array([logp(np.array([-1.0, 0.5])) for _ in range(1500)])
    point = {"mu": [-1.0, 0.5]}
    exact = likelihood(dp.discriminative(grid.model(x), "c", **options), point)
    assert abs(estimates.mean() - exact) < 4 * estimates.std() / np.sqrt(len(estimates))
    assert dp.predict_proba(rewritten, point).shape == (24, 2)


@pytest.mark.slow
def test_advi_on_minibatches_agrees_with_the_full_data():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    x, fits = rng.normal(y, 1.5), []
    for model in (minibatched(x, y, 100), grid.model(x, y)):
        with dp.discriminative(model, "c", generative_weight=0.5):
            optimizer = pm.adam(learning_rate=0.003)
            fits.append(pm.fit(15_000, obj_optimizer=optimizer, random_seed=0, progressbar=False))
    np.testing.assert_allclose(fits[0].mean.eval(), fits[1].mean.eval(), atol=0.05)
    np.testing.assert_allclose(fits[0].std.eval(), fits[1].std.eval(), rtol=0.25)
