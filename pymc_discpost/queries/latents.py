"""What each row's latents were."""

from dataclasses import replace
from math import prod
from typing import Unpack

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.tensor.variable import TensorVariable
from scipy.special import softmax

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import broadcast_to, constant
from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.joint.log_probabilities import refuse_impossible
from pymc_discpost.joint.marginals import elimination
from pymc_discpost.joint.matrix import with_target
from pymc_discpost.joint.parts import Builder, build_parts
from pymc_discpost.joint.row_density import RowDensity
from pymc_discpost.queries.drawing import drawn_values
from pymc_discpost.queries.request import Options, Request, read_request
from pymc_discpost.queries.results import like_array
from pymc_discpost.rewriting.record import rewrite_of
from pymc_discpost.rows.reading import full_name
from pymc_discpost.rows.structure import Site, Term
from pymc_discpost.rows.support import finite_support, known_from
from pymc_discpost.types import Fit, RowData, Seed


def infer(
    model: pm.Model,
    idata: Fit,
    name: str,
    data: RowData | None = None,
    *,
    target: str | None = None,
    random_seed: Seed = None,
    **options: Unpack[Options],
) -> xr.DataArray:
    """Give the posterior of a per-row latent, which the rewrite had removed.

    Parameters
    ----------
    model, idata, target
        As in :func:`predict_proba`.
    name : str
        A latent, or a per-row Deterministic of latents, such as a non-centred effect.
    data : dict, optional
        As in :func:`predict_proba`, but labels count wherever they are given.
    random_seed : int or numpy.random.Generator, optional
    **options
        ``hide``, ``new_groups``, ``prevalence``, ``order``, ``integration`` and ``progressbar``, as
        in :func:`predict_proba`.

    Returns
    -------
    xarray.DataArray
        For a latent with a finite list of values, their probabilities, with dims (row, ...,
        state). For any other, draws, with dims (chain, draw, row, ...). A latent of long data has
        the dim line in place of row.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     ill = pm.Bernoulli("ill", pm.Beta("share", 1, 1), shape=3)
    ...     c = pm.Bernoulli("c", 0.1 + 0.8 * ill, observed=[0, 0, 1])
    ...     x = pm.Normal("x", ill, 1, observed=[0.5, 2.5, 0.5])
    >>> infer(model, {"share": 0.5}, "ill", target="c").sel(state=1).values.round(2)
    array([0.1 , 0.45, 0.9 ])
    """
    rewrite = rewrite_of(model, target)
    row = rewrite.analysis.row
    arrays = {array.name: array for array in [*row.latents, *row.derived]}
    if (found := full_name(getattr(name, "name", name), arrays)) is None:
        raise ModelError(
            f'"{name}" is no per-row latent that the data inform; those are {list(arrays)}. The '
            "parameters are in the trace, and impute draws the gaps."
        )
    array = arrays[found]
    may_be_listed = isinstance(array, Site) and array.is_discrete
    request = read_request(rewrite, idata, data, options, with_labels=True, averaged=may_be_listed)
    request = replace(request, checks_margin=True)
    row = request.analysis.row
    array = next(x for x in [*row.latents, *row.derived] if x.name == found)
    if isinstance(array, Site) and may_be_listed:
        known = known_from(row, request.table.by_observation(array.observations))
        if (states := finite_support(array.distribution, known)) is not None:
            probabilities = _in_one_pass(request, array, states)
            if probabilities is None:
                probabilities = _state_probabilities(request, array, states)
            return like_array(probabilities, array, request.table, {"state": list(states)})
    request = request.with_draws_of_fit()
    [values] = drawn_values(request, [array], random_seed)
    return like_array(values, array, request.table, draws=request.draws)


def _in_one_pass(request: Request, site: Site, states: range) -> np.ndarray | None:
    """From the removal of the latent itself; None if that does not give them."""
    if site.observations is not None or not len(request.table):
        return None

    def build(builder: Builder) -> list[TensorVariable]:
        density = RowDensity(
            builder.analysis, builder.inputs, builder.rule, "as given", use_kernels=False
        )
        reduction = builder.reduce(density.terms, density.unknowns)
        unknown = next(u for u in density.unknowns if u.name == site.name)
        found = reduction.probabilities(unknown) if unknown.states == len(states) else None
        return [] if found is None else [elimination.total(reduction.factors), found]

    table = with_target(request.analysis, request.table)
    parts = build_parts(request.analysis, table, replace(request.rule, method="quadrature"), build)
    if not all(part.outputs for part in parts):
        return None
    probabilities = request.zeros(len(table), *site.value.type.shape, len(states))
    for block in in_blocks(parts, request.draws):
        refuse_impossible(table, block.rows, block.outputs[0])
        probabilities[block.rows] += block.outputs[1].sum(axis=0) / len(request.draws)
    return probabilities


def _state_probabilities(request: Request, site: Site, states: range) -> np.ndarray:
    """Each row is repeated for each cell of the latent, with a factor that fixes that cell."""
    analysis = request.analysis
    table = request.table
    draws = request.draws
    shape = site.value.type.shape
    entries, cells = np.divmod(np.arange(len(table.holder(site)) * prod(shape)), prod(shape))
    probabilities = request.zeros(len(entries), len(states))
    if not len(entries):
        return probabilities.reshape(0, *shape, len(states))
    repeated, positions = with_target(analysis, table).take_entries(site, entries)
    held = replace(site, value=pt.tensor(dtype="bool", shape=shape))
    state = pt.lscalar("state")
    masks = np.zeros((len(repeated.holder(site)), prod(shape)), bool)
    masks[positions, cells] = True
    repeated = repeated.with_array(held, masks.reshape(-1, *shape), np.zeros(0, bool))
    factor = Term(
        site.name,
        pt.switch(held.value & pt.neq(site.value, state), -np.inf, 0.0),
        site.observations,
    )
    analysis = replace(
        analysis, row=replace(analysis.row, potentials=[*analysis.row.potentials, factor])
    )

    def build(builder: Builder) -> list[TensorVariable]:
        density = RowDensity(
            builder.analysis, builder.inputs, builder.rule, "as given", use_kernels=False
        )
        total = elimination.total(builder.reduce(density.terms, density.unknowns).factors)
        return [broadcast_to(batch(total, {state: constant(states, "int64")}), [len(states)])]

    for block in in_blocks(
        build_parts(analysis, repeated, replace(request.rule, method="quadrature"), build), draws
    ):
        refuse_impossible(repeated, block.rows, block.outputs[0].max(axis=-1))
        probabilities[block.rows] += softmax(block.outputs[0], axis=-1).sum(axis=0) / len(draws)
    return probabilities.reshape(-1, *shape, len(states))
