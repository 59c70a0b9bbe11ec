"""A trace's groups in the form that a file can hold, and back."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_discpost.rows.alignment import as_index, text_of


def storable(group: xr.Dataset) -> xr.Dataset:
    """The numeric arrays, with coords that are not numbers as text, and the attributes as JSON."""
    arrays = {name: (x.dims, x.to_numpy()) for name, x in group.items() if x.dtype.kind in "biuf"}
    coords = {}
    for name, coord in group.coords.items():
        values = coord.to_numpy()
        is_plain = values.dtype.kind in "iuf" or (
            name not in group.dims and values.dtype.kind in "bM"
        )
        coords[name] = (coord.dims, values if is_plain else _as_text(values))
    attributes = json.dumps(group.attrs, default=lambda x: getattr(x, "tolist", x.__str__)())
    return xr.Dataset(arrays, coords, {"attributes": attributes})


def restored(group: xr.Dataset, model: pm.Model) -> xr.Dataset:
    """The inverse of `storable`."""
    attributes = json.loads(group.attrs["attributes"])
    return with_labels_of(model, group).drop_attrs().assign_attrs(attributes)


def with_labels_of(model: pm.Model, group: xr.Dataset) -> xr.Dataset:
    """The group with the model's labels in place of their text, in the same order."""
    coords = {}
    for dim, texts in group.indexes.items():
        labels = as_index(model.coords.get(dim))
        if labels is not None and texts.dtype.kind not in "iuf":
            known = dict(zip(map(text_of, labels), labels, strict=True))
            coords[dim] = np.asarray(as_index([known.get(text, text) for text in texts]))
    return group.assign_coords(coords)


def _as_text(values: np.ndarray) -> np.ndarray:
    labels = pd.Index(list(values.flat), tupleize_cols=False)
    return np.array(list(map(text_of, labels)), dtype="O").reshape(values.shape)
