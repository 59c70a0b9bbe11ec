"""Models and new rows after public bug reports and ordinary habits, against SciPy."""

import numpy as np
import pytest
from scipy.special import softmax
from support.checks import assert_matches, mostly_slow
from support.field import CASES

import pymc_discpost as dp


@pytest.mark.filterwarnings("ignore::pymc_discpost.DataWarning")
@pytest.mark.parametrize("name", mostly_slow(CASES, every=3))
def test_case(name):
    case = CASES[name]()
    tolerance = 1e-3 if case.expect == "integral" else 1e-6
    if case.expect == "refuse":
        with pytest.raises(dp.ModelError):
            dp.discriminative(case.model, "c")
        return
    model = assert_matches(case.model, case.point, case.log_joint, case.labels, tolerance)
    for label, (data, log_joint) in case.new.items():
        if log_joint is None:
            with pytest.raises((dp.ModelError, dp.DataError)):
                dp.predict_proba(model, case.point, data)
        else:
            found = dp.predict_proba(model, case.point, data)
            expected = softmax(log_joint, axis=1)
            np.testing.assert_allclose(found, expected, atol=tolerance, err_msg=label)
