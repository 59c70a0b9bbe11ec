"""A few numbers that a model gives under a few of its draws, by which to know it again."""

import warnings

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob import conditional_logp
from pytensor.graph.traversal import ancestors

from pymc_discpost.errors import DataError, DataWarning, IntegrationWarning
from pymc_discpost.graph.dims import like, lowered
from pymc_discpost.graph.edit import substitute
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.joint.matrix import Joint, build_joint
from pymc_discpost.queries.request import read_request
from pymc_discpost.queries.row_terms import fitted_terms, row_terms
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.draws import values_of
from pymc_discpost.types import RowData

_DRAWS = 4
_ROWS = 12
# Another release may place the nodes of an integral differently.
_EXACT = 1e-6
_QUADRATURE = 2e-3
_MONTE_CARLO = 0.1
_MEANINGS = {
    "predictions": "it predicts differently",
    "log_likelihood": "its likelihood differs",
    "log_prior": "its prior differs",
}


def take_probes(rewrite: Rewrite, posterior: xr.Dataset) -> xr.Dataset:
    """The predictions for some training rows, the log-likelihood of all, and the log prior."""
    some = _some_draws(posterior)
    table = rewrite.table()
    rows = np.unique(np.linspace(0, len(table) - 1, _ROWS, dtype=int))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", IntegrationWarning)
        request = read_request(rewrite, some).take(rows)
        terms = row_terms(request)
        fitted = fitted_terms(rewrite, some)
    predictions = np.exp(terms.columns) if request.target.classes else terms.conditional[None]
    return xr.Dataset(
        {
            "predictions": (("class", "draw", "row"), predictions),
            # On the scale on which the rows' errors of integration add up.
            "log_likelihood": ("draw", fitted.sum(axis=1) / np.sqrt(len(table))),
            "log_prior": ("draw", _log_prior(rewrite, some)),
        }
    )


def probe_example(rewrite: Rewrite, posterior: xr.Dataset, example: RowData) -> xr.DataArray:
    """The predictions for rows that the user brings, which need no training row."""
    has_classes = bool(rewrite.analysis.target.classes)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", IntegrationWarning)
        warnings.simplefilter("ignore", DataWarning)  # Made-up rows need not look real.
        request = read_request(
            rewrite, _some_draws(posterior), example, with_labels=not has_classes
        )
        if not len(request.table):
            raise DataError("The example has no rows.")
        if has_classes:
            found = request.log_conditional()
        elif request.analysis.is_informed(request.table).all():
            found = row_terms(request).conditional[None]
        else:
            raise DataError(
                "For a target without classes, give each example row a value of it too."
            )
        attrs = {"tolerance": _tolerance(request.joint)}
    return xr.DataArray(found, dims=["example_class", "draw", "example_row"], attrs=attrs)


def predicts_example(
    rewrite: Rewrite, posterior: xr.Dataset, example: RowData, probes: xr.Dataset
) -> bool:
    """Whether this model predicts the example as did the one that gave the `probes`."""
    now = probe_example(rewrite, posterior, example)
    return _agree(now, probes["example"], now.attrs["tolerance"])


def has_same_prior(rewrite: Rewrite, posterior: xr.Dataset, probes: xr.Dataset) -> bool:
    """Whether this model has the prior of the one that gave the `probes`."""
    return _agree(_log_prior(rewrite, _some_draws(posterior)), probes["log_prior"], _EXACT)


def what_changed(rewrite: Rewrite, posterior: xr.Dataset, probes: xr.Dataset) -> str | None:
    """In words, how this model differs from the one that gave the `probes`."""
    try:
        found = take_probes(rewrite, posterior)
    except DataError as error:
        return f"the draws do not fit it ({error})"
    of_rows = _tolerance(build_joint(rewrite.analysis, rewrite.table(), rewrite.integration))
    for name, meaning in _MEANINGS.items():
        if not _agree(found[name], probes[name], _EXACT if name == "log_prior" else of_rows):
            return meaning
    return None


def _some_draws(posterior: xr.Dataset) -> xr.Dataset:
    picks = np.unique(np.linspace(0, posterior.sizes["draw"] - 1, _DRAWS, dtype=int))
    return posterior.isel(chain=[0], draw=picks)


def _tolerance(joint: Joint) -> float:
    return _MONTE_CARLO if joint.is_monte_carlo else _QUADRATURE if joint.orders else _EXACT


def _agree(now: np.ndarray | xr.DataArray, then: xr.DataArray, tolerance: float) -> bool:
    return now.shape == then.shape and np.allclose(now, then, _EXACT, tolerance, equal_nan=True)


def _log_prior(rewrite: Rewrite, draws: xr.Dataset) -> np.ndarray:
    """All of the density but the rows', less that at the first draw, as PyMC may mend a constant.

    A term is left out if the trace lacks a variable that it reads.
    """
    model = rewrite.model
    absent = {rv for rv in model.free_RVs if rv.name not in draws or rv.name in rewrite.replaced}
    kept = [
        x
        for x in [*model.basic_RVs, *model.potentials]
        if x.name not in rewrite.replaced and absent.isdisjoint(ancestors([x]))
    ]
    known = {rv: values_of(model, rv.name, draws) for rv in kept if rv in model.basic_RVs}
    stand_ins = {rv: rv.type(rv.name) for rv in known}
    terms = list(conditional_logp(stand_ins).values()) if known else []
    terms += [substitute(x, stand_ins) for x in kept if x in model.potentials]
    inputs = {rv: pt.tensor(dtype=rv.dtype, shape=x.shape[1:]) for rv, x in known.items()}
    plain = {stand_ins[rv]: like(rv, placeholder) for rv, placeholder in inputs.items()}
    graphs = [lowered(substitute(term, plain)) for term in terms]
    totals = np.zeros(draws.sizes["draw"])
    for draw in range(len(totals)):
        evaluate = Interpreter({inputs[rv]: x[draw].astype(rv.dtype) for rv, x in known.items()})
        totals[draw] = sum(np.sum(evaluate(graph)) for graph in graphs)
    with np.errstate(invalid="ignore"):
        return totals - totals[0]
