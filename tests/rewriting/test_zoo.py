"""Small models as analysts write them, against SciPy."""

import pytest
from pytensor.compile.mode import Mode
from support.checks import PYTHON, assert_matches, mostly_slow
from support.zoo import CASES

import pymc_discpost as dp

COMPILED = ["nan_features", "latent_per_cell", "nan_mvnormal", "zero_density_class"]


def check(name, mode):
    case = CASES[name]()
    if case.expect == "refuse":
        with pytest.raises(dp.ModelError, match=r"coupled|mu\[c\]"):
            dp.discriminative(case.model, "c")
        return
    tolerance = 1e-3 if case.expect == "integral" else 1e-6
    assert_matches(
        case.model, case.point, case.log_joint, case.labels, tolerance, mode, prior_terms=["shrink"]
    )


@pytest.mark.parametrize("name", mostly_slow(CASES, every=2))
def test_case(name):
    check(name, PYTHON)


@pytest.mark.slow
@pytest.mark.every_version
@pytest.mark.parametrize("name", COMPILED)
def test_case_compiled(name):
    check(name, None)


@pytest.mark.parametrize("name", ["latent_below_class", "nan_discrete_parent"])
def test_naming_the_latents_changes_nothing(name):
    case = CASES[name]()
    assert_matches(case.model, case.point, case.log_joint, case.labels, latents=case.latents)


def test_features_are_not_fused_into_one_long_loop(recwarn):
    check("column_loop", Mode("py", "fast_run"))
    assert not [warning for warning in recwarn if "Loop fusion failed" in str(warning.message)]
