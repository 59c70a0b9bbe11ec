"""Label the arrays that the queries return."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import ModelError
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.table import Table


def by_row(
    values: np.ndarray,
    name: str,
    table: Table,
    behind: Mapping[str, Sequence | None] | None = None,
    draws: Draws | None = None,
) -> xr.DataArray:
    """An array of shape (rows, ...), or with `draws` (draws, rows, ...), and the dims `behind`."""
    coords: dict[str, Sequence | None] = {"row": np.asarray(table.index), **(behind or {})}
    if draws is not None:
        coords = {"chain": draws.chains, "draw": draws.draws} | coords
        values = values.reshape(len(draws.chains), len(draws.draws), *values.shape[1:])
    labelled = {dim: labels for dim, labels in coords.items() if labels is not None}
    return xr.DataArray(values, labelled, tuple(coords), name, {"named_rows": int(table.is_named)})


def as_probabilities(
    values: np.ndarray, analysis: Analysis, table: Table, draws: Draws | None = None
) -> xr.DataArray:
    """What `predict_proba` returns, from an array whose last axes are the rows and the classes."""
    analysis = analysis.for_table(table)
    result = by_row(values, "probability", table, {"class": list(analysis.class_names)}, draws)
    return result.assign_attrs(first_label=classes_of(analysis, "This").start)


def classes_of(analysis: Analysis, function: str) -> range:
    """The classes, for a function that makes no sense without them."""
    if analysis.classes is None:
        raise ModelError(
            f'{function} needs classes, and the target "{analysis.row.target.name}" is continuous or '
            "unbounded. Use predict for draws of it, or log_predictive for its density."
        )
    return analysis.classes
