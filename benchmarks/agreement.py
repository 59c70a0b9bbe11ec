"""Does `dp.sample` draw from the right posterior? Against `pm.sample`, and by simulation.

python benchmarks/agreement.py [moments] [ranks]
"""

import sys
import warnings

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats

import pymc_discpost as dp

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=40)
X = RNG.normal(Y)
SCHOOLS = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])


def correlated():
    pm.MvNormal("v", np.zeros(3), np.outer(*[[1, 100, 0.01]] * 2) * (0.05 * np.eye(3) + 0.95))


def funnel():
    pm.Normal("v", 0, pm.math.exp(pm.Normal("log_scale", 0, 0.7)), shape=4)


def two_modes():
    pm.NormalMixture("v", [0.35, 0.65], [-1.8, 1.8], 1)


def schools():
    effects = pm.Normal("mean", 0, 5) + pm.HalfNormal("tau", 5) * pm.Normal("z", shape=8)
    pm.Normal("y", effects, SCHOOLS[1], observed=SCHOOLS[0])


def heavy_tails():
    pm.StudentT("v", nu=7, shape=3)


def bounded():
    pm.Beta("p", 0.6, 2)
    pm.Dirichlet("w", [0.7, 2, 5])
    pm.TruncatedNormal("t", 0, 1, lower=1)


def logistic():
    pm.Bernoulli("c", logit_p=pm.Normal("a") + pm.Normal("b", 0, 0.1) * (50 + 10 * X), observed=Y)


def counts():
    pm.NegativeBinomial("n", pm.Gamma("mu", 2, 0.5), pm.Gamma("alpha", 2, 1), observed=3 * Y + 1)


def classes(x=X, y=Y):
    c = pm.Bernoulli("c", pm.Beta("p", 2, 2), observed=y)
    pm.Normal("x", pm.Normal("mu", shape=2)[c], pm.LogNormal("sd", 0, 0.3), observed=x)


def built(describe, *data):
    with pm.Model() as model:
        describe(*data)
    return model


def moments():
    """The largest difference in a mean or a spread, in Monte Carlo standard errors."""
    plain = [
        correlated,
        funnel,
        two_modes,
        schools,
        heavy_tails,
        bounded,
        logistic,
        counts,
        classes,
    ]
    models = {describe.__name__: built(describe) for describe in plain}
    models["discriminative"] = dp.discriminative(built(classes), "c")
    settings = {"draws": 2500, "chains": 2, "cores": 1, "target_accept": 0.9, "quiet": True}
    for name, model in models.items():
        fits = [f(model=model, random_seed=0, **settings).posterior for f in (dp.sample, pm.sample)]
        scores = []
        for variable in fits[0].data_vars:
            cells = [np.asarray(fit[variable]).reshape(2, settings["draws"], -1) for fit in fits]
            for pair in zip(*(np.moveaxis(x, -1, 0) for x in cells), strict=True):
                for method, moment in {"mean": np.mean, "sd": np.std}.items():
                    error = np.hypot(*(float(az.mcse(x, method=method)) for x in pair))
                    scores.append(abs(moment(pair[0]) - moment(pair[1])) / error)
        print(f"{name}: {max(scores):.1f} at most, of {len(scores)}", flush=True)


def ranks(repeats=200):
    """Simulation-based calibration (Talts et al. 2018): the truth's rank should be uniform."""
    found = []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        p, mu, sd = rng.beta(2, 2), rng.normal(size=2), rng.lognormal(0, 0.3)
        y = rng.binomial(1, p, 20)
        model = dp.generative(built(classes, rng.normal(mu[y], sd), y), "c")
        fit = dp.sample(
            297, tune=200, chains=1, model=model, random_seed=seed, quiet=True
        ).posterior
        draws = np.column_stack([fit[name][0, ::3] for name in ("p", "mu", "sd")])
        found.append((draws < [p, *mu, sd]).sum(axis=0))
    tenths = [np.bincount(each // 10, minlength=10) for each in np.transpose(found)]
    print("p-values of uniform ranks:", stats.chisquare(tenths, axis=1).pvalue.round(2))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for job in sys.argv[1:] or ["moments", "ranks"]:
        {"moments": moments, "ranks": ranks}[job]()
