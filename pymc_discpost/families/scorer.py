"""What a classifier asks of a fit: L, normalised, for rows of cells.

Any family's rewritten model can answer, through the queries. A family may also bring a closed form
of the same L, as `smooth` does.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
import scipy.sparse

# The columns in use: numbers, category codes and NaN, or else word counts.
Cells: TypeAlias = np.ndarray | scipy.sparse.csr_matrix
_NUMBERS_AT_ONCE = 1 << 22


class Scorer(ABC):
    """It holds `width` numbers for each row, and `absent` is the cell that says nothing.

    Where a row is several steps side by side, its columns repeat every `stride` cells.
    """

    width: int
    stride: int | None = None
    absent: float = np.nan

    @abstractmethod
    def log_probabilities(self, cells: np.ndarray) -> np.ndarray:
        """log p(c | x, θ), of shape (classes, draws, rows)."""

    def probabilities(self, cells: Cells) -> np.ndarray:
        """Their mean over the draws, (rows, classes), for any number of rows."""
        means = [np.exp(self.log_probabilities(x)).mean(axis=1).T for x in self.chunks(cells)]
        return np.vstack(means)

    def alone(self, cells: np.ndarray, columns: Sequence[int]) -> Iterator[np.ndarray]:
        """The log probabilities of a row that shows nothing, then of each column alone."""
        variants = np.full((1 + len(columns) * len(cells), cells.shape[1]), self.absent)
        for i, j in enumerate(columns):
            own = slice(j, None, self.stride or cells.shape[1])
            variants[1 + i * len(cells) :][: len(cells), own] = cells[:, own]
        logs = self.log_probabilities(variants)
        yield logs[..., :1]
        yield from np.split(logs[..., 1:], len(columns), axis=-1) if len(columns) else ()

    def odds_alone(
        self, cells: np.ndarray, columns: Sequence[int], pair: tuple[int, int]
    ) -> list[np.ndarray]:
        """The log-odds of a pair of classes in each result of `alone`."""
        return [logs[pair[0]] - logs[pair[1]] for logs in self.alone(cells, columns)]

    def without_inference(self, cells: np.ndarray) -> np.ndarray | None:
        """The log probabilities before anything is inferred about the gaps, if anything is."""
        return None

    def chunks(self, cells: Cells, copies: int = 1) -> Iterator[np.ndarray]:
        """Dense runs of rows, few enough for the logs of `copies` of each to fit in memory."""
        size = max(1, _NUMBERS_AT_ONCE // (copies * (self.width + cells.shape[1])))
        for start in range(0, max(cells.shape[0], 1), size):
            chunk = cells[start : start + size]
            yield chunk if isinstance(chunk, np.ndarray) else chunk.toarray()
