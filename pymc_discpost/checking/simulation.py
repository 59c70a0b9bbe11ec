"""Rows drawn from the model as the user wrote it, by PyMC's forward sampling."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace

from pymc_discpost.compat.graphs import default_transform, forward_sampler
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.dims import as_plain_tensor
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.arrays import by_row, current_value, fill_gaps
from pymc_discpost.rows.draws import current_variable
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.table import Table

# Each parameter's value, by its placeholder in the row model.
Parameters = Mapping[Variable, np.ndarray]
# What NumPy's generators and PyMC's checks raise at parameters that they cannot take.
CANNOT_DRAW = (ArithmeticError, AssertionError, RuntimeError, ValueError)


class Simulator:
    """Draws the target and the features anew, and keeps the covariates, visits and gaps."""

    def __init__(self, rewrite: Rewrite, rng: np.random.Generator) -> None:
        self._rewrite = rewrite
        self._row = rewrite.analysis.row
        self._original = _simulable(rewrite)
        self._rng = rng
        self._sites = [self._row.target, *self._row.features]
        read = self._row.inputs
        self._parameters = {x: p for x, p in self._row.parameters.items() if p in read}
        inputs = {self._original[name]: self._original[name].type() for name in self._parameters}
        self._draw = forward_sampler(
            list(inputs.values()), self._graphs([site.name for site in self._sites], inputs), rng
        )

    def _graphs(self, names: list[str], given: dict[Variable, Variable]) -> list[Variable]:
        """Some of the original's variables, with the data that the rewritten model now holds."""
        original = self._original
        model = self._rewrite.model
        data = {}
        for container in original.data_vars:
            if isinstance(container, SharedVariable) and container.name in model.named_vars:
                cells = current_value(current_variable(model, container.name))
                filled = fill_gaps(np.atleast_1d(cells), container.dtype)[0].reshape(cells.shape)
                data[container] = container.type.filter_variable(filled)
        for dim, length in original.dim_lengths.items():
            if isinstance(length, SharedVariable) and dim in model.dim_lengths:
                data[length] = length.type.filter_variable(current_value(model.dim_lengths[dim]))
        outputs = [as_plain_tensor(original[name]) for name in names]
        return clone_replace(outputs, data | given)

    def prior_points(self, attempts: int) -> Iterator[Parameters]:
        """Draws from the prior. Where a transform bounds a parameter, PyMC would ignore that."""
        original = self._original
        names = [name for name in self._parameters if _is_drawn_within_bounds(original, name)]
        draw = forward_sampler([], self._graphs(names, {}), self._rng)
        for _ in range(attempts):
            try:
                values = draw()
            except NotImplementedError as error:
                raise ModelError(
                    "Some prior cannot be drawn from, as a flat one cannot. Pass a fit as idata."
                ) from error
            except CANNOT_DRAW:
                continue
            drawn = {self._parameters[name]: x for name, x in zip(names, values, strict=True)}
            yield {p: drawn.get(p, self._row.probe[p]) for p in self._parameters.values()}

    def rows(self, point: Parameters, count: int) -> Table:
        """`count` rows: the model's own, over and over, with new values and a label for each."""
        table = self._rewrite.table()
        times = -(-count // len(table))
        values = [point[placeholder] for placeholder in self._parameters.values()]
        try:
            datasets = [self._draw(*values) for _ in range(times)]
        except NotImplementedError as error:
            raise _cannot_simulate(f"a variable has no generator ({error})") from error
        result = replace(table, weights=None, within=None).take(np.tile(range(len(table)), times))
        for site, drawn in zip(self._sites, zip(*datasets, strict=True), strict=True):
            cells = np.concatenate([_in_order(site, table, array) for array in drawn])
            if not np.isfinite(cells).all():
                raise FloatingPointError(f'the draws of "{site.name}" are not finite')
            gaps = result.gaps_of(site) & (site is not self._row.target)
            result = result.with_array(site, cells, gaps)
        return result.take(np.sort(self._rng.choice(len(result), count, replace=False)))


def _in_order(site: Site, table: Table, drawn: np.ndarray) -> np.ndarray:
    """A draw with its entries first, in the order that `Table.take` gives them."""
    holder = table.holder(site)
    if drawn.size != len(holder) * np.prod(site.value.type.shape):
        raise _cannot_simulate(f'"{site.name}" keeps the shape of rows that have been replaced')
    cells = np.asarray(by_row(site, drawn))
    return cells[np.argsort(holder.index, kind="stable")] if site.observations else cells


def _is_drawn_within_bounds(model: pm.Model, name: str) -> bool:
    rv = model[name]
    transform = model.rvs_to_transforms.get(rv)
    return transform is None or type(transform) is type(default_transform(rv.owner.op, rv))


def _simulable(rewrite: Rewrite) -> pm.Model:
    row = rewrite.analysis.row
    if rewrite.original is None:
        raise _cannot_simulate("its record does not hold the generative model. Rewrite that again")
    if row.potentials:
        raise _cannot_simulate(
            f'"{row.potentials[0].name}" is a Potential, which has a density but no generator. '
            "Write it as a pm.CustomDist with logp= and random="
        )
    if narrowed := [site.name for site in row.sites if site.is_narrowed]:
        raise _cannot_simulate(
            f'a transform bounds "{narrowed[0]}", which forward sampling would ignore'
        )
    if any(container.is_minibatch for container in row.containers.values()):
        raise _cannot_simulate("it draws minibatches. Verify the same model on plain arrays")
    return rewrite.original


def _cannot_simulate(cause: str) -> ModelError:
    return ModelError(f"PyMC cannot simulate this model, so it cannot be verified: {cause}.")
