"""The parameters' draws, from whatever holds them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from pytensor.graph.basic import Variable

from pymc_discpost.compat.traces import trace_group
from pymc_discpost.errors import DataError
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.rows.structure import RowModel


@dataclass(frozen=True)
class Draws:
    """Each parameter's values by its placeholder, with chains and draws on one leading axis."""

    values: dict[Variable, np.ndarray]
    chains: np.ndarray
    draws: np.ndarray

    def __len__(self) -> int:
        return len(self.chains) * len(self.draws)

    def thinned(self, count: int) -> "Draws":
        """At most this many draws, evenly spread, as one chain."""
        picks = np.linspace(0, len(self) - 1, min(count, len(self)), dtype=int)
        values = {parameter: x[picks] for parameter, x in self.values.items()}
        return Draws(values, np.arange(1), np.arange(len(picks)))


def read_draws(row: RowModel, fit: Any, stored_as: Callable[[str], str] = str) -> Draws:
    """Read a trace, a posterior dataset, a point estimate, or a dict of one value each."""
    posterior = posterior_of(fit)
    needed, values = set(free_inputs(row.terms.values())), {}
    for name, placeholder in row.parameters.items():
        if placeholder not in needed:
            continue
        if stored_as(name) not in posterior:
            raise DataError(
                f'The trace has no draws of "{stored_as(name)}". Pass the trace of this model, '
                "sampled with all its variables."
            )
        draws = posterior[stored_as(name)].transpose("chain", "draw", ...).to_numpy()
        if draws.shape[2:] != placeholder.type.shape or not draws.size:
            raise DataError(
                f'"{name}" has shape {placeholder.type.shape} in the model, but its draws have '
                f"shape {draws.shape}. Pass the trace of this model."
            )
        values[placeholder] = draws.reshape(-1, *draws.shape[2:]).astype(placeholder.dtype)
    if not values:
        return Draws(values, np.arange(1), np.arange(1))
    return Draws(values, posterior["chain"].to_numpy(), posterior["draw"].to_numpy())


def posterior_of(fit: Any) -> xr.Dataset:
    """The draws as a dataset with the dims chain and draw."""
    fit = getattr(fit, "point", fit) if not isinstance(fit, xr.Dataset) else fit
    posterior = trace_group(fit, "posterior")
    if posterior is None and isinstance(fit, xr.Dataset | xr.DataTree):
        posterior = fit.to_dataset() if isinstance(fit, xr.DataTree) else fit
    if posterior is None and isinstance(fit, dict):
        return xr.Dataset(
            {
                name: (["chain", "draw", *(f"{name}_{a}" for a in range(np.ndim(x)))], [[x]])
                for name, x in fit.items()
            }
        )
    if posterior is not None and "sample" in posterior.dims and "draw" not in posterior.dims:
        stacked = [name for name in ("sample", "chain", "draw") if name in posterior.coords]
        posterior = posterior.drop_vars(stacked).rename(sample="draw").expand_dims("chain")
    if posterior is None or not {"chain", "draw"} <= set(posterior.dims):
        raise DataError(
            f"The {type(fit).__name__} holds no posterior draws. Pass the result of pm.sample or "
            "of conditional_ml."
        )
    return posterior
