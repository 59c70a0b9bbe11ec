"""Put whatever carries labels into the model's order: frames, Series, xarray objects and draws."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_discpost.errors import DataError
from pymc_discpost.rows.structure import Axis
from pymc_discpost.types import Values


@dataclass(frozen=True)
class Labelled:
    """An array, and for each axis the name and the labels that came with it."""

    cells: np.ndarray
    dims: tuple[Hashable | None, ...]
    labels: tuple[pd.Index | None, ...]


def labelled(given: Values) -> Labelled:
    """Any dense values, apart from their labels."""
    if isinstance(given, xr.DataArray):
        labels = tuple(given.indexes.get(dim) for dim in given.dims)
        return Labelled(given.to_numpy(), given.dims, labels)
    if isinstance(given, pd.DataFrame | pd.Series):
        return Labelled(given.to_numpy(), tuple(a.name for a in given.axes), tuple(given.axes))
    cells = given if isinstance(given, np.ndarray) else np.ma.asarray(given)
    return Labelled(cells, (None,) * cells.ndim, (None,) * cells.ndim)


def axes_in(model: pm.Model, name: str | None, ndim: int) -> tuple[Axis, ...]:
    """The dims that the model gives a variable, with their coords."""
    dims = model.named_vars_to_dims.get(name) or ()
    dims = dims if len(dims) == ndim else [None] * ndim
    return tuple(Axis(dim, as_index(model.coords.get(dim))) for dim in dims)


def as_index(labels: Sequence | None) -> pd.Index | None:
    """Labels as a flat index, in which a tuple is one label."""
    return None if labels is None else pd.Index(list(labels), tupleize_cols=False)


def transposed(given: Labelled, axes: Sequence[Axis]) -> Labelled:
    """The axes in the model's order: by their names, else their labels, else as they come."""
    if len(axes) != given.cells.ndim:
        return given
    order: list[int | None] = [None] * len(axes)
    for matches in (_same_name, _same_labels):
        for position, axis in enumerate(axes):
            free = [a for a in range(len(axes)) if a not in order and matches(given, a, axis)]
            if order[position] is None and free:
                order[position] = position if position in free else free[0]
    rest = iter([a for a in range(len(axes)) if a not in order])
    final = [next(rest) if a is None else a for a in order]
    dims, labels = (tuple(each[a] for a in final) for each in (given.dims, given.labels))
    return Labelled(given.cells.transpose(final), dims, labels)


def _same_name(given: Labelled, position: int, axis: Axis) -> bool:
    return axis.dim is not None and given.dims[position] == axis.dim


def _same_labels(given: Labelled, position: int, axis: Axis) -> bool:
    found = given.labels[position]
    wanted = axis.labels
    if found is None or wanted is None or pd.api.types.is_numeric_dtype(wanted):
        return False  # Numbers could as well be those of the rows.
    return len(found) == len(wanted) and positions_of(wanted, found) is not None


def in_model_order(name: str, given: Labelled, axes: Sequence[Axis]) -> Labelled:
    """The array, transposed and reordered to match the axes that have labels."""
    given = transposed(given, axes)
    cells = given.cells
    labels = list(given.labels)
    for position, axis in enumerate(axes if len(axes) == cells.ndim else ()):
        found = labels[position]
        wanted = axis.labels
        if found is None or wanted is None:
            continue
        if (picks := positions_of(wanted, found)) is not None:
            if not counts_from_zero(pd.Index(picks)) or len(picks) < len(found):
                cells = cells.take(picks, position)
                labels[position] = found[picks]
        elif not _may_go_by_position(found, axis):
            absent = wanted[~_as_text(wanted).isin(_as_text(found))]
            cause = f"{absent[0]!r} is missing" if len(absent) else "some are repeated"
            raise DataError(
                f'"{name}" has the labels {list(wanted[:10])} along "{axis.dim}" in the model, '
                f"but was given {list(found[:10])}, in which {cause}. Use the model's labels, or "
                "pass a plain array in that order."
            )
    return Labelled(cells, given.dims, tuple(labels))


def _may_go_by_position(found: pd.Index, axis: Axis) -> bool:
    """Whether one side has no real labels: the numbers 0, 1, ... are what arrays are given."""
    assert axis.labels is not None
    if _as_text(found).isin(_as_text(axis.labels)).any():
        return False
    is_unnamed = counts_from_zero(axis.labels) and not pd.api.types.is_numeric_dtype(found)
    return axis.inferred or is_unnamed or counts_from_zero(found)


def positions_of(wanted: pd.Index, found: pd.Index) -> np.ndarray | None:
    """Where each wanted label is, if each is there once. Saved files hold labels as text."""
    if len(wanted) == len(found) and (wanted.equals(found) or list(wanted) == list(found)):
        return np.arange(len(found))
    for first, second in ((wanted, found.to_flat_index()), (_as_text(wanted), _as_text(found))):
        kept = np.flatnonzero(second.isin(first))
        if first.is_unique and second[kept].is_unique and len(kept) == len(first):
            return kept[second[kept].get_indexer(first)]
    return None


def counts_from_zero(labels: pd.Index) -> bool:
    """Whether these are the labels 0, 1, ..., as numbers or as text."""
    if pd.api.types.is_integer_dtype(labels):
        return np.array_equal(labels, np.arange(len(labels)))
    return all(label == str(number) for number, label in enumerate(labels))


def text_of(label: object) -> str:
    """A label as a file holds it. pandas turns None into NaN as it pleases, so both read alike."""
    return "nan" if label is None or label is pd.NA else str(label)


def _as_text(labels: pd.Index) -> pd.Index:
    return pd.Index(list(map(text_of, labels)), dtype=object)


def rows_in_order(name: str, found: pd.Index, wanted: pd.Index, of: str) -> np.ndarray:
    """The position in `found` of each of the rows `wanted`, which must be the same rows."""
    if len(found) != len(wanted) or (picks := positions_of(wanted, found)) is None:
        raise DataError(
            f'"{name}" has {len(found)} rows, named {list(found[:3])}, ..., and {of} has '
            f"{len(wanted)}, named {list(wanted[:3])}, ..., so they cannot be matched. Give both "
            "the same index, without repeats, or pass a plain array in the right order."
        )
    return picks


def row_order(name: str, found: pd.Index | None, names: pd.Index | None, count: int) -> np.ndarray:
    """Where each of `count` rows is among some values: by label if both sides have real labels."""
    if found is None or names is None:
        return np.arange(count)
    # An index of 0, 1, ... may be no more than what an array was given, on either side.
    if positions_of(names, found) is None and (counts_from_zero(found) or counts_from_zero(names)):
        return np.arange(count)
    return rows_in_order(name, found, names, "the data")


def for_each_row(name: str, given: Values, index: pd.Index, is_named: bool) -> np.ndarray:
    """One number for each of these rows: by label, unless the rows have no names of their own."""
    array = labelled(given)
    if array.cells.shape != (len(index),):
        raise DataError(
            f"{name} has shape {array.cells.shape}; pass one for each of {len(index)} rows."
        )
    cells = array.cells[row_order(name, array.labels[0], index if is_named else None, len(index))]
    try:
        return np.where(
            pd.isna(cells) | np.ma.getmaskarray(cells), np.nan, cells.astype(object)
        ).astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{name} must hold numbers, or for classes their names ({error})."
        ) from None
