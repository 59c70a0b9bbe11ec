"""L for the training rows, as graphs that PyMC can differentiate and compile."""

from collections.abc import Mapping, Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
import scipy.sparse
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import frontier, reapply, rebuild, tensors_read, with_shape
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.lower import lower
from pymc_discpost.graph.nodes import lengths, spread
from pymc_discpost.joint.blocks import footprint, row_values
from pymc_discpost.joint.marginals.submatrices import written_out
from pymc_discpost.joint.parts import Part
from pymc_discpost.memory import require_memory
from pymc_discpost.rewriting.live import LiveData
from pymc_discpost.rows.structure import RowModel

# A gradient holds a few arrays of the largest size at once.
_COPIES = 3


class Statistics:
    """Turns the outputs of parts into graphs of the parameters' placeholders and of `inputs`.

    Whatever depends on fixed data alone is computed now. It is held in shared variables of open
    length, so that the graph is the same for any number of rows.

    Attributes
    ----------
    inputs
        What each further placeholder stands for: a statistic, or a tensor of the live data.
    count
        The placeholder of the number of rows, which fails if the live data are not valid.
    noises
        The placeholders of uniform numbers, each with its number of rows.
    """

    def __init__(self, row: RowModel, live: LiveData, n_rows: int) -> None:
        self._row = row
        self._live = live
        self.inputs: dict[Variable, Variable] = dict(live.settings)
        self.noises: dict[Variable, TensorVariable] = {}
        self.count = pt.lscalar("rows")
        self.inputs[self.count] = live.checked(live.count(n_rows))

    def joined(
        self, parts: Sequence[Part], value: TensorVariable | None = None
    ) -> list[TensorVariable]:
        """Each output for all the rows, in order. A vector `value` stands for the target's."""
        is_whole = len(parts) == 1
        each = [self._lowered(part, value, is_whole) for part in parts]
        if is_whole:
            return each[0]
        places = self.hold(np.argsort(np.concatenate([part.group.rows for part in parts])))
        joined = [pt.concatenate(outputs)[places] for outputs in zip(*each, strict=True)]
        return [
            with_shape(x, (None, *first.type.shape[1:]))
            for x, first in zip(joined, each[0], strict=True)
        ]

    def _lowered(
        self, part: Part, value: TensorVariable | None, is_whole: bool
    ) -> list[TensorVariable]:
        changing = self._live.inputs_of(part)
        count = self.count if is_whole else len(part.group.rows)
        noises = [part.stacks[noise] for noise in part.built.noises if noise in part.stacks]
        self.noises |= dict.fromkeys(noises, count)
        given = {}
        if value is not None and (target := self._row.target.value) in part.stacks:
            of_part = value if is_whole else value[self.hold(part.group.rows)]
            given[part.stacks[target]] = pt.shape_padright(of_part, target.ndim)
        self.inputs |= {x: tensor for x, tensor in changing.items() if x not in given}
        varying = {*changing, *self._live.settings, *self._row.parameters.values(), *noises, *given}
        evaluate = Interpreter(part.inputs.whole | row_values(part, slice(None)))
        is_single = len(part.inputs.table) == 1
        held = {
            # PyTensor 2 cannot differentiate a lookup of open length 1.
            x: self.hold(evaluate(x), x.dtype, np.shape(evaluate(x)) if is_single else x.type.shape)
            for x in tensors_read(frontier(part.outputs, varying))
        }
        outputs = lower(rebuild(part.outputs, held | given, reapply))
        return [spread(x, [count, *lengths(x)[1:]]) if x.type.shape[0] == 1 else x for x in outputs]

    def hold(
        self,
        value: np.ndarray | scipy.sparse.csr_matrix,
        dtype: str | None = None,
        shape: tuple | None = None,
    ) -> Variable:
        """The placeholder of a fixed array."""
        name = f"{self._row.target.name}_statistic_{len(self.inputs)}"
        if scipy.sparse.issparse(value):
            held = _shared_sparse(value, name)
        else:
            held = pytensor.shared(np.require(value, dtype, ["C", "W"]), name, shape=shape)
        placeholder = held.type()
        self.inputs[placeholder] = held
        return placeholder

    def at(
        self, graphs: Sequence[TensorVariable], parameters: Mapping[Variable, Variable]
    ) -> list[TensorVariable]:
        """The graphs for these parameters, and the data."""
        return rebuild(graphs, {**self.inputs, **parameters}, reapply)


def check_memory(parts: Sequence[Part], row: RowModel) -> None:
    """Refuse a likelihood whose gradient cannot fit."""
    is_minibatch = any(container.is_minibatch for container in row.containers.values())
    for part in (part for part in parts if not part.built.is_monte_carlo):
        per_draw, per_row = footprint(part, [written_out(x) for x in part.outputs], row.probe)
        n_rows = row.n_rows if is_minibatch else len(part.group.rows)
        require_memory(
            _COPIES * (per_draw + per_row * n_rows),
            f"One gradient, with {per_row:,} numbers for each of {n_rows:,} rows,",
            "Use pm.Minibatch with pm.fit, fewer latent states, or a lower order=.",
            ModelError,
        )


def _shared_sparse(matrix: scipy.sparse.csr_matrix, name: str) -> Variable:
    """A sparse matrix built from dense shared variables, which are all that nutpie can hold."""
    from pytensor.sparse import CSR

    indices = [np.asarray(x, "int32") for x in (matrix.indices, matrix.indptr, matrix.shape)]
    parts = enumerate([matrix.data, *indices])
    return CSR(*(pytensor.shared(part, f"{name}_{number}") for number, part in parts))
