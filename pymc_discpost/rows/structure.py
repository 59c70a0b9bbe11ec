"""What the analysis finds: the model of one row, and the role of each variable in it.

A *placeholder* is an input of a graph that stands for a variable's value. A *one-row* graph keeps
the axis of the rows, at length 1. Long data have *observations*, several to a row; their graphs are
those of one observation, and may read the placeholders of that observation's row.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import scipy.sparse
from pytensor.graph.basic import Variable
from pytensor.graph.op import Op
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.edit import free_inputs, is_filled_with, reads
from pymc_discpost.graph.facts import Facts

Edit = Callable[[TensorVariable], TensorVariable]
Cells: TypeAlias = np.ndarray | scipy.sparse.csr_matrix


@dataclass(frozen=True, eq=False)
class Axis:
    """The model's name and labels for an axis. They are `inferred` if borrowed from a parameter."""

    dim: str | None = None
    labels: pd.Index | None = None
    inferred: bool = False


@dataclass(frozen=True, eq=False)
class Container:
    """Data that can change: `pm.Data`, or a `pm.Minibatch`, of which `whole` is every row."""

    name: str | None
    live: Variable
    whole: Variable
    axes: tuple[Axis, ...] = ()

    @property
    def is_minibatch(self) -> bool:
        return self.live is not self.whole


@dataclass(frozen=True, eq=False)
class Observations:
    """Measurements that an index ties to the rows, any number to each.

    Attributes
    ----------
    owner
        The row of one observation. If `by_mask`, it is instead a one-row graph of how many
        observations the row has, as a mask or as the counts of `pt.repeat`.
    number, count
        `number` is to the observations what `RowModel.row_number` is to the rows, and there are
        `count` of them in training.
    parent, place
        Replicates belong to other observations, such as visits, and `owner` then names one of
        those. `place` is the placeholder of that one's rank among those of its row.
    """

    owner: TensorVariable
    by_mask: bool
    number: TensorVariable
    count: int
    parent: "Observations | None" = None
    place: TensorVariable = field(default_factory=pt.lscalar)

    @property
    def lineage(self) -> list["Observations"]:
        """Itself, and then each set within which it is nested."""
        return [self, *(self.parent.lineage if self.parent else ())]


@dataclass(frozen=True, eq=False)
class Distribution:
    """A distribution's op and its one-row parameters; `components` are those of a wrapper.

    `values` are those of a discrete one that is written as a graph, such as a Markov chain.
    """

    op: Op | None
    parameters: tuple[TensorVariable, ...] = ()
    components: tuple["Distribution", ...] = ()
    values: range | None = None

    @property
    def name(self) -> str:
        return type(self.op).__name__.removesuffix("RV")

    def edited(self, edit: Edit) -> "Distribution":
        components = tuple(component.edited(edit) for component in self.components)
        return replace(self, parameters=tuple(map(edit, self.parameters)), components=components)


