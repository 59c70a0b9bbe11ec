"""Find labels that reach the features without passing through the class variable."""

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort

from pymc_discpost.analysis.discover import Discovery
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import free_inputs, reads
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.rows.structure import RowModel
from pymc_discpost.rows.table import Table

# A column that is constant within each class is a leak, if luck would do that this rarely.
_LUCK = 0.02


def refuse_leaks(found: Discovery, row: RowModel, table: Table) -> None:
    """Refuse any array in a density that equals the labels, or is a function of them."""
    target = row.target
    columns = {c.value: f'the data "{c.name}"' for c in row.covariates}
    for term in row.terms:
        level = table.by_observation(term.observations)
        labelled = ~level.gaps_of(target).ravel()
        labels = level.values[target.value].ravel()[labelled]
        suspects = [
            (columns[v], level.values[v]) for v in free_inputs([term.graph]) if v in columns
        ]
        suspects += [("an array", array) for array in _looked_up(term.graph, found, level)]
        # A row's observations agree with each other anyway, so only one of them is evidence.
        owners = (
            np.arange(len(table))
            if term.observations is None
            else table.observations[term.observations].index
        )
        _, firsts, codes = np.unique(owners[labelled], return_index=True, return_inverse=True)
        for source, array in suspects if len(labels) else ():
            cells = array[labelled].reshape(len(labels), -1)
            cells = cells[firsts][:, (cells == cells[firsts][codes]).all(axis=0)]
            # A regression may have a covariate that happens to separate the classes.
            is_regressor = term.name == target.name and not _are_codes(cells, source, row)
            if not is_regressor and cells.size and _follows_labels(cells, labels[firsts]):
                raise _bypass(f'"{term.name}" reads {source} that repeats the labels', target.name)
    labelled = ~table.gaps_of(target).ravel()
    labels = table.values[target.value].ravel()[labelled]
    for index in found.slicer.renumbered:
        if index.size == len(table) > 1 and np.array_equal(index.ravel()[labelled], labels):
            raise _bypass("A parameter is indexed by the label array", target.name)
    _refuse_likelihood_in_prior(found, row)
    _refuse_rows_split_by_class(found, row, labels)
    _refuse_lone_target(found, row, set(columns))


def _are_codes(cells: np.ndarray, source: str, row: RowModel) -> bool:
    """Whether the user gave these cells as integers or booleans."""
    named = [c.whole for c in row.containers.values() if source == f'the data "{c.name}"']
    return not (named[0].dtype if named else cells.dtype.name).startswith("float")


def _bypass(cause: str, target: str) -> ModelError:
    return ModelError(
        f"{cause}, so the rewrite cannot vary the class. Index by the variable: "
        f"mu[{target}], not mu[y]."
    )


def _looked_up(term: Variable, found: Discovery, level: Table) -> list[np.ndarray]:
    numbers = {slicer.row_number for slicer in found.slicers}
    return [
        found.normalise.evaluate(v.owner.inputs[0])[level.values[v.owner.inputs[1]]]
        for v in ancestors([term])
        if v.owner and isinstance(v.owner.op, Gather) and v.owner.inputs[1] in numbers
    ]


def _follows_labels(cells: np.ndarray, labels: np.ndarray) -> bool:
    classes, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    if len(classes) < 2:
        return False
    by_class = cells[first]
    determined = (cells == by_class[codes]).all(axis=0) & (by_class != by_class[0]).any(axis=0)
    counts = np.bincount(codes)
    for values in by_class.T[determined]:
        if np.array_equal(values, classes):
            return True
        frequencies = (values[:, None] == values) @ counts / counts.sum()
        if np.prod(frequencies ** (counts - 1.0)) * cells.shape[1] < _LUCK:
            return True
    # As a whole, the columns may be a one-hot code even where no single one is surprising.
    return len(labels) > len(classes) and determined.sum() >= len(classes) and determined.all()


def _refuse_likelihood_in_prior(found: Discovery, row: RowModel) -> None:
    """A Potential without the class is part of the prior, unless it has a term for each row."""
    parameters = set(row.parameters.values())
    for name, potential in found.parts.potentials.items():
        if name in found.pieces or found.n == 1:
            continue
        steps = list(ancestors([found.normalise(potential)]))
        sizes = {slicer.n for slicer in found.slicers}
        long = [v for v in steps if sizes & set(getattr(v.type, "shape", ()))]
        has_data = any(isinstance(v, Constant) or v in row.containers for v in long)
        if has_data and not parameters & set(long) and any(reads(v, parameters) for v in long):
            raise ModelError(
                f'The Potential "{name}" has a term for each row, but does not depend on '
                f'"{found.target}". If it uses the labels, index by the variable: '
                f"mu[{found.target}], not mu[y]. If not, write it as an observed variable."
            )


def _refuse_rows_split_by_class(found: Discovery, row: RowModel, labels: np.ndarray) -> None:
    """X[y == k] is no side data: it is as long as class k, and reads that class's parameters."""
    lookups = [x for x in toposort(t.graph for t in row.terms) if isinstance(x.op, Gather)]
    by_class = {x.inputs[0] for x in lookups if reads(x.inputs[1], [row.target.value])}
    classes, counts = np.unique(labels, return_counts=True)
    shapes = {name: found.values[name].type.shape for name in found.side_data}
    lengths = sorted(shape[0] for shape in shapes.values() if shape)
    for name in (name for name in shapes if name in found.written):
        entries = [
            x.inputs[1].data.flat[0]
            for x in toposort([found.normalise(found.written[name])])
            if isinstance(x.op, Gather)
            and x.inputs[0] in by_class
            and isinstance(x.inputs[1], Constant)
        ]
        is_one_class = len(set(entries)) == 1 and shapes[name][0] in counts[classes == entries[0]]
        if is_one_class or (len(counts) > 1 and lengths == sorted(counts)):
            raise ModelError(
                f'"{name}" looks like the rows of one class, as in X[y == k], so the rewrite '
                "cannot vary their class. Observe the rows together, and index the parameters: "
                f"mu[{found.target}]. If it is side data, write it as a pm.Potential of its logp."
            )


def _refuse_lone_target(found: Discovery, row: RowModel, covariates: set[Variable]) -> None:
    others = [site.name for site in row.features] + [*found.parts.potentials, *found.side_data]
    per_row = {*(site.value for site in row.sites), *covariates, row.row_number}
    has_parents = reads(row.target.logp, per_row - {row.target.value})
    if others and not has_parents and not row.target.is_parent:
        raise _bypass(f'Nothing, "{others[0]}" included, depends on "{found.target}"', found.target)
