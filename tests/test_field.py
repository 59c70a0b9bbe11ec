"""Models and new rows after public bug reports and ordinary habits, against SciPy."""

import numpy as np
import pytest
from scipy.special import softmax
from support.checks import assert_matches
from support.field import CASES

import pymc_discpost as dp

# Not yet supported.
PENDING = {
    "pub_survival_censored",
    "positive_latent_by_transform",
    "pub_occupancy_visits",
    "logistic_noise_precise_instrument",
    "seen_cells_only",
    "user_assertion",
    "truncated_normal_latent_one_bound",
    "customdist_scan_ar",
    "truncated_geometric_latent",
    "group_codes_from_one",
    "long_format_ragged",
    "ar_per_row",
    "binomial_target_row_trials",
    "customdist_ar_logp",
    "poisson_exposure_whole_days",
    "side_data_as_long_as_the_rows",
    "frozen_with_gaps",
    "four_latents_precise_sum",
    "binned_covariate",
    "truncated_categorical_latent",
    "random_intercept_precise_instrument",
    "long_format_subject_in_data",
    "copied_with_half_the_cells_missing",
}


@pytest.mark.filterwarnings("ignore::pymc_discpost.DataWarning")
@pytest.mark.parametrize("name", [name for name in CASES if name not in PENDING])
def test_case(name):
    case = CASES[name]()
    tolerance = 1e-3 if case.expect == "integral" else 1e-6
    if case.expect == "refuse":
        with pytest.raises(dp.ModelError):
            dp.discriminative(case.model, "c")
        return
    model = assert_matches(case.model, case.point, case.log_joint, case.labels, tolerance)
    for label, (data, log_joint) in case.new.items():
        try:
            found = dp.predict_proba(model, case.point, data)
        except (dp.ModelError, dp.DataError):
            if log_joint is None or label.endswith("?"):
                continue
            raise
        assert log_joint is not None, f"{label} should be refused"
        np.testing.assert_allclose(found, softmax(log_joint, axis=1), atol=tolerance, err_msg=label)
