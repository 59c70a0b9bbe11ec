"""Find labels that reach the features without passing through the class variable."""

import numpy as np
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors

from pymc_discpost.analysis.discover import Discovery
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import free_inputs, reads
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.rows.reading import covariates
from pymc_discpost.rows.structure import RowModel
from pymc_discpost.rows.table import Table

# A column that is constant within each class is a leak, if luck would do that this rarely.
_LUCK = 0.02


def refuse_leaks(found: Discovery, row: RowModel, table: Table) -> None:
    """Refuse any array in a density that equals the labels, or is a function of them."""
    target = row.target
    labelled = ~table.gaps.get(target.value, np.zeros(len(table), bool)).ravel()
    labels = table.values[target.value].ravel()[labelled]
    columns = {c.value: f'the data "{c.name}"' for c in covariates(row)}
    for name, term in row.terms.items():
        suspects = [(columns[v], table.values[v]) for v in free_inputs([term]) if v in columns]
        suspects += [("an array", array) for array in _looked_up(term, found, row)]
        for source, array in suspects:
            cells = array[labelled].reshape(len(labels), -1)
            # A regression may have a covariate that happens to separate the classes.
            is_regressor = name == target.name and cells.dtype.kind == "f"
            if not is_regressor and _follows_labels(cells, labels):
                raise _bypass(f'"{name}" reads {source} that repeats the labels', target.name)
    for index in found.slicer.renumbered:
        if index.size == len(table) > 1 and np.array_equal(index.ravel()[labelled], labels):
            raise _bypass("A parameter is indexed by the label array", target.name)
    _refuse_likelihood_in_prior(found, row)
    _refuse_lone_target(found, row, set(columns))


def _bypass(cause: str, target: str) -> ModelError:
    return ModelError(
        f"{cause}, so the rewrite cannot vary the class. Index by the variable: "
        f"mu[{target}], not mu[y]."
    )


def _looked_up(term: Variable, found: Discovery, row: RowModel) -> list[np.ndarray]:
    return [
        found.normalise.evaluate(v.owner.inputs[0])
        for v in ancestors([term])
        if v.owner and isinstance(v.owner.op, Gather) and v.owner.inputs[1] is row.row_number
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
        shares = (values[:, None] == values) @ counts / counts.sum()
        if np.prod(shares ** (counts - 1.0)) * cells.shape[1] < _LUCK:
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
        long = [v for v in steps if found.n in getattr(v.type, "shape", ())]
        has_data = any(isinstance(v, Constant) or v in row.containers for v in long)
        if has_data and not parameters & set(long) and any(reads(v, parameters) for v in long):
            raise ModelError(
                f'The Potential "{name}" has a term for each row, but does not depend on '
                f'"{found.target}". If it uses the labels, index by the variable: '
                f"mu[{found.target}], not mu[y]. If not, write it as an observed variable."
            )


def _refuse_lone_target(found: Discovery, row: RowModel, covariates: set[Variable]) -> None:
    others = [site.name for site in row.features] + list(found.parts.potentials)
    per_row = {*(site.value for site in row.sites), *covariates, row.row_number}
    has_parents = reads(row.target.logp, per_row - {row.target.value})
    if others and not has_parents and not row.target.is_parent:
        raise _bypass(f'Nothing, "{others[0]}" included, depends on "{found.target}"', found.target)
