"""Multiple imputation for a regression, from a fitted generative model."""

import numpy as np
import pymc as pm
import xarray as xr
from pymc.pytensorf import compile as compile_random
from pytensor.compile import Mode
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.types import Seed, Trace

_SAMPLE_THE_GAPS = "Pass a trace from pm.sample on the plain model, which samples the gaps too."


def impute_per_chain(model: pm.Model, idata: Trace, *, random_seed: Seed = None) -> np.ndarray:
    """Complete the training features "x" once for each chain, from that chain's last draw.

    Fit one chain of a regression to each table, and average their predictions.

    Parameters
    ----------
    model : pm.Model
        The plain generative model, as a family returns it.
    idata : InferenceData or DataTree
        Its standard posterior; the discriminative one does not describe "x". A trace of the
        plain model holds the gaps' values already. For one of ``generative(model, "c")`` they
        are drawn here, which needs every label, and cells that are independent given the class.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    ndarray of shape (chains, rows, columns)

    Raises
    ------
    ModelError
        If drawing a gap from its parents alone would ignore what the rest of its row says.
    """
    if "x" not in model.named_vars:
        raise ModelError('The model has no feature array "x". Pass the plain generative model.')
    posterior = idata.posterior
    x = model["x"]
    if x in model.observed_RVs:
        return np.repeat(model.rvs_to_values[x].eval()[None], posterior.sizes["chain"], axis=0)
    if "x_unobserved" not in model.named_vars:
        raise ModelError('"x" is not an observed variable. Pass the plain generative model.')
    if "x_unobserved" in posterior and "x" in posterior:
        return np.asarray(posterior["x"])[:, -1]

    gaps = model["x_unobserved"]
    parameters = [variable for variable in model.free_RVs if variable is not gaps]
    _require_independent_gaps(model, parameters, posterior)
    observed = [model.rvs_to_values[variable].eval() for variable in model.observed_RVs]
    complete = compile_random(
        [*parameters, *model.observed_RVs],
        x,
        random_seed=int(np.random.default_rng(random_seed).integers(2**63)),
        mode=Mode(linker="py", optimizer=None),  # a few calls do not repay compiling
        on_unused_input="ignore",
    )
    last = [np.asarray(posterior[variable.name])[:, -1] for variable in parameters]
    return np.stack([complete(*draw, *observed) for draw in zip(*last, strict=True)])


def _require_independent_gaps(
    model: pm.Model, parameters: list[TensorVariable], posterior: xr.Dataset
) -> None:
    gaps = model["x_unobserved"]
    present = model["x_observed"]
    # PyMC splits a variable in two only where the parts are independent.
    if gaps.owner is present.owner:
        raise ModelError(f'The cells of a row of "x" depend on each other. {_SAMPLE_THE_GAPS}')
    absent = [variable.name for variable in parameters if variable.name not in posterior]
    if absent:
        raise ModelError(f"The trace has no draws of {absent}. {_SAMPLE_THE_GAPS}")
    dependents = [variable for variable in model.basic_RVs if variable is not gaps]
    if model.potentials or gaps in set(ancestors(dependents)):
        raise ModelError(f'Other terms of the model may depend on "x". {_SAMPLE_THE_GAPS}')
