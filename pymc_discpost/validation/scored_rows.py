"""What a cross-validation remembers of its rows, so that only like is compared with like."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The rows that were scored.

    Attributes
    ----------
    index, is_named
        Their names, or else their positions.
    positions
        Among all the model's rows.
    labels
        The names of their classes, or the values of a target that `has_classes` not.
    digests
        For each array that tells most rows apart: a digest of it as it is, and of it sorted.
    within
        The bounds of those that have no label.
    """

    index: pd.Index
    is_named: bool
    positions: np.ndarray
    labels: pd.Index
    has_classes: bool
    digests: Mapping[str, tuple[str, str]]
    within: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"{len(self.index)} rows"

    def difference(self, other: "ScoredRows") -> str | None:
        """In words, why these cannot be the same rows in the same order.

        Models may read different features and code the classes differently, so neither counts.
        """
        if len(self.index) != len(other.index):
            return f"one scores {len(self.index)} rows and the other {len(other.index)}"
        if self.is_named and other.is_named:
            if list(map(str, self.index)) != list(map(str, other.index)):
                return "the rows have other names, or come in another order"
        elif not np.array_equal(self.positions, other.positions):
            return "they score rows in different positions"
        if not self._has_labels_of(other):
            return "the labels differ"
        if self.labels.hasnans and not np.array_equal(
            np.asarray(self.within), np.asarray(other.within)
        ):
            return "the bounds differ"
        pairs = [(mine, other.digests[n]) for n, mine in self.digests.items() if n in other.digests]
        if any(a[1] == b[1] for a, b in pairs) and not any(a == b for a, b in pairs):
            return "the same data come in another order"
        return None

    def _has_labels_of(self, other: "ScoredRows") -> bool:
        mine = self.labels
        others = other.labels
        are_numbers = all(map(pd.api.types.is_numeric_dtype, (mine, others)))
        if not (self.has_classes and other.has_classes):
            return are_numbers and np.allclose(mine, others, rtol=1e-6, atol=0, equal_nan=True)
        if not are_numbers and set(mine.dropna()) == set(others.dropna()):
            return mine.astype(object).equals(others.astype(object))
        return np.array_equal(mine.factorize()[0], others.factorize()[0])


def digests_of(arrays: Mapping[str, np.ndarray]) -> dict[str, tuple[str, str]]:
    """The `digests` of arrays of floats, rows first."""
    found = {}
    for name, array in arrays.items():
        if array.size:
            cells = pd.DataFrame(array.reshape(len(array), -1))
            rows = pd.util.hash_pandas_object(cells, index=False).to_numpy()
            # Two different arrays of few values, such as flags, may well be equal once sorted.
            if 2 * len(np.unique(rows)) > len(rows):
                found[name] = _digest(rows), _digest(np.sort(rows))
    return found


def _digest(numbers: np.ndarray) -> str:
    return hashlib.sha256(numbers.tobytes()).hexdigest()
