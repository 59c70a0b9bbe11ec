"""The numbers that a row model reads: training rows, or new ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.batch import batch, stack_of
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.structure import Cells, Observations, RowArray


@dataclass(frozen=True, eq=False)
class Table:
    """Arrays by their one-row placeholder, rows first.

    Attributes
    ----------
    index
        The rows' names.
    values, gaps
        A gap in `values` holds some valid filler; `gaps` has an entry only where there are any.
    settings
        The containers that are the same for all rows.
    observations
        For long data, a table of the observations, whose `index` holds the position of each one's
        row.
    weights
        The power of each row's likelihood in a fit.
    is_named
        Whether `index` came with the data, and is not just the rows' positions.
    is_stale
        Whether the rows were replaced, but their labels or weights were not.
    names
        In a table of observations, the labels that they came with, if any.
    hidden
        For some features by name, the cells that a fit also does without: (entries, ways, ...).
    within
        What is known of each row's target where it has no label; see `Target.read_bounds`.
    """

    index: pd.Index
    values: Mapping[Variable, Cells]
    gaps: Mapping[Variable, np.ndarray] = field(default_factory=dict)
    settings: Mapping[Variable, np.ndarray] = field(default_factory=dict)
    observations: Mapping[Observations, "Table"] = field(default_factory=dict)
    weights: np.ndarray | None = None
    is_named: bool = False
    is_stale: bool = False
    names: pd.Index | None = None
    hidden: Mapping[str, np.ndarray] = field(default_factory=dict)
    within: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def n_ways(self) -> int:
        """The number of ways in which a fit sees each row: as it is, and with cells hidden."""
        holders = [self, *self.observations.values()]
        return 1 + max((x.shape[1] for table in holders for x in table.hidden.values()), default=0)

    def take(self, rows: np.ndarray | slice) -> "Table":
        """The table of these rows, with all their observations. A row may be taken repeatedly."""
        gaps = {value: mask[rows] for value, mask in self.gaps.items()}
        positions = np.arange(len(self))[rows]
        return replace(
            self,
            index=self.index[rows],
            values={value: array[rows] for value, array in self.values.items()},
            gaps={value: mask for value, mask in gaps.items() if mask.any()},
            observations={
                observations: self._take_observations(observations, positions)
                for observations in self.observations
            },
            weights=None if self.weights is None else self.weights[rows],
            names=None if self.names is None else self.names[rows],
            hidden={name: masks[rows] for name, masks in self.hidden.items()},
            within=None if self.within is None else self.within[rows],
        )

    def _take_observations(self, observations: Observations, rows: np.ndarray) -> "Table":
        all_counts = self.counts(observations)
        counts = all_counts[rows]
        starts = (np.cumsum(all_counts) - all_counts)[rows]
        owners = np.repeat(np.arange(len(rows)), counts)
        within = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        by_row = np.argsort(self.observations[observations].index, kind="stable")
        taken = self.observations[observations].take(by_row[starts[owners] + within])
        return replace(taken, index=pd.Index(owners))

    def take_entries(self, array: RowArray, entries: np.ndarray) -> tuple["Table", np.ndarray]:
        """The row of each of some entries of an array, and where that entry is in the result."""
        if array.observations is None:
            return self.take(entries), np.arange(len(entries))
        owners = self.observations[array.observations].index.to_numpy()

        taken = self.take(owners[entries])
        counts = taken.counts(array.observations)
        return taken, np.cumsum(counts) - counts + ranks_within(owners)[entries]

    def counts(self, observations: Observations) -> np.ndarray:
        """The number of observations that each row has."""
        return np.bincount(self.observations[observations].index, minlength=len(self))

    def parents_of(self, observations: Observations) -> np.ndarray:
        """The position of each observation's row; for nested ones, that of its parent."""
        table = self.observations[observations]
        rows = table.index.to_numpy()
        if observations.parent is None:
            return rows
        counts = self.counts(observations.parent)
        by_row = np.argsort(self.observations[observations.parent].index, kind="stable")
        return by_row[(np.cumsum(counts) - counts)[rows] + table.values[observations.place]]

    def with_observations(
        self, observations: Observations, parents: np.ndarray, table: "Table"
    ) -> "Table":
        """The table with a further set of observations, whose `parents_of` are given."""
        table = replace(table, index=pd.Index(parents))
        if observations.parent is not None:
            rows = self.observations[observations.parent].index.to_numpy()
            values = {**table.values, observations.place: ranks_within(rows)[parents]}
            table = replace(table, index=pd.Index(rows[parents]), values=values)
        return replace(self, observations={**self.observations, observations: table})

    def holder(self, array: RowArray) -> "Table":
        """The table that holds this array: itself, or that of the array's observations."""
        return self.observations.get(array.observations, self) if array.observations else self

    def name_of(self, row: int) -> str:
        """A row as a message shows it, without NumPy's name for its type."""
        return repr(self.index[[row]].tolist()[0])

    def names_of_entries(self, array: RowArray) -> pd.Index | None:
        """The labels of an array's rows or observations, unless they have only positions."""
        if array.observations is not None:
            return self.holder(array).names
        return self.index if self.is_named else None

    def gaps_of(self, array: RowArray) -> np.ndarray:
        """Where an array is missing; everywhere, if the table does not have it."""
        holder = self.holder(array)
        shape = (len(holder), *array.value.type.shape)
        is_absent = array.value not in holder.values
        return holder.gaps.get(array.value, np.broadcast_to(is_absent, shape))

    def with_array(self, array: RowArray, values: np.ndarray, gaps: np.ndarray) -> "Table":
        """The table with other values and gaps for one array."""
        holder = self.holder(array)
        others = {value: mask for value, mask in holder.gaps.items() if value is not array.value}
        changed = replace(
            holder,
            values={**holder.values, array.value: values.astype(array.value.dtype)},
            gaps=others | ({array.value: gaps} if gaps.any() else {}),
        )
        return self.with_holder(array, changed)

    def with_holder(self, array: RowArray, holder: "Table") -> "Table":
        """The table with another in place of the one that holds this array."""
        if array.observations is None or self.holder(array) is self:
            return holder
        return replace(self, observations={**self.observations, array.observations: holder})

    def by_observation(self, observations: Observations | None) -> "Table":
        """A table with an entry for each observation, which repeats the arrays of its row."""
        if observations is None:
            return self
        holder = self.observations[observations]
        above = replace(self.by_observation(observations.parent), observations={})
        rows = above.take(self.parents_of(observations))
        return replace(
            rows, values={**rows.values, **holder.values}, gaps={**rows.gaps, **holder.gaps}
        )

    def evaluate(self, graph: TensorVariable) -> np.ndarray | None:
        """A one-row graph for every row, if it depends on nothing but this table."""
        leaves = free_inputs([graph])
        if not all(leaf in self.values or leaf in self.settings for leaf in leaves):
            return None
        stacks = {leaf: stack_of(leaf) for leaf in leaves if leaf in self.values}
        arrays = {stack: dense(self.values[leaf], stack) for leaf, stack in stacks.items()}
        result = Interpreter({**self.settings, **arrays})(batch(graph, stacks))
        return np.broadcast_to(result, (len(self), *result.shape[1:]))


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """For each entry, the number of earlier ones in its group."""
    return pd.Series(groups).groupby(groups).cumcount().to_numpy()


def dense(array: Cells, stack: Variable) -> Cells:
    """Rows as their placeholder expects them, which is dense unless it is itself sparse."""
    if isinstance(array, np.ndarray) or hasattr(stack.type, "format"):
        return array
    return array.toarray().reshape(array.shape[0], *stack.type.shape[1:]).astype(stack.dtype)
