"""The time to an answer on a 400-row table. Each peer starts cold, in a process of its own.

taskset -c 0 python benchmarks/fits.py [PEER ...]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings

import arviz as az
import numpy as np
import pandas as pd
import peers
import pymc as pm

import pymc_discpost as dp
from pymc_discpost.fitting.density import Density

X, Y = peers.normal_data(400, 10, 3)
SAMPLING = {"draws": 500, "tune": 500, "chains": 2}


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def pymc_fit(form):
    import nutpie

    model, building = timed(lambda: peers.pymc_model("Normal", form, X, Y))
    compiled, compiling = timed(lambda: nutpie.compile_pymc_model(model))
    options = SAMPLING | {"cores": 1, "seed": 0, "progress_bar": False}
    trace, sampling = timed(lambda: nutpie.sample(compiled, **options))
    total, rate = building + compiling + sampling, effective_draws(trace.posterior["mu"]) / sampling
    return (
        f"first fit {total:.1f} s (model {building:.2f}, compiling {compiling:.1f}, sampling "
        f"{sampling:.1f}); {rate:.0f} ESS/s"
    )


def effective_draws(mu):
    differences = np.diff(np.asarray(mu), axis=2).reshape(*mu.shape[:2], -1)
    return np.median([az.ess(cell) for cell in np.moveaxis(differences, -1, 0)])


def numpyro_fits():
    import jax
    from numpyro.infer import MCMC, NUTS

    sampler = MCMC(
        NUTS(peers.numpyro_model("Normal", 3)),
        num_warmup=SAMPLING["tune"],
        num_samples=SAMPLING["draws"],
        num_chains=SAMPLING["chains"],
        chain_method="sequential",
        jit_model_args=True,
        progress_bar=False,
    )

    def fit(fold):
        rows = np.arange(len(Y)) % 10 != fold
        sampler.run(jax.random.key(fold), X[rows], Y[rows])
        return jax.block_until_ready(sampler.get_samples(group_by_chain=True))["mu"]

    _, first = timed(lambda: fit(10))
    return f"first fit {first:.1f} s"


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

    fits = [timed(lambda fold=fold: fit(fold)) for fold in range(10)]
    rate = effective_draws(fits[-1][0]) / fits[-1][1]
    return f"ten folds {sum(seconds for _, seconds in fits):.1f} s; {rate:.0f} ESS/s"


def our_folds():
    model = peers.pymc_model("Normal", "rewrite", X, Y)
    _, first = timed(lambda: dp.kfold(model, target_accept=0.8, **SAMPLING))
    return f"ten folds {first:.1f} s"


def mixed_table(columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, columns)))
    table = table.astype(object).mask(
        np.broadcast_to(np.arange(columns) % 2 == 0, table.shape), table > 0
    )
    table = table.mask(rng.random(table.shape) < 0.1)

    def build():
        density = Density(dp.discriminative(dp.families.naive_bayes(table, Y), "c"))
        return density(density.start)

    return f"compiling {timed(build)[1]:.1f} s; again {timed(build)[1]:.2f} s"


PEERS = {
    "rewrite": lambda: pymc_fit("rewrite"),
    "broadcast": lambda: pymc_fit("broadcast"),
    "product": lambda: pymc_fit("product"),
    "NumPyro": numpyro_fits,
    "kfold": our_folds,
    "NumPyro-folds": numpyro_folds,
    "10-columns": lambda: mixed_table(10),
    "100-columns": lambda: mixed_table(100),
}


def main(names):
    if names[:1] == ["--here"]:
        warnings.simplefilter("ignore", pm.exceptions.ImputationWarning)
        print(f"{names[1]:15}{PEERS[names[1]]()}", flush=True)
        return
    for name in names or PEERS:
        with tempfile.TemporaryDirectory() as cache:
            cold = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
            command = [sys.executable, __file__, "--here", name]
            subprocess.run(command, env=os.environ | cold, check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
