"""Which missing measurement would say the most about a row's class."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import entr

from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.queries.drawing import drawn_values
from pymc_discpost.queries.probabilities import mean_probabilities
from pymc_discpost.queries.request import Options, Request, read_request
from pymc_discpost.queries.results import by_row
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.rows.screening import column_names
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.support import finite_support, known_from
from pymc_discpost.types import Fit, RowData

_DRAWS = 200
# A grid of outcomes spans a few simulated ones. Where it fails, many are summarised by quantiles.
_GRID_SAMPLES = 2000
_GRID_POINTS = 65
_MANY_SAMPLES = 20_000
_QUANTILES = 512
# The simulated outcomes share about this many sets of nodes, or one for each draw.
_SETS_OF_NODES = 16
# How far a grid may miss a class's probability, or the value on every other point of it.
_TOLERANCE = 4e-3
_CELLS_AT_ONCE = 5_000_000


def value_of_information(
    model: pm.Model,
    idata: Fit,
    data: RowData | None = None,
    *,
    target: str | None = None,
    **options: Unpack[Options],
) -> xr.DataArray:
    """Give the expected fall in the class's entropy from measuring each missing cell.

    That is the mutual information of the cell and the class, given the row's seen cells. It uses
    200 of the draws, and a grid of outcomes. Where that grid is not accurate to 0.004, as at a
    spike, it averages over 20,000 simulated outcomes instead.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`. For long data, add a line of NaN for a planned measurement:
        a row's last gap in each column is the one that is valued.
    **options
        ``hide``, ``new_groups``, ``prevalence``, ``order``, ``integration`` and ``progressbar``, as
        in :func:`predict_proba`.

    Returns
    -------
    xarray.DataArray
        In nats, with dims (row, feature). It is 0 for a cell that is seen. The columns of a matrix
        are named as "x[age]".

    Raises
    ------
    ModelError
        For a purely discriminative fit, which has no model of the features.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     test = pm.Bernoulli("test", pm.Beta("p", 1, 1, shape=2)[c], observed=[0, 1, 1])
    >>> rows = {"test": [np.nan, 1]}
    >>> value_of_information(model, {"p": [0.1, 0.9]}, rows, target="c").values.round(3)
    array([[0.368],
           [0.   ]])
    """
    rewrite = rewrite_of(model, target)
    rewrite.analysis.target.require_classes("value_of_information")
    request = read_request(rewrite, idata, data, options, of_features=True, averaged=True)
    if request.draws.repeats == 1:  # Repeats stand for the prior of new groups, and are all needed.
        request = replace(request, draws=request.draws.thinned(_DRAWS))
    request = request.without_labels()
    names = [name for site in request.analysis.row.features for name in column_names(site)]
    result = request.zeros(len(request.table), len(names))
    result[:] = np.nan
    for samples, outcomes_of in ((_GRID_SAMPLES, _grid), (_MANY_SAMPLES, _quantiles)):
        left = np.flatnonzero(np.isnan(result).any(axis=1))
        step = max(_CELLS_AT_ONCE // (samples * max(len(names), 1)), 1)
        for start in range(0, len(left), step):
            rows = left[start : start + step]
            result[rows] = _information(request.take(rows), result[rows], samples, outcomes_of)
    return by_row(result, "value_of_information", request.table, {"feature": names})


@dataclass(frozen=True)
class _Outcomes:
    """Values of a cell, with the `widths` that weight their densities, or else their `counts`."""

    values: np.ndarray
    widths: np.ndarray | None = None
    counts: np.ndarray | None = None


_OutcomeRule = Callable[[np.ndarray, range | None], _Outcomes]


def _information(
    request: Request, known: np.ndarray, samples: int, outcomes_of: _OutcomeRule
) -> np.ndarray:
    """The values of shape (rows, columns), for those not yet `known`; NaN where the rule fails."""
    features = request.analysis.row.features
    result = known.copy()
    many = replace(
        request, draws=request.draws.repeated(max(_SETS_OF_NODES // len(request.draws), 1))
    )
    copies = max(samples // len(many.draws), 1)
    margins = request.log_margin()
    now = mean_probabilities(request)
    ends = np.cumsum([len(column_names(site)) for site in features])
    blocks = np.split(result, ends[:-1], axis=1)
    for site, simulated, block in zip(
        features, drawn_values(many, features, 0, copies), blocks, strict=True
    ):
        holder = request.table.holder(site)
        owners = np.arange(len(holder)) if site.observations is None else holder.index.to_numpy()
        gaps = request.table.gaps_of(site).reshape(len(holder), block.shape[1])
        last_gaps = {(owners[entry], cell): entry for entry, cell in np.argwhere(gaps)}
        wanted = {key: entry for key, entry in last_gaps.items() if np.isnan(block[key])}
        block[np.isnan(block)] = 0.0
        if not wanted:
            continue
        bounds = known_from(request.analysis.row, request.table.by_observation(site.observations))
        support = finite_support(site.distribution, bounds) if site.is_discrete else None
        simulated = simulated.reshape(len(simulated), *gaps.shape)
        grids = {key: outcomes_of(simulated[:, i, key[1]], support) for key, i in wanted.items()}
        sizes = [len(grid.values) for grid in grids.values()]
        entries = np.repeat(list(wanted.values()), sizes)
        cells = np.repeat([cell for _, cell in wanted], sizes)
        values = np.concatenate([grid.values for grid in grids.values()])
        densities = _densities(request, site, entries, cells, values, margins[:, owners[entries]])
        for key, each in zip(grids, np.split(densities, np.cumsum(sizes)[:-1]), strict=True):
            block[key] = _checked_information(grids[key], each, now[key[0]])
    return result


def _densities(
    request: Request,
    site: Site,
    entries: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    log_margins: np.ndarray,
) -> np.ndarray:
    """p(c, value | the seen cells) for each value in its cell, of shape (values, classes)."""
    table, positions = request.table.take_entries(site, entries)
    shape = table.gaps_of(site).shape
    filled = np.array(table.holder(site).values[site.value]).reshape(shape[0], -1)
    gaps = table.gaps_of(site).reshape(filled.shape).copy()
    filled[positions, cells] = values
    gaps[positions, cells] = False
    measured = replace(
        request, table=table.with_array(site, filled.reshape(shape), gaps.reshape(shape))
    )
    densities = np.zeros((len(table), request.target.n_columns))
    # Not by `blocks`, which would refuse an outcome that some draw cannot give.
    for block in in_blocks(measured.joint.parts, request.draws):
        varying, common = block.outputs
        rest = common - log_margins[block.draws, block.rows]
        densities[block.rows] += np.exp(varying + rest[..., None]).sum(axis=0)
    return densities / len(request.draws)


def _checked_information(outcomes: _Outcomes, densities: np.ndarray, now: np.ndarray) -> float:
    """NaN unless a grid holds each class's probability `now`, and half its points would do."""
    if outcomes.counts is not None:
        totals = np.maximum(densities.sum(axis=1), np.finfo(float).tiny)
        with np.errstate(invalid="ignore"):  # A draw may round to where its density is infinite.
            masses = densities * (outcomes.counts / totals)[:, None]
        return _mutual_information(masses[np.isfinite(totals)])
    assert outcomes.widths is not None
    masses = densities * outcomes.widths[:, None]
    if not np.abs(masses.sum(axis=0) - now).sum() <= _TOLERANCE:
        return np.nan
    value = _mutual_information(masses)
    is_exact = np.all(outcomes.widths == 1)
    return (
        value if is_exact or abs(_mutual_information(masses[::2]) - value) <= _TOLERANCE else np.nan
    )


def _mutual_information(masses: np.ndarray) -> float:
    masses = masses / masses.sum()
    apart = entr(masses.sum(axis=0)).sum() + entr(masses.sum(axis=1)).sum()
    return max(apart - entr(masses).sum(), 0.0)


def _grid(samples: np.ndarray, support: range | None) -> _Outcomes:
    """Every value of a small count; for any other cell, points that thin out in the tails."""
    low = samples.min()
    high = samples.max()
    is_whole = samples.dtype.kind != "f"
    if is_whole and (len(support) if support else high - low + 1) <= _GRID_POINTS:
        values = np.array(support or range(low, high + 1))
        return _Outcomes(values, np.ones(len(values)))
    is_positive = low > 0
    scaled = np.log(samples) if is_positive else samples
    first, middle, third = np.quantile(scaled, [0.1, 0.5, 0.9])
    scale = third - first or 1.0
    steps = np.arcsinh((scaled - middle) / scale)
    values = middle + scale * np.sinh(np.linspace(steps.min(), steps.max(), _GRID_POINTS))
    values = np.exp(values) if is_positive else values
    values = np.unique(np.clip(np.round(values) if is_whole else values, low, high))
    if len(values) == 1:
        return _Outcomes(values, np.ones(1))
    widths = np.gradient(values)
    widths[[0, -1]] = (widths[[0, -1]] + is_whole) / 2
    return _Outcomes(values, widths)


def _quantiles(samples: np.ndarray, support: range | None) -> _Outcomes:
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    values, counts = np.unique(np.quantile(samples, levels, method="nearest"), return_counts=True)
    return _Outcomes(values, counts=counts)
