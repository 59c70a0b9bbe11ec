"""Find which variables have an entry for each row, starting from the target."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.normalise import Normaliser
from pymc_discpost.analysis.probe import probe_point
from pymc_discpost.analysis.slicer import ROW_INDEXING, RowSlicer, RowsMixed
from pymc_discpost.analysis.terms import log_density, summands, with_own_totals
from pymc_discpost.analysis.variables import ModelParts, ModelVariable
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import reads, used
from pymc_discpost.graph.interpret import Interpreter

KEEP_AS_PARAMETER = (
    "If a variable with an entry for each row is meant as one global parameter, leave it out of "
    "latents=[...]."
)
_PAD_LONG_DATA = (
    "For several measurements of each row, as in mu[c[subject]], make a matrix with a line for "
    "each row, padded with NaN."
)


class Discovery:
    """The state of the search; when built, `slicer` knows every row axis.

    Attributes
    ----------
    values
        Each random variable's placeholder, of static shape.
    written, pieces
        For each per-row variable and Potential: its log density as PyMC gives it, and the
        normalised tensors that add up to that.
    """

    def __init__(
        self, model: pm.Model, parts: ModelParts, target: str, latents: Collection[str] | None
    ) -> None:
        self.parts, self.target = parts, target
        self.probe = probe_point(parts, target)
        self.normalise = Normaliser(model.check_bounds)
        for length in parts.dim_lengths:
            self.normalise.freeze(length, length.get_value())
        self.containers = {
            self.normalise.declare(placeholder, self.probe[placeholder], random=False): container
            for placeholder, container in parts.containers.items()
        }
        self.values = {
            v.name: self.normalise.declare(v.placeholder, self.probe[v.placeholder], random=True)
            for v in parts.variables
        }
        self.normalise.facts.transforms.update(
            (self.values[v.name], v.transform) for v in parts.variables
        )
        placeholders, evaluate = {v.placeholder for v in parts.variables}, Interpreter(self.probe)
        self.variables = {
            v.name: with_own_totals(v, evaluate, placeholders) for v in parts.variables
        }
        self.n = self.values[target].type.shape[0]
        self._removable = {
            self.values[v.name]
            for v in parts.variables
            if v.observed is not None or latents is None or v.name in latents
        }
        self.slicer = RowSlicer(self.n, self.normalise.evaluate, self._removable)
        self.slicer.inputs[self.values[target]] = 0
        self.written: dict[str, TensorVariable] = {}
        self.pieces: dict[str, list[TensorVariable]] = {}

        self._spread()
        # What the class never reaches is still a feature, if it is observed for each row.
        for v in self.variables.values():
            if (v.observed is not None or v.name in (latents or ())) and v.name not in self.pieces:
                self.slicer.inputs[self.values[v.name]] = self._axis_by_length(v, model)
                self._spread()
        for name, value in self.values.items():
            if value in self.slicer.inputs and name not in self.pieces:
                self.slicer.keep_whole(value)

    @property
    def per_row(self) -> set[Variable]:
        """The placeholders of the per-row random variables found so far."""
        return self._removable & set(self.slicer.inputs)

    def _spread(self) -> None:
        """Trace every density that reads a per-row variable, until no more turn up."""
        found = -1
        while found < len(self.per_row):
            found = len(self.per_row)
            self.slicer.restart()
            for variable in self.variables.values():
                self._trace_variable(variable)
            for name, potential in self.parts.potentials.items():
                if self._reads_rows(potential):
                    self._trace(name, self.written.setdefault(name, potential))

    def _reads_rows(self, graph: Variable) -> bool:
        per_row = self.per_row
        sources = {v.placeholder for v in self.variables.values() if self.values[v.name] in per_row}
        return reads(graph, sources)

    def _trace_variable(self, variable: ModelVariable) -> None:
        name, value = variable.name, self.values[variable.name]
        if value not in self.per_row and not self._reads_rows(variable.rv):
            return
        if name not in self.written:
            self.written[name] = log_density(variable)
        if not self._trace(name, self.written[name]):
            return
        if value not in self._removable:
            raise ModelError(
                f'"{name}" depends on per-row variables, so it cannot stay a global parameter. '
                "Add it to latents=[...], or leave latents out."
            )
        if value not in self.slicer.inputs:
            # It passes through an op that has no rule; the next trace tests this guess.
            if self.n not in value.type.shape:
                raise coupled(name, "one value of it is shared by several rows")
            self.slicer.inputs[value] = value.type.shape.index(self.n)

    def _trace(self, name: str, written: TensorVariable) -> bool:
        term, per_row = self.normalise(written), self.per_row
        if not used([term], per_row):  # It reads only their shapes.
            return False
        self.pieces[name] = list(summands(term, per_row))
        for piece in self.pieces[name]:
            if not reads(piece, per_row):
                raise ModelError(
                    f'"{name}" adds a term that belongs to no row to terms that do. Move it to a '
                    "pm.Potential of its own, which then counts as part of the prior."
                )
            with rows_kept_apart(name):
                if self.slicer.trace(piece) is None:
                    raise RowsMixed("a reduction over the rows")
        return True

    def _axis_by_length(self, variable: ModelVariable, model: pm.Model) -> int:
        shape = self.values[variable.name].type.shape
        dims = model.named_vars_to_dims
        row_dim = dims.get(self.target, (None,))[0]
        if row_dim is not None and row_dim in dims.get(variable.name, ()):
            return list(dims[variable.name]).index(row_dim)
        if self.n in shape:
            return shape.index(self.n)
        if variable.observed is None:
            raise ModelError(
                f'"{variable.name}" has shape {shape}, not an entry for each of the {self.n} rows, '
                "so it is a global parameter. Leave it out of latents=[...]."
            )
        raise ModelError(
            f'"{variable.name}" is observed with shape {shape}, so it is no feature of the '
            f'{self.n} rows of "{self.target}". If the rows were split by their labels, as in '
            f"X[y == k], observe them together and index the parameters: mu[{self.target}]. Give "
            "unlabelled rows a masked label. Evidence from other data belongs in a pm.Potential, "
            "which counts as part of the prior."
        )

    def is_fragile(self, name: str) -> bool:
        """Whether a value inside this density is not finite, at the probe point."""
        evaluate = self.normalise.evaluate
        return not all(np.isfinite(evaluate(piece)).all() for piece in self.pieces[name])

    def icdf(self, name: str) -> TensorVariable | None:
        """The one-row inverse CDF of a variable, at its own placeholder, if PyMC has one."""
        variable = self.variables[name]
        try:
            graph = pm.icdf(variable.rv, variable.placeholder, warn_rvs=False)
            return self.slicer.one_row_of(self.normalise(graph))
        except (NotImplementedError, RowsMixed):
            return None


def coupled(name: str, cause: str) -> ModelError:
    """The refusal of a density in which one row depends on another."""
    return ModelError(
        f'The rows are coupled in "{name}" ({cause}), so a row has no class probability of its '
        "own. Write the model so that rows are independent given the global parameters. "
        + KEEP_AS_PARAMETER
    )


@contextmanager
def rows_kept_apart(name: str) -> Iterator[None]:
    """Turn `RowsMixed` into a refusal that names the variable."""
    try:
        yield
    except RowsMixed as error:
        refusal = coupled(name, f"by {error}")
        if str(error) == ROW_INDEXING:
            refusal.args = (f"{refusal} {_PAD_LONG_DATA}",)
        raise refusal from None
