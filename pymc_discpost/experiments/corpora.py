"""Read a labelled corpus, and choose its most informative words."""

import os
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import rel_entr

from pymc_discpost.errors import DataError

Information = Literal["presence", "tokens"]


def corpus_names(folder: str | os.PathLike) -> list[str]:
    """The corpora in a folder, each a pair NAME_counts.csv.gz and NAME_labels.csv."""
    paths = sorted(Path(folder).glob("*_counts.csv.gz"))
    if not paths:
        raise DataError(
            f"{folder} holds no corpus. Each needs NAME_counts.csv.gz, with the columns document, "
            "word and count, and NAME_labels.csv, with document and label."
        )
    return [path.name.removesuffix("_counts.csv.gz") for path in paths]


def read_corpus(folder: str | os.PathLike, name: str) -> tuple[scipy.sparse.csr_matrix, np.ndarray]:
    """The counts, of shape (documents, words), and each document's label."""
    # "na" and "null" are words.
    counts = pd.read_csv(Path(folder) / f"{name}_counts.csv.gz", keep_default_na=False)
    labels = pd.read_csv(Path(folder) / f"{name}_labels.csv", keep_default_na=False)
    documents = pd.Index(labels["document"]).get_indexer(counts["document"])
    if (documents < 0).any():
        raise DataError(
            f"Document {counts['document'][documents.argmin()]} of {name} has no label."
        )
    words, vocabulary = pd.factorize(counts["word"], sort=True)
    shape = (len(labels), len(vocabulary))
    matrix = scipy.sparse.csr_matrix((counts["count"], (documents, words)), shape)
    return matrix, labels["label"].to_numpy(str)


def mutual_information(
    counts: scipy.sparse.csr_matrix, labels: np.ndarray, of: Information
) -> np.ndarray:
    """Between the class and, for each word, whether a document has it, or a token is it."""
    member = labels == np.unique(labels)[:, None]
    if of == "presence":
        hits, totals = member @ (counts > 0).astype(float), member.sum(axis=1)
    else:
        hits = member @ counts.astype(float)
        totals = hits.sum(axis=1)
    joint = np.stack([hits, totals[:, None] - hits]) / totals.sum()
    independent = joint.sum(axis=0, keepdims=True) * joint.sum(axis=1, keepdims=True)
    return rel_entr(joint, independent).sum(axis=(0, 1))
