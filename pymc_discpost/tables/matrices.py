"""Tables that must be all numbers, read with every column in its place."""

from dataclasses import dataclass

import numpy as np

from pymc_discpost.errors import DataError
from pymc_discpost.tables.cells import centre_and_scale, is_declared_category, read_numbers
from pymc_discpost.tables.frames import Name, RawTable, as_frame


@dataclass(frozen=True)
class NumberMatrix:
    """Floats of shape (rows, columns), with NaN for gaps, and the columns' names."""

    values: np.ndarray
    names: list[Name]

    def centre_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's mean and standard deviation; a constant column's scale is 0."""
        centre, scale = np.transpose(list(map(centre_and_scale, self.names, self.values.T)))
        return centre, scale

    def refuse_gaps(self, remedy: str) -> None:
        """Raise if any cell is missing."""
        if np.isnan(self.values).any():
            row, column = np.argwhere(np.isnan(self.values))[0]
            raise DataError(f"Column {self.names[column]!r} has a gap (NaN) in row {row}. {remedy}")


def read_matrix(table: RawTable, remedy: str) -> NumberMatrix:
    """Read a table of numbers; `remedy` tells the user what to do about other columns."""
    frame = as_frame(table)
    if 0 in frame.shape:
        raise DataError(f"The table has shape {frame.shape}; it needs rows and columns.")
    for name, column in frame.items():
        if is_declared_category(column):
            raise DataError(f"Column {name!r} is a category, but numbers are needed. {remedy}")
    columns = [read_numbers(frame[name], remedy) for name in frame.columns]
    return NumberMatrix(np.column_stack(columns), list(frame.columns))
