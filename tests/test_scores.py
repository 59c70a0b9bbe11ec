import numpy as np
import pytest
import xarray as xr
from sklearn.metrics import log_loss

import pymc_discpost as dp

rng = np.random.default_rng(0)
P, Y = rng.dirichlet(np.ones(3), 20), rng.integers(3, size=20)
EXPECTED = np.exp(log_loss(Y, P))


def named(classes):
    return xr.DataArray(P, {"class": classes}, ("row", "class"))


def test_it_is_the_exponential_of_the_log_loss():
    assert dp.perplexity(P, Y) == pytest.approx(EXPECTED)


def test_labels_are_names_or_numbers():
    assert dp.perplexity(named(list("cab")), np.array(list("cab"))[Y]) == pytest.approx(EXPECTED)
    assert dp.perplexity(named(list("cab")), Y) == pytest.approx(EXPECTED)
    assert dp.perplexity(named([1, 2, 3]), Y + 1) == pytest.approx(EXPECTED)


def test_a_probability_of_zero_is_clipped():
    assert dp.perplexity([[1.0, 0.0]], [1]) == pytest.approx(np.exp(22))


def test_unlabelled_rows_are_left_out():
    assert dp.perplexity([[0.5, 0.5], [0.9, 0.1]], [0, None]) == pytest.approx(2)


@pytest.mark.parametrize(
    ("shares", "labels"),
    [(P, Y - 1), (P, Y + 0.5), (P, Y[1:]), (2 * P, Y), (named([1, 2, 3]), Y), (P[:, 0], Y)],
)
def test_what_does_not_fit_is_refused(shares, labels):
    with pytest.raises(dp.DataError):
        dp.perplexity(shares, labels)
