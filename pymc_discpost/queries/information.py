"""Which missing measurement would say the most about a row's class."""

from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import entr

from pymc_discpost.joint.backward import target_as_latent
from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.joint.integration_error import accurate_joint
from pymc_discpost.joint.log_probabilities import log_probabilities
from pymc_discpost.queries.drawing import drawn_values
from pymc_discpost.queries.gaps import draws_of_features
from pymc_discpost.queries.results import by_row, classes_of, rows_for
from pymc_discpost.rewriting.record import Rewrite, rewrite_of
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.screening import column_names
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.support import finite_support
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Fit, RowData

_DRAWS, _SAMPLES, _OUTCOMES = 200, 2000, 64
_CELLS_AT_ONCE = 5_000_000


def value_of_information(
    model: pm.Model, idata: Fit, data: RowData | None = None, *, target: str | None = None
) -> xr.DataArray:
    """Give the expected fall in the class's entropy from measuring each missing cell.

    That is the mutual information of the cell and the class, given the row's seen cells. It uses
    200 of the draws, and a grid of outcomes for a continuous cell.

    Parameters
    ----------
    model, idata, data, target
        As in :func:`predict_proba`. For long data, add a line of NaN for a planned measurement:
        a row's last gap in each column is the one that is valued.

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
    classes_of(rewrite.analysis, "value_of_information")
    draws = draws_of_features(rewrite, idata, "value_of_information")
    features = rewrite.analysis.row.features
    table = target_as_latent(rewrite.analysis, rows_for(rewrite, data))[1]
    draws = draws.thinned(_DRAWS)
    names = [name for site in features for name in column_names(site)]
    step = max(_CELLS_AT_ONCE // (_SAMPLES * max(len(names), 1)), 1)
    result = np.zeros((len(table), len(names)))
    for start in range(0, len(table) if features else 0, step):
        result[start : start + step] = _information(
            rewrite, table.take(slice(start, start + step)), draws
        )
    return by_row(result, "value_of_information", table, {"feature": names})


def _information(rewrite: Rewrite, table: Table, draws: Draws) -> np.ndarray:
    analysis = rewrite.analysis
    features = rewrite.analysis.row.features
    times = _SAMPLES // len(draws)
    many = replace(
        draws,
        values={p: x.repeat(times, 0) for p, x in draws.values.items()},
        draws=np.arange(len(draws) * times),
    )
    samples = drawn_values(rewrite, analysis, table, many, features, 0)
    margins = np.empty((len(draws), len(table)))
    _, joint = accurate_joint(analysis, table, rewrite.integration, draws, "for these rows")
    for block in log_probabilities(joint, draws, margin=True):
        margins[block.draws, block.rows] = block.log_margin
    return np.hstack(
        [
            _of_feature(rewrite, table, draws, margins, *pair)
            for pair in zip(features, samples, strict=True)
        ]
    )


def _of_feature(
    rewrite: Rewrite,
    table: Table,
    draws: Draws,
    margins: np.ndarray,
    site: Site,
    samples: np.ndarray,
) -> np.ndarray:
    holder, shape = table.holder(site), site.value.type.shape
    owners = np.arange(len(table)) if site.observations is None else holder.index.to_numpy()
    gaps = table.gaps_of(site).reshape(len(holder), -1)
    result = np.zeros((len(table), len(column_names(site))))
    last = {(owners[entry], cell): entry for entry, cell in np.argwhere(gaps)}
    if not last:
        return result
    support = (
        finite_support(site.distribution, table.by_observation(site.observations).evaluate)
        if site.is_discrete
        else None
    )
    samples = samples.reshape(len(samples), len(holder), -1)
    grids = [_outcomes(samples[:, entry, cell], support) for (_, cell), entry in last.items()]
    counts = [len(values) for values, _, _ in grids]
    entries, cells = np.repeat(list(last.values()), counts), np.repeat([c for _, c in last], counts)

    measured, positions = table.take_entries(site, entries)
    values = measured.holder(site).values[site.value].reshape(-1, gaps.shape[1]).copy()
    still = measured.gaps_of(site).reshape(values.shape).copy()
    values[positions, cells] = np.concatenate([grid[0] for grid in grids])
    still[positions, cells] = False
    measured = measured.with_array(site, values.reshape(-1, *shape), still.reshape(-1, *shape))
    _, joint = accurate_joint(
        rewrite.analysis, measured, rewrite.integration, draws, "for these rows"
    )
    densities = np.zeros((len(measured), len(joint.analysis.target.class_names)))
    for block in in_blocks(joint.parts, draws):
        rest = block.outputs[1] - margins[block.draws, owners[entries[block.rows]]]
        densities[block.rows] += np.exp(block.outputs[0] + rest[..., None]).sum(axis=0)

    for key, (_, widths, shares), own in zip(
        last, grids, np.split(densities, np.cumsum(counts)[:-1]), strict=True
    ):
        totals = own.sum(axis=1)
        shares = totals * widths if shares is None else shares
        given, shares = own / np.where(totals > 0, totals, 1)[:, None], shares / shares.sum()
        result[key] = max(entr(shares @ given).sum() - shares @ entr(given).sum(axis=1), 0.0)
    return result


def _outcomes(
    samples: np.ndarray, support: range | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Values for a cell, the width that each stands for, and their shares if a density has none."""
    low, high, is_whole = samples.min(), samples.max(), samples.dtype.kind != "f"
    if is_whole and (len(support or ()) <= _OUTCOMES if support else high - low < _OUTCOMES):
        values = np.array(support or range(low, high + 1))
        return values, np.ones(len(values)), None
    if not is_whole and len(np.unique(samples)) < len(samples):  # It has atoms, as if censored.
        levels = (np.arange(4 * _OUTCOMES) + 0.5) / (4 * _OUTCOMES)
        values, counts = np.unique(
            np.quantile(samples, levels, method="nearest"), return_counts=True
        )
        return values, np.ones(len(values)), counts.astype(float)
    is_positive = low > 0
    scaled = np.log(samples) if is_positive else samples
    first, middle, third = np.quantile(scaled, [0.1, 0.5, 0.9])
    scale = third - first or 1.0
    steps = np.arcsinh((scaled - middle) / scale)
    values = middle + scale * np.sinh(np.linspace(steps.min(), steps.max(), _OUTCOMES))
    values = np.exp(values) if is_positive else values
    values = np.unique(np.clip(np.round(values) if is_whole else values, low, high))
    widths = np.gradient(values)
    widths[[0, -1]] = (widths[[0, -1]] + is_whole) / 2
    return values, widths, None
