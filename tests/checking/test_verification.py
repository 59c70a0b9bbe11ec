"""A rewrite against PyMC's simulation: right models pass, and slips are found."""

import numpy as np
import pymc as pm
import pytest
from support import visits
from support.random_models import container

import pymc_discpost as dp
from pymc_discpost.checking.calibration import class_scores, discrepancies

Y = np.arange(40) % 2
X = np.where(np.arange(40) % 7 == 0, np.nan, np.sin(np.arange(40)) + Y)
POINT = {"b": 1.5}
TARGETS = {
    "classes": lambda: pm.Bernoulli("t", 0.4, observed=Y),
    "count": lambda: pm.Poisson("t", 2, observed=Y),
    "continuous": lambda: pm.Normal("t", observed=Y + 0.1),
}


def by_hand(kind, scale_in_logp):
    def logp(value, mean):
        return pm.logp(pm.Normal.dist(mean, scale_in_logp), value)

    def random(mean, rng=None, size=None):
        return rng.normal(mean, size=size)

    with pm.Model() as model:
        mean = pm.Normal("b") * TARGETS[kind]()
        pm.CustomDist("x", mean, logp=logp, random=random, observed=container("seen", X))
    return dp.discriminative(model, "t")


@pytest.mark.parametrize("kind", TARGETS)
def test_a_density_that_disagrees_with_its_generator_is_found(kind):
    right, wrong = (
        dp.verify(by_hand(kind, scale), POINT, rows=4000, random_seed=0) for scale in (1.0, 1.6)
    )
    assert right.ok
    assert f"{right.resolution:.3f}" in str(right)
    assert 0.01 < right.resolution < 0.08
    assert not wrong.ok
    assert "DO NOT agree" in str(wrong)


def test_long_data_under_the_prior_and_after_set_data():
    model = dp.discriminative(visits.model(), "c")
    pm.set_data({"patient": visits.PATIENT[::-1], "time": visits.TIME + 1}, model)
    result = dp.verify(model, rows=1500, random_seed=0)
    assert result.ok
    assert (result.rows, result.points) == (1500, 3)


def plain(feature, prior=pm.Normal):
    with pm.Model() as model:
        feature(prior("b") * TARGETS["classes"]())
    return model


def test_the_same_seed_gives_the_same_result_and_leaves_the_model_alone():
    model = plain(lambda mean: pm.Normal("x", mean, observed=X))
    generator = model["t"].owner.inputs[0]
    before = generator.get_value().bit_generator.state
    first, second = (dp.verify(model, target="t", rows=300, random_seed=1) for _ in range(2))
    assert first == second
    assert generator.get_value().bit_generator.state == before


@pytest.mark.parametrize(
    ("feature", "prior", "message"),
    [
        (lambda mean: pm.Potential("x", -((mean - 1) ** 2)), pm.Normal, '"x" is a Potential'),
        (
            lambda mean: pm.CustomDist("x", mean, logp=lambda x, m: -abs(x - m), observed=Y + 0.5),
            pm.Normal,
            "no generator",
        ),
        (lambda mean: pm.Normal("x", mean, observed=X), pm.Flat, "Pass a fit"),
    ],
)
def test_what_cannot_be_simulated_is_said_plainly(feature, prior, message):
    with pytest.raises(dp.ModelError, match=message):
        dp.verify(plain(feature, prior), target="t", rows=300)


def test_limits_are_passed_no_more_often_than_promised_unless_the_risks_are_wrong(rng):
    def alarms(excess):
        risk = rng.beta(0.2, 3, 60)
        probabilities = np.c_[1 - risk, risk]
        outcomes = rng.random(60) < risk + excess
        tests = discrepancies(probabilities, outcomes * 1, class_scores(probabilities, (0, 1)), {})
        return [abs(test.total) > test.limit(0.1) for test in tests]

    assert np.mean([alarms(0) for _ in range(150)], axis=0).max() < 0.1
    assert np.mean([any(alarms(0.2)) for _ in range(50)]) > 0.9