@dataclass(frozen=True, eq=False)
class Segment:
    """A part of a continuous variable's distribution: a density between two bounds, or an atom.

    Attributes
    ----------
    log_weight
        Its weight in a mixture, which for an atom is all its mass.
    log_density
        A graph of the variable's placeholder; None for an atom.
    lower, upper
        They may be infinite. An atom lies at both.
    typical
        A value with a high density, if the bounds allow it.
    """

    log_weight: TensorVariable
    log_density: TensorVariable | None
    lower: TensorVariable
    upper: TensorVariable
    typical: TensorVariable
    has_heavy_tails: bool = False

    @property
    def is_unbounded(self) -> bool:
        return is_filled_with(self.lower, -np.inf) and is_filled_with(self.upper, np.inf)

    def edited(self, edit: Edit) -> "Segment":
        graphs = {name: x for name, x in vars(self).items() if isinstance(x, Variable)}
        return replace(self, **{name: edit(x) for name, x in graphs.items()})

    def within(self, lower: TensorVariable, upper: TensorVariable) -> "Segment":
        """What is left of it between these bounds, which are inclusive. It is not normalised."""
        if self.log_density is None:
            is_inside = (lower <= self.lower) & (self.lower <= upper)
            return replace(self, log_weight=pt.switch(is_inside, self.log_weight, -np.inf))
        return replace(
            self, lower=pt.maximum(self.lower, lower), upper=pt.minimum(self.upper, upper)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class RowArray:
    """Something with an entry for each row, or for each of some `observations`.

    `value` is the placeholder of one entry, and `axis` is that of the rows in the user's arrays.
    """

    name: str
    value: TensorVariable
    axis: int = 0
    axes: tuple[Axis, ...] = ()
    observations: Observations | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Computed(RowArray):
    """A covariate whose entry needs other entries of the data, as time since the first visit does.

    `graph` gives all its entries, for data of any length. It reads placeholders for the `sources`,
    which are whole containers, and for the `sizes` of whatever had some length in training.
    """

    graph: TensorVariable
    sources: dict[Variable, Variable]
    sizes: dict[Variable, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Site(RowArray):
    """A per-row random variable.

    Attributes
    ----------
    observed
        The training data, or a one-row graph of data containers, or None for a latent.
    is_parent
        Whether another density reads it.
    event_ndim
        The number of trailing axes along which its cells may depend on each other.
    icdf
        The inverse CDF, which reads `value` as a quantile.
    segments
        The parts that add up to a continuous distribution, if they are known.
    is_narrowed
        Whether bounds, such as a transform's, cut off some of its mass. The rest is then evidence.
    present
        Once observations are padded to one length, the mask of the real ones, along its first
        axes.
    """

    logp: TensorVariable
    distribution: Distribution
    observed: Cells | TensorVariable | None
    is_parent: bool
    event_ndim: int
    icdf: TensorVariable | None = None
    segments: tuple[Segment, ...] = ()
    is_narrowed: bool = False
    present: TensorVariable | None = None

    @property
    def is_discrete(self) -> bool:
        return not self.value.dtype.startswith("float")

    @property
    def event_axes(self) -> tuple[int, ...]:
        return tuple(range(-self.event_ndim, 0))

    @property
    def is_cellwise(self) -> bool:
        """Whether its cells are independent, with a term each."""
        return self.event_ndim == 0 and self.logp.type.shape == self.value.type.shape

    def edited(self, edit: Edit) -> Self:
        """The site with each of its densities' graphs edited."""
        return replace(
            self,
            logp=edit(self.logp),
            distribution=self.distribution.edited(edit),
            icdf=None if self.icdf is None else edit(self.icdf),
            segments=tuple(segment.edited(edit) for segment in self.segments),
        )


@dataclass(frozen=True, eq=False)
class Term:
    """A Potential's log density, or an assertion and its message, for a row or an observation."""

    name: str
    graph: TensorVariable
    observations: Observations | None = None


@dataclass(frozen=True, eq=False)
class RowModel:
    """The joint density of one row, as graphs of placeholders.

    Attributes
    ----------
    sites
        Parents first; the target is among them.
    assertions
        What must be true of the data.
    parameters
        The placeholder of each global parameter.
    data_columns
        Containers with an entry for each row or observation, by their placeholder in `containers`.
    containers
        All data containers. Where a graph reads one's own placeholder, it is a *setting*: the same
        for all rows.
    row_number
        Graphs that read it look up arrays that exist for the training rows alone.
    derived
        Per-row Deterministics of latents, each with its graph as its `value`.
    inlined
        The Deterministics that the densities read, but compute for themselves, row by row.
    probe
        A random value of each parameter.
    computed
        The covariates that are computed from whole containers.
    frozen
        The training values of containers that are read in a way that cannot follow a change.
    """

    target: Site
    sites: list[Site]
    potentials: list[Term]
    assertions: list[Term]
    parameters: dict[str, TensorVariable]
    data_columns: dict[TensorVariable, RowArray]
    containers: dict[TensorVariable, Container]
    observations: list[Observations]
    row_number: TensorVariable
    n_rows: int
    total_size: int | None
    facts: Facts
    derived: list[RowArray]
    inlined: frozenset[str]
    probe: dict[Variable, np.ndarray] = field(repr=False)
    computed: list[Computed] = field(default_factory=list)
    frozen: dict[RowArray, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def features(self) -> list[Site]:
        return [s for s in self.sites if s.observed is not None and s is not self.target]

    @property
    def latents(self) -> list[Site]:
        return [site for site in self.sites if site.observed is None]

    @property
    def terms(self) -> list[Term]:
        """Every log density."""
        return [
            Term(site.name, site.logp, site.observations) for site in self.sites
        ] + self.potentials

    @property
    def inputs(self) -> set[Variable]:
        """The placeholders that the densities, the assertions and long data's indices read."""
        graphs = [term.graph for term in self.terms + self.assertions]
        graphs += [observations.owner for observations in self.observations]
        for source in (x for column in self.computed for x in column.sources.values()):
            graphs.append(
                self.data_columns[source].value if source in self.data_columns else source
            )
        return set(free_inputs(graphs)) | {column.value for column in self.frozen}

    @property
    def covariates(self) -> list[RowArray]:
        """The per-row containers that are read, and not merely observed, and what they give."""
        inputs = self.inputs
        return [x for x in [*self.data_columns.values(), *self.computed] if x.value in inputs]

    def with_sites(self, sites: list[Site]) -> Self:
        """The model with other sites, in the same order."""
        return replace(self, sites=sites, target=sites[self.sites.index(self.target)])

    def before_features(self) -> Self:
        """The target and what it depends on, without anything that depends on it."""
        kept = [self.target]
        for site in reversed(self.sites):
            if site is not self.target and any(reads(other.logp, [site.value]) for other in kept):
                kept.insert(0, site)
        return replace(self, sites=kept, potentials=[])

    def edited(self, edit: Edit) -> Self:
        """The model with each of its densities' graphs edited."""
        potentials = [replace(term, graph=edit(term.graph)) for term in self.potentials]
        sites = [site.edited(edit) for site in self.sites]
        derived = [replace(array, value=edit(array.value)) for array in self.derived]
        return replace(self.with_sites(sites), potentials=potentials, derived=derived)
