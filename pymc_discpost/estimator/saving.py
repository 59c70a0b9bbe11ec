"""A fitted classifier's state, to and from the parts of a saved file."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import scipy.sparse
import xarray as xr

from pymc_discpost.compat.traces import make_trace, trace_group
from pymc_discpost.errors import ModelError
from pymc_discpost.estimator.design import Design
from pymc_discpost.rewriting.rewrite import assemble, read_plain
from pymc_discpost.storage import FileFormat
from pymc_discpost.tables import TableEncoding

FORMAT = FileFormat("pymc-discpost classifier", 1, "a classifier's save")
_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Training:
    """All that is needed to build the model again: `codes` index `classes`, or are NaN."""

    design: Design
    cells: Any
    classes: np.ndarray
    codes: np.ndarray

    def model(self, generative_weight: float) -> pm.Model:
        """The rewritten model."""
        plain = self.design.model(self.cells, self.classes, self.codes)
        rewrite = replace(read_plain(plain, "c"), weight=generative_weight, reusable=True)
        return assemble(plain, rewrite)


def to_parts(training: Training, idata: Any) -> tuple[dict, dict[str, Any]]:
    """The settings that JSON can hold, and the arrays."""
    design, cells = training.design, training.cells
    if not isinstance(design.family, str):
        raise ModelError(
            "Only the built-in families can be saved, since a file without pickle cannot hold "
            "a function. Use joblib.dump, or save the draws with idata_.to_netcdf."
        )
    arrays: dict[str, Any] = {"codes": ("row", training.codes)}
    if scipy.sparse.issparse(cells):
        arrays |= {part: (f"{part}_entry", getattr(cells, part)) for part in _SPARSE_PARTS}
    else:
        arrays["cells"] = (("row", "column"), cells)
    settings = {
        "family": design.family,
        "options": design.options,
        "names": design.names,
        "encoding": design.encoding and design.encoding.to_dict(),
        "classes": training.classes,
    }
    groups = {name: trace_group(idata, name) for name in ("posterior", "sample_stats")}
    return settings, groups | {"training": xr.Dataset(arrays)}


def from_parts(settings: dict, groups: dict[str, xr.Dataset]) -> Training:
    """The inverse of `to_parts`, for all but the draws."""
    encoding = settings["encoding"] and TableEncoding.from_dict(settings["encoding"])
    design = Design(settings["family"], settings["options"], tuple(settings["names"]), encoding)
    arrays = {name: values.to_numpy() for name, values in groups["training"].items()}
    cells = arrays.get("cells")
    if cells is None:
        shape = (len(arrays["codes"]), len(design.names))
        cells = scipy.sparse.csr_matrix(tuple(arrays[part] for part in _SPARSE_PARTS), shape)
    return Training(design, cells, np.array(settings["classes"]), arrays["codes"])


def restored_trace(groups: dict[str, xr.Dataset], model: pm.Model) -> Any:
    """The trace, with the model's own coords in place of their text."""
    posterior = groups["posterior"]
    coords = {dim: list(model.coords[dim]) for dim in posterior.dims if model.coords.get(dim)}
    return make_trace(
        {"posterior": posterior.assign_coords(coords), "sample_stats": groups["sample_stats"]}
    )
