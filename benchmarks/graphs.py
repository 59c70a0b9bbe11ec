"""Two costly graphs, each against a peer in the same run: gappy Gaussians, and topic mixtures.

taskset -c 0 python benchmarks/graphs.py [gaps] [topics]
"""

import sys
import time
import warnings

import numpy as np
import peers
import pymc as pm
from gradients import jax_gradient, median_milliseconds, pymc_gradient

import pymc_discpost as dp
from pymc_discpost.fitting.density import Density

DRAWS, COLUMNS, GAPS = 1000, 10, 0.05
DOCUMENTS, WORDS, CLASSES, TOPICS, ORDER = 100, 25, 4, 4, 8


def prediction_seconds(covariance, rows, classes):
    """The least of three times without gaps, and with them."""
    rng = np.random.default_rng(0)
    plain = dp.families.gaussian_classes(
        *peers.normal_data(200, COLUMNS, classes), covariance=covariance
    )
    model = dp.discriminative(plain, "c")
    density = Density(model)
    draws = density.constrained(rng.normal(density.start, 0.1, (1, DRAWS, density.start.size)))
    complete = rng.normal(size=(rows, COLUMNS))
    gappy = np.where(rng.random(complete.shape) < GAPS, np.nan, complete)

    def seconds(x):
        start = time.process_time()
        dp.predict_proba(model, draws, {"x": x})
        return time.process_time() - start

    return np.min([[seconds(complete), seconds(gappy)] for _ in range(3)], axis=0)


def gaps():
    print(f"gaussian_classes, by {DRAWS:,} draws: complete rows, and {GAPS:.0%} of cells missing")
    for covariance in ("shared", "per_class"):
        for rows, classes in [(1000, 3), (10_000, 3), (1000, 6)]:
            complete, gappy = prediction_seconds(covariance, rows, classes)
            print(
                f"  {covariance:10}{rows:7,} rows, {classes} classes {complete:6.2f} s "
                f"{gappy:6.2f} s {gappy / complete:5.1f} ×",
                flush=True,
            )


def topics():
    rng = np.random.default_rng(0)
    counts, labels = peers.multinomial_data(DOCUMENTS, WORDS, CLASSES)
    plain = dp.families.mixture_of_ldas(counts, labels, topics=TOPICS)
    model = dp.discriminative(plain, "c", order=ORDER)
    x = counts.astype(float)
    log_p = -rng.random((WORDS, CLASSES * ORDER ** (TOPICS - 1))) / 10
    cells = x @ log_p  # Used again, since fresh memory can double NumPy's time.
    times = median_milliseconds(
        {
            "NumPy's two products and exp": lambda: x.T @ np.exp(np.matmul(x, log_p, cells), cells),
            "in dp.sample": jax_gradient(model),
            "in pm.sample": pymc_gradient(model),
        }
    )
    print(f"a mixture_of_ldas gradient: {DOCUMENTS} documents, {WORDS} words, order {ORDER}")
    for name, taken in times.items():
        print(f"  {name:30}{taken:6.2f} ms {taken / next(iter(times.values())):5.2f} ×")


if __name__ == "__main__":
    warnings.simplefilter("ignore", pm.exceptions.ImputationWarning)
    for job in sys.argv[1:] or ("gaps", "topics"):
        {"gaps": gaps, "topics": topics}[job]()
