"""Check that the nodes of each latent hold the whole of its prior mass.

A finer rule shows whether nodes are too few. It cannot show that they lie in the wrong place, as
they do if a bound or an atom of the distribution was missed.
"""

from weakref import WeakSet

import numpy as np
import pymc as pm
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import constant, substitute
from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.marginals.unknown import Choice, LogTerm
from pymc_discpost.joint.matrix import with_target
from pymc_discpost.joint.parts import Builder, build_parts
from pymc_discpost.joint.row_density import RowDensity
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.table import Table

_TOLERANCE = 0.01
# Fine enough for the tails of a Cauchy prior, which no data have narrowed.
_RULE = Integration(refinement=2)
# These are whole by construction, or have no total.
_UNCHECKED = (
    *(pm.Normal, pm.LogNormal, pm.Gamma, pm.InverseGamma, pm.Beta),
    *(pm.Bernoulli, pm.Categorical, pm.Flat, pm.HalfFlat),
)
_CLASSES_CHECKED = 8
# Where the nodes lie is a matter of a variable's form, so one that has passed is not checked again.
_PASSED: WeakSet[Site] = WeakSet()


def needs_checking(analysis: Analysis, table: Table) -> bool:
    """Whether these rows have a latent, a gap or a target whose mass could be lost."""
    return any(_is_checked(site, analysis, table) for site in analysis.row.sites)


def lost_mass(analysis: Analysis, table: Table, draws: Draws) -> dict[str, float]:
    """For each variable whose nodes do not hold a mass of 1, the furthest that they are from it."""
    analysis = analysis.for_table(table)
    if not needs_checking(analysis, table):
        return {}
    names: dict[int, list[str]] = {}

    def build(builder: Builder) -> list[TensorVariable]:
        masses = _log_masses(builder)
        names[id(builder)] = list(masses)
        return list(masses.values())

    found: dict[str, float] = {}
    parts = build_parts(analysis, with_target(analysis, table), _RULE, build)
    for block in in_blocks([part for part in parts if part.outputs], draws):
        for name, log_masses in zip(names[id(block.part.built)], block.outputs, strict=True):
            # A density that is zero everywhere has invalid parameters, and is refused elsewhere.
            errors = np.abs(log_masses[np.isfinite(log_masses)])
            if errors.max(initial=0) > _TOLERANCE:
                found[name] = np.exp(log_masses[np.isfinite(log_masses)][errors.argmax()])
    if not found:
        _PASSED.update([site for site in analysis.row.sites if _is_checked(site, analysis, table)])
    return found


def _is_checked(site: Site, analysis: Analysis, table: Table) -> bool:
    if site is analysis.row.target:
        is_removed = not analysis.target.classes
    else:
        is_removed = site.observed is None or (site.is_parent and bool(table.gaps_of(site).any()))
    is_whole = site in _PASSED or site.is_narrowed or isinstance(site.distribution.op, _UNCHECKED)
    return is_removed and (site.is_cellwise or bool(site.distribution.values)) and not is_whole


def _log_masses(builder: Builder) -> dict[str, TensorVariable]:
    """Each variable's total, for some classes, with the other unknowns at their first values."""
    analysis = builder.analysis
    density = RowDensity(analysis, builder.inputs, builder.rule, use_kernels=False)
    fixed = {
        u.index: constant(np.zeros(u.index.type.shape), u.index.dtype) for u in density.unknowns
    }

    def log_mass(site: Site, choice: Choice) -> TensorVariable:
        weight = substitute(density.indexed(choice.log_weight), fixed)
        kept = [density.label] if density.label else []
        term = LogTerm(weight, frozenset([site.name]))
        total = sum(f.term for f in builder.reduce([term], choice.unknowns, kept).factors)
        if density.label is None:
            return total
        classes = np.unique(np.linspace(0, density.label.states - 1, _CLASSES_CHECKED, dtype=int))
        shape = (-1, *density.label.index.type.shape)
        return batch(total, {density.label.index: constant(classes.reshape(shape))})

    sites = [x for x in analysis.row.sites if _is_checked(x, analysis, builder.inputs.table)]
    return {site.name: log_mass(site, density.choice(site, None)) for site in sites}
