"""Groups that a fit has not seen, whose effects are drawn from their prior.

The groups of one array of effects are alike a priori. So each new group is an entry in a further
copy of that array, whose group-level parameters are drawn afresh given the rest of a draw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.analysis.normalise import Normaliser
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.graph.axes import carriers, links, origins
from pymc_discpost.graph.batch import batch, stack_of
from pymc_discpost.graph.dims import like, lowered
from pymc_discpost.graph.edit import (
    broadcast_to,
    constant,
    free_inputs,
    reapply,
    rebuild,
    substitute,
)
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.arrays import current_value
from pymc_discpost.rows.draws import Draws, current_variable, posterior_of, values_of
from pymc_discpost.rows.reading import full_name
from pymc_discpost.rows.table import Table
from pymc_discpost.rows.validity import lookups
from pymc_discpost.types import Fit, RowData


def with_new_groups(
    rewrite: Rewrite, fit: Fit, data: RowData | None
) -> tuple[Analysis, Table, Draws]:
    """The rows, with a model and draws that have an entry for each code past the last."""
    if data is None:
        return rewrite.analysis, rewrite.table(), rewrite.draws(fit)
    row, longer = rewrite.analysis.row, _longer_settings(rewrite, data)
    if longer:
        data = {name: data[name] for name in data if full_name(name, longer) is None}
    table, draws = rewrite.unchecked_table(data), rewrite.draws(fit)
    codes: dict[int, np.ndarray] = {}
    for lookup in lookups(row):
        picks = table.by_observation(lookup.term.observations).evaluate(lookup.index)
        if picks is not None and (new := picks[picks >= lookup.size]).size:
            codes[lookup.size] = np.union1d(codes.get(lookup.size, new), new)
    groups = _NewGroups(rewrite, posterior_of(fit), table, codes, longer)
    analysis = replace(rewrite.analysis, row=row.edited(groups.edit))
    table = replace(table, settings={**table.settings, **groups.settings})
    analysis.check(table)
    return analysis, table, replace(draws, values=draws.values | groups.values)


def _longer_settings(rewrite: Rewrite, data: RowData) -> dict[str, np.ndarray]:
    """Data about each group, which were given for the new groups too."""
    row, longer = rewrite.analysis.row, {}
    settings = {
        c.name: c for x, c in row.containers.items() if c.name and x not in row.data_columns
    }
    for key in data if isinstance(data, Mapping) else ():
        if (name := full_name(key, settings)) is None:
            continue
        given, old = np.asarray(data[key]), current_value(settings[name].whole)
        if given.ndim == old.ndim and given.size > old.size:
            if not np.array_equal(given[tuple(map(slice, old.shape))], old):
                raise DataError(f'"{name}" must start with its entries for the groups of the fit.')
            longer[name] = given
    return longer


@dataclass
class _NewGroups:
    """The new `codes` come by the number of old ones. Editing fills `values` and `settings`."""

    rewrite: Rewrite
    posterior: xr.Dataset
    table: Table
    codes: dict[int, np.ndarray]
    longer: dict[str, np.ndarray]
    values: dict[Variable, np.ndarray] = field(default_factory=dict)
    settings: dict[Variable, np.ndarray] = field(default_factory=dict)
    _drawn: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)
    _memo: dict[Variable, Variable] = field(default_factory=dict)
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def edit(self, graph: TensorVariable) -> TensorVariable:
        """The graph in which each lookup of a new code finds an entry."""
        return rebuild([graph], self._memo, self._lengthen)[0]

    def _lengthen(self, node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        indices = inputs[1:] if isinstance(node.op, Gather) else []
        axes = [
            a for a, index in enumerate(indices) if self._has_new(index, inputs[0].type.shape[a])
        ]
        if not axes:
            return reapply(node, inputs)
        base, axis = inputs[0], axes[0]
        size, index = base.type.shape[axis], indices[axis]
        if axes[1:]:
            raise _unlike("An array of effects", "has new groups along two of its axes")
        copies = batch(
            base,
            {x: self._copies(x, a, size) for x, a in _sources(base, axis, "An array of effects")},
        )
        copies = pt.moveaxis(broadcast_to(copies, (self._count(size), *base.type.shape)), 0, axis)
        shape = [-1 if a == axis else n for a, n in enumerate(base.type.shape)]
        shape[axis] = self._count(size) * size
        rank = (pt.shape_padright(index) > constant(self.codes[size])).sum(axis=-1)
        indices[axis] = pt.switch(index < size, index, size + rank)
        return [node.op(pt.concatenate([base, copies.reshape(shape)], axis=axis), *indices)]

    def _has_new(self, index: TensorVariable, size: int) -> bool:
        leaves, columns = free_inputs([index]), self.rewrite.analysis.row.covariates
        own = [column for column in columns if column.value in leaves]
        if size not in self.codes or not own:
            return False
        picks = self.table.by_observation(
            next((c.observations for c in own if c.observations), None)
        ).evaluate(index)
        return picks is not None and bool((picks >= size).any())

    def _count(self, size: int) -> int:
        return -(-len(self.codes[size]) // size)

    def _copies(self, source: Variable, axis: int, size: int) -> TensorVariable:
        stack = stack_of(source, self._count(size))
        if source in self.table.settings:
            self.settings[stack] = self._given(str(source.name), axis, size).astype(source.dtype)
        elif source in self.rewrite.analysis.row.parameters.values():
            self.values[stack] = self._draw(str(source.name), axis, size)
        else:
            raise _unlike(f'"{source.name}"', "is no parameter")
        return stack

    def _given(self, name: str, axis: int, size: int) -> np.ndarray:
        codes = self.codes[size]
        if name not in self.longer or self.longer[name].shape[axis] <= codes.max():
            raise DataError(
                f'The effects of the groups depend on "{name}", which has no entry for the new '
                f"code {codes.max()}. Pass it among the data, with entries for the new groups too."
            )
        return np.stack(
            [self.longer[name].take(x, axis) for x in np.resize(codes, (self._count(size), size))]
        )

    def _draw(self, name: str, axis: int, size: int) -> np.ndarray:
        """Copies of a group-level parameter, of shape (draws, copies, ...)."""
        if (name, axis) in self._drawn:
            return self._drawn[name, axis]
        model = self.rewrite.model
        if (rv := current_variable(model, name)) not in model.free_RVs:
            raise _unlike(f'"{name}"', "has been fixed, and so has no prior")
        named = {*model.basic_RVs, *model.data_vars}
        parents = [x for x in ancestors(rv.owner.inputs, named) if x in named]
        known = {x: values_of(model, x.name, self.posterior) for x in [rv, *parents]}
        inputs = {x: pt.tensor(x.name, dtype=x.dtype, shape=v.shape[1:]) for x, v in known.items()}
        prior = lowered(substitute(rv, {x: like(x, inputs[x]) for x in parents}))
        values = {inputs[x]: known[x][:, None] for x in parents}

        normalise = Normaliser(check_bounds=False, n_rows=size)
        declared = {
            normalise.declare(inputs[x], v[0], random=True): inputs[x] for x, v in known.items()
        }
        for length in free_inputs([prior]):
            if length in model.dim_lengths.values():
                normalise.freeze(length, length.get_value())
        logp, value = normalise(pm.logp(prior, inputs[rv], warn_rvs=False)), next(iter(declared))
        if (own := carriers([logp], value, axis).get(logp)) is None:
            raise _unlike(f'"{name}"', "has a prior that ties the groups together")
        data = {container.name for container in model.data_vars}
        for source, position in _sources(logp, own, f'The prior of "{name}"'):
            if source.name in data:
                values[declared[source]] = self._given(source.name, position, size)[None]
            elif source is not value:
                values[declared[source]] = self._draw(source.name, position, size)

        shape = (len(known[rv]), self._count(size))
        values = {
            x: np.broadcast_to(v, shape + v.shape[2:]).astype(x.dtype) for x, v in values.items()
        }
        try:
            drawn = [
                Interpreter({x: v[cell] for x, v in values.items()}, self._rng)(prior)
                for cell in np.ndindex(shape)
            ]
        except (IndexError, NotImplementedError) as error:
            raise _unlike(f'"{name}"', f"cannot be drawn from its prior ({error})") from error
        self._drawn[name, axis] = np.reshape(drawn, shape + known[rv].shape[1:])
        return self._drawn[name, axis]


def _sources(tensor: TensorVariable, axis: int, subject: str) -> list[tuple[Variable, int]]:
    """The inputs that have an entry for each group, if nothing else tells the groups apart."""
    found = []
    for source, own in origins(tensor, axis):
        if isinstance(source, Constant):
            if np.any(source.data != source.data.take([0], own)):
                raise _unlike(subject, "reads a plain array with an entry for each group")
        elif source.owner is None:
            found.append((source, own))
        elif links(source.owner, own, source.type.shape[own]) is None:
            raise _unlike(subject, "ties the groups together")
    return found


def _unlike(subject: str, cause: str) -> ModelError:
    return ModelError(
        f"{subject} {cause}, so nothing says what a new group's entry would be. Give the groups "
        "independent priors, and hold what is known of each in a pm.Data, which you can then pass "
        "with entries for the new groups. Or fit with a spare group that has no rows."
    )
