"""What a file without the training rows holds in their place.

A family is a function of rows, but takes only each column's centre, spread and levels from them.
So when such a file is opened, the family is called on rows that have just those summaries.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypedDict

import numpy as np

from pymc_discpost.tables import TableEncoding
from pymc_discpost.tables.checks import ColumnProfile
from pymc_discpost.tables.frames import Name


class Summary(TypedDict):
    """A column's number of gaps and of values; and their moments, or the count of each level."""

    gaps: int
    seen: int
    mean: float
    sd: float
    counts: list[int]


def summarise_columns(encoding: TableEncoding | None, cells: np.ndarray) -> list[Summary]:
    """Nothing in these joins two columns, or a column and the labels. Documents have none."""
    summaries = []
    for column, x in zip(encoding.columns, cells.T, strict=True) if encoding else ():
        summaries.append(summarise_numbers(x))
        if column.levels:
            summaries[-1]["counts"] = np.bincount(x[~np.isnan(x)].astype(int)).tolist()
    return summaries


def summarise_numbers(x: np.ndarray) -> Summary:
    """That of one column without levels."""
    seen = np.sort(x[~np.isnan(x)])
    gaps = len(x) - len(seen)
    return Summary(
        gaps=gaps, seen=len(seen), mean=float(seen.mean()), sd=float(seen.std()), counts=[]
    )


def cells_like(kinds: Iterable[str], summaries: list[Summary]) -> np.ndarray:
    """Rows whose columns have these summaries."""
    return np.column_stack(list(map(_column_like, kinds, summaries)))


def _column_like(kind: str, summary: Summary) -> np.ndarray:
    ramp = np.arange(summary["seen"])
    values: np.ndarray
    if kind == "number":
        values = summary["mean"] + summary["sd"] * (ramp - ramp.mean()) / ramp.std()
    elif kind == "count":
        each, left = divmod(round(summary["mean"] * len(ramp)), len(ramp))
        values = each + (ramp < left)
        if not left:  # A constant column would be dropped.
            values[:2] += 1, -1
    else:
        values = np.arange(len(summary["counts"])).repeat(summary["counts"])
    return np.append(values, np.full(summary["gaps"], np.nan))


def rounded(profiles: Mapping[Name, ColumnProfile]) -> dict[Name, ColumnProfile]:
    """Quantiles are true values, so keep them only to about a hundredth of their range."""
    return {name: _rounded(profile) for name, profile in profiles.items()}


def _rounded(profile: ColumnProfile) -> ColumnProfile:
    if not (len(profile.quantiles) and (width := np.ptp(profile.quantiles))):
        return profile
    digits = 2 - round(np.log10(width))
    return replace(profile, quantiles=np.round(profile.quantiles, digits).tolist())
