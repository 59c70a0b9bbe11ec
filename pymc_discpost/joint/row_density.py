"""The terms of one row's density, each by the cheapest exact path."""

from dataclasses import dataclass, field, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import reads, reapply, rebuild
from pymc_discpost.graph.ops.gather import pick
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.kernels import kernel_for
from pymc_discpost.joint.kernels.feature import Feature, log_or_impossible
from pymc_discpost.joint.marginals.continuous import Rule, integrate
from pymc_discpost.joint.marginals.enumeration import enumerate_values
from pymc_discpost.joint.marginals.missing import event_axes, seen_logp
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index
from pymc_discpost.rows.structure import Site


@dataclass
class RowDensity:
    """The terms of one row's density, with the class and every unknown written as an index."""

    analysis: Analysis
    inputs: Inputs
    rule: Rule
    terms: list[TensorVariable] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    paths: dict[str, str] = field(default_factory=dict)
    removals: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        row, classes = self.analysis.row, self.analysis.classes
        target = row.target
        self.label = Unknown(target.name, len(classes), new_index(target.value.type.shape))
        value = self.label.index + classes.start if classes.start else self.label.index
        self._values: dict[Variable, Variable] = {target.value: value.astype(target.value.dtype)}
        self._memo = dict(self._values)
        for site in row.sites:
            if site is target:
                self.terms.append(self._indexed(self._class_term(site)))
            elif site.observed is None or (site.is_parent and self.inputs.gaps(site) is not None):
                self._add_unknown(site)
            else:
                self._add_feature(site)
        self.terms += [self._indexed(term) for term in row.potentials.values()]

    def _indexed(self, graph: TensorVariable) -> TensorVariable:
        return rebuild([graph], self._memo, reapply)[0]

    def _class_term(self, target: Site) -> TensorVariable:
        """Its logp, without the checks where they cannot fail."""
        op, parameters = target.distribution.op, target.distribution.parameters
        if isinstance(op, pm.Categorical) and self.analysis.row.facts.is_simplex(parameters[0]):
            return pick(log_or_impossible(parameters[0]), target.value)
        return target.logp

    def _add_feature(self, site: Site) -> None:
        terms = self._by_kernel(site)
        self.paths[site.name] = "general path" if terms is None else "matrix product"
        how: str | None = "their terms dropped"
        if terms is None:
            logp, how = seen_logp(site, self.inputs)
            terms = [self._indexed(logp)]
        if how and self.inputs.gaps(site) is not None:
            self.removals[site.name] = how
        self.terms += terms

    def _by_kernel(self, site: Site) -> list[TensorVariable] | None:
        kernel = kernel_for(site.distribution.op)
        if kernel is None:
            return None
        parameters = tuple(map(self._indexed, site.distribution.parameters))
        differ = {*self.inputs.rows, *(u.index for u in self.unknowns if u.plates)}
        # A Multinomial's total is not a parameter that its kernel multiplies by.
        multiplied = (
            parameters[1:] if isinstance(site.distribution.op, pm.Multinomial) else parameters
        )
        if any(reads(parameter, differ) for parameter in multiplied):
            return None
        return kernel(Feature(site, parameters, self.inputs, self.analysis))

    def _add_unknown(self, site: Site) -> None:
        seen = self.inputs.seen(site)
        if site.is_discrete:
            choice = enumerate_values(site, self.inputs.table.evaluate)
        else:
            choice = integrate(site, seen, self.rule)
        if seen is not None:
            choice = self._only_in_gaps(site, choice, seen)
            self.paths[site.name] = "general path"
        self.terms.append(self._indexed(choice.log_weight))
        self.unknowns += choice.unknowns
        self.removals[site.name] = choice.how
        self._values[site.value] = self._indexed(choice.value.astype(site.value.dtype))
        # Until now the site's placeholder meant its data; from here on it means this value.
        self._memo = dict(self._values)

    def _only_in_gaps(self, site: Site, choice: Choice, seen: TensorVariable) -> Choice:
        gaps, value = self.inputs.gaps(site), pt.switch(seen, site.value, choice.value)
        assert gaps is not None
        self.terms.append(self._indexed(seen_logp(site, self.inputs)[0]))
        if choice.log_weight.ndim < seen.ndim:
            within = event_axes(site)
            if not np.array_equal(gaps.any(axis=within), gaps.all(axis=within)):
                raise ModelError(
                    f'"{site.name}" has gaps in part of a {site.distribution.name} vector that '
                    "other variables read. Mark the whole vector as missing."
                )
            seen, gaps = seen.all(axis=within), gaps.any(axis=within)
        unknowns = [replace(unknown, seen=seen, gaps=gaps) for unknown in choice.unknowns]
        return Choice(value, pt.switch(seen, 0.0, choice.log_weight), choice.how, unknowns)
