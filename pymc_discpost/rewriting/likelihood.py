"""L for the training rows, as a graph that PyMC can differentiate and compile."""

from collections.abc import Mapping

import numpy as np
import pytensor
import pytensor.tensor as pt
import scipy.sparse
from pytensor.graph.basic import Variable
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import free_inputs, frontier, reapply, rebuild
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.lower import lower
from pymc_discpost.graph.stability import logsumexp
from pymc_discpost.joint.blocks import footprint, row_values
from pymc_discpost.joint.matrix import Integration, build_joint
from pymc_discpost.memory import require_memory
from pymc_discpost.rewriting.class_given_row import LABEL_DTYPE
from pymc_discpost.rewriting.live import LiveData
from pymc_discpost.rows.table import Table

# A gradient holds a few arrays of the largest size at once.
_COPIES = 3


class Likelihood:
    """The labels, and L for any tensors that stand for the parameters.

    Whatever depends on fixed data alone is computed now. It is held in shared variables of open
    length, so that the graph is the same for any number of rows.
    """

    def __init__(
        self,
        analysis: Analysis,
        table: Table,
        integration: Integration,
        live: LiveData,
        reusable: bool,
    ) -> None:
        self._row, self._prefix = analysis.row, f"{analysis.row.target.name}_statistic"
        self.joint = joint = build_joint(
            analysis, table, integration, live=live.sites, reusable=reusable
        )
        changing = live.inputs_of(joint)
        outputs = [joint.varying, joint.common]
        if not joint.is_monte_carlo:
            is_minibatch = any(c.is_minibatch for c in self._row.containers.values())
            per_draw, per_row = footprint(joint, outputs, self._row.probe)
            require_memory(
                _COPIES * (per_draw + per_row * (self._row.n_rows if is_minibatch else len(table))),
                f"One gradient, with {per_row:,} numbers for each of {len(table):,} rows,",
                "Use pm.Minibatch with pm.fit, fewer latent states, or a lower order=.",
                ModelError,
            )
        evaluate = Interpreter(joint.inputs.whole | row_values(joint, slice(None)))
        self._inputs = dict(changing)
        fixed = frontier(outputs, {*changing, *self._row.parameters.values()})
        computed = {part: self._hold(part, evaluate) for part in _tensors(fixed)}
        self._outputs = lower(rebuild(outputs, computed, reapply))
        self.labels = self._labels(analysis, table, live)

    def __call__(self, parameters: Mapping[str, Variable]) -> tuple[TensorVariable, TensorVariable]:
        """L without the terms that all classes share, and each row's margin log p(x)."""
        memo = {placeholder: parameters[name] for name, placeholder in self._row.parameters.items()}
        varying, common = rebuild(self._outputs, memo | self._inputs, reapply)
        if varying.type.shape[0] == 1:
            varying = pt.alloc(varying, self.labels.shape[0], varying.type.shape[1])
        return varying, logsumexp(varying, -1) + common

    def _hold(self, part: Variable, evaluate: Interpreter) -> Variable:
        value, name = evaluate(part), f"{self._prefix}_{len(self._inputs)}"
        if scipy.sparse.issparse(value):
            held = _shared_sparse(value, name)
        else:
            # PyTensor 2 cannot differentiate a lookup of open length 1.
            shape = value.shape if len(self.joint.inputs.table) == 1 else part.type.shape
            held = pytensor.shared(np.require(value, part.dtype, ["C", "W"]), name, shape=shape)
        placeholder = held.type()
        self._inputs[placeholder] = held
        return placeholder

    def _labels(self, analysis: Analysis, table: Table, live: LiveData) -> TensorVariable:
        target, first = analysis.row.target, analysis.classes.start
        if target not in live.sites:
            labels = (analysis.label_codes(table) + first).astype(LABEL_DTYPE)
            return pytensor.shared(labels, f"{target.name}_labels", shape=(None,))
        if target.value not in table.gaps and (batch := live.minibatch_of(target)) is not None:
            return batch
        labels, missing = live.raw(target)
        return pt.switch(missing, first - 1, labels).astype(LABEL_DTYPE).dimshuffle(0)


def _shared_sparse(matrix: scipy.sparse.csr_matrix, name: str) -> Variable:
    """A sparse matrix built from dense shared variables, which are all that nutpie can hold."""
    from pytensor.sparse import CSR

    indices = [np.asarray(x, "int32") for x in (matrix.indices, matrix.indptr, matrix.shape)]
    parts = enumerate([matrix.data, *indices])
    return CSR(*(pytensor.shared(part, f"{name}_{number}") for number, part in parts))


def _tensors(parts: list[Variable]) -> list[Variable]:
    """Those that read data; in place of a scalar or a slice, the tensors behind it."""
    found = []
    for part in parts:
        if not isinstance(part.type, TensorType):
            found += _tensors(part.owner.inputs if part.owner else [])
        elif free_inputs([part]):
            found.append(part)
    return list(dict.fromkeys(found))
