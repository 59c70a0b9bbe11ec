"""Groups that new rows give by name, as the codes that the model looks up."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from pytensor.graph.basic import Variable

from pymc_discpost.errors import DataError
from pymc_discpost.graph.axes import origins
from pymc_discpost.graph.edit import before_casts
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.alignment import axes_in, labelled
from pymc_discpost.rows.reading import full_name
from pymc_discpost.rows.validity import lookups
from pymc_discpost.types import Values


def with_group_codes(
    rewrite: Rewrite, data: Mapping[str, Values], *, new_groups: bool
) -> tuple[dict[str, Values], dict[str, pd.Index]]:
    """The data with codes in place of names; and for each dim so named, the name of every code.

    Only text is a name. Numbers are codes, even where the coords are numbers too.
    """
    data = dict(data)
    names: dict[str, pd.Index] = {}
    for column, dim in _dims_looked_up(rewrite).items():
        key = next((key for key in data if full_name(key, [column])), None)
        if key is None or not _is_text(given := labelled(data[key]).cells):
            continue
        known = names.get(dim, pd.Index(list(map(str, rewrite.model.coords[dim]))))
        cells = pd.Index(np.asarray(given, object))
        unseen = cells[~cells.isin(known) & cells.notna()].unique().sort_values()
        if len(unseen) and not new_groups:
            raise DataError(
                f'"{column}" holds {unseen[0]!r}, which is not among the coords of "{dim}". For a '
                "group that the fit has not seen, pass new_groups=True."
            )
        names[dim] = known.append(unseen)
        codes = np.where(cells.isna(), np.nan, names[dim].get_indexer(cells))
        [index] = labelled(data[key]).labels
        data[key] = codes if index is None else pd.Series(codes, index)
    return data, names


def _is_text(cells: np.ndarray) -> bool:
    return cells.ndim == 1 and pd.api.types.infer_dtype(np.asarray(cells, object)) == "string"


def _dims_looked_up(rewrite: Rewrite) -> dict[str, str]:
    """For each pm.Data that is itself an index, the dim of the entries that it picks."""
    row = rewrite.analysis.row
    model = rewrite.model
    columns = {column.value: column.name for column in row.covariates}
    named: dict[Variable, str | None] = {x: name for name, x in row.parameters.items()}
    named |= {x: container.name for x, container in row.containers.items()}
    found: dict[str, str] = {}
    for lookup in lookups(row):
        if (index := before_casts(lookup.index)) not in columns:
            continue
        for source, axis in origins(lookup.base, lookup.axis):
            if source in named:
                dim = axes_in(model, named[source], source.ndim)[axis]
                found |= {} if dim.labels is None else {columns[index]: str(dim.dim)}
    return found
