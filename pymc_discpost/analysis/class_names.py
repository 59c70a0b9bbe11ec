"""Which of the model's coords name the classes."""

from collections.abc import Iterator

import numpy as np
import pymc as pm
from pytensor.graph.traversal import toposort

from pymc_discpost.graph.axes import origins
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.ops.gather import Gather
from pymc_discpost.rows.structure import RowModel

# A regression has no parameter for its first class, so the families name the classes here.
CLASS_DIM = "class"


def class_names(model: pm.Model, row: RowModel, classes: range) -> tuple:
    """The coords of the dim that the target indexes; failing that, the target's own values."""
    fitting = {
        dim: tuple(values)
        for dim, values in model.coords.items()
        if values is not None and len(values) == len(classes)
    }
    for candidates in (
        _indexed_dims(model, row, classes, target_only=True),
        _indexed_dims(model, row, classes, target_only=False),
        [CLASS_DIM],
    ):
        names = {fitting[dim] for dim in candidates if dim in fitting}
        if len(names) == 1:
            return names.pop()
    return tuple(classes)


def _indexed_dims(
    model: pm.Model, row: RowModel, classes: range, *, target_only: bool
) -> Iterator[str]:
    value = row.target.value
    for node in toposort([row.target.logp] if target_only else [term.graph for term in row.terms]):
        if not isinstance(node.op, Gather):
            continue
        base, *indices = node.inputs
        for axis, index in enumerate(indices):
            if base.type.shape[axis] != len(classes) or free_inputs([index]) != [value]:
                continue
            picks = [Interpreter({value: np.full(value.type.shape, k)})(index) for k in classes]
            if all(np.all(pick == position) for position, pick in enumerate(picks)):
                for tensor, source in origins(base, axis):
                    dims = model.named_vars_to_dims.get(tensor.name) if not tensor.owner else None
                    if dims and len(dims) == tensor.ndim:
                        yield dims[source]
