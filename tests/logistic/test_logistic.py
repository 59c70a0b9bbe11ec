import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from pymc_discpost.errors import DataError
from pymc_discpost.logistic import newton_raphson, weights_from_gaussians


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal([0, 3, -2], [1, 5, 0.2], size=(300, 3))
    return X, rng.binomial(1, expit(3 + X @ [1.0, -0.2, 1.0]))


@pytest.mark.parametrize("ridge", [0, 0.1, 10])
def test_matches_scikit_learn(data, ridge):
    has_alpha = "alpha" in LogisticRegression().get_params()  # it replaces C from version 1.10
    penalty = {"alpha": ridge} if has_alpha else {"C": 1 / ridge if ridge else np.inf}
    peer = LogisticRegression(**penalty, solver="newton-cholesky", tol=1e-12).fit(*data)
    fit = newton_raphson(*data, ridge=ridge)
    np.testing.assert_allclose(fit.weights, np.append(peer.intercept_, peer.coef_), atol=1e-6)
    np.testing.assert_allclose(fit.predict_proba(data[0]), peer.predict_proba(data[0]), atol=1e-8)


def test_two_by_two_table_has_the_textbook_standard_errors():
    cells = np.array([12, 5, 7, 20])
    fit = newton_raphson(np.repeat([0, 0, 1, 1], cells)[:, None], np.repeat([*"abab"], cells))
    np.testing.assert_allclose(fit.weights, np.log([5 / 12, 12 * 20 / (5 * 7)]))
    np.testing.assert_allclose(fit.standard_errors**2, [1 / 12 + 1 / 5, (1 / cells).sum()])
    assert fit.log_likelihood == pytest.approx(cells @ np.log(cells / [17, 17, 27, 27]))


def test_influence_approximates_refits(data):
    X, y = data
    fit = newton_raphson(X, y)
    refits = [newton_raphson(np.delete(X, i, 0), np.delete(y, i)).weights for i in range(40)]
    exact = fit.weights - refits
    np.testing.assert_allclose(fit.influence[:40], exact, atol=0.03 * np.abs(exact).max())
    lengths = np.einsum("ij,jk,ik->i", exact, np.linalg.inv(fit.covariance), exact)
    np.testing.assert_allclose(fit.cooks_distance[:40], lengths / 4, rtol=0.1)
    assert fit.leverage.sum() == pytest.approx(4)


def test_units_do_not_matter(data):
    X, y = data
    units = np.array([1e-6, 1, 1e6])
    moved = newton_raphson(X * units + [0, 1e7, 0], y)
    np.testing.assert_allclose(moved.weights[1:] * units, newton_raphson(X, y).weights[1:], 1e-6)


def test_reaches_the_optimum_on_heavy_tailed_columns():
    rng = np.random.default_rng(1)
    for _ in range(20):
        X = rng.standard_cauchy((60, 3))
        y = rng.binomial(1, expit(X[:, 0] - 1))
        residuals = y - newton_raphson(X, y).predict_proba(X)[:, 1]
        np.testing.assert_allclose(np.append(residuals.sum(), residuals @ X), 0, atol=1e-6)


@pytest.mark.parametrize("x", [[1, 2, 3, 4, 5, 6], [1, 2, 3, 3, 5, 6]], ids=["complete", "tied"])
def test_separation_is_named_and_a_ridge_cures_it(x):
    X, y = pd.DataFrame({"dose": x}), [0, 0, 0, 1, 1, 1]
    with pytest.raises(DataError, match=r"Separation.*dose.*ridge"):
        newton_raphson(X, y)
    assert 0 < newton_raphson(X, y, ridge=1).weights[1] < 2


def test_slight_overlap_is_not_separation():
    fit = newton_raphson([[1], [2], [3.0001], [3], [5], [6]], [0, 0, 0, 1, 1, 1])
    assert 5 < fit.weights[1] < 20


def test_collinearity_names_the_columns(data):
    X = pd.DataFrame(data[0], columns=[*"abc"])
    with pytest.raises(DataError, match=r"Collinearity.*\['a', 'c', 'total'\]"):
        newton_raphson(X.assign(total=X.a + X.c), data[1])
    with pytest.raises(DataError, match=r"Collinearity.*\['ones'\]"):
        newton_raphson(X.assign(ones=1), data[1])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [np.nan]], [0, 1], "gap"),
        ([[1], [2], [3]], [0, 1, 2], "3 classes"),
        ([[1], [2], [3]], [0, 1, None], "no label"),
        ([[1], [2], [3]], [0, 1], "3 rows"),
    ],
)
def test_bad_input(X, y, message):
    with pytest.raises(DataError, match=message):
        newton_raphson(X, y)


def test_too_few_iterations_are_reported(data):
    with pytest.raises(RuntimeError, match="max_iterations"):
        newton_raphson(*data, max_iterations=1)


def test_gaussian_weights_follow_bayes_rule_in_every_draw():
    rng = np.random.default_rng(0)
    means, root, x = rng.normal(size=(2, 5, 2, 3)), rng.normal(size=(5, 3, 6)), rng.normal(size=3)
    covariance, shares = root @ root.transpose(0, 2, 1), rng.dirichlet([2, 2], size=(2, 5))
    weights = weights_from_gaussians(means, covariance, shares)
    for i, j in np.ndindex(2, 5):
        joint = [stats.multivariate_normal(mean, covariance[j]).logpdf(x) for mean in means[i, j]]
        joint += np.log(shares[i, j])
        assert weights[i, j] @ [1, *x] == pytest.approx(joint[1] - joint[0])
    assert weights_from_gaussians(means[0, 0], covariance[0], shares).shape == (2, 5, 4)


@pytest.mark.parametrize(
    ("means", "covariance", "shares"),
    [
        (np.zeros((3, 2)), np.eye(2), [0.5, 0.5]),
        (np.eye(2), np.ones(2), [0.5, 0.5]),
        (np.eye(2), np.ones((2, 2)), [0.5, 0.5]),
        (np.eye(2), [[1, 0], [0.5, 1]], [0.5, 0.5]),
        (np.eye(2), np.eye(2), [0, 1]),
    ],
)
def test_invalid_gaussians(means, covariance, shares):
    with pytest.raises(DataError):
        weights_from_gaussians(means, covariance, shares)


def test_columns_and_labels_are_matched_by_name(rng):
    X = pd.DataFrame(rng.normal(size=(30, 2)), range(5, 35), ["a", "b"])
    y = X["a"] + rng.logistic(size=30) > 0
    expected = newton_raphson(X.to_numpy(), y.to_numpy()).predict_proba(X.to_numpy())
    np.testing.assert_allclose(newton_raphson(X, y[::-1]).predict_proba(X[["b", "a"]]), expected)
