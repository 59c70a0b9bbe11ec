"""Find which variables have an entry for each row, starting from the target."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.long_data import ObservationSet, as_observation_index
from pymc_discpost.analysis.normalise import Normaliser
from pymc_discpost.analysis.probe import probe_point
from pymc_discpost.analysis.slicer import RowsIndexed, RowSlicer, RowsMixed
from pymc_discpost.analysis.terms import log_density, summands, with_row_totals
from pymc_discpost.analysis.variables import ModelParts, ModelVariable
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.axes import origins
from pymc_discpost.graph.edit import reads, used
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.gather import Gather

KEEP_AS_PARAMETER = (
    "If a variable with an entry for each row is meant as one global parameter, leave it out of "
    "latents=[...]."
)


@dataclass(frozen=True)
class Piece:
    """Normalised cells of a log density, with an axis of rows or of `observations`."""

    graph: TensorVariable
    observations: ObservationSet | None


class Discovery:
    """Follows the target's axis through the model, to all that has an entry for each row.

    The search runs on construction. Afterwards each of the `slicers` knows which inputs lie along
    its rows or observations, and can cut any density down to one of them.

    Attributes
    ----------
    values
        Each random variable's placeholder, of static shape.
    written, pieces
        For each per-row variable and Potential: its log density as PyMC gives it, and the
        normalised tensors that add up to that.
    side_data
        The observed variables that belong to no row.
    """

    def __init__(
        self, model: pm.Model, parts: ModelParts, target: str, latents: Collection[str] | None
    ) -> None:
        self.parts = parts
        self.target = target
        self._dims = model.named_vars_to_dims
        self.probe = probe_point(parts, target)
        self.n = len(next(self.probe[v.placeholder] for v in parts.variables if v.name == target))
        self.normalise = Normaliser(check_bounds=model.check_bounds, n_rows=self.n)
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
        placeholders = {v.placeholder for v in parts.variables}
        evaluate = Interpreter(self.probe)
        self.variables = {
            v.name: with_row_totals(v, evaluate, placeholders) for v in parts.variables
        }
        self._removable = {
            self.values[v.name]
            for v in parts.variables
            if v.observed is not None or latents is None or v.name in latents
        }
        self.slicer = RowSlicer(self.n, self.normalise.evaluate, self._removable)
        self.slicer.inputs[self.values[target]] = 0
        self.observation_sets: list[ObservationSet] = []
        self.written: dict[str, TensorVariable] = {}
        self.pieces: dict[str, list[Piece]] = {}

        self._spread()
        # What the class never reaches is still a feature, if it is observed for each row.
        for v in self.variables.values():
            is_listed = v.observed is not None or v.name in (latents or ())
            if is_listed and v.name not in self.pieces and self._place_by_length(v):
                self._spread()
        unplaced = [v for v in self.variables.values() if v.name not in self.pieces]
        self.side_data = [v.name for v in unplaced if v.observed is not None]
        for slicer in self.slicers:
            for value in {self.values[v.name] for v in unplaced} & set(slicer.inputs):
                slicer.keep_whole(value)

    @property
    def slicers(self) -> list[RowSlicer]:
        return [self.slicer, *(observations.slicer for observations in self.observation_sets)]

    @property
    def innermost_first(self) -> list[ObservationSet]:
        """The sets of observations. A graph of replicates reads their visits too."""
        return sorted(self.observation_sets, key=lambda each: -len(each.lineage))

    @property
    def inlined(self) -> set[str]:
        """The Deterministics that have lost their name somewhere in the one-row graphs."""
        return self.normalise.inlined.union(*(slicer.inlined for slicer in self.slicers))

    @property
    def per_row(self) -> set[Variable]:
        """The placeholders of the per-row and per-observation random variables found so far."""
        return self._removable & {value for slicer in self.slicers for value in slicer.inputs}

    def place_of(self, value: Variable) -> tuple[ObservationSet | None, int] | None:
        """The observations that an input follows, if any, and its axis of those or of rows."""
        pairs = zip([None, *self.observation_sets], self.slicers, strict=True)
        places = [
            (observations, slicer.inputs[value])
            for observations, slicer in pairs
            if value in slicer.inputs
        ]
        if len(places) > 1:
            raise coupled(str(value.name), "it is tied to the rows in two ways")
        return places[0] if places else None

    def one_row(
        self, graph: TensorVariable, observations: ObservationSet | None, axis: int | None = None
    ) -> TensorVariable:
        """A normalised graph for one row or observation; its axis is traced unless it is given."""
        if observations is not None:
            return observations.one_observation(graph, axis)
        if axis is None:
            return self.slicer.one_row_of(graph)
        self.slicer.align(graph, axis)
        return self.slicer.one_row(graph, axis)

    def _spread(self) -> None:
        """Trace every density that reads a per-row variable, until no more turn up."""
        found = None
        while found != (found := (len(self.per_row), len(self.observation_sets))):
            for slicer in self.slicers:
                slicer.restart()
            for variable in self.variables.values():
                self._trace_variable(variable)
            for name, potential in self.parts.potentials.items():
                if self._reads_rows(potential):
                    self._trace(name, self.written.setdefault(name, potential))

    def _reads_rows(self, graph: Variable) -> bool:
        per_row = self.per_row
        sources = {v.placeholder for v in self.variables.values() if self.values[v.name] in per_row}
        return reads(graph, sources)

    def _written(self, variable: ModelVariable) -> TensorVariable:
        if variable.name not in self.written:
            self.written[variable.name] = log_density(variable)
        return self.written[variable.name]

    def _trace_variable(self, variable: ModelVariable) -> None:
        name = variable.name
        value = self.values[variable.name]
        if value not in self.per_row and not self._reads_rows(variable.rv):
            return
        if not self._trace(name, self._written(variable)):
            return
        if value not in self._removable:
            raise ModelError(
                f'"{name}" depends on per-row variables, so it cannot stay a global parameter. '
                "Add it to latents=[...], or leave latents out."
            )
        if self.place_of(value) is None:
            # It passes through an op that has no rule; the next trace tests this guess.
            observations = self.pieces[name][0].observations
            slicer = self.slicer if observations is None else observations.slicer
            if slicer.n not in value.type.shape:
                raise coupled(name, "one value of it is shared by several rows")
            slicer.inputs[value] = value.type.shape.index(slicer.n)

    def _trace(self, name: str, written: TensorVariable) -> bool:
        term = self.normalise(written)
        per_row = self.per_row
        if not used([term], per_row):  # It reads only their shapes.
            return False
        self.pieces[name] = []
        for graph in summands(term, per_row):
            if not reads(graph, per_row):
                raise ModelError(
                    f'"{name}" adds a term that belongs to no row to terms that do. Move it to a '
                    "pm.Potential of its own, which then counts as part of the prior."
                )
            with rows_kept_apart(name):
                self.pieces[name].append(self._traced(graph))
        return True

    def _traced(self, graph: TensorVariable) -> Piece:
        observations = next((x for x in self.innermost_first if x.is_read_by(graph)), None)
        if observations is None:
            try:
                axis = self.slicer.trace(graph)
            except RowsIndexed as error:
                observations = self._add_observations(error.index)
                if observations is None or not observations.is_read_by(graph):
                    raise
        if observations is not None:
            observations.align_index()
            while (index := observations.nested_index(graph)) is not None:
                observations = self._add_observations(index, observations)
                assert observations is not None
                observations.align_index()
            axis = observations.slicer.trace(observations.cut(graph))
        if axis is None:
            raise RowsMixed("a reduction over the rows")
        return Piece(graph, observations)

    def _add_observations(
        self, index: TensorVariable, parent: ObservationSet | None = None
    ) -> ObservationSet | None:
        if (vector := as_observation_index(index, set(self.values.values()))) is None:
            return None
        self.observation_sets.append(
            ObservationSet(vector, self.slicer, self.normalise, self._removable, parent)
        )
        return self.observation_sets[-1]

    def _place_by_length(self, variable: ModelVariable) -> bool:
        """Give rows or observations to a variable that the class does not reach, if it has them."""
        name = variable.name
        value = self.values[variable.name]
        shape = value.type.shape
        dims = list(self._dims.get(name) or ())
        slicers = [
            observations.slicer for observations in self._observations_read_by(variable)
        ] or self.slicers
        for slicer in slicers:
            if shared := self._dims_along(slicer) & set(dims):
                slicer.inputs[value] = dims.index(shared.pop())
                return True
        for slicer in slicers:
            sizes = {other.type.shape[axis] for other, axis in slicer.inputs.items()}
            for axis in (axis for axis, n in enumerate(shape) if n in sizes):
                if dims and dims[axis] is not None and (row_dims := self._dims_along(slicer)):
                    if len(shape) > 1 and axis > 0:
                        continue
                    raise ModelError(
                        f'"{name}" is as long as the rows, but lies along "{dims[axis]}" and not '
                        f'"{row_dims.pop()}". If it is a feature, give it the rows\' dim. If it is '
                        "side data, write it as a pm.Potential of a summary, such as its mean."
                    )
                slicer.inputs[value] = axis
                return True
        if variable.observed is None:
            raise ModelError(
                f'"{name}" has shape {shape}, not an entry for each of the {self.n} rows, so it is '
                "a global parameter. Leave it out of latents=[...]."
            )
        return False

    def _dims_along(self, slicer: RowSlicer) -> set[str]:
        named = ((self._dims.get(value.name), axis) for value, axis in slicer.inputs.items())
        return {dims[axis] for dims, axis in named if dims and dims[axis] is not None}

    def _observations_read_by(self, variable: ModelVariable) -> list[ObservationSet]:
        """The observations of a variable that looks up a covariate or uses a known index."""
        if not any(n > 1 for n in self.values[variable.name].type.shape):
            return []
        term = self.normalise(self._written(variable))
        known = [x for x in self.innermost_first if x.is_read_by(term)]
        for node in toposort([] if known else [term]):
            for axis, index in enumerate(node.inputs[1:] if isinstance(node.op, Gather) else ()):
                sources = origins(node.inputs[0], axis)
                is_of_rows = any(
                    self.slicer.inputs.get(x) == source_axis for x, source_axis in sources
                )
                if is_of_rows and (observations := self._add_observations(index)):
                    return [observations]
        return known

    def is_fragile(self, name: str) -> bool:
        """Whether a value inside this density is not finite, at the probe point."""
        evaluate = self.normalise.evaluate
        return not all(np.isfinite(evaluate(piece.graph)).all() for piece in self.pieces[name])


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
        raise coupled(name, f"by {error}") from None
