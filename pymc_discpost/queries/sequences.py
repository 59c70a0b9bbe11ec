"""New rows that are sequences, of any lengths."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from pymc_discpost.analysis.analyse import analyse
from pymc_discpost.analysis.lengths import free_dims
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.rewriting.record import Rewrite, bound_to
from pymc_discpost.rows.reading import full_name
from pymc_discpost.rows.structure import Site
from pymc_discpost.tables.sequences import read_sequences
from pymc_discpost.types import Values


def for_sequences(
    rewrite: Rewrite, data: Mapping[str, Values]
) -> tuple[Rewrite, Mapping[str, Values]]:
    """The data with lists of sequences padded, and the rewrite for as many steps as they have."""
    row = rewrite.analysis.row
    if rewrite.original is None or not (free := free_dims(rewrite.original, row)):
        return rewrite, data
    data = dict(data)
    lengths: dict[str, int] = {}
    features = {site.name: site for site in row.features}
    for name, given in data.items():
        if (site := features.get(full_name(name, features) or "")) is None:
            continue
        dims = [axis.dim for axis in site.axes]
        if site.axis == 0 and len(dims) in (2, 3) and dims[1] in free:
            given = data[name] = _padded(site, given)
        sizes = dict(zip(dims, np.shape(given), strict=True)) if np.ndim(given) == len(dims) else {}
        sizes |= given.sizes if isinstance(given, xr.DataArray) else {}
        trained = dict(zip(dims, site.value.type.shape, strict=True))
        lengths |= {
            dim: sizes[dim] for dim in free & {*dims} & {*sizes} if sizes[dim] != trained[dim]
        }
    return _with_lengths(rewrite, lengths) if lengths else rewrite, data


def _padded(site: Site, given: Values) -> Values:
    is_one_column = site.value.ndim == 3 and site.value.type.shape[-1] == 1
    if isinstance(given, xr.DataArray):
        return given
    if hasattr(given, "ndim") and given.ndim > 1 and not (is_one_column and given.ndim == 2):
        return given
    cells = read_sequences(given)
    if site.value.ndim == 2 and cells.sizes["feature"] == 1:
        cells = cells.squeeze("feature", drop=True)
    names = zip(cells.dims, site.axes, strict=False)
    return cells.rename({old: axis.dim for old, axis in names if axis.dim})


def _with_lengths(rewrite: Rewrite, lengths: dict[str, int]) -> Rewrite:
    assert rewrite.original is not None
    try:
        analysis = analyse(rewrite.original, rewrite.analysis.target.name, rewrite.latents, lengths)
    except (ModelError, TypeError, ValueError) as error:
        raise DataError(
            f"The data have the lengths {lengths}, but the model cannot take them ({error}). Give "
            "them the shape of the training rows, with NaN for what is unknown."
        ) from error
    analysis = replace(analysis, table=replace(analysis.table, weights=rewrite.table().weights))
    return bound_to(rewrite.model, replace(rewrite, analysis=analysis, follows_data=False))
