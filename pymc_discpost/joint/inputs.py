"""The arrays behind the placeholders of a one-row graph."""

from collections.abc import Collection
from copy import copy

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.rows.structure import Cells, RowModel, Site
from pymc_discpost.rows.support import known_from
from pymc_discpost.rows.table import Table


class Inputs:
    """Hands out placeholders for a table's masks and for whatever else is derived from it.

    Attributes
    ----------
    known
        What the table says of a distribution's parameter, such as a bound.
    live
        The sites whose data may change after the graph is built.
    reusable
        Whether complete data should give the graph that gappy data would, to share its compilation.
    rows, whole
        The arrays with an entry for each row, and those without.
    masks, centres
        For some sites, the placeholder of the cells that are seen, and of a typical row.
    without_closed_form
        The names of the vectors whose gaps have proved to need quadrature.
    """

    def __init__(
        self,
        row: RowModel,
        table: Table,
        live: Collection[Site],
        *,
        reusable: bool,
        without_closed_form: Collection[str] = (),
    ) -> None:
        self.table = table
        self.known = known_from(row, table)
        self.live = live
        self.reusable = reusable
        self.without_closed_form = without_closed_form
        self.rows: dict[Variable, Cells] = dict(table.values)
        self.whole: dict[Variable, np.ndarray] = {}
        self.masks: dict[Site, TensorVariable] = {}
        self.centres: dict[Site, TensorVariable] = {}

    def take(self, rows: np.ndarray) -> "Inputs":
        """The same placeholders, for some of the rows."""
        taken = copy(self)
        taken.table = self.table.take(rows)
        taken.rows = {placeholder: array[rows] for placeholder, array in self.rows.items()}
        return taken

    def gaps(self, site: Site) -> np.ndarray | None:
        """Where the site's data is missing, if anywhere."""
        return self.table.gaps.get(site.value)

    def seen(self, site: Site) -> TensorVariable | None:
        """The mask of the cells that are seen; None if they all are, and will stay so."""
        gaps = self.gaps(site)
        may_change = site in self.live and site.is_cellwise and not site.is_parent
        if site not in self.masks and (gaps is not None or may_change):
            shape = (len(self.table), *site.value.type.shape)
            self.masks[site] = self.per_row(np.ones(shape, bool) if gaps is None else ~gaps)
        return self.masks.get(site)

    def centre(self, site: Site, typical: np.ndarray) -> TensorVariable:
        """A typical row, which follows the data if that can change."""
        self.centres[site] = self.shared(typical, any_length=False)
        return self.centres[site]

    def per_row(self, array: Cells, *, any_length: bool = False) -> TensorVariable:
        """A placeholder for one row of the array."""
        placeholder = _placeholder(array.dtype.name, array.shape[1:], any_length=any_length)
        self.rows[placeholder] = array
        return placeholder

    def shared(self, array: np.ndarray, *, any_length: bool = True) -> TensorVariable:
        """A placeholder for the whole array; with `any_length`, other data give the same graph."""
        placeholder = _placeholder(array.dtype.name, array.shape, any_length=any_length)
        self.whole[placeholder] = array
        return placeholder


def _placeholder(dtype: str, shape: tuple[int, ...], *, any_length: bool) -> TensorVariable:
    return pt.tensor(dtype=dtype, shape=(None, *shape[1:]) if any_length else shape)
