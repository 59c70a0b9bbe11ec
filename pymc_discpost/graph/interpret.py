"""Run a PyTensor graph on NumPy arrays, with nothing compiled."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import reduce, singledispatch
from typing import Any, TypeAlias

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.op import Op
from pytensor.graph.traversal import toposort
from pytensor.link.vm import VMLinker
from pytensor.tensor.basic import Alloc
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Max, Sum

from pymc_discpost.graph.elementwise import apply_elementwise

# What a variable holds: nearly always an array, but also a sparse matrix, a slice or a generator.
Value: TypeAlias = Any


def _solve_triangular(op: Op, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if op.unit_diagonal or getattr(op, "trans", 0):
        raise np.linalg.LinAlgError
    inverse = np.linalg.inv(np.tril(a) if op.lower else np.triu(a))
    return inverse @ b if op.b_ndim == 2 else (inverse @ b[..., None])[..., 0]


def _search_sorted(
    op: Op, edges: np.ndarray, values: np.ndarray, *sorter: np.ndarray
) -> np.ndarray:
    if sorter or edges.size != edges.shape[-1]:
        raise np.linalg.LinAlgError
    return np.searchsorted(edges.ravel(), values, op.side)


def _entries(op: Op, vector: np.ndarray, *positions: np.ndarray) -> np.ndarray:
    is_one_index = len(op.idx_list) == len(positions) == 1 and not isinstance(op.idx_list[0], slice)
    if not is_one_index or vector.shape[:-1] != (1,) * positions[0].ndim:
        raise np.linalg.LinAlgError
    return vector.ravel()[positions[0]]


# PyTensor's own Python fallback calls these once for each matrix. One that raises is left to it.
_STACKED: dict[str, Callable] = {
    "Dot": lambda op, a, b: a @ b,
    "Cholesky": lambda op, a: np.linalg.cholesky(a if op.lower else a.mT, upper=not op.lower),
    "SolveTriangular": _solve_triangular,
    "SearchsortedOp": _search_sorted,
    "Subtensor": _entries,
    "SymmetricEigh": lambda op, a: tuple(np.linalg.eigh(a)),
}


class Interpreter:
    """The values of graph variables, given values for their inputs; each is computed once."""

    def __init__(
        self, values: Mapping[Variable, Value] | None = None, seed: int | np.random.Generator = 0
    ) -> None:
        self.values = dict(values or {})
        self._rng = np.random.default_rng(seed)

    def __call__(self, variable: Variable) -> Value:
        if variable.owner is not None and variable not in self.values:
            with np.errstate(all="ignore"):
                for node in toposort([variable], blockers=self.values):
                    self._run(node)
        return self._known(variable)

    def once(self, outputs: Sequence[Variable]) -> list[Value]:
        """The outputs' values. Each step's is dropped after its last use, to stay in the cache."""
        nodes = list(toposort(outputs, blockers=self.values))
        last_use = {x: node for node in nodes for x in node.inputs} | dict.fromkeys(outputs)
        with np.errstate(all="ignore"):
            for node in nodes:
                self._run(node)
                for operand in node.inputs:
                    if last_use[operand] is node:
                        self.values.pop(operand, None)
        return [self._known(output) for output in outputs]

    def _run(self, node: Apply) -> None:
        results = run_node(node.op, node, [self._known(x) for x in node.inputs])
        for output, result in zip(node.outputs, results, strict=True):
            self.values.setdefault(output, result)

    def _known(self, variable: Variable) -> Value:
        if variable in self.values:
            return self.values[variable]
        if isinstance(variable, Constant):
            return variable.data
        value = variable.get_value(borrow=True)
        # The model's own generators must not advance, and results must not depend on their state.
        return self._rng.spawn(1)[0] if isinstance(value, np.random.Generator) else value


class Program:
    """A graph as a function that is cheap to call many times, as the body of a loop is."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        nodes = list(toposort(outputs, blockers=inputs))
        last_use = {x: node for node in nodes for x in node.inputs} | dict.fromkeys(outputs)
        self._inputs = inputs
        self._outputs = outputs
        self._constants = {x: x.data for x in last_use if isinstance(x, Constant)}
        self._plan = [
            (
                node,
                run_node.dispatch(type(node.op)),
                {x for x in node.inputs if last_use[x] is node},
            )
            for node in nodes
        ]

    def __call__(self, *given: Value) -> list[Value]:
        values = self._constants | dict(zip(self._inputs, given, strict=True))
        for node, run, finished in self._plan:
            results = run(node.op, node, [values[x] for x in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
            for operand in finished:
                del values[operand]
        return [values[output] for output in self._outputs]


@singledispatch
def run_node(op: Op, node: Apply, inputs: list) -> list:
    """The rule of one op: the values of its outputs, from those of its inputs."""
    storage: list[list] = [[None] for _ in node.outputs]
    if hasattr(op, "inner_outputs"):  # Scan has no `perform` until a thunk is made.
        cells = dict(zip(node.outputs, storage, strict=True))
        cells |= {operand: [x] for operand, x in zip(node.inputs, inputs, strict=True)}
        computed = {variable: [False] for variable in cells}
        _on_python(op).make_thunk(node, cells, computed, [], impl="py")()
    else:
        op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


@run_node.register(OpFromGraph)
def _inner_graph(op: OpFromGraph, node: Apply, inputs: list) -> list:
    inner = Interpreter(dict(zip(op.inner_inputs, inputs, strict=True)))
    return [inner(output) for output in op.inner_outputs]


@run_node.register(Elemwise)
def _elementwise(op: Elemwise, node: Apply, inputs: list) -> list:
    return apply_elementwise(op.scalar_op, inputs, [x.type.dtype for x in node.outputs])


@run_node.register(DimShuffle)
def _transposed(op: DimShuffle, node: Apply, inputs: list) -> list:
    array = np.asarray(inputs[0])
    shape = [1 if axis == "x" else array.shape[axis] for axis in op.new_order]
    return [array.transpose([*op.shuffle, *op.drop]).reshape(shape)]


@run_node.register(Alloc)
def _repeated(op: Alloc, node: Apply, inputs: list) -> list:
    return [np.broadcast_to(inputs[0], [int(n) for n in inputs[1:]])]


@run_node.register(Sum | Max)
def _reduction(op: Sum, node: Apply, inputs: list) -> list:
    """NumPy reduces slowly along a short last axis, so that one is taken a slice at a time."""
    [array] = inputs
    dtype = node.outputs[0].dtype
    axes = list(range(np.ndim(array)) if op.axis is None else op.axis)
    function = np.add if isinstance(op, Sum) else np.maximum
    long = [axis for axis in axes if array.shape[axis] != 1]
    if len(long) == 1 and 1 < array.shape[long[0]] <= 8 and array.size > 1000:
        array = reduce(
            function, np.split(array.astype(dtype, copy=False), array.shape[long[0]], long[0])
        )
        return [array.squeeze(tuple(axes))]
    return [np.asarray(function.reduce(array, tuple(axes), dtype))]


@run_node.register(Blockwise)
def _stacked(op: Blockwise, node: Apply, inputs: list) -> list:
    if stacked := _STACKED.get(type(op.core_op).__name__):
        # On failure, PyTensor's loop puts NaN in just the matrices that fail.
        with suppress(np.linalg.LinAlgError):
            results = stacked(op.core_op, *inputs)
            results = results if isinstance(results, tuple) else [results]
            return [np.asarray(x, out.dtype) for x, out in zip(results, node.outputs, strict=True)]
    if hasattr(op.core_op, "inner_outputs"):
        op = Blockwise(_on_python(op.core_op), signature=op.signature)
        node = op.make_node(*node.inputs)
    return run_node.dispatch(object)(op, node, inputs)


def _on_python(scan: Op) -> Op:
    """A copy that compiles nothing. Running the original would rewrite its graph in place."""
    scan = copy(scan.clone())
    scan.mode = Mode(linker=VMLinker(use_cloop=False, c_thunks=False), optimizer=None)
    return scan
