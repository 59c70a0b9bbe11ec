"""A two-parameter model, wrong for its data, whose posteriors are computed on a grid."""

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import logsumexp, softmax

_rng = np.random.default_rng(3)
Y = np.arange(24) % 2
X = _rng.normal(2.0 * Y - 1, 1.5 + Y)
_AXIS = np.linspace(-5, 5, 161)
GRID = np.stack(np.meshgrid(_AXIS, _AXIS, indexing="ij"), axis=-1).reshape(-1, 2)
_JOINT = np.log(0.5) + stats.norm.logpdf(X[:, None], GRID[:, None])
MARGIN = logsumexp(_JOINT, axis=-1)
CONDITIONAL = _JOINT[:, np.arange(len(Y)), Y] - MARGIN


def model(x=X, y=Y):
    with pm.Model() as result:
        mu = pm.Normal("mu", shape=2)
        pm.Normal("x", mu[pm.Bernoulli("c", 0.5, observed=y)], 1, observed=x)
    return result


def posterior(weight, rows=slice(None)):
    """The mass at each point of the grid, given these rows."""
    terms = (CONDITIONAL + weight * MARGIN)[:, rows].sum(axis=1)
    return softmax(terms + stats.norm.logpdf(GRID).sum(axis=1))


def exact_draws(weight, size=(4, 1000), seed=0):
    return GRID[np.random.default_rng(seed).choice(len(GRID), size, p=posterior(weight))]


def exact_loo(weight):
    """Each row's log p(c | x), under the posterior of all the other rows."""
    rows = np.arange(len(Y))
    return np.log([posterior(weight, rows != i) @ np.exp(CONDITIONAL[:, i]) for i in rows])
