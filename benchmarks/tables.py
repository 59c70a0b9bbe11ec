"""Held-out log loss on small real tables, against scikit-learn.

    python benchmarks/tables.py FOLDER [--out results/tables.csv] [--splits 5] [--n-jobs 1]

FOLDER holds CSV files whose last column is the class. A second run resumes the first.
`--methods defaults` runs the classifier with its own, longer chains.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import pymc_discpost as dp
from pymc_discpost.experiments.runner import run_resumably
from pymc_discpost.fitting.nuts import divergences

SIZES = {"32": 32, "100": 100, "70%": 0.7}
REMOVED = 0.3
# Half the default chains, and shorter: the mean prediction needs far fewer draws than an interval.
SAMPLING = {"draws": 300, "tune": 300, "chains": 2}
ONE_CHAIN = {"draws": 400, "tune": 200, "chains": 1}
NUMBERS = make_column_selector(dtype_include="number")
CATEGORIES = make_column_selector(dtype_exclude="number")


def imputed(classifier):
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    categories = make_pipeline(
        SimpleImputer(strategy="most_frequent"),
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    columns = make_column_transformer((numbers, NUMBERS), (categories, CATEGORIES))
    return make_pipeline(columns, classifier)


def peers(X, y):
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    is_category = sorted(X.columns.isin(CATEGORIES(X)), reverse=True)
    folds = StratifiedKFold(min(5, y.value_counts().min()))
    grid = {"C": np.logspace(-3, 3, 13)}
    return {
        # The default smoothing gives a level that a class never showed a variance of 1e-9.
        "sklearn naive Bayes": imputed(GaussianNB(var_smoothing=0.1)),
        "sklearn logistic": imputed(LogisticRegression(max_iter=1000)),
        "sklearn logistic, tuned": imputed(
            GridSearchCV(LogisticRegression(max_iter=1000), grid, cv=folds, scoring="neg_log_loss")
        ),
        "sklearn boosting": make_pipeline(
            make_column_transformer((codes, CATEGORIES), ("passthrough", NUMBERS)),
            HistGradientBoostingClassifier(categorical_features=is_category, random_state=0),
        ),
    }


def ours(seed):
    def classifier(family="naive_bayes", **settings):
        return dp.DiscriminativeClassifier(family, random_state=seed, **SAMPLING | settings)

    return {
        "discriminative": classifier(target_accept=0.95),
        "standard": classifier(generative_weight=1.0, target_accept=0.8),
        "auto": classifier(generative_weight="auto", target_accept=0.9, **ONE_CHAIN),
        "Bayesian logistic": classifier("logistic_regression", target_accept=0.8, **ONE_CHAIN),
    }


def split(path, size, seed):
    table = pd.read_csv(path)
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    X = X.astype(dict.fromkeys(CATEGORIES(X), object))
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=SIZES[size], stratify=y, random_state=seed
    )
    kept = X.columns[X.notna().any()]
    X, X_test = X[kept], X_test[kept]
    gappy = X_test.mask(np.random.default_rng(seed).random(X_test.shape) < REMOVED)
    return X, y, {"as given": X_test, "30% removed": gappy}, y_test


def score(folder, table, size, seed, method):
    X, y, tests, y_test = split(Path(folder) / f"{table}.csv", size, seed)
    defaults = {"defaults": dp.DiscriminativeClassifier(random_state=seed)}
    classifier = (peers(X, y) | ours(seed) | defaults)[method]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Mostly categories that a small training set lacks.
        classifier.fit(X, y)
        losses = {name: log_loss(y_test, classifier.predict_proba(x)) for name, x in tests.items()}
    diverged = divergences(classifier.idata_) if hasattr(classifier, "idata_") else 0
    return [{"test": name, "log_loss": losses[name], "divergences": diverged} for name in tests]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/tables.csv"))
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--n-jobs", type=int)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.csv"))
    methods = arguments.methods or [*peers(*split(paths[0], "32", 0)[:2]), *ours(0)]
    tasks = [
        {"table": path.stem, "size": size, "seed": seed, "method": method}
        for method in methods
        for seed in range(arguments.splits)
        for path in paths
        for size in SIZES
    ]
    results = run_resumably(score, (arguments.folder,), tasks, arguments.out, arguments.n_jobs)
    for rows in (["test", "method"], ["test", "table", "method"]):
        means = results.pivot_table("log_loss", rows, "size", sort=False)
        print(means[list(SIZES)].round(3).to_string(), end="\n\n")
    fits = results[results["test"] == "as given"]
    print(fits.groupby("method", sort=False)["divergences"].sum().to_frame().to_string())


if __name__ == "__main__":
    main()
