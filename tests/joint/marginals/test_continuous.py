"""Continuous latents and parents, against closed forms and SciPy's own quadrature."""

from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats
from scipy.special import expit, gammaln, logsumexp, softmax
from support.checks import assert_matches, likelihood

import pymc_discpost as dp

rng = np.random.default_rng(0)
N = 5
Y, X, A = np.arange(N) % 2, rng.normal(size=(N, 10)), np.array([0.6, 2.5])
HALF = np.log(0.5)


def by_class(name="a"):
    return pm.HalfNormal(name, shape=2)[pm.Bernoulli("c", 0.5, observed=Y)]


@pytest.mark.parametrize(
    ("latent", "oracle"),
    [
        (lambda a: pm.Normal("z", a, a), lambda a: stats.norm(a, a)),
        (lambda a: pm.LogNormal("z", -a, 0.5), lambda a: stats.lognorm(0.5, scale=np.exp(-a))),
        (lambda a: pm.Gamma("z", a, 3), lambda a: stats.gamma(a, scale=1 / 3)),
        (lambda a: pm.Beta("z", a, 0.4), lambda a: stats.beta(a, 0.4)),
        (lambda a: pm.Exponential("z", a), lambda a: stats.expon(scale=1 / a)),
        (lambda a: pm.Uniform("z", -1, a), lambda a: stats.uniform(-1, a + 1)),
        (lambda a: pm.Logistic("z", a, 0.5), lambda a: stats.logistic(a, 0.5)),
        (lambda a: pm.HalfNormal("z", a), lambda a: stats.halfnorm(scale=a)),
    ],
)
def test_a_scalar_latent(latent, oracle):
    with pm.Model() as model:
        pm.Normal("x", latent(by_class()), 0.7, observed=X[:, 0])

    def integrand(quantile):
        return stats.norm.pdf(X[:, :1], oracle(A).ppf(quantile), 0.7)

    joint = HALF + np.log(integrate.quad_vec(integrand, 0, 1, epsabs=1e-9)[0])
    assert_matches(model, {"a": A}, joint, Y, 1e-4)


def test_a_gamma_rate_for_each_cell_is_negative_binomial():
    counts = rng.poisson(2, (N, 10))
    with pm.Model() as model:
        pm.Poisson("x", pm.Gamma("z", by_class()[:, None], 1, shape=(N, 10)), observed=counts)
    joint = HALF + stats.nbinom.logpmf(counts[..., None], A, 0.5).sum(axis=1)
    assert_matches(model, {"a": A}, joint, Y, 1e-6)


def test_nested_latents():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("z", pm.Normal("u", by_class(), 1), 1), 1, observed=X[:, 0])
    assert_matches(model, {"a": A}, HALF + stats.norm.logpdf(X[:, :1], A, 3**0.5), Y, 1e-6)


def test_a_gappy_mvnormal_parent_of_the_class():
    cov, x = np.array([[1, 0.6, 0.2], [0.6, 2, 0.1], [0.2, 0.1, 1]]), X[:, :3].copy()
    x[[0, 1, 1], [0, 1, 2]], w = np.nan, np.array([0.5, -0.4, 0.3])
    with pm.Model() as model:
        features = pm.MvNormal("x", np.zeros(3), cov, observed=x)
        pm.Bernoulli("c", pm.math.invprobit(features @ pm.Normal("w", shape=3)), observed=Y)
    joint = []
    for row, gap in zip(x, np.isnan(x), strict=True):
        gain = cov[gap][:, ~gap] @ np.linalg.inv(cov[~gap][:, ~gap])
        mean = w[~gap] @ row[~gap] + w[gap] @ gain @ row[~gap]
        variance = w[gap] @ (cov[gap][:, gap] - gain @ cov[~gap][:, gap]) @ w[gap]
        margin = stats.multivariate_normal.logpdf(row[~gap], cov=cov[~gap][:, ~gap])
        joint.append(margin + stats.norm.logcdf(np.array([-1, 1]) * mean / np.sqrt(1 + variance)))
    assert_matches(model, {"w": w}, np.array(joint), Y, 1e-6)


