"""Checks and conversions that the families share."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pymc.pytensorf import intX

from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.tables import RawTable, encode_labels
from pymc_discpost.tables.frames import in_order_of, row_names
from pymc_discpost.tables.matrices import NumberMatrix, read_matrix

# The dim of the columns of each array of `TableEncoding.encode`.
COLUMN_DIMS = {
    "x": "feature",
    "x_category": "category_feature",
    "x_count": "count_feature",
    "x_gap": "gap_feature",
}


def read_labels(features: RawTable, labels: ArrayLike, rows: int) -> tuple[dict, np.ndarray]:
    """Return the coords of "row" and "class", and the codes for the target to observe."""
    classes, codes = encode_labels(in_order_of(features, labels, "labels"))
    if len(codes) != rows:
        raise DataError(
            f"There are {rows} rows of features but {len(codes)} labels. "
            "Pass one label for each row, with None where it is unknown."
        )
    return {"row": row_coord(features, rows), "class": classes.tolist()}, whole_numbers(codes)


def row_coord(features: RawTable, rows: int) -> pd.Index | np.ndarray:
    """Return the rows' own names, or else their positions."""
    names = row_names(features)
    if isinstance(names, pd.MultiIndex):  # A trace cannot hold tuples as coords.
        names = pd.Index([", ".join(map(str, name)) for name in names])
    return np.arange(rows) if names is None else names


def whole_numbers(values: np.ndarray) -> np.ndarray:
    """Return integers, masked where `values` are NaN, for a discrete variable to observe."""
    gaps = np.isnan(values)
    integers = np.where(gaps, 0, values).astype(np.int64)
    # PyMC would wrap these into its narrow integers, but takes floats to the variable's own type.
    if integers.max(initial=0) > np.iinfo(intX(np.array(0)).dtype).max:
        integers = integers.astype(float)
    return np.ma.masked_array(integers, gaps) if gaps.any() else integers


def read_measurements(features: RawTable) -> NumberMatrix:
    """Read the features of a Gaussian family."""
    return read_matrix(features, "For tables with categories, use naive_bayes.")


def standardisation(matrix: NumberMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's centre and scale, refusing a column that has none."""
    centre, scale = matrix.centre_and_scale()
    if not scale.all():
        raise DataError(
            f"Column {matrix.names[scale.argmin()]!r} is constant or empty, so it has no variance "
            "to model. Drop it; TableEncoding.clean drops all such columns."
        )
    return centre, scale


def require_positive(**settings: ArrayLike) -> None:
    """Refuse a prior's scale or concentration unless it is positive and finite."""
    for name, value in settings.items():
        if not np.all((np.asarray(value) > 0) & np.isfinite(value)):
            raise ModelError(f"{name} must be positive and finite, but is {value!s}.")


def require_whole(at_least: int, **settings: int) -> None:
    """Refuse a number of components unless it is an integer of `at_least` or more."""
    for name, value in settings.items():
        if not isinstance(value, int | np.integer) or value < at_least:
            raise ModelError(f"{name} must be an integer of at least {at_least}, but is {value}.")
