"""The paper's axioms and equations."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support import grid
from support.checks import likelihood, with_gaps

import pymc_discpost as dp

Y, X = np.arange(12) % 3, np.random.default_rng(0).normal(size=(12, 2))
POINT = {"pi": [0.5, 0.2, 0.3], "mu": np.random.default_rng(1).normal(size=(3, 2))}


def gaussians(x=X, y=Y):
    with pm.Model() as model:
        c = pm.Categorical("c", pm.Dirichlet("pi", np.ones(3)), observed=y)
        pm.Normal("x", pm.Normal("mu", shape=(3, 2))[c], 1, observed=x)
    return model


def log_conditional(x=X, y=Y):
    return likelihood(dp.discriminative(gaussians(x, y), "c"), POINT)


def test_axiom_4_the_order_of_the_rows_does_not_matter(rng):
    x, order = with_gaps(X, 0.3, rng), rng.permutation(12)
    assert log_conditional(x[order], Y[order]) == pytest.approx(log_conditional(x))


def test_axiom_3_two_updates_equal_one():
    batches = log_conditional(X[:5], Y[:5]) + log_conditional(X[5:], Y[5:])
    assert batches == pytest.approx(log_conditional())


def test_axiom_6_for_one_fixed_x_it_is_the_standard_posterior_of_the_labels():
    with pm.Model() as standard:
        pi, mu = pm.Dirichlet("pi", np.ones(3)), pm.Normal("mu", shape=(3, 2))
        at_x = pm.math.log(pi) + pm.logp(pm.Normal.dist(mu, 1), X[0]).sum(axis=1)
        pm.Categorical("c", logit_p=at_x, observed=Y)
    assert log_conditional(np.tile(X[0], (12, 1))) == pytest.approx(likelihood(standard, POINT))


@pytest.mark.parametrize("weight", [0.25, 1.0])
def test_the_joint_is_the_conditional_plus_the_margin(weight):
    margin = likelihood(gaussians(), POINT) - log_conditional()
    mixture = stats.norm.pdf(X[:, None], POINT["mu"]).prod(axis=-1) @ POINT["pi"]
    assert margin == pytest.approx(np.log(mixture).sum())
    blend = dp.discriminative(gaussians(), "c", generative_weight=weight)
    assert likelihood(blend, POINT) == pytest.approx(log_conditional() + weight * margin)


def test_a_row_without_features_adds_only_its_class_prior():
    longer = log_conditional(np.vstack([X, [np.nan, np.nan]]), np.append(Y, 1))
    assert longer - log_conditional() == pytest.approx(np.log(0.2))


def test_equation_9_a_modelled_chance_of_being_missing_leaves_theta_unchanged(rng):
    x = with_gaps(X, 0.4, rng)
    with gaussians(x) as extended:
        pm.Bernoulli("is_missing", pm.Beta("lam", 1, 1), observed=np.isnan(x))
    for lam in (0.1, 0.7):
        point = POINT | {"lam": lam}
        assert likelihood(dp.discriminative(extended, "c"), point) == pytest.approx(
            log_conditional(x)
        )
        # In the standard posterior, λ adds a term that is free of θ.
        added = likelihood(dp.generative(extended, "c"), point)
        added -= likelihood(dp.generative(gaussians(x), "c"), POINT)
        assert added == pytest.approx(stats.bernoulli.logpmf(np.isnan(x), lam).sum())


@pytest.mark.slow
@pytest.mark.every_version
@pytest.mark.parametrize("weight", [0.0, 1.0])
@pytest.mark.parametrize("sampler", ["pymc", "metropolis", "nutpie", "numpyro"])
def test_the_draws_match_a_grid(sampler, weight):
    import arviz as az

    with dp.discriminative(grid.model(), "c", generative_weight=weight):
        options = (
            {"step": pm.Metropolis()} if sampler == "metropolis" else {"nuts_sampler": sampler}
        )
        idata = pm.sample(3000, chains=2, cores=1, random_seed=0, progressbar=False, **options)
    mass, draws = grid.posterior(weight), idata.posterior["mu"].to_numpy()
    for statistic in (lambda mu: mu[..., 0], lambda mu: (mu[..., 1] - mu[..., 0]) ** 2):
        values = statistic(draws)
        error = values.std() / np.sqrt(az.ess(values, method="mean"))
        assert abs(values.mean() - mass @ statistic(grid.GRID)) < 4 * error
