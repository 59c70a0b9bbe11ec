"""Word counts, dense or sparse, as a Multinomial observes them."""

from dataclasses import dataclass

import numpy as np
from pytensor.tensor import TensorVariable
from scipy import sparse

from pymc_discpost.errors import DataError
from pymc_discpost.families._inputs import whole_numbers
from pymc_discpost.tables.frames import Name, RawTable
from pymc_discpost.tables.matrices import read_matrix


@dataclass(frozen=True)
class Documents:
    """The value to observe, each document's length, and the words' names."""

    observed: np.ndarray | TensorVariable
    lengths: np.ndarray
    words: list[Name]


def read_documents(counts: RawTable) -> Documents:
    """Check a (documents, words) matrix of counts, without making a sparse one dense."""
    if sparse.issparse(counts):
        import pytensor.sparse

        stored = sparse.csr_matrix(counts, copy=True)
        stored.sum_duplicates()
        words: list[Name] = list(range(stored.shape[1]))
        _check_counts(stored.data, stored.indices, words)
        stored = stored.astype(np.int64)
        # Symbolic: the rewrite reads the sparse matrix, and never evaluates this.
        observed = pytensor.sparse.dense_from_sparse(pytensor.sparse.as_sparse_variable(stored))
        return Documents(observed, np.asarray(stored.sum(axis=1)).ravel(), words)
    matrix = read_matrix(counts, "Pass one column of counts for each word.")
    matrix.refuse_gaps("Write 0 for a word that does not occur.")
    columns = np.broadcast_to(np.arange(len(matrix.names)), matrix.values.shape)
    _check_counts(matrix.values, columns, matrix.names)
    lengths = matrix.values.astype(np.int64).sum(axis=1)
    return Documents(whole_numbers(matrix.values), lengths, matrix.names)


def _check_counts(values: np.ndarray, columns: np.ndarray, words: list[Name]) -> None:
    if len(words) < 2:
        raise DataError(f"The counts have {len(words)} column(s). Pass at least two words.")
    invalid = ~np.isfinite(values) | (values < 0) | (values != np.floor(values))
    if invalid.any():
        raise DataError(
            f"Column {words[columns[invalid][0]]!r} holds {values[invalid][0]}, which is not a "
            "count. Pass how often each word occurs, not frequencies or tf-idf weights."
        )
