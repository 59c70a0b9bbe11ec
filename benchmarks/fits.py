"""The time to an answer. Each job is a whole process, imports included, with an empty cache.

taskset -c 0 python benchmarks/fits.py [JOB ...]
"""

import os
import subprocess
import sys
import tempfile
import warnings

import arviz as az
import numpy as np
import peers
import pymc as pm

import pymc_discpost as dp
from pymc_discpost.__main__ import main as demo

X, Y = peers.normal_data(400, 10, 3)
SAMPLING = {"draws": 500, "tune": 500, "chains": 2}


def fit(sample, model):
    sample(model=dp.discriminative(model, "c"), random_seed=0, quiet=True, **SAMPLING)


def our_fit():
    model = peers.pymc_model("Normal", "rewrite", X, Y)
    return dp.sample(model=model, random_seed=0, quiet=True, **SAMPLING).posterior["mu"]


def our_folds():
    dp.kfold(peers.pymc_model("Normal", "rewrite", X, Y), target_accept=0.8, **SAMPLING)


def numpyro_fit():
    import jax
    from numpyro.infer import MCMC, NUTS

    sampler = MCMC(
        NUTS(peers.numpyro_model("Normal", 3)),
        num_warmup=SAMPLING["tune"],
        num_samples=SAMPLING["draws"],
        num_chains=SAMPLING["chains"],
        chain_method="sequential",
        progress_bar=False,
    )

    sampler.run(jax.random.key(0), X, Y)
    return sampler.get_samples(group_by_chain=True)["mu"]


def numpyro_folds():
    """One jitted function for the whole of a chain: `MCMC.run` would compile for each."""
    import jax
    from numpyro.infer import NUTS

    kernel, length = NUTS(peers.numpyro_model("Normal", 3)), SAMPLING["tune"] + SAMPLING["draws"]

    @jax.jit
    def chain(key, x, y):
        def step(state, _):
            state = kernel.sample(state, (x, y), {})
            return state, state.z["mu"]

        start = kernel.init(key, SAMPLING["tune"], model_args=(x, y))
        return jax.lax.scan(step, start, length=length)[1][SAMPLING["tune"] :]

    def fit(fold):
        rows = np.arange(len(Y)) % 10 != fold
        keys = jax.random.split(jax.random.PRNGKey(fold), SAMPLING["chains"])
        return np.array([chain(key, X[rows], Y[rows]) for key in keys])

    return [fit(fold) for fold in range(10)][-1]


def run_demo():
    demo([])


JOBS = {
    "lung": lambda: fit(dp.sample, peers.lung()),
    "lung-pm.sample": lambda: fit(pm.sample, peers.lung()),
    "table": lambda: fit(dp.sample, peers.mixed_table()),
    "table-pm.sample": lambda: fit(pm.sample, peers.mixed_table()),
    "first": our_fit,
    "first-NumPyro": numpyro_fit,
    "folds": our_folds,
    "folds-NumPyro": numpyro_folds,
    "demo": run_demo,
}


def effective_draws(mu):
    """The median over the differences between class means."""
    differences = np.diff(np.asarray(mu), axis=2).reshape(*mu.shape[:2], -1)
    return np.median([az.ess(cell) for cell in np.moveaxis(differences, -1, 0)])


def main(names):
    if names[:1] == ["--here"]:
        warnings.simplefilter("ignore", pm.exceptions.ImputationWarning)
        if (mu := JOBS[names[1]]()) is not None:
            print(f"{names[1]:18}ESS {effective_draws(mu):.0f}")
        return
    for name in names or JOBS:
        with tempfile.TemporaryDirectory() as cache:
            cold = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
            before = os.times()
            subprocess.run(
                [sys.executable, __file__, "--here", name], env=os.environ | cold, check=True
            )
            *_, user, system, wall = np.subtract(os.times(), before)
        print(f"{name:18}{user + system:6.1f} s of CPU, {wall:6.1f} s in all", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