@pytest.mark.parametrize("topics", [2, 4])
def test_a_dirichlet_latent_is_exact_for_short_documents(topics):
    counts = np.array([[2, 0, 1], [0, 0, 0], [1, 1, 2], [0, 3, 0], [1, 0, 0]])
    alpha, beta = rng.dirichlet(np.ones(topics), 2), rng.dirichlet(np.ones(3), topics)
    joint = np.zeros((N, 2))
    for i, row in enumerate(counts):
        words, terms = np.repeat(np.arange(3), row), []
        for choice in product(range(topics), repeat=len(words)):
            used = np.bincount(np.array(choice, int), minlength=topics)
            polya = (gammaln(alpha + used) - gammaln(alpha)).sum(axis=1) - gammaln(1 + len(words))
            terms.append(polya + np.log(beta[list(choice), words]).sum())
        joint[i] = HALF + logsumexp(terms, axis=0) + gammaln(row.sum() + 1) - gammaln(row + 1).sum()
    model = dp.families.mixture_of_ldas(counts, Y, topics=topics)
    assert_matches(model, {"pi": [0.5, 0.5], "alpha": alpha, "beta": beta}, joint, Y, order=3)


def ten_latents():
    with pm.Model() as model:
        z = pm.Normal("z", by_class()[:, None] / 10, 0.3, shape=(N, 10))
        pm.Normal("x", z.sum(axis=1), 1, observed=X[:, 0])
    return model


def test_monte_carlo_is_offered_past_the_budget():
    with pm.Model() as model:
        pm.Poisson("x", pm.Gamma("z", by_class()[:, None], 1, shape=(N, 10)).sum(1), observed=Y)
    with pytest.raises(dp.ModelError, match='integration="monte_carlo"'):
        dp.discriminative(model, "c", order=5)


def test_monte_carlo_is_labelled_as_approximate():
    model = dp.discriminative(ten_latents(), "c", integration="monte_carlo")
    exact = softmax(stats.norm.logpdf(X[:, :1], A, np.sqrt(1.9)), axis=1)
    with pytest.warns(dp.IntegrationWarning, match="approximate"):
        np.testing.assert_allclose(dp.predict_proba(model, {"a": A}), exact, atol=0.03)
    assert likelihood(model, {"a": A}) == pytest.approx(
        np.log(exact[np.arange(N), Y]).sum(), abs=0.3
    )
    assert "approximately" in str(dp.explain(model))
    with model:
        idata = pm.sample(5, tune=5, chains=1, step=pm.Metropolis(), progressbar=False)
    assert np.isfinite(idata.posterior["a"]).all()


@pytest.mark.parametrize("stacked", [False, True])
def test_a_mixture_of_dirichlets(stacked):
    counts = np.array([[3, 0, 1], [0, 2, 2], [1, 1, 2]])
    base = np.array([[2.0, 0.5, 1.0], [0.7, 1.5, 3.0]])
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        alpha = base * pm.math.exp(pm.Normal("b") * c)[:, None, None]
        parts = [pm.Dirichlet.dist(alpha[:, j]) for j in range(2)]
        z = pm.Mixture("z", [0.3, 0.7], pm.Dirichlet.dist(alpha) if stacked else parts)
        pm.Multinomial("x", 4, z, observed=counts)
    alphas = base * np.exp([0, 0.8])[:, None, None]
    masses = stats.dirichlet_multinomial.pmf(counts[:, None, None], alphas, 4) @ [0.3, 0.7]
    assert_matches(model, {"b": 0.8}, np.log(masses / 2), [0, 1, 1])


@pytest.mark.parametrize(("nu", "scale"), [(3.0, 1.0), (6.0, 10_000.0)])
def test_a_student_vector_keeps_the_mass_in_its_tails(nu, scale):
    x = np.array([1, 0, 1])
    shape = np.array([[1.0, 0.6], [0.6, 2.0]])
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        mean = scale * pm.Normal("b") * c[:, None] * np.ones(2)
        z = pm.MvStudentT("z", nu=nu, mu=mean, scale=scale**2 * shape)
        pm.Bernoulli("x", logit_p=z.sum(axis=1) / scale / 3, observed=x)
    totals = [stats.t(nu, 2 * 0.8 * k, np.sqrt(shape.sum())) for k in (0, 1)]
    ones = np.array([total.expect(lambda t: expit(t / 3)) for total in totals])
    joint = np.log(np.where(x[:, None], ones, 1 - ones) / 2)
    assert_matches(model, {"b": 0.8}, joint, [0, 1, 1], tolerance=2e-3)


