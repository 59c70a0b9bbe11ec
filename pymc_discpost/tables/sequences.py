"""Sequences of any lengths, as one array with NaN after the end of each."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pymc_discpost.errors import DataError

Sequences: TypeAlias = ArrayLike | xr.DataArray | Sequence[ArrayLike | pd.DataFrame]
_FORMS = "Pass an array of (row, step, feature), or a list of arrays of (step, feature)."


def read_sequences(sequences: Sequences) -> xr.DataArray:
    """The cells as (row, step, feature), with any names that the rows and the features have.

    A sequence of single numbers has one feature. Frames are matched by their columns' names.
    """
    coords: dict[str, pd.Index] = {}
    if isinstance(sequences, xr.DataArray):
        for name, dim in zip(("row", None, "feature"), sequences.dims, strict=False):
            if name and dim in sequences.indexes:
                coords[name] = sequences.indexes[dim].rename(name)
        sequences = sequences.to_numpy()
    elif isinstance(sequences, pd.Series | pd.DataFrame):
        coords["row"] = sequences.index.to_flat_index().rename("row")
        sequences = sequences.to_numpy()
    rows: list = list(sequences) if np.iterable(sequences) else []
    if not rows:
        raise DataError(f"There are no sequences. {_FORMS}")
    if all(isinstance(row, pd.DataFrame) for row in rows):
        coords["feature"] = rows[0].columns.rename("feature")
        rows = [_with_columns(row, rows[0].columns, i) for i, row in enumerate(rows)]
    arrays = [_as_steps(row, position) for position, row in enumerate(rows)]
    widths = sorted({x.shape[1] for x in arrays if len(x)}) or [1]
    if len(widths) > 1:
        raise DataError(f"The sequences have different numbers of features, {widths}. {_FORMS}")
    cells = np.full((len(arrays), max(1, *map(len, arrays)), widths[0]), np.nan)
    for padded, array in zip(cells, arrays, strict=True):
        padded[: len(array), : array.shape[1]] = array[:, : widths[0]]
    return xr.DataArray(cells, coords, ("row", "step", "feature"))


def steps_of(sequences: xr.DataArray) -> pd.DataFrame | np.ndarray:
    """A table with a line for each step of each row, and with the features' names if any."""
    steps = sequences.to_numpy().reshape(-1, sequences.sizes["feature"])
    names = sequences.indexes.get("feature")
    return steps if names is None else pd.DataFrame(steps, columns=names)


def rows_of(sequences: xr.DataArray) -> pd.DataFrame | np.ndarray:
    """A table with no columns, to which labels are matched: by name, if the rows have names."""
    names = sequences.indexes.get("row")
    return np.empty((len(sequences), 0)) if names is None else pd.DataFrame(index=names)


def _with_columns(frame: pd.DataFrame, columns: pd.Index, position: int) -> pd.DataFrame:
    if len(differing := frame.columns.symmetric_difference(columns)):
        raise DataError(
            f"Sequences 0 and {position} differ in the column {differing[0]!r}. Give them all the "
            "same columns, with NaN where a value is unknown."
        )
    return frame[columns]


def _as_steps(sequence: ArrayLike, position: int) -> np.ndarray:
    try:
        cells = np.ma.asarray(sequence)
        if cells.dtype.kind == "O":
            cells = np.ma.masked_array(
                np.where(pd.isna(cells.data), np.nan, cells.data), cells.mask
            )
        numbers = np.ma.filled(cells.astype(float), np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"Sequence {position} is not an array of numbers ({error}).") from None
    if numbers.ndim not in (1, 2):
        raise DataError(f"Sequence {position} has shape {numbers.shape}. {_FORMS}")
    if np.isinf(numbers).any():
        raise DataError(f"Sequence {position} holds infinity. Write NaN where a value is unknown.")
    return numbers if numbers.ndim == 2 else numbers[:, None]
