"""The terms of one row's density, each by the cheapest exact path."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Literal

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.graph.edit import broadcast_to, free_inputs, reads, rebuild
from pymc_discpost.graph.guard import unguarded
from pymc_discpost.graph.ops.gather import pick
from pymc_discpost.graph.stability import reapply_with_logs
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.kernels import kernel_for
from pymc_discpost.joint.kernels.emission import normal_emission
from pymc_discpost.joint.kernels.feature import Feature, log_or_impossible
from pymc_discpost.joint.kernels.regression import regression_on
from pymc_discpost.joint.marginals.bounded import within_bounds
from pymc_discpost.joint.marginals.chains import ALWAYS_LISTED
from pymc_discpost.joint.marginals.continuous import Rule, integrate
from pymc_discpost.joint.marginals.enumeration import enumerate_values
from pymc_discpost.joint.marginals.intervals import has_free_cells, is_short_vector
from pymc_discpost.joint.marginals.jumps import split_at_jumps
from pymc_discpost.joint.marginals.missing import complete_logp, gaps_as_unknown, seen_logp
from pymc_discpost.joint.marginals.unknown import Choice, LogTerm, Unknown, new_index
from pymc_discpost.rows.structure import Site


@dataclass
class RowDensity:
    """The terms of one row's density, with every latent and gap written in terms of unknowns.

    Attributes
    ----------
    target
        "open" leaves it free: a class is the unknown `label`, and any other target is its own
        placeholder. "as given" treats it as a feature, which is removed where it has gaps.
    use_kernels
        Kernels give quicker terms, but not one for each cell, nor any that an unknown can be
        drawn from.
    values
        What stands for each site that has unknowns, by its placeholder.
    paths, removals
        In words: how each feature is computed, and how its gaps go if that is settled here.
    """

    analysis: Analysis
    inputs: Inputs
    rule: Rule
    target: Literal["open", "as given"] = "open"
    use_kernels: bool = True
    label: Unknown | None = None
    terms: list[LogTerm] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    values: dict[Variable, Variable] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    removals: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        row = self.analysis.row
        classes = self.analysis.target.classes
        if self.target == "open" and classes:
            value = row.target.value
            self.label = Unknown(row.target.name, new_index(value.type.shape), states=len(classes))
            label = self.label.index + classes.start if classes.start else self.label.index
            self.values[value] = label.astype(value.dtype)
        self._memo = dict(self.values)
        for site in row.sites:
            is_needed = site.is_parent or site is row.target
            if site is row.target and self.target == "open":
                self._add(site.name, self._target_term(site))
                self._term_of_target = self.terms[-1]
            elif site.observed is None or (is_needed and self.inputs.gaps(site) is not None):
                self._add_unknown(site)
            else:
                self._add_feature(site)
        for potential in row.potentials:
            self._add(potential.name, potential.graph)

    def indexed(self, graph: TensorVariable) -> TensorVariable:
        """A one-row graph in terms of the unknowns."""
        graph = graph if self.rule.is_differentiated else unguarded(graph)
        return rebuild([graph], self._memo, reapply_with_logs)[0]

    def without_target(
        self, terms: list[LogTerm], *, bounded: bool = False
    ) -> tuple[list[LogTerm], Choice]:
        """The terms with a count or continuous target turned into a latent, and that latent."""
        site = self.analysis.row.target
        choice = self._within_bounds(site) if bounded else self.choice(site, None)
        value = {site.value: self.indexed(choice.value.astype(site.value.dtype))}
        others = [term for term in terms if term is not self._term_of_target]
        graphs = rebuild([term.graph for term in others], value, reapply_with_logs)
        prior = LogTerm(self.indexed(choice.log_weight), self._term_of_target.names)
        return [prior, *(LogTerm(x, t.names) for x, t in zip(graphs, others, strict=True))], choice

    def _add(self, name: str, graph: TensorVariable, present: TensorVariable | None = None) -> None:
        if present is not None:
            graph = pt.switch(pt.shape_padright(present, graph.ndim - present.ndim), graph, 0.0)
        self.terms.append(LogTerm(self.indexed(graph), frozenset([name])))

    def _target_term(self, target: Site) -> TensorVariable:
        """Its logp, without the checks where they cannot fail."""
        op = target.distribution.op
        parameters = target.distribution.parameters
        if isinstance(op, pm.Categorical) and self.analysis.row.facts.is_simplex(parameters[0]):
            return pick(log_or_impossible(parameters[0]), target.value)
        return target.logp

    def _add_feature(self, site: Site) -> None:
        terms = self._by_kernel(site) if self.use_kernels and site.observations is None else None
        self.paths[site.name] = "general path" if terms is None else "matrix product"
        how: str | None = "their terms dropped"
        if terms is not None:
            self.terms += [LogTerm(term, frozenset([site.name])) for term in terms]
        elif (seen := seen_logp(site, self.inputs)) is not None:
            logp, how = seen
            self._add(site.name, logp, site.present)
        else:
            return self._add_unknown(site)
        if how and self.inputs.gaps(site) is not None:
            self.removals[site.name] = how

    def _by_kernel(self, site: Site) -> list[TensorVariable] | None:
        kernel = kernel_for(site.distribution.op)
        target = self.analysis.row.target.value
        if kernel is None:
            return None
        parameters = tuple(map(self.indexed, site.distribution.parameters))
        feature = Feature(site, parameters, self.inputs, self.analysis)
        differ = {
            *self.inputs.rows,
            *(u.index for u in self.unknowns if u.plates or u.kind != "states"),
        }
        # A Multinomial's total is not a parameter that its kernel multiplies by.
        multiplied = (
            parameters[1:] if isinstance(site.distribution.op, pm.Multinomial) else parameters
        )
        read = set(free_inputs(multiplied))
        states = [u for u in self.unknowns if u.kind == "states" and {u.index} == read & differ]
        if states and isinstance(site.distribution.op, pm.Normal):
            return normal_emission(feature, states[0])
        if read & differ - {target}:
            return None
        # A product would hide which cell reads which step of a chain that is written out.
        if prod(u.states for u in self.unknowns if u.index in read) > ALWAYS_LISTED:
            return None
        if any(reads(parameter, [target]) for parameter in multiplied):
            return regression_on(target, feature)
        return kernel(feature)

    def _within_bounds(self, site: Site) -> Choice:
        return within_bounds(self.analysis.target, self._split(site), self.inputs, self.rule)

    def _split(self, site: Site) -> Site:
        if not self.rule.follows_posterior:
            return site
        return split_at_jumps(site, self.analysis, self.inputs, thresholds=self.rule.splits)

    def choice(self, site: Site, seen: TensorVariable | None) -> Choice:
        """A variable in terms of new unknowns, given those of its cells that are `seen`."""
        has_bounds = site is self.analysis.row.target and self.inputs.table.within is not None
        if has_bounds and self.target == "as given":
            return self._within_bounds(site)
        if site.is_discrete:
            return enumerate_values(site, self.inputs.known, seen)
        return integrate(self._split(site), seen, self.rule)

    def _add_unknown(self, site: Site) -> None:
        seen = self.inputs.seen(site)
        if seen is None:
            return self._add_choice(site, self.choice(site, None))
        self.paths[site.name] = "general path"
        known = seen_logp(site, self.inputs)
        needs_nodes = site.name in self.inputs.without_closed_form
        if known is None and not (needs_nodes and is_short_vector(site) and has_free_cells(site)):
            return self._add_choice(site, gaps_as_unknown(site, self.inputs), site.present)
        choice = self.choice(site, seen)
        # One weight for a whole vector holds the density of its seen cells too.
        is_by_cell = choice.log_weight.ndim == seen.ndim
        logp = known[0] if known and is_by_cell else complete_logp(site, seen)
        self._add(site.name, logp, site.present)
        self._add_choice(site, self._only_in_gaps(site, choice, seen))

    def _add_choice(
        self, site: Site, choice: Choice, present: TensorVariable | None = None
    ) -> None:
        self._add(site.name, choice.log_weight, present)
        self.unknowns += choice.unknowns
        self.removals |= {site.name: choice.how} if choice.how else {}
        value = broadcast_to(choice.value.astype(site.value.dtype), site.value.type.shape)
        self.values[site.value] = self.indexed(value)
        # Until now the site's placeholder meant its data; from here on it means this value.
        self._memo = dict(self.values)

    def _only_in_gaps(self, site: Site, choice: Choice, seen: TensorVariable) -> Choice:
        gaps = self.inputs.gaps(site)
        value = pt.switch(seen, site.value, choice.value)
        assert gaps is not None
        is_known = seen.all(axis=site.event_axes) if choice.log_weight.ndim < seen.ndim else seen

        def only_in_gaps(unknown: Unknown) -> Unknown:
            if unknown.index.type.shape == site.value.type.shape:
                return replace(unknown, seen=seen, gaps=gaps)
            # It has one cell for a whole vector.
            return replace(unknown, seen=is_known, gaps=gaps.any(axis=site.event_axes))

        unknowns = list(map(only_in_gaps, choice.unknowns))
        return Choice(value, pt.switch(is_known, 0.0, choice.log_weight), choice.how, unknowns)
