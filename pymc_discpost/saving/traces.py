"""A trace's groups in the form that a file can hold, and back."""

import json

import numpy as np
import pymc as pm
import xarray as xr

from pymc_discpost.rows.alignment import as_index


def storable(group: xr.Dataset) -> xr.Dataset:
    """The numeric arrays, with labels that are not numbers as text, and the attributes as JSON."""
    arrays = {name: (x.dims, x.to_numpy()) for name, x in group.items() if x.dtype.kind in "biuf"}
    coords = {
        dim: index.to_numpy() if index.dtype.kind in "iuf" else list(map(str, index))
        for dim, index in group.indexes.items()
        if dim in group.dims
    }
    attributes = json.dumps(group.attrs, default=lambda x: getattr(x, "tolist", x.__str__)())
    return xr.Dataset(arrays, coords, {"attributes": attributes})


def restored(group: xr.Dataset, model: pm.Model) -> xr.Dataset:
    """The inverse of `storable`, with the model's own labels in place of their text."""
    coords = {}
    for dim, texts in group.indexes.items():
        own = as_index(model.coords.get(dim))
        if own is not None and texts.dtype.kind not in "iuf":
            labels = dict(zip(map(str, own), own, strict=True))
            coords[dim] = np.asarray(as_index([labels.get(text, text) for text in texts]))
    attributes = json.loads(group.attrs["attributes"])
    return group.assign_coords(coords).drop_attrs().assign_attrs(attributes)
