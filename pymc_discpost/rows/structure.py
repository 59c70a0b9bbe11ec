"""What the analysis finds: the model of one row, and the role of each variable in it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.variables import Container
from pymc_discpost.graph.facts import Facts


@dataclass(frozen=True, eq=False)
class Distribution:
    """A distribution's op and its one-row parameters; `components` are those of a wrapper."""

    op: Any
    parameters: tuple[TensorVariable, ...] = ()
    components: tuple["Distribution", ...] = ()

    @property
    def name(self) -> str:
        return type(self.op).__name__.removesuffix("RV")


@dataclass(frozen=True, eq=False)
class RowArray:
    """Something with an entry for each row.

    `value` is a placeholder for one row's entry, and `axis` is the row axis in the user's
    arrays. `headers` are the coords of a matrix's other axis.
    """

    name: str
    value: TensorVariable
    axis: int
    headers: tuple | None


@dataclass(frozen=True, eq=False)
class Site(RowArray):
    """A per-row random variable.

    `icdf` reads `value` as a quantile. `observed` is the training data, or a one-row graph of
    data containers, or None for a latent.
    """

    logp: TensorVariable
    distribution: Distribution
    icdf: TensorVariable | None
    observed: Any
    is_parent: bool

    @property
    def is_discrete(self) -> bool:
        return not self.value.dtype.startswith("float")

    @property
    def is_cellwise(self) -> bool:
        """Whether its cells are independent, with a term each."""
        is_scalar = getattr(self.distribution.op, "ndim_supp", 0) == 0
        return is_scalar and self.logp.type.shape == self.value.type.shape


@dataclass(frozen=True, eq=False)
class RowModel:
    """The joint density of one row, as graphs of placeholders.

    Attributes
    ----------
    sites
        Parents first; the target is among them.
    parameters
        The placeholder of each global parameter.
    data_columns
        Containers with an entry for each row, by their placeholder in `containers`.
    containers
        All data containers. Where a graph reads one's own placeholder, it reads it whole.
    row_number
        Graphs that read it look up arrays that exist for the training rows alone.
    """

    target: Site
    sites: list[Site]
    potentials: dict[str, TensorVariable]
    parameters: dict[str, TensorVariable]
    data_columns: dict[TensorVariable, RowArray]
    containers: dict[TensorVariable, Container]
    row_number: TensorVariable
    n_rows: int
    total_size: int | None
    facts: Facts
    probe: dict[Variable, np.ndarray] = field(repr=False)

    @property
    def features(self) -> list[Site]:
        return [s for s in self.sites if s.observed is not None and s is not self.target]

    @property
    def latents(self) -> list[Site]:
        return [site for site in self.sites if site.observed is None]

    @property
    def terms(self) -> dict[str, TensorVariable]:
        return {site.name: site.logp for site in self.sites} | self.potentials
