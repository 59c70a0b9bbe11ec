"""The parameters' draws, from whatever holds them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_discpost.compat.traces import trace_group
from pymc_discpost.errors import DataError
from pymc_discpost.graph.batch import batch, stack_of
from pymc_discpost.graph.dims import like, lowered
from pymc_discpost.graph.edit import substitute
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.alignment import axes_in, counts_from_zero, in_model_order, labelled
from pymc_discpost.rows.reading import full_name
from pymc_discpost.rows.structure import Axis, RowModel
from pymc_discpost.types import Fit

_SAMPLE_DIMS = ("chain", "draw")


@dataclass(frozen=True)
class Draws:
    """Each parameter's values by its placeholder, with chains and draws on one leading axis."""

    values: dict[Variable, np.ndarray]
    chains: np.ndarray
    draws: np.ndarray
    repeats: int = 1

    def __len__(self) -> int:
        return len(self.chains) * len(self.draws) * self.repeats

    @classmethod
    def at(cls, *points: Mapping[Variable, np.ndarray]) -> "Draws":
        """One chain, with a draw for each point."""
        values = {parameter: np.stack([p[parameter] for p in points]) for parameter in points[0]}
        return cls(values, np.arange(1), np.arange(len(points)))

    def repeated(self, times: int) -> "Draws":
        """Each draw this many times running."""
        values = {parameter: x.repeat(times, axis=0) for parameter, x in self.values.items()}
        return replace(self, values=values, repeats=self.repeats * times)

    def unrepeated(self) -> "Draws":
        """The first of each run of repeats."""
        values = {parameter: x[:: self.repeats] for parameter, x in self.values.items()}
        return replace(self, values=values, repeats=1)

    def thinned(self, count: int) -> "Draws":
        """At most this many draws, evenly spread, as one chain."""
        picks = np.linspace(0, len(self) - 1, min(count, len(self)), dtype=int)
        values = {parameter: x[picks] for parameter, x in self.values.items()}
        return Draws(values, np.arange(1), np.arange(len(picks)))


def read_draws(
    model: pm.Model, row: RowModel, fit: Fit, stored_as: Callable[[str], str] = str
) -> Draws:
    """The values of the parameters that the rows read, in the model as it now is."""
    posterior = posterior_of(fit)
    needed = row.inputs
    values = {
        placeholder: values_of(model, name, posterior, placeholder.type.shape, stored_as).astype(
            placeholder.dtype
        )
        for name, placeholder in row.parameters.items()
        if placeholder in needed
    }
    return Draws(values, posterior["chain"].to_numpy(), posterior["draw"].to_numpy())


def current_variable(model: pm.Model, name: str) -> Variable:
    """What the likelihood reads under this name, which `pm.do` or `pm.observe` may have changed."""
    variable = model.named_vars.get(f"do_{name}", model[name])
    return model.rvs_to_values[variable] if variable in model.observed_RVs else variable


def values_of(
    model: pm.Model,
    name: str,
    posterior: xr.Dataset,
    shape: tuple[int, ...] | None = None,
    stored_as: Callable[[str], str] = str,
) -> np.ndarray:
    """A variable's value under each draw: from the trace, or computed from what is there."""
    variable = current_variable(model, name)
    count = _count(posterior)
    if variable in model.free_RVs:
        values = _stored(model, variable, stored_as(variable.name), posterior)
    else:
        random = [v for v in ancestors([variable], model.basic_RVs) if v in model.basic_RVs]
        known = {rv: values_of(model, rv.name, posterior, None, stored_as) for rv in random}
        inputs = {rv: pt.tensor(dtype=rv.dtype, shape=x.shape[1:]) for rv, x in known.items()}
        graph = lowered(substitute(variable, {rv: like(rv, x) for rv, x in inputs.items()}))
        stacks = {placeholder: stack_of(placeholder) for placeholder in inputs.values()}
        values = Interpreter({stacks[inputs[rv]]: x for rv, x in known.items()})(
            batch(graph, stacks)
        )
        values = np.broadcast_to(values, (count, *values.shape[1:]))
    if shape not in (None, values.shape[1:]) or not count:
        raise DataError(
            f'"{name}" has shape {shape} in the model, but its {count} draws have shape '
            f"{values.shape[1:]}. Pass the trace of this model."
        )
    return values


