"""A column's values in a few bands with round ends, as a scorecard lists them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from pymc_discpost.errors import DataError
from pymc_discpost.estimator.design import Design
from pymc_discpost.estimator.effects import columns_of
from pymc_discpost.tables.columns import Column
from pymc_discpost.tables.frames import Name, plain_name

_MISSING = "(missing)"


@dataclass(frozen=True)
class Bands:
    """The column at `position` among the cells. A band starts at its cut; the last is the gaps'."""

    name: Name
    position: int
    cuts: tuple[float, ...]
    labels: tuple[str, ...]

    @classmethod
    def learn(cls, column: Column, position: int, cells: np.ndarray, count: int) -> Self:
        """A band for each level, or at most `count` of about equally many rows."""
        if column.levels:
            cuts = tuple(map(float, range(1, len(column.levels))))
            return cls(column.name, position, cuts, (*column.level_names, _MISSING))
        values = cells[:, position]
        cuts = _cuts(values[~np.isnan(values)], count)
        ends = [np.format_float_positional(cut, trim="-") for cut in cuts]
        middle = [f"from {low} to under {high}" for low, high in pairwise(ends)]
        labels = [f"under {ends[0]}", *middle, f"from {ends[-1]} up"] if ends else ["any value"]
        return cls(column.name, position, cuts, (*labels, _MISSING))

    def of(self, cells: np.ndarray) -> np.ndarray:
        """Each row's band."""
        values = cells[:, self.position]
        return np.where(np.isnan(values), len(self.labels) - 1, np.digitize(values, self.cuts))


def bands_of(
    design: Design, cells: np.ndarray, columns: Sequence[Hashable] | None, count: int
) -> list[Bands]:
    """Those of the chosen columns; by default of all that are in use, in the table's order."""
    usable = {x.name: (x, j) for j, x in enumerate(columns_of(design)) if x.kind != "gap"}
    names = [name for name in design.names if name in usable]
    if columns is not None:
        names = list(map(plain_name, [columns] if isinstance(columns, str) else columns))
    if unknown := [name for name in names if name not in usable]:
        raise DataError(f"Column {unknown[0]!r} is not among those in use, {list(usable)}.")
    if len(cells) < 2 or not names:
        raise DataError("A scorecard needs at least two rows and a column.")
    return [Bands.learn(*usable[name], cells, count) for name in dict.fromkeys(names)]


def _cuts(values: np.ndarray, count: int) -> tuple[float, ...]:
    distinct = np.unique(values)
    if len(distinct) <= count:
        return tuple(distinct[1:].tolist())
    levels = np.arange(1, count) / count
    # Where most rows share the least value, the first band holds just those.
    exact = np.unique(np.quantile(values, levels, method="higher").clip(distinct[1]))
    ends = np.unique([distinct[0], *exact, distinct[-1]])
    rounded = set()
    for cut in exact:
        room = np.abs(ends[ends != cut] - cut).min()
        rounded.add(round(float(cut), -int(np.floor(np.log10(room / 2)))) + 0.0)
    return tuple(sorted(rounded))
