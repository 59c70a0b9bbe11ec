"""One model whose every axis has labels, and its oracle."""

import numpy as np
import pymc as pm
import xarray as xr
from scipy import stats
from scipy.special import softmax

CLASSES, FEATURES, ROWS = ["mild", "severe", "healthy"], list("qpsr"), list("gfedcba")
_rng = np.random.default_rng(0)
Y, X, NEW = np.arange(7) % 3, _rng.normal(size=(7, 4)), _rng.normal(size=(5, 4))
NEW[1, 2] = np.nan
PI, MU, SD = np.array([0.2, 0.3, 0.5]), _rng.normal(size=(3, 4)), _rng.uniform(0.5, 2, 4)
POINT = {"pi": PI, "mu": MU, "log_sd": np.log(SD)}
POSTERIOR = xr.Dataset(
    {"pi": ("kind", PI), "mu": (("kind", "feature"), MU), "log_sd": ("feature", np.log(SD))},
    {"kind": CLASSES, "feature": FEATURES},
).expand_dims(chain=[0, 1], draw=[0, 1, 2])


def model(x=X, y=Y, name="", containers=True):
    coords = {"row": ROWS[: len(y)], "kind": CLASSES, "feature": FEATURES}
    with pm.Model(name, coords=coords) as result:
        if containers:
            x, y = pm.Data("cells", x, dims=("row", "feature")), pm.Data("y", y, dims="row")
        c = pm.Categorical("c", pm.Dirichlet("pi", np.ones(3), dims="kind"), observed=y, dims="row")
        mu = pm.Normal("mu", dims=("kind", "feature"))
        sd = pm.Deterministic(
            "sd", pm.math.exp(pm.Normal("log_sd", dims="feature")), dims="feature"
        )
        pm.Normal("x", mu[c], sd, observed=x, dims=("row", "feature"))
    return result


def log_joint(x=X, mu=MU, sd=SD):
    return np.log(PI) + np.nansum(stats.norm.logpdf(x[:, None], mu, sd), axis=-1)


def probabilities(x=X, mu=MU, sd=SD):
    return softmax(log_joint(x, mu, sd), axis=1)