def _count(posterior: xr.Dataset) -> int:
    return posterior.sizes["chain"] * posterior.sizes["draw"]


def _stored(model: pm.Model, rv: Variable, name: str, posterior: xr.Dataset) -> np.ndarray:
    names = list(map(str, posterior.data_vars))
    short = [x for x in names if full_name(x, model.named_vars) == name]
    if (stored := name if name in names else next(iter(short), None)) is None:
        raise DataError(
            f'The trace has no draws of "{name}". Pass the trace of this model, sampled with all '
            "its variables."
        )
    draws = posterior[stored]
    draws = draws.expand_dims({d: posterior.sizes[d] for d in _SAMPLE_DIMS if d not in draws.dims})
    given = labelled(draws)
    axes = [
        _as_stored(axis, f"{stored}_dim_{a}", posterior)
        for a, axis in enumerate(axes_in(model, rv.name, rv.type.ndim))
    ]
    if len(axes) + 2 != draws.ndim:
        axes = [Axis()] * (draws.ndim - 2)
    cells = in_model_order(name, given, [*map(Axis, _SAMPLE_DIMS), *axes]).cells
    if any(a.labels is not None and len(a.labels) < draws.sizes.get(a.dim, 0) for a in axes):
        raise DataError(
            f'The draws of "{name}" have labels that the model lacks. Pass the trace of this model.'
        )
    return cells.reshape(_count(posterior), *cells.shape[2:])


def _as_stored(axis: Axis, default_dim: str, posterior: xr.Dataset) -> Axis:
    """PyMC names an axis that has no dim after its variable, and numbers one without coords."""
    axis = replace(axis, dim=axis.dim or default_dim)
    found = posterior.indexes.get(axis.dim)
    is_numbered = found is not None and found.dtype.kind == "i"
    if axis.labels is None and is_numbered and counts_from_zero(found.sort_values()):
        return replace(axis, labels=pd.RangeIndex(len(found)))
    return axis


def posterior_of(fit: Fit) -> xr.Dataset:
    """The draws as a dataset with the dims chain and draw. A point is one draw of one chain."""
    if isinstance(fit, xr.DataArray) and fit.name is not None:
        fit = fit.to_dataset()
    fit = fit if isinstance(fit, xr.Dataset) else getattr(fit, "point", fit)
    posterior = trace_group(fit, "posterior")
    if posterior is None and isinstance(fit, xr.Dataset | xr.DataTree):
        is_group = isinstance(fit, xr.Dataset) or not fit.children
        posterior = (fit if isinstance(fit, xr.Dataset) else fit.to_dataset()) if is_group else None
    if posterior is None and isinstance(fit, dict):
        posterior = xr.Dataset({name: _entry(name, value) for name, value in fit.items()})
    if posterior is None:
        raise DataError(
            f"The {type(fit).__name__} holds no posterior draws. Pass the result of pm.sample or "
            "of conditional_ml."
        )
    if "sample" in posterior.dims and "draw" not in posterior.dims:
        stacked = [name for name in ("sample", *_SAMPLE_DIMS) if name in posterior.coords]
        posterior = posterior.drop_vars(stacked).rename(sample="draw")
    return posterior.expand_dims([dim for dim in _SAMPLE_DIMS if dim not in posterior.dims])


def _entry(name: str, value: object) -> xr.DataArray:
    """One value of a point, on dims of its own, since xarray would align equal dims by itself."""
    given = labelled(value)
    is_named = isinstance(value, xr.DataArray)
    dims = given.dims if is_named else [f"{name}_{axis}" for axis in range(given.cells.ndim)]
    coords = {d: x.rename(d) for d, x in zip(dims, given.labels, strict=True) if x is not None}
    return xr.DataArray(np.asarray(given.cells), coords, dims)