def test_a_mixture_of_vectors_on_a_large_scale():
    x = np.array([0.4, -1.0, 2.0])
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        mean = pm.Normal("b") * c[:, None] * [1e4, 0.01]
        parts = [pm.MvNormal.dist(mean * k, np.diag([1e8, 1e-4])) for k in (1, -1)]
        z = pm.Mixture("z", [0.3, 0.7], parts)
        pm.Logistic("x", z[:, 0] / 1e4 + z[:, 1] * 100, 0.7, observed=x)

    def density(value, mean):
        return stats.norm(mean, np.sqrt(2)).expect(lambda t: stats.logistic.pdf(value, t, 0.7))

    joint = [[0.3 * density(v, 1.6 * k) + 0.7 * density(v, -1.6 * k) for k in (0, 1)] for v in x]
    assert_matches(model, {"b": 0.8}, np.log(np.array(joint) / 2), [0, 1, 1], tolerance=2e-3)


def test_the_error_of_a_mixture_is_measured():
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        parts = [pm.Laplace.dist(pm.Normal("b") * c, 1), pm.Laplace.dist(2, 1)]
        pm.Cauchy("x", pm.Mixture("z", [0.5, 0.5], parts), 0.1, observed=[0.4, -1.0, 2.0])
    with pytest.warns(dp.IntegrationWarning, match="not accurate"):
        dp.predict_proba(model, {"b": 0.8}, target="c", order=3)


def test_a_custom_latent_that_lies_far_from_zero():
    x = np.array([5010.0, 4990.0, 5030.0])
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        z = pm.CustomDist(
            "z",
            5000 + 10 * pm.Normal("b") * c,
            logp=lambda z, mu: pm.logp(pm.StudentT.dist(4, mu=mu, sigma=5), z),
        )
        pm.Normal("x", z, 8, observed=x)

    def density(value, mean):
        prior = stats.t(4, mean, 5)
        return prior.expect(lambda z: stats.norm.pdf(value, z, 8), lb=4900, ub=5100)

    joint = np.log([[density(v, 5000 + 8 * k) / 2 for k in (0, 1)] for v in x])
    assert_matches(model, {"b": 0.8}, joint, [0, 1, 1], tolerance=1e-4)


def test_a_cauchy_latent_whose_whole_tail_counts():
    x = np.array([0, 1, 0])
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        pm.Bernoulli("x", logit_p=4 * pm.Cauchy("z", pm.Normal("b") * c, 1), observed=x)
    ones = np.array([stats.cauchy(0.8 * k).expect(lambda z: expit(4 * z)) for k in (0, 1)])
    joint = np.log(np.where(x[:, None], ones, 1 - ones) / 2)
    assert_matches(model, {"b": 0.8}, joint, [0, 1, 1], tolerance=1e-4)


def test_the_error_is_measured_on_the_one_row_that_needs_an_integral(rng):
    z = rng.normal(size=200)
    others = rng.normal(size=(200, 3))
    z[101] = others[150:, :2] = np.nan
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=np.arange(200) % 2)
        parent = pm.Laplace("z", pm.Normal("b") * c, 1, observed=z)
        pm.Cauchy("x", parent, 1.0, observed=rng.normal(size=200))
        pm.Normal("others", c[:, None], observed=others)
    with pytest.warns(dp.IntegrationWarning, match="Against order"):
        dp.predict_proba(model, {"b": 0.8}, target="c", order=3)


@pytest.mark.filterwarnings("ignore:These results are approximate")
def test_monte_carlo_over_a_truncated_latent_whose_inverse_cdf_fails():
    lower = np.linspace(0, 1, N)
    with pm.Model() as model:
        z = pm.Truncated("z", pm.Normal.dist(by_class(), 1), lower=pm.Data("lower", lower))
        pm.Normal("x", z, 1, observed=X[:, 0])
    x = X[:, :1]
    inside = stats.norm.sf(lower[:, None], (A + x) / 2, 0.5**0.5) / stats.norm.sf(lower[:, None], A)
    expected = softmax(stats.norm.logpdf(x, A, 2**0.5) + np.log(inside), axis=1)
    found = dp.predict_proba(model, {"a": A}, target="c", integration="monte_carlo")
    np.testing.assert_allclose(found, expected, atol=0.03)
