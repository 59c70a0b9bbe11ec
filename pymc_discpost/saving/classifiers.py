"""A classifier's file, and those of its earlier versions; see docs/saved-format.md."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from pymc_discpost.compat.traces import make_trace, trace_group
from pymc_discpost.families.scorer import Cells
from pymc_discpost.saving.file_format import FileFormat
from pymc_discpost.saving.summaries import Summary, cells_like, summarise_columns
from pymc_discpost.tables import TableEncoding
from pymc_discpost.tables.checks import ColumnProfile
from pymc_discpost.tables.frames import Name, plain_name
from pymc_discpost.types import Trace

_FORMAT = FileFormat("pymc-discpost classifier", 3, "a classifier's save")
_SPARSE_PARTS = ("data", "indices", "indptr")
_PER_ROW = ("codes", "weights", "copies")
_TRACE_GROUPS = ("posterior", "sample_stats")
# JSON would turn a numeric key into text, so these arguments are saved as pairs.
_KEYED = ("kinds", "class_weight")


@dataclass(frozen=True)
class LeftOut:
    """The rows that a fit was given and did not use, with their names if rows have any."""

    positions: list[int]
    names: list[Hashable]


@dataclass(frozen=True)
class SavedRows:
    """The training rows, and how they were read.

    With `profiles`, the rows are not saved, and are made from their `summaries` when read.
    """

    names: tuple[Name, ...]
    encoding: TableEncoding | None
    classes: np.ndarray
    cells: Cells
    codes: np.ndarray
    weights: np.ndarray | None = None
    copies: np.ndarray | None = None
    rows: pd.Index | None = None
    left_out: LeftOut | None = None
    summaries: list[Summary] | None = None
    profiles: dict[Name, ColumnProfile] | None = None

    @classmethod
    def from_summaries(
        cls,
        names: tuple[Name, ...],
        encoding: TableEncoding | None,
        classes: np.ndarray,
        summaries: list[Summary],
        profiles: dict[Name, ColumnProfile],
    ) -> Self:
        """Rows from which the family builds the same model."""
        kinds = encoding.kinds.values() if encoding else ["number"] * len(summaries)
        cells = cells_like(kinds, summaries) if kinds else 1 + np.eye(len(classes), len(names))
        codes = np.arange(float(len(cells))) % len(classes)
        return cls(names, encoding, classes, cells, codes, summaries=summaries, profiles=profiles)


@dataclass(frozen=True)
class SavedClassifier:
    """All of a file. The classifier's class decides what its `settings` and `groups` hold."""

    estimator: str
    parameters: dict
    rows: SavedRows
    idata: Trace
    settings: dict
    groups: Mapping[str, xr.Dataset]

    def write(self, path: str | os.PathLike) -> None:
        rows = self.rows
        settings = self.settings | {
            "estimator": self.estimator,
            "parameters": {
                name: list(x.items()) if name in _KEYED and isinstance(x, Mapping) else x
                for name, x in self.parameters.items()
            },
            "names": rows.names,
            "encoding": rows.encoding and rows.encoding.to_dict(),
            "classes": rows.classes,
        }
        groups = {name: trace_group(self.idata, name) for name in _TRACE_GROUPS}
        if rows.profiles is None:
            settings["rows"] = None if rows.rows is None else list(map(plain_name, rows.rows))
            if gone := rows.left_out:
                settings["left_out"] = gone.positions, list(map(plain_name, gone.names))
            groups["training"] = _training_group(rows)
        else:
            settings["summaries"] = rows.summaries
            settings["profiles"] = [(name, asdict(x)) for name, x in rows.profiles.items()]
        _FORMAT.write(path, settings, {**groups, **self.groups})

    @classmethod
    def read(cls, path: str | os.PathLike) -> Self:
        settings, groups, _ = _FORMAT.read(path)
        return cls(
            settings.get("estimator", "DiscriminativeClassifier"),
            {
                name: dict(x) if name in _KEYED and isinstance(x, list) else x
                for name, x in settings["parameters"].items()
            },
            _read_rows(settings, groups),
            make_trace({name: groups[name] for name in _TRACE_GROUPS}),
            settings,
            groups,
        )


def _training_group(rows: SavedRows) -> xr.Dataset:
    given = {name: getattr(rows, name) for name in _PER_ROW}
    arrays: dict[str, tuple] = {name: ("row", x) for name, x in given.items() if x is not None}
    if isinstance(rows.cells, np.ndarray):
        return xr.Dataset(arrays | {"cells": (["row", "column"], rows.cells)})
    return xr.Dataset(arrays | {x: (f"{x}_entry", getattr(rows.cells, x)) for x in _SPARSE_PARTS})


def _read_rows(settings: Mapping, groups: Mapping[str, xr.Dataset]) -> SavedRows:
    names = tuple(settings["names"])
    classes = np.array(settings["classes"])
    encoding = settings["encoding"] and TableEncoding.from_dict(settings["encoding"])
    arrays = {name: x.to_numpy() for name, x in groups.get("training", {}).items()}
    if (saved := settings.get("profiles")) is not None:
        # Version 2 held rows with the right summaries, in place of the summaries.
        summaries = (
            summarise_columns(encoding, arrays["cells"]) if arrays else settings["summaries"]
        )
        profiles = {name: ColumnProfile(**fields) for name, fields in saved}
        return SavedRows.from_summaries(names, encoding, classes, summaries, profiles)
    if (cells := arrays.get("cells")) is None:
        shape = (len(arrays["codes"]), len(names))
        cells = scipy.sparse.csr_matrix(tuple(arrays[part] for part in _SPARSE_PARTS), shape)
    return SavedRows(
        names,
        encoding,
        classes,
        cells,
        arrays["codes"],
        weights=arrays.get("weights"),
        copies=arrays.get("copies"),
        rows=None if settings.get("rows") is None else pd.Index(settings["rows"]),
        left_out=LeftOut(*settings["left_out"]) if "left_out" in settings else None,
    )
