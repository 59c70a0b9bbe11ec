"""The target's variable in a rewritten model, for each kind of target."""

from dataclasses import dataclass, replace
from functools import singledispatch
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.target import Classes, Quantity, Target
from pymc_discpost.graph.edit import substitute, with_shape
from pymc_discpost.graph.stability import logsumexp
from pymc_discpost.joint.backward import build_sampler, target_as_latent
from pymc_discpost.joint.marginals.integration import Integration
from pymc_discpost.joint.matrix import Joint
from pymc_discpost.rewriting.class_given_row import LABEL_DTYPE, ClassGivenRow
from pymc_discpost.rewriting.conditional import log_conditional, log_mass
from pymc_discpost.rewriting.live import LiveData
from pymc_discpost.rewriting.statistics import Statistics
from pymc_discpost.rewriting.value_given_row import value_given_row
from pymc_discpost.rewriting.weights import weighted
from pymc_discpost.rows.table import Table


@dataclass(frozen=True)
class Sources:
    """What the target's variable is made from. The `weights` carry the record of the rewrite."""

    joint: Joint
    integration: Integration
    statistics: Statistics
    live: LiveData
    parameters: dict[Variable, Variable]
    labels: TensorVariable
    weights: TensorVariable

    @property
    def table(self) -> Table:
        """The rows as they are. Those of the `joint` are these in every way of hiding."""
        return self.joint.analysis.table

    def by_way(self, tensor: TensorVariable) -> TensorVariable:
        """A tensor for the rows of the `joint`, with a first axis for the ways."""
        shape = tensor.type.shape[1:]
        return with_shape(tensor.reshape((self.table.n_ways, -1, *shape)), (None, None, *shape))

    def mean_of_ways(self, terms: TensorVariable) -> TensorVariable:
        return terms if self.table.n_ways == 1 else self.by_way(terms).mean(axis=0)

    def for_each_way(self, vector: TensorVariable) -> TensorVariable:
        return vector if self.table.n_ways == 1 else pt.concatenate([vector] * self.table.n_ways)


class Terms(NamedTuple):
    """The target's variable, its logp, and log p(x) as a graph of the parameters' placeholders."""

    rv: TensorVariable
    conditional: TensorVariable
    margin: TensorVariable


@singledispatch
def target_given_row(target: Target, sources: Sources) -> Terms:
    raise NotImplementedError(type(target))


@target_given_row.register
def _class_given_row(target: Classes, sources: Sources) -> Terms:
    statistics = sources.statistics
    table = sources.table
    varying, common = statistics.joined(sources.joint.parts)
    margin = sources.mean_of_ways(logsumexp(varying, -1) + common)
    first = target.classes.start
    if table.n_ways == 1 and table.within is None:
        log_joint = sources.live.checked(statistics.at([varying], sources.parameters)[0])
        conditional = log_conditional(sources.labels.astype(LABEL_DTYPE), log_joint, first)
        rv = ClassGivenRow.dist(log_joint, first, sources.weights)
        return Terms(rv, weighted(sources.weights, conditional), margin)

    value = pt.tensor("value", dtype=LABEL_DTYPE, shape=(None,))
    log_joint = sources.by_way(varying)
    within = np.ones((1, target.n_columns), bool) if table.within is None else table.within
    possible = statistics.hold(np.broadcast_to(within, (len(table), target.n_columns)))
    conditional = log_mass(value, log_joint, first, possible).mean(axis=0)
    noise = pt.tensor("noise", dtype="float64", shape=(None, 1))
    statistics.noises[noise] = statistics.count // table.n_ways
    below = pt.special.softmax(log_joint[0], axis=-1).cumsum(axis=-1)[:, :-1] < noise
    return _from_graphs(sources, value, conditional, first + below.sum(axis=-1), margin)


@target_given_row.register
def _value_given_row(target: Quantity, sources: Sources) -> Terms:
    analysis = sources.joint.analysis
    statistics = sources.statistics
    site = analysis.row.target
    value = pt.tensor("value", dtype=site.value.dtype, shape=(None,))
    values = sources.for_each_way(value)
    is_gap = pt.eq(values, target.unlabelled) if site.is_discrete else pt.isnan(values)
    valid = statistics.hold(sources.table.values[site.value].ravel()[0])
    columns, margin = statistics.joined(sources.joint.parts, pt.switch(is_gap, valid, values))
    if target.have_bounds:
        conditional = pt.switch(is_gap, columns[:, 1], columns[:, 0])
    else:
        conditional = pt.switch(is_gap, 0.0, columns.dimshuffle(0))
    sampler = build_sampler(
        *target_as_latent(analysis, replace(sources.joint.table, within=None)),
        sources.integration,
        lambda row: [row.target.value],
        live=[feature for feature in sources.live.sites if feature is not site],
    )
    draw = statistics.joined(sampler)[1].dimshuffle(0)
    return _from_graphs(
        sources,
        value,
        sources.mean_of_ways(conditional),
        draw if sources.table.n_ways == 1 else sources.by_way(draw)[0],
        sources.mean_of_ways(margin),
    )


def _from_graphs(
    sources: Sources,
    value: TensorVariable,
    conditional: TensorVariable,
    draw: TensorVariable,
    margin: TensorVariable,
) -> Terms:
    """The terms, from graphs of the statistics' placeholders and of the target's `value`."""
    statistics = sources.statistics
    weight = sources.weights.type()
    # The count is what checks the live data.
    density = weighted(weight, conditional) * pt.ge(statistics.count, 0)
    inputs = {**statistics.inputs, **sources.parameters, weight: sources.weights}
    observed = {value: sources.labels.astype(value.dtype)}
    return Terms(
        value_given_row(density, value, draw, statistics.noises, inputs),
        substitute(density, inputs | observed),
        substitute(margin, observed),
    )
