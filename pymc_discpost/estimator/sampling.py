"""How each classifier runs NUTS, with nothing for the user to tune."""

from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from pymc_discpost.compat.traces import make_trace, trace_group
from pymc_discpost.errors import DataError
from pymc_discpost.families.smooth.density import SmoothDensity
from pymc_discpost.fitting.chains import available_cores
from pymc_discpost.fitting.nuts import Nuts, divergences
from pymc_discpost.fitting.protocol import LogDensity
from pymc_discpost.memory import require_memory
from pymc_discpost.types import Trace

_CAREFUL_TARGETS = (0.99, 0.997, 0.999)
# Predictions settle long before the parameters do, so many short trajectories serve them best.
_SHORT_TRAJECTORIES: dict = {"target_accept": 0.87, "max_treedepth": 5}
# A chain that accepts less than this has run into a narrower region than it was tuned in.
_STUCK_BELOW = 0.55
_TARGET_WHEN_STUCK = 0.97
_SAMPLER_BUFFERS = 200
# For each running chain, nutpie reserves room for statistics that it is never asked to store.
_RESERVED_TRACES = 11


def sample_without_divergences(
    posterior: pm.Model | LogDensity,
    nuts: Nuts,
    rng: np.random.Generator,
    *,
    target_accept: float | str,
    has_margin: bool,
) -> Trace:
    """With a `target_accept` of "auto", sample again with smaller steps while any draw diverges."""
    targets: tuple = (target_accept,)
    if target_accept == "auto":
        targets = (0.9, *_CAREFUL_TARGETS) if has_margin else _CAREFUL_TARGETS
    for target in targets:
        idata = replace(nuts, target_accept=target)(posterior, rng)
        if not divergences(idata):
            break
    return idata


def sample_quickly(density: SmoothDensity, nuts: Nuts, rng: np.random.Generator) -> Trace:
    """Sample by short trajectories, and run any chain that got stuck again with smaller steps."""
    # The draws are held about three times over, and the sampler has buffers of its own.
    at_once = min(nuts.chains, nuts.cores or available_cores())
    require_memory(
        (4.0 * nuts.chains * nuts.draws + _SAMPLER_BUFFERS) * density.start.size,
        f"Keeping the draws of {density.start.size:,} parameters",
        "Use fewer draws, columns, levels, classes or components.",
        DataError,
        reserved=_RESERVED_TRACES * at_once * (nuts.tune + nuts.draws) * density.start.size,
    )
    nuts = replace(nuts, **_SHORT_TRAJECTORIES)
    idata = nuts(density, rng)
    acceptance = idata.sample_stats["acceptance_rate"].mean("draw").to_numpy()
    if not len(stuck := np.flatnonzero(acceptance < _STUCK_BELOW)):
        return idata
    again = replace(nuts, chains=len(stuck), target_accept=_TARGET_WHEN_STUCK)(density, rng)
    groups = {}
    for name in ("posterior", "sample_stats"):
        first, second = trace_group(idata, name), trace_group(again, name)
        assert first is not None and second is not None
        parts = [first.drop_isel(chain=stuck), second.isel(chain=slice(len(stuck)))]
        groups[name] = xr.concat(parts, "chain").assign_coords(chain=first["chain"])
    return make_trace(groups)
