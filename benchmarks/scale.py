"""Time and peak memory at two sizes, a factor of ten apart, each in a process of its own.

taskset -c 0 python benchmarks/scale.py
"""

import resource
import subprocess
import sys
import time

import numpy as np
import peers
import scipy.sparse
import xarray as xr

import pymc_discpost as dp
from pymc_discpost.fitting.density import Density

DRAWS, WORDS = 1000, 20_000


def prediction(rows):
    rng = np.random.default_rng(0)
    model = peers.pymc_model("Normal", "rewrite", *peers.normal_data(400, 10, 3))
    cells = ("chain", "draw", "class", "column")
    posterior = xr.Dataset(
        {
            "pi": (cells[:3], rng.dirichlet(np.ones(3), (1, DRAWS))),
            "mu": (cells, rng.normal(size=(1, DRAWS, 3, 10))),
            "sd": (cells, rng.lognormal(0, 0.3, (1, DRAWS, 3, 10))),
        }
    )
    x = rng.normal(size=(rows, 10))
    x[x > 2] = np.nan
    return lambda: dp.predict_proba(model, posterior, {"x": x})


def sparse_gradient(rows):
    rng = np.random.default_rng(0)
    cells = (np.repeat(np.arange(rows), 100), rng.integers(WORDS, size=100 * rows))
    counts = scipy.sparse.csr_matrix((np.ones(100 * rows), cells), (rows, WORDS))
    model = dp.families.mixture_of_unigrams(counts, rng.integers(4, size=rows))
    density = Density(dp.discriminative(model, "c"))
    density(density.start)
    return lambda: density(density.start)


JOBS = {"prediction": (prediction, 1_000_000), "sparse gradient": (sparse_gradient, 20_000)}


def main(arguments):
    if not arguments:
        for name, (_, rows) in JOBS.items():
            for size in (rows // 10, rows):
                subprocess.run([sys.executable, __file__, name, str(size)], check=True)
        return
    name, rows = arguments[0], int(arguments[1])
    job, start = JOBS[name][0](rows), time.perf_counter()
    job()
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{name:16}{rows:10,} rows {seconds:9.4f} s {peak / 1e6:6.2f} GB at the peak", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
