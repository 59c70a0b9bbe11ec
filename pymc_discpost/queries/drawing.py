"""Draw per-row variables from their posterior, for each draw of the parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import singledispatch

import numpy as np
import pymc as pm
from pytensor.graph.op import Op
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.aliases import Seed
from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import DataError
from pymc_discpost.graph.edit import reads
from pymc_discpost.joint.backward import build_sampler
from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.joint.error import accurate_joint
from pymc_discpost.joint.log_shares import refuse_impossible
from pymc_discpost.joint.marginals.missing import are_whole_events
from pymc_discpost.memory import require_memory
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.structure import Distribution, RowArray, RowModel, Site
from pymc_discpost.rows.table import Table


def drawn_values(
    rewrite: Rewrite,
    analysis: Analysis,
    table: Table,
    draws: Draws,
    arrays: Sequence[RowArray],
    seed: Seed,
) -> list[np.ndarray]:
    """One joint draw of the arrays for each of `draws`, of shape (draws, rows or lines, ...).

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
    direct = {x.name for x in gappy if _can_be_simulated(x, table.gaps_of(x))}
    # Any other feature's gaps are drawn as those of a parent are.
    sites = [
        replace(x, is_parent=True) if x in gappy and x.name not in direct else x
        for x in analysis.row.sites
    ]

    def wanted(row: RowModel) -> Iterator[TensorVariable]:
        by_name = {site.name: site for site in row.sites}
        for array in arrays:
            yield by_name.get(array.name, array).value
            yield from _parameters(by_name[array.name].distribution) if array.name in direct else ()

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
                simulated = _simulate(
                    site.distribution.op, site.distribution, outputs, values.shape, rng
                )
                values = np.where(group.table.gaps_of(site)[block.within], simulated, values)
            if array.lines is None:
                result[block.draws, block.rows] = values
            else:
                places = group.positions[array.lines][block.within]
                result[block.draws, places[places >= 0]] = values[:, places >= 0]
    return results


def _parameters(distribution: Distribution) -> Iterator[TensorVariable]:
    yield from distribution.parameters
    for component in distribution.components:
        yield from _parameters(component)


def _can_be_simulated(site: Site, gaps: np.ndarray) -> bool:
    """Whether the gaps can be drawn from their parents alone, by their own generator."""

    def has_generator(distribution: Distribution) -> bool:
        op = distribution.op
        is_wrapper = isinstance(op, pm.Censored | pm.Mixture | pm.DiracDelta) and op.ndim_supp == 0
        is_plain = isinstance(op, RandomVariable) and not distribution.name.startswith("CustomDist")
        return is_plain or (is_wrapper and all(map(has_generator, distribution.components)))

    reads_itself = any(reads(x, [site.value]) for x in _parameters(site.distribution))
    is_apart = not site.is_parent and not reads_itself and are_whole_events(site, gaps)
    return is_apart and has_generator(site.distribution)


Shape = tuple[int, ...]


@singledispatch
def _simulate(
    op: Op, own: Distribution, values: Iterator[np.ndarray], shape: Shape, rng: np.random.Generator
) -> np.ndarray:
    """Draws of this shape, given the parameters' `values`, which start with draws and rows."""
    size = shape[: len(shape) - op.ndim_supp]
    parameters = [_with_rank(next(values), len(size) + core) for core in op.ndims_params]
    return op.rng_fn(rng, *parameters, size)


def _with_rank(values: np.ndarray, rank: int) -> np.ndarray:
    return np.expand_dims(values, tuple(range(2, 2 + rank - values.ndim)))


@_simulate.register(pm.DiracDelta)
def _constant(
    op: Op, own: Distribution, values: Iterator[np.ndarray], shape: Shape, rng: np.random.Generator
) -> np.ndarray:
    return np.broadcast_to(_with_rank(next(values), len(shape)), shape)


@_simulate.register(pm.Censored)
def _censored(
    op: Op, own: Distribution, values: Iterator[np.ndarray], shape: Shape, rng: np.random.Generator
) -> np.ndarray:
    bounds, [inner] = [_with_rank(next(values), len(shape)) for _ in range(2)], own.components
    return np.clip(_simulate(inner.op, inner, values, shape, rng), *bounds)


@_simulate.register(pm.Mixture)
def _mixture(
    op: Op, own: Distribution, values: Iterator[np.ndarray], shape: Shape, rng: np.random.Generator
) -> np.ndarray:
    weights = _with_rank(next(values), len(shape) + 1)
    each = shape if own.components[1:] else (*shape, weights.shape[-1])
    options = np.stack([_simulate(x.op, x, values, each, rng) for x in own.components], axis=-1)
    picks = (weights.cumsum(axis=-1)[..., :-1] < rng.random((*shape, 1))).sum(
        axis=-1, keepdims=True
    )
    return np.take_along_axis(options.reshape(*shape, -1), picks, axis=-1)[..., 0]
