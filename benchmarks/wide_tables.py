"""Held-out log loss on 60 simulated rows of 1,000 columns, against the lasso.

python benchmarks/wide_tables.py
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss

import pymc_discpost as dp

ROWS = 60
# How many columns differ between the two classes, and by how many standard deviations.
SIGNALS = {"few strong": (5, 1.2), "many weak": (100, 0.3)}


def losses(seed, count, shift):
    y = np.arange(ROWS + 500) % 2
    x = np.random.default_rng(seed).normal(size=(len(y), 1000))
    x[:, :count] += shift * y[:, None]
    classifiers = {
        "TableClassifier": dp.TableClassifier(random_state=0),
        "lasso": LogisticRegressionCV(l1_ratios=[1], solver="liblinear", scoring="neg_log_loss"),
    }
    return {
        name: log_loss(y[ROWS:], each.fit(x[:ROWS], y[:ROWS]).predict_proba(x[ROWS:]))
        for name, each in classifiers.items()
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, signal in SIGNALS.items():
        table = pd.DataFrame([losses(seed, *signal) for seed in range(10, 13)])
        print(name, table.agg(["mean", "sem"]).round(3), sep="\n", flush=True)
