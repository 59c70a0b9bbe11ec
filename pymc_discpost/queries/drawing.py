"""Draw per-row variables from their posterior, for each draw of the parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import DataError
from pymc_discpost.joint.backward import build_sampler
from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.joint.integration_error import accurate_joint
from pymc_discpost.joint.log_probabilities import refuse_impossible
from pymc_discpost.memory import require_memory
from pymc_discpost.queries.simulation import can_be_simulated, parameters_of, simulate_gaps
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.structure import RowArray, RowModel
from pymc_discpost.rows.table import Table
from pymc_discpost.types import Seed


def drawn_values(
    rewrite: Rewrite,
    analysis: Analysis,
    table: Table,
    draws: Draws,
    arrays: Sequence[RowArray],
    seed: Seed,
) -> list[np.ndarray]:
    """One joint draw of the arrays for each of `draws`, of shape (draws, entries, ...).

    A feature's seen cells are kept.
    """
    shapes = [(len(draws), len(table.holder(x)), *x.value.type.shape) for x in arrays]
    require_memory(
        sum(np.prod(shape, dtype=float) for shape in shapes),
        f"Holding {len(draws):,} draws for {len(table):,} rows",
        "Thin the draws, or pass fewer rows at a time.",
        DataError,
    )
    results = [np.empty(shape, x.value.dtype) for shape, x in zip(shapes, arrays, strict=True)]
    if not len(table):
        return results
    gappy = [x for x in arrays if x in analysis.row.features and table.gaps_of(x).any()]
    direct = {x.name for x in gappy if can_be_simulated(x, table.gaps_of(x))}
    # Any other feature's gaps are drawn as those of a parent are.
    sites = [
        replace(x, is_parent=True) if x in gappy and x.name not in direct else x
        for x in analysis.row.sites
    ]

    def wanted(row: RowModel) -> Iterator[TensorVariable]:
        by_name = {site.name: site for site in row.sites}
        for array in arrays:
            yield by_name.get(array.name, array).value
            yield from (
                parameters_of(by_name[array.name].distribution) if array.name in direct else ()
            )

    integration, _ = accurate_joint(
        rewrite.analysis, table, rewrite.integration, draws, "for these rows"
    )
    analysis = replace(analysis, row=analysis.row.with_sites(sites))
    rng = np.random.default_rng(seed)
    for block in in_blocks(
        build_sampler(analysis, table, integration, lambda row: [*wanted(row)]), draws, rng=rng
    ):
        outputs, group = iter(block.outputs), block.part.group
        refuse_impossible(table, block.rows, next(outputs))
        for array, result in zip(arrays, results, strict=True):
            values = next(outputs)
            if array.name in direct:
                site = next(x for x in group.analysis.row.sites if x.name == array.name)
                gaps = group.table.gaps_of(site)[block.within]
                values = simulate_gaps(site, values, gaps, outputs, rng)
            if array.observations is None:
                result[block.draws, block.rows] = values
            else:
                places = group.positions[array.observations][block.within]
                result[block.draws, places[places >= 0]] = values[:, places >= 0]
    return results
