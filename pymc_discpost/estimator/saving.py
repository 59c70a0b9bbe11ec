"""A fitted classifier's state, to and from the parts of a saved file."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from pymc_discpost.compat.traces import make_trace, trace_group
from pymc_discpost.errors import ModelError
from pymc_discpost.estimator.adapters import FamilyFunction, resolve_family
from pymc_discpost.estimator.design import Design

# Pickles of the first release look for Training in this module.
from pymc_discpost.estimator.training import Training
from pymc_discpost.saving.file_format import FileFormat
from pymc_discpost.tables import TableEncoding
from pymc_discpost.tables.checks import ColumnProfile
from pymc_discpost.tables.frames import plain_name
from pymc_discpost.types import Trace

FORMAT = FileFormat("pymc-discpost classifier", 2, "a classifier's save")
_SPARSE_PARTS = ("data", "indices", "indptr")
_KEYED = ("kinds", "class_weight")
_TRACE_GROUPS = ("posterior", "sample_stats")


def to_parts(training: Training, idata: Trace) -> tuple[dict, dict[str, xr.Dataset]]:
    """The settings that JSON can hold, and the arrays."""
    design, cells, profiles = training.design, training.cells, training.true_profiles
    arrays: dict[str, tuple] = {"codes": ("row", training.codes)}
    if training.weights is not None:
        arrays["weights"] = ("row", training.weights)
    if isinstance(cells, np.ndarray):
        arrays["cells"] = (["row", "column"], cells)
    else:
        arrays |= {part: (f"{part}_entry", getattr(cells, part)) for part in _SPARSE_PARTS}
    groups = {name: trace_group(idata, name) for name in _TRACE_GROUPS}
    settings = {
        "family": design.family if design.adapter.is_built_in else None,
        "options": design.options,
        "names": design.names,
        "encoding": design.encoding and design.encoding.to_dict(),
        "classes": training.classes,
        "rows": None if training.rows is None else list(map(plain_name, training.rows)),
        "profiles": None if profiles is None else [(n, asdict(p)) for n, p in profiles.items()],
    }
    return settings, groups | {"training": xr.Dataset(arrays)}


def from_parts(
    settings: Mapping, groups: Mapping[str, xr.Dataset], family: FamilyFunction | None
) -> tuple[Training, Trace]:
    """The inverse of `to_parts`. A file cannot hold a user's own `family`, so it is given."""
    if settings["family"] is None and family is None:
        raise ModelError(
            "This classifier has a family of your own, which a file without pickle cannot hold. "
            "Pass that function to load, as family=."
        )
    function, options = resolve_family(settings["family"] or family, settings["options"])
    encoding = settings["encoding"] and TableEncoding.from_dict(settings["encoding"])
    design = Design(function, options, tuple(settings["names"]), encoding)
    arrays = {name: values.to_numpy() for name, values in groups["training"].items()}
    cells = arrays.get("cells")
    if cells is None:
        shape = (len(arrays["codes"]), len(design.names))
        cells = scipy.sparse.csr_matrix(tuple(arrays[part] for part in _SPARSE_PARTS), shape)
    rows, profiles = settings.get("rows"), settings.get("profiles")
    training = Training(
        design,
        cells,
        np.array(settings["classes"]),
        arrays["codes"],
        arrays.get("weights"),
        None if rows is None else pd.Index(rows),
        None if profiles is None else {name: ColumnProfile(**p) for name, p in profiles},
    )
    return training, make_trace({name: groups[name] for name in _TRACE_GROUPS})


def with_coords(idata: Trace, coords: Mapping[str, tuple | None]) -> Trace:
    """The trace with a model's own coords in place of their text, in the same order."""
    posterior, statistics = (trace_group(idata, name) for name in _TRACE_GROUPS)
    assert posterior is not None
    restored = {}
    for dim, saved in posterior.indexes.items():
        own = {str(label): label for label in coords.get(dim) or ()}
        restored[dim] = [own.get(label, label) for label in saved]
    return make_trace({"posterior": posterior.assign_coords(restored), "sample_stats": statistics})


def with_pairs(parameters: Mapping[str, object]) -> dict[str, object]:
    """Settings with their dicts as pairs, because JSON would turn a numeric key into text."""
    return {
        name: list(value.items()) if name in _KEYED and isinstance(value, Mapping) else value
        for name, value in parameters.items()
    }


def without_pairs(parameters: Mapping[str, object]) -> dict[str, object]:
    """The inverse of `with_pairs`."""
    return {
        name: dict(value) if name in _KEYED and isinstance(value, list) else value
        for name, value in parameters.items()
    }
