"""Make nodes whose types are known. Inferring them anew would take most of a query's time."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Reshape, Shape_i
from pytensor.tensor.type import TensorType
from pytensor.tensor.variable import TensorConstant, TensorVariable

Lengths = Sequence[int | TensorVariable]


@lru_cache(maxsize=4096)
def tensor_type(dtype: str | np.dtype, shape: tuple[int | None, ...]) -> TensorType:
    """Types are slow to make, and never change, so equal ones are shared."""
    return TensorType(np.dtype(dtype).name, shape)


def output_of(
    op: Op, inputs: list[Variable], dtype: str, shape: tuple[int | None, ...]
) -> TensorVariable:
    """The one output of an op, which has this type."""
    return Apply(op, inputs, [tensor_type(dtype, shape).make_variable()]).outputs[0]


def shared_number(array: np.ndarray) -> TensorConstant:
    """The constant of an array of one cell, which is the same for equal arrays."""
    return _number(array.tobytes(), array.dtype, array.shape)


@lru_cache(maxsize=1024)
def _number(value: bytes, dtype: np.dtype, shape: tuple[int, ...]) -> TensorConstant:
    return TensorConstant(
        tensor_type(dtype, shape), np.frombuffer(value, dtype).reshape(shape).copy()
    )


def shuffled(tensor: TensorVariable, order: tuple[int | str, ...]) -> TensorVariable:
    """`dimshuffle`. Two are made one, or they would be most of a graph that gains many axes."""
    if tensor.owner and isinstance(first := tensor.owner.op, DimShuffle):
        order = tuple(axis if axis == "x" else first.new_order[axis] for axis in order)
        [tensor] = tensor.owner.inputs
    shape = tuple(1 if axis == "x" else tensor.type.shape[int(axis)] for axis in order)
    return output_of(_dimshuffle(tensor.type.ndim, order), [tensor], tensor.type.dtype, shape)


@lru_cache(maxsize=1024)
def _dimshuffle(rank: int, order: tuple[int | str, ...]) -> DimShuffle:
    return DimShuffle(input_ndim=rank, new_order=order)


def at_rank(tensor: TensorVariable, rank: int) -> TensorVariable:
    """The tensor, with leading axes of length 1 if it has fewer than this many."""
    have = tensor.type.ndim
    return tensor if have >= rank else shuffled(tensor, (*["x"] * (rank - have), *range(have)))


def moved(tensor: TensorVariable, source: int, destination: int) -> TensorVariable:
    """`pt.moveaxis`, for axes that are counted from the first."""
    order = [axis for axis in range(tensor.type.ndim) if axis != source]
    order.insert(destination, source)
    return tensor if source == destination else shuffled(tensor, tuple(order))


def lengths(tensor: TensorVariable) -> list:
    """The shape, with plain integers wherever it is static."""
    return [
        output_of(Shape_i(axis), [tensor], "int64", ()) if n is None else n
        for axis, n in enumerate(tensor.type.shape)
    ]


def spread(tensor: TensorVariable, shape: Lengths) -> TensorVariable:
    """`pt.alloc`, without its search of the whole graph for lengths that are constant."""
    inputs = [at_rank(tensor, len(shape)), *_sizes(shape)]
    return output_of(Alloc(), inputs, tensor.dtype, _static(shape))


def reshaped(tensor: TensorVariable, shape: Lengths) -> TensorVariable:
    """`pt.reshape`, to lengths none of which is -1."""
    sizes = output_of(MakeVector("int64"), _sizes(shape), "int64", (len(shape),))
    return output_of(Reshape(len(shape)), [tensor, sizes], tensor.dtype, _static(shape))


def _static(shape: Lengths) -> tuple[int | None, ...]:
    return tuple(None if isinstance(n, Variable) else int(n) for n in shape)


def _sizes(shape: Lengths) -> list[Variable]:
    return [
        n.astype("int64") if isinstance(n, Variable) else shared_number(np.array(n, "int64"))
        for n in shape
    ]
