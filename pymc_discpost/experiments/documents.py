"""Table 1: two families of documents, by both posteriors and by conditional ML."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

from pymc_discpost import families
from pymc_discpost.checking.diagnostics import diagnose
from pymc_discpost.checking.integration_error import integration_error
from pymc_discpost.errors import DataError, IntegrationWarning
from pymc_discpost.experiments.corpora import (
    Information,
    corpus_names,
    mutual_information,
    read_corpus,
)
from pymc_discpost.experiments.runner import generator_for, run_resumably
from pymc_discpost.fitting.nuts import Nuts
from pymc_discpost.fitting.point_estimates import conditional_ml
from pymc_discpost.queries.probabilities import predict_proba
from pymc_discpost.rewriting.transforms import discriminative, generative
from pymc_discpost.validation.scores import perplexity

TRAINING_DOCUMENTS = 100
_TEST_DOCUMENTS = 1000
_WORDS = 25
# A quarter of the default's nodes. Each fit records the error that this leaves.
_ORDER = 5
# Each setting's family, and the kind of mutual information that chooses its words.
SETTINGS: dict[str, tuple[Callable[..., pm.Model], Information]] = {
    "unigrams, Dirichlet 1": (families.mixture_of_unigrams, "presence"),
    "unigrams, Dirichlet 25": (partial(families.mixture_of_unigrams, word_prior=25), "presence"),
    "unigrams, Dirichlet 25, token MI": (
        partial(families.mixture_of_unigrams, word_prior=25),
        "tokens",
    ),
    "LDAs": (families.mixture_of_ldas, "presence"),
}
_METHODS = ("discriminative", "standard", "conditional ML")


def document_study(
    folder: str | os.PathLike,
    out: str | os.PathLike,
    *,
    settings: Sequence[str] | None = None,
    splits: int | None = None,
    lda_splits: int | None = None,
    quick: bool = False,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> pd.DataFrame:
    """Train on 100 documents and test on 1,000, with 25 words chosen on the training set.

    Parameters
    ----------
    folder : path
        It holds, for each corpus, NAME_counts.csv.gz (document, word, count) and NAME_labels.csv
        (document, label).
    out : path
        A folder for the CSV file and the figure. A second run resumes the first.
    settings : list of str, optional
        Some of the keys of ``SETTINGS``.
    splits, lda_splits : int, optional
        The number of splits for unigrams, by default ten, and for LDAs, by default three.
    quick : bool, default False
        One split, short chains and a low order of integration, to see that it runs.
    n_jobs : int, optional
        As in joblib. The results do not depend on it, or on the backend.
    progressbar : bool, default True

    Returns
    -------
    pandas.DataFrame
        The test perplexity of each fit, with the R-hat of its predictions.
    """
    if unknown := set(settings or ()) - set(SETTINGS):
        raise DataError(f"There is no setting {unknown.pop()!r}; choose among {list(SETTINGS)}.")
    counts = {False: splits or (1 if quick else 10), True: lda_splits or (1 if quick else 3)}
    tasks = [
        {"corpus": corpus, "setting": setting, "split": split, "method": method}
        for setting in settings or SETTINGS
        for split in range(counts[setting == "LDAs"])
        for corpus in corpus_names(folder)
        for method in _METHODS
    ]
    stem = Path(out) / f"documents{'_quick' * quick}"
    results = run_resumably(_fit, (folder, quick), tasks, f"{stem}.csv", n_jobs, progressbar)
    _draw(results, f"{stem}.png")
    return results


def _fit(
    folder: str | os.PathLike, quick: bool, corpus: str, setting: str, split: int, method: str
) -> list[dict]:
    (family, information), (counts, labels) = SETTINGS[setting], read_corpus(folder, corpus)
    order = generator_for(corpus, split).permutation(len(labels))
    train, test = np.split(order[: TRAINING_DOCUMENTS + _TEST_DOCUMENTS], [TRAINING_DOCUMENTS])
    # A class without training documents cannot be predicted at all.
    test = test[np.isin(labels[test], labels[train])]
    scores = mutual_information(counts[train], labels[train], information)
    counts = counts[:, np.argsort(-scores, kind="stable")[:_WORDS]].toarray()

    rewrite = generative if method == "standard" else discriminative
    model = rewrite(family(counts[train], labels[train]), "c", order=3 if quick else _ORDER)
    rng = generator_for(corpus, setting, split, method)
    with warnings.catch_warnings():
        # Both are recorded: an optimum at infinity, and long documents at a fixed order.
        warnings.simplefilter("ignore", RuntimeWarning)
        warnings.simplefilter("ignore", IntegrationWarning)
        if method == "conditional ML":
            limit = 50 if quick else 1000
            fit = conditional_ml(model, restarts=1, max_iterations=limit, random_seed=rng)
            row: dict[str, object] = {"at_infinity": fit.at_infinity or not fit.converged}
        else:
            # A gradient of the LDAs costs tens of times that of the unigrams.
            length, depth = (150, 5) if setting == "LDAs" else (500, 10)
            length = 30 if quick else length
            fit = Nuts(length, length, 2, target_accept=0.8, max_treedepth=depth)(model, rng)
            diagnosis = diagnose(model, fit)
            row = {"r_hat": diagnosis.r_hat, "divergences": diagnosis.divergences}
        data = {"x": counts[test]}
        row["integration_error"] = integration_error(model, fit, data, draws=2).probability
        return [{"perplexity": perplexity(predict_proba(model, fit, data), labels[test])} | row]


def _draw(results: pd.DataFrame, path: str) -> None:
    from matplotlib.figure import Figure

    corpora, settings = results.groupby("corpus"), list(results["setting"].unique())
    figure = Figure(figsize=(2 + 4 * len(corpora), 3.6), layout="constrained")
    [axes] = figure.subplots(1, len(corpora), sharey=True, squeeze=False)
    for ax, (corpus, rows) in zip(axes, corpora, strict=True):
        for shift, (method, own) in enumerate(rows.groupby("method", sort=False)):
            height = own["setting"].map(settings.index) + 0.22 * (shift - 1)
            ax.scatter(own["perplexity"], height, s=16, alpha=0.7, label=method)
        ax.set(title=corpus, xscale="log", xlabel="test perplexity, a dot for each split")
        ax.set_yticks(range(len(settings)), settings)
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=100)
