import io
from contextlib import redirect_stdout

import numpy as np
import pymc as pm
import pytest
from support import grid
from support.checks import trace_of
from support.zoo import CASES

import pymc_discpost as dp


def test_what_the_conditional_leaves_at_its_prior_is_listed(rng):
    with grid.model() as model:
        pm.Normal("unrelated", pm.Normal("level"), 1, observed=grid.X)
    idata = trace_of(mu=grid.exact_draws(0.0), level=rng.normal(size=(4, 1000)))
    diagnosis = dp.diagnose(dp.discriminative(model, "c"), idata)
    assert diagnosis.converged
    assert diagnosis.at_prior == ["level"]
    assert b"no longer describes x" in str(diagnosis).encode("cp1252")


def test_parts_of_a_well_known_sum_are_not_at_their_prior(rng):
    x = rng.normal(size=200)
    y = rng.random(200) < 1 / (1 + np.exp(-2 * x))
    with pm.Model() as model:
        parts, other, idle = pm.Normal("parts", shape=5), pm.Normal("other"), pm.Normal("μ")
        pm.Bernoulli("c", logit_p=(parts.sum() + other) * x + 1e-3 * idle, observed=y)
    draws = rng.normal(size=(2, 300, 6))
    draws += (rng.normal(2, 0.25, (2, 300, 1)) - draws.sum(axis=-1, keepdims=True)) / 6
    idata = trace_of(parts=draws[..., :5], other=draws[..., 5], μ=rng.normal(size=(2, 300)))
    diagnosis = dp.diagnose(model, idata)
    assert (diagnosis.prior_share > 0.8).all()
    assert diagnosis.jointly_identified == ("parts", "other")
    assert diagnosis.at_prior == ["μ"]
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)) as stream:
        print(diagnosis)
    assert rb"their prior: \u03bc." in stream.buffer.getvalue()


def test_the_quadrature_is_checked_again_at_the_draws(rng):
    with pm.Model() as model:
        c, mu = pm.Bernoulli("c", 0.5, observed=grid.Y), pm.Normal("mu", shape=2)
        effect = pm.LogNormal("spread", -5, 0.1) * pm.Normal("z", shape=24)
        pm.Bernoulli("x", logit_p=mu[c] + effect, observed=grid.X > 0)
    rewritten, mu = dp.discriminative(model, "c", order=2), rng.normal([-2, 2], 0.1, (2, 20, 2))
    assert dp.diagnose(rewritten, trace_of(mu=mu, spread=np.full((2, 20), 0.01))).integration.ok
    with pytest.warns(dp.IntegrationWarning, match="at the draws"):
        diagnosis = dp.diagnose(rewritten, trace_of(mu=mu, spread=np.full((2, 20), 8.0)))
    assert "Raise the order" in str(diagnosis)


def test_a_continuous_target_is_judged_by_its_densities(rng):
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("a") + pm.Normal("t", observed=grid.X), observed=grid.X[::-1])
    rewritten, a = dp.discriminative(model, "t"), rng.normal(0, 0.2, (2, 1000))
    assert dp.diagnose(rewritten, trace_of(a=a)).converged
    assert dp.diagnose(rewritten, trace_of(a=a + np.array([[0], [1]]))).r_hat > 1.5


def test_the_standard_posterior_still_describes_x():
    diagnosis = dp.diagnose(grid.model(), trace_of(mu=grid.exact_draws(1.0)), target="c")
    assert diagnosis.describes_x
    assert diagnosis.ess_bulk == pytest.approx(4000, rel=0.2)
    assert not diagnosis.at_prior


def test_chains_that_disagree_on_the_predictions_are_caught():
    draws = grid.exact_draws(0.0)
    draws[0] += [0, 1]
    diagnosis = dp.diagnose(dp.discriminative(grid.model(), "c"), trace_of(mu=draws))
    assert diagnosis.r_hat > 1.1
    assert "Not converged" in str(diagnosis)


def test_components_that_swapped_places_are_no_fault(rng):
    mu, w = rng.normal([[-2, 2]] * 3, 0.1, (2, 500, 3, 2)), np.full((2, 500, 3, 2), 0.5)
    mu[1] = mu[1, ..., ::-1]
    idata = trace_of(mu=mu, w=w, pi=rng.dirichlet([20] * 3, (2, 500)))
    assert dp.diagnose(CASES["latent_below_class"]().model, idata, target="c").r_hat < 1.02


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("nan_features", ("gaps", "x", "6 of 28 cells", "their terms dropped")),
        ("nan_labels", ("gaps", "c", "2 of 7 cells", "unlabelled: only their margin counts")),
        ("nan_discrete_parent", ("gaps", "x1", "2 of 7 cells", "summed over 2 values")),
        ("continuous_latent", ("latent", "z", "Normal", "integrated in closed form")),
        ("covariate_in_class_prior", ("covariate", "w", "pm.Data, 3 a row", "conditioned on")),
        ("censored", ("feature", "x", "Censored", "general path")),
        ("potential_on_parameters", ("prior", "shrink", "Potential", "kept")),
    ],
)
def test_explain(name, finding):
    explanation = dp.explain(CASES[name]().model, "c")
    assert finding in explanation.findings
    assert f">{finding[3]}</td>" in explanation._repr_html_()
