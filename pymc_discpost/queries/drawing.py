"""Draw per-row variables from their posterior, for each draw of the parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.joint.backward import build_sampler
from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.joint.log_probabilities import refuse_impossible
from pymc_discpost.queries.request import Request
from pymc_discpost.queries.simulation import can_be_simulated, is_leaf, parameters_of, simulate_gaps
from pymc_discpost.rows.structure import RowArray, RowModel
from pymc_discpost.types import Seed


def drawn_values(
    request: Request, arrays: Sequence[RowArray], seed: Seed, copies: int = 1
) -> list[np.ndarray]:
    """One joint draw of the arrays for each draw of the parameters: (draws, entries, ...).

    Labels count where the rows have them, and a feature's seen cells are kept. With `copies`,
    there are that many for each draw of the parameters, which share their nodes.
    """
    analysis = request.analysis
    table = request.table
    draws = request.draws
    results = [
        request.zeros(
            copies * len(draws), len(table.holder(x)), *x.value.type.shape, dtype=x.value.dtype
        )
        for x in arrays
    ]
    if not len(table):
        return results
    gappy = [x for x in analysis.row.features if x in arrays and table.gaps_of(x).any()]
    direct = {x.name for x in gappy if can_be_simulated(x, table.gaps_of(x))}
    last = {x.name for x in gappy if copies == 1 and x.is_cellwise and is_leaf(x)} - direct
    # Any other feature's gaps are drawn as those of a parent are.
    sites = [
        replace(x, is_parent=True) if x in gappy and x.name not in direct | last else x
        for x in analysis.row.sites
    ]

    def wanted(row: RowModel) -> Iterator[TensorVariable]:
        by_name = {site.name: site for site in row.sites}
        for array in arrays:
            yield by_name.get(array.name, array).value
            yield from (
                parameters_of(by_name[array.name].distribution) if array.name in direct else ()
            )

    analysis = replace(analysis, row=analysis.row.with_sites(sites))
    sampler = build_sampler(
        analysis,
        table,
        request.rule,
        lambda row: [*wanted(row)],
        copies=copies if copies > 1 else None,
        last=last,
    )
    rng = np.random.default_rng(seed)
    for block in in_blocks(sampler, draws, rng=rng):
        outputs = map(_copies_as_draws, block.outputs) if copies > 1 else iter(block.outputs)
        some = slice(copies * block.draws.start, copies * block.draws.stop)
        group = block.part.group
        refuse_impossible(table, block.rows, next(outputs))
        for array, result in zip(arrays, results, strict=True):
            values = next(outputs)
            if array.name in direct:
                site = next(x for x in group.analysis.row.sites if x.name == array.name)
                gaps = group.table.gaps_of(site)[block.within]
                values = simulate_gaps(site, values, gaps, outputs, rng)
            if array.observations is None:
                result[some, block.rows] = values
            else:
                places = group.positions[array.observations][block.within]
                result[some, places[places >= 0]] = values[:, places >= 0]
    return results


def _copies_as_draws(values: np.ndarray) -> np.ndarray:
    """From the axes (draws, rows, copies, ...) to (draws and copies, rows, ...)."""
    return np.concatenate(values.swapaxes(1, 2))
