"""Latents, gaps, what to measure next and each feature's part, against closed forms."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import entr, softmax
from support import labelled, visits
from support.checks import repeated
from support.labelled import MU, NEW, POINT, SD, probabilities

import pymc_discpost as dp


def many(point):
    return repeated(point, 6000).isel(chain=[0])


def test_the_true_state_behind_a_noisy_label():
    x, y = np.array([0.2, 1.5, -0.3]), np.ma.masked_equal([0, 1, -1], -1)
    with pm.Model() as model:
        ill = pm.Bernoulli("ill", pm.Beta("share", 1, 1), shape=3)
        pm.Bernoulli("c", 0.1 + 0.7 * ill, observed=y)
        pm.Normal("x", ill, observed=x)
    unlabelled = np.log([0.7, 0.3]) + stats.norm.logpdf(x[:, None], [0, 1])
    labelled_too = unlabelled + np.log([[0.9, 0.2], [0.1, 0.8], [1, 1]])
    model = dp.discriminative(model, "c")
    np.testing.assert_allclose(dp.infer(model, {"share": 0.3}, "ill"), softmax(labelled_too, 1))
    found = dp.infer(model, {"share": 0.3}, "ill", {"x": x})
    np.testing.assert_allclose(found, softmax(unlabelled, 1))
    with pytest.raises(dp.ModelError, match="no per-row latent"):
        dp.infer(model, {"share": 0.3}, "share")


def test_each_patients_random_effects():
    model, prior = dp.generative(visits.model(), "c"), 0.49 * visits.CORRELATION
    drawn = dp.infer(model, many(visits.POINT), "u", random_seed=0).values[0]
    rows = visits.designs(visits.PATIENT, visits.TIME, visits.X, 5)
    for own, label, (x, design, covariance) in zip(
        drawn.swapaxes(0, 1), visits.Y, rows, strict=True
    ):
        gain = prior @ design.T @ np.linalg.inv(covariance)
        np.testing.assert_allclose(
            own.mean(0), gain @ (x - design @ visits.POINT["a"][label]), atol=0.05
        )
        np.testing.assert_allclose(np.cov(own.T), prior - gain @ design @ prior, atol=0.05)


def test_a_rate_and_a_deterministic_of_it():
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1])
        rate = pm.Deterministic("rate", 2 * pm.Gamma("z", pm.HalfNormal("a") + c, 2))
        pm.Poisson("x", rate, observed=[0, 300])
    drawn = dp.infer(model, many({"a": 1.5}), "rate", target="c", random_seed=0).values[0]
    for own, shape in zip(drawn.T, [1.5, 302.5], strict=True):
        assert stats.kstest(own, stats.gamma(shape, scale=0.5).cdf).statistic < 0.04


def test_topic_shares():
    counts, words = np.array([[5, 0], [1, 3]]), np.eye(2)
    model = dp.families.mixture_of_ldas(counts, [0, 1], topics=2)
    point = {
        "pi": [0.5, 0.5],
        "alpha": [[0.3, 0.7], [0.6, 0.4]],
        "beta": np.clip(words, 1e-9, 1 - 1e-9),
    }
    [latent] = {rv.name for rv in model.free_RVs} - set(point)
    drawn = dp.infer(model, many(point), latent, target="c", random_seed=0)
    after = point["alpha"] + counts
    np.testing.assert_allclose(
        drawn.mean(("chain", "draw")), after / after.sum(1, keepdims=True), atol=0.02
    )


def test_gaps_are_drawn_together_with_the_class():
    model = dp.generative(labelled.model(), "c")
    drawn = dp.impute(model, many(POINT), {"x": NEW}, random_seed=0)["x"]
    assert drawn.dims == ("chain", "draw", "row", "feature")
    np.testing.assert_array_equal(np.where(np.isnan(NEW), np.nan, drawn[0, 5]), NEW)

    def cdf(x):
        return stats.norm.cdf(x[:, None], MU[:, 2], SD[2]) @ probabilities(NEW)[1]

    assert stats.kstest(drawn[0, :, 1, 2], cdf).statistic < 0.04


def test_a_gap_in_a_correlated_vector_and_in_long_data():
    with pm.Model() as model:
        mean = pm.Normal("mu") * pm.Bernoulli("c", 0.5, observed=[0, 1])[:, None] * np.ones(2)
        pm.MvNormal("x", mean, [[1, 0.8], [0.8, 1]], observed=np.array([[0, 0], [3, np.nan]]))
    drawn = dp.impute(model, many({"mu": 1.0}), target="c", random_seed=0)["x"]
    assert stats.kstest(drawn[0, :, 1, 1], stats.norm(2.6, 0.6).cdf).statistic < 0.04
    drawn = dp.impute(visits.model(), many(visits.POINT), target="c", random_seed=0)["x"]
    expected = stats.norm(1.5, np.sqrt(0.49 * 2.8 + 0.09))
    assert stats.kstest(drawn[0, :, 4], expected.cdf).statistic < 0.04


SCALE, SHARES = np.array([[1, 0.8], [0.8, 1]]), np.array([[0.2, 0.3, 0.5], [0.7, 0.2, 0.1]])


def normal_mixture_cdf(x):
    weights = softmax(np.log([0.3, 0.7]) + stats.norm.logpdf(3, [0, 4]))
    return stats.norm.cdf(x[:, None], [2.4, 3.2], 0.6) @ weights


def count_mixture_cdf(x):
    weights = softmax(stats.binom.logpmf(4, 9, SHARES[:, 0]))
    return stats.binom.cdf(x[:, None], 5, SHARES[:, 1] / SHARES[:, 1:].sum(axis=1)) @ weights


@pytest.mark.parametrize(
    ("feature", "row", "cdf"),
    [
        (
            lambda one: pm.MvStudentT.dist(5, mu=one * np.ones(2), scale=SCALE),
            [4, np.nan],
            stats.t(6, 3.4, 0.6 * np.sqrt(14 / 6)).cdf,
        ),
        (
            lambda one: pm.Dirichlet.dist(one * 5 * SHARES[0]),
            [0.4, np.nan, np.nan],
            stats.beta(1.5, 2.5, scale=0.6).cdf,
        ),
        (
            lambda one: pm.DirichletMultinomial.dist(9, one * 5 * SHARES[0]),
            [4, np.nan, np.nan],
            stats.betabinom(5, 1.5, 2.5).cdf,
        ),
        (
            lambda one: pm.Mixture.dist(
                [0.3, 0.7], pm.MvNormal.dist(one[..., None] * [[0, 0], [4, 4]], SCALE)
            ),
            [3, np.nan],
            normal_mixture_cdf,
        ),
        (
            lambda one: pm.Mixture.dist(
                [0.5, 0.5],
                [pm.Multinomial.dist(9, pm.math.softmax(one * np.log(p), -1)) for p in SHARES],
            ),
            [4, np.nan, np.nan],
            count_mixture_cdf,
        ),
    ],
)
def test_a_gap_in_any_vector_that_has_a_margin(feature, row, cdf):
    with pm.Model() as model:
        one = pm.HalfNormal("one", shape=2)[pm.Bernoulli("c", 0.5, observed=[0, 1])][:, None]
        model.register_rv(feature(one), "x", observed=np.array([row, row]))
    drawn = dp.impute(model, many({"one": [1.0, 1.0]}), target="c", random_seed=0)["x"].values
    points = np.quantile(drawn[0, :, 0, 1], [0.05, 0.3, 0.5, 0.7, 0.95], method="nearest")
    np.testing.assert_allclose((drawn[0, :, 0, 1:2] <= points).mean(axis=0), cdf(points), atol=0.03)
    np.testing.assert_array_equal(drawn[..., 0], row[0])


@pytest.mark.parametrize("query", [dp.impute, dp.value_of_information])
def test_a_purely_discriminative_fit_has_no_model_of_the_features(query):
    with pytest.raises(dp.ModelError, match="generative_weight"):
        query(dp.discriminative(labelled.model(), "c"), POINT, {"x": NEW})


def test_the_value_of_a_measurement_is_its_mutual_information():
    found = dp.value_of_information(dp.generative(labelled.model(), "c"), POINT, {"x": NEW})
    outcomes, step = np.linspace(-12, 12, 2001, retstep=True)
    before = probabilities(NEW)[1]
    joint = before * stats.norm.pdf(outcomes[:, None], MU[:, 2], SD[2]) * step
    expected = np.zeros((5, 4))
    expected[1, 2] = entr(before).sum() + entr(joint.sum(axis=1)).sum() - entr(joint).sum()
    assert list(found["feature"].values) == ["x[q]", "x[p]", "x[s]", "x[r]"]
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_contributions_add_up_to_the_log_odds():
    model = dp.discriminative(labelled.model(), "c")
    found = dp.contributions(model, POINT, {"x": NEW}, between=("healthy", "mild"))
    cells = np.nan_to_num(stats.norm.logpdf(NEW[:, None], MU, SD))
    np.testing.assert_allclose(found, cells[:, 2] - cells[:, 0], atol=1e-12)
    shares = probabilities(NEW)
    total = found.sum("feature") + found["baseline"]
    np.testing.assert_allclose(total, np.log(shares[:, 2] / shares[:, 0]))


def test_features_that_a_latent_joins_count_as_one():
    with pm.Model() as model:
        mean = pm.Normal("mu") * pm.Bernoulli("c", 0.5, observed=[0, 1])
        shared = pm.Normal("z", mean)
        for name, centre in {"a": shared, "b": shared, "alone": mean}.items():
            pm.Normal(name, centre, observed=[0.5, 2.0])
    found = dp.contributions(model, {"mu": 1.0}, target="c")
    np.testing.assert_allclose(
        found.sel(feature=["a + b", "alone"]), [[0, 0], [1, 1.5]], atol=1e-12
    )
