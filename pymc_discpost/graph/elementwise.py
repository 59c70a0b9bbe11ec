"""PyTensor's scalar ops on whole NumPy arrays. Its own fallback calls Python for each cell."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial, reduce
from importlib import import_module
from math import prod

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.scalar import ScalarOp
from pytensor.scalar.loop import ScalarLoop
from scipy.special import polygamma

# Below this many cells, a call costs more than its arithmetic.
_LARGE = 2000
# Unlike `np.broadcast`, it takes any number of operands, as a sum over many features has.
_common_shape = lru_cache(maxsize=4096)(np.broadcast_shapes)


def _switch(condition: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Most are checks of a parameter or of the support, which all cells pass."""
    if np.size(first) > _LARGE or np.size(second) > _LARGE:
        count = np.count_nonzero(condition)
        if count in (0, np.size(condition)):
            return first if count else second
    return np.where(condition, first, second)


def _softplus(x: np.ndarray) -> np.ndarray:
    """Quicker than `np.logaddexp`."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


_WITHOUT_UFUNC: dict[str, Callable] = {
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *terms: reduce(np.multiply, terms),
    "Cast": lambda x: x,
    "Identity": lambda x: x,
    "Clip": np.clip,
    "Log1mexp": _log1mexp,
    "Second": lambda like, x: x,
    "Softplus": _softplus,
    "Switch": _switch,
    "TriGamma": partial(polygamma, 1),
}


@cache
def _numpy_function(kind: type[ScalarOp]) -> Callable | None:
    if function := _WITHOUT_UFUNC.get(kind.__name__):
        return function
    name, _, n_outputs = getattr(kind, "nfunc_spec", None) or ("", 0, 0)
    if n_outputs != 1:
        return None
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module or "numpy"), attribute, None)


def apply_elementwise(
    op: ScalarOp, inputs: Sequence[np.ndarray], dtypes: Sequence[str]
) -> list[np.ndarray]:
    """The op's outputs, of these types, for inputs of equal rank.

    A result that is the same along an axis may be a read-only view that repeats it.
    """
    shape = _common_shape(*{np.shape(x) for x in inputs})
    if prod(shape) < _LARGE:
        results = _apply(op, inputs, dtypes)
    else:
        # NumPy is quick only along the axis that is innermost in memory, so that is the longest.
        order = sorted(range(len(shape)), key=shape.__getitem__)
        inputs = [np.ascontiguousarray(_unrepeated(x).transpose(order)) for x in inputs]
        back = sorted(range(len(shape)), key=order.__getitem__)
        results = [x.transpose(back) for x in _apply(op, inputs, dtypes)]
    return [x if x.shape == shape else np.broadcast_to(x, shape) for x in results]


def _unrepeated(array: np.ndarray) -> np.ndarray:
    """The array with one entry along each axis over which it was broadcast."""
    if all(array.strides):
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def _apply(op: ScalarOp, inputs: Sequence[np.ndarray], dtypes: Sequence[str]) -> list[np.ndarray]:
    kind: type = type(op)
    if function := _numpy_function(kind):
        [dtype] = dtypes
        if dtype.startswith("float") and function is not _switch:
            inputs = [np.asarray(x, dtype) for x in inputs]
        return [np.asarray(function(*inputs), dtype)]
    if isinstance(op, ScalarLoop):
        return _loop(op, inputs)
    if hasattr(op, "fgraph"):
        return _inner_graph(op, inputs)
    results = np.vectorize(op.impl, otypes=dtypes)(*inputs)
    return list(results) if len(dtypes) > 1 else [results]


def _inner_graph(op: ScalarOp, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    values = dict(zip(op.inputs, inputs, strict=True))

    def read(variables: Sequence) -> list[np.ndarray]:
        return [np.asarray(x.data) if isinstance(x, Constant) else values[x] for x in variables]

    for node in toposort(op.outputs):
        results = _apply(node.op, read(node.inputs), [x.dtype for x in node.outputs])
        values.update(zip(node.outputs, results, strict=True))
    return read(op.outputs)


def _loop(op: ScalarLoop, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A series, as in the derivatives of the incomplete gamma and beta functions."""
    shape = np.broadcast(*inputs).shape
    steps, *values = (np.broadcast_to(x, shape).flatten() for x in inputs)
    results = values[: len(op.outputs) - op.is_while] + [np.zeros(len(steps), bool)] * op.is_while
    cells = np.flatnonzero(steps > 0)
    while len(cells):
        updates = _inner_graph(op, [x[cells] for x in values])
        for result, update in zip(results, updates, strict=True):
            result[cells] = update
        steps[cells] -= 1
        cells = cells[(steps[cells] > 0) & ~(results[-1][cells] if op.is_while else np.False_)]
    return [x.reshape(shape) for x in results]
