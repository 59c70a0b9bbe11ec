"""Give each row of long data the same number of observations, so that it is a row like any other.

Rows of very different lengths go into different groups, so that no row pays for a far longer one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.graph.batch import batch, stack_of
from pymc_discpost.graph.edit import free_inputs, reads
from pymc_discpost.rows.structure import Observations, Site, Term
from pymc_discpost.rows.table import Table

# A further group is a further graph to compile, so it must save this share of cells, and this many.
_WORTH_SHARE = 0.3
_WORTH_CELLS = 1500


@dataclass(frozen=True)
class Padded:
    """Some `rows` of a table, with an analysis and a table of their own that have no observations.

    `positions` holds, for each row and place, the position of the observation there, or -1 for
    padding.
    """

    rows: np.ndarray
    analysis: Analysis
    table: Table
    positions: Mapping[Observations, np.ndarray]


def padded_groups(analysis: Analysis, table: Table) -> list[Padded]:
    """The table in groups, which cover each row once."""
    if not table.observations:
        return [Padded(np.arange(len(table)), analysis, table, {})]
    counts = np.column_stack([table.counts(observations) for observations in table.observations])
    groups = _split(np.argsort(counts.sum(axis=1), kind="stable"), np.maximum(counts, 1))
    return [_padded(analysis, table, np.sort(rows)) for rows in groups]


def _split(rows: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """Cut the rows, which come shortest first, wherever that saves enough padding."""

    def padded_size(order: np.ndarray) -> np.ndarray:
        return np.maximum.accumulate(counts[order]).sum(axis=1) * np.arange(1, len(order) + 1)

    before = padded_size(rows)
    after = padded_size(rows[::-1])[::-1]
    saved = before[-1] - before[:-1] - after[1:]
    if saved.max(initial=0) < max(_WORTH_CELLS, _WORTH_SHARE * before[-1]):
        return [rows]
    return [
        group for half in np.split(rows, [saved.argmax() + 1]) for group in _split(half, counts)
    ]


def _padded(analysis: Analysis, whole: Table, rows: np.ndarray) -> Padded:
    row = analysis.row
    table = replace(whole, observations={}).take(rows)
    values = dict(table.values)
    gaps = dict(table.gaps)
    positions: dict[Observations, np.ndarray] = {}
    present = {}
    for observations in whole.observations:
        above = rows if observations.parent is None else positions[observations.parent]
        places = positions[observations] = _positions(whole, observations, above)
        present[observations] = pt.tensor("present", dtype="bool", shape=places.shape[1:])
        values[present[observations]] = places >= 0

    # For each set, the placeholders that gain its axis: its own, and those of the sets within it.
    stacks: dict[Observations, dict[Variable, TensorVariable]] = {x: {} for x in positions}
    padded: dict[Variable, TensorVariable] = {}
    for observations, measured in whole.observations.items():
        latents = [site.value for site in row.latents if site.observations is observations]
        for placeholder in [*measured.values, *latents]:
            stack = placeholder
            for level in observations.lineage:
                stacks[level][stack] = stack_of(stack, positions[level].shape[-1])
                stack = stacks[level][stack]
            padded[placeholder] = stack
        # Padding repeats a real observation, so as to be valid.
        places = positions[observations]
        picks = np.where(places < 0, np.maximum(places[..., :1], 0), places)
        for placeholder, array in measured.values.items():
            array = array if len(array) else _stand_in(analysis, observations, placeholder)
            values[padded[placeholder]] = array[picks]
        for placeholder, mask in measured.gaps.items():
            missing = mask[picks] & (places >= 0).reshape(places.shape + (1,) * placeholder.ndim)
            gaps |= {padded[placeholder]: missing} if missing.any() else {}

    def widened(graph: TensorVariable, observations: Observations) -> TensorVariable:
        if not reads(graph, padded):
            return graph
        for level in observations.lineage:
            leaves = set(free_inputs([graph]))
            graph = batch(graph, {x: stack for x, stack in stacks[level].items() if x in leaves})
        return graph

    def site_of(site: Site) -> Site:
        if site.observations is None:
            return site
        return replace(
            site.edited(partial(widened, observations=site.observations)),
            value=padded[site.value],
            present=present[site.observations],
        )

    def term_of(term: Term) -> Term:
        if term.observations is None:
            return term
        mask = pt.shape_padright(present[term.observations], term.graph.ndim)
        return Term(term.name, pt.switch(mask, widened(term.graph, term.observations), 0.0))

    row = replace(
        row.with_sites([*map(site_of, row.sites)]), potentials=[*map(term_of, row.potentials)]
    )
    return Padded(
        rows, replace(analysis, row=row), replace(table, values=values, gaps=gaps), positions
    )


def _positions(table: Table, observations: Observations, above: np.ndarray) -> np.ndarray:
    """For each of some rows or parents, of which -1 is padding, its observations on a last axis."""
    parents = table.parents_of(observations)
    all_counts = np.bincount(parents, minlength=above.max() + 2)
    counts = np.where(above < 0, 0, all_counts[above])
    starts = (np.cumsum(all_counts) - all_counts)[above]
    places = np.arange(max(counts.max(), 1))
    in_order = np.append(np.argsort(parents, kind="stable"), -1)
    return in_order[np.where(places < counts[..., None], starts[..., None] + places, -1)]


def _stand_in(analysis: Analysis, observations: Observations, placeholder: Variable) -> np.ndarray:
    """A valid observation, for rows none of which has any."""
    zeros = np.zeros((1, *placeholder.type.shape), placeholder.dtype)
    return analysis.table.observations[observations].values.get(placeholder, zeros)[:1]
