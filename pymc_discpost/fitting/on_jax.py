"""An open graph's value and gradient, compiled by XLA in a few seconds for each set of shapes."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from pytensor.compile.mode import JAX
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, AllocEmpty, ARange, Eye, Split
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
)
from pytensor.tensor.type import TensorType

from pymc_discpost.compat.xla import default_device, jit_on
from pymc_discpost.fitting.tracing import Array, Tracer
from pymc_discpost.graph.edit import used

# For each argument: its shape, and its bytes if it decides the shape of something else.
_Layout: TypeAlias = tuple[tuple[tuple[int, ...], bytes | None], ...]

# Each argument costs about a microsecond a call, so those of at most this size travel as one.
_PACKED_SIZE = 256
# For each op, the first of the inputs that decide the shape of its result.
_SHAPE_INPUTS = {
    **dict.fromkeys((AllocEmpty, ARange, Eye), 0),
    **dict.fromkeys((Alloc, Reshape, SpecifyShape, Split, Subtensor), 1),
    IncSubtensor: 2,
}


class JaxProgram:
    """The rewritten graph of one form of model. Its first input is the position."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        if not all(isinstance(variable.type, TensorType) for variable in inputs):
            raise NotImplementedError("it has no sparse products")
        self._graph = FunctionGraph(inputs, outputs, clone=True)
        mode = JAX.including("local_check_parameter_to_ninf_switch")
        mode.excluding("fusion", "iterate_as_scan", "recursion_as_scan").optimizer.rewrite(
            self._graph
        )
        arguments = self._graph.inputs[1:]
        sizes = [x for node in self._graph.apply_nodes for x in _deciding_shapes(node)]
        self._static = used(sizes, set(arguments))
        self._traceable = lru_cache(maxsize=32)(partial(Traceable, self._graph))

    def bind(self, size: int, values: Sequence[np.ndarray]) -> "JaxFunction":
        """The function of the position alone, for these values of the other inputs."""
        given = dict(zip(self._graph.inputs[1:], values, strict=True))
        layout = tuple(
            (x.shape, x.tobytes() if variable in self._static else None)
            for variable, x in given.items()
        )
        dynamic = [x for variable, x in given.items() if variable not in self._static]
        small = [x.ravel() for x in dynamic if _is_packed(x.dtype.name, x.shape)]
        large = [x for x in dynamic if not _is_packed(x.dtype.name, x.shape)]
        device = default_device()
        with jax.enable_x64(True):
            arguments = jax.device_put([np.concatenate([[0.0], *small]), *large], device)
        return JaxFunction(self._traceable(size, layout, device), arguments)


class Traceable:
    """A graph at one set of shapes, as a JAX function of the position and the data.

    Attributes
    ----------
    checks
        The graph's assertions, which are known once it has been traced.
    compiled
        The gradient, the value and whether each assertion holds, as one vector.
    kernels
        The samplers that were compiled around it, which live as long as it does.
    """

    def __init__(
        self, graph: FunctionGraph, size: int, layout: _Layout, device: jax.Device
    ) -> None:
        self.size = size
        self.device = device
        self.checks: list[CheckAndRaise] = []
        self.compiled = jit_on(device, self._as_vector)
        self.kernels: dict[Hashable, Callable] = {}
        self._graph = graph
        self._static: dict[Variable, Array] = {}
        self._packed: dict[Variable, tuple[slice, tuple[int, ...]]] = {}
        self._large: list[Variable] = []
        end = 1
        for variable, (shape, data) in zip(graph.inputs[1:], layout, strict=True):
            if data is not None:
                self._static[variable] = np.frombuffer(data, variable.dtype).reshape(shape)
            elif _is_packed(variable.dtype, shape):
                self._packed[variable] = (slice(end, end := end + int(np.prod(shape))), shape)
            else:
                self._large.append(variable)

    def __call__(
        self, position: Array, arguments: Sequence[Array]
    ) -> tuple[Array, Array, list[jax.Array]]:
        """The value, the gradient, and whether each of the `checks` holds."""
        packed, *large = arguments
        given = {x: packed[slot].reshape(shape) for x, (slot, shape) in self._packed.items()}
        given |= self._static | dict(zip(self._large, large, strict=True))
        tracer = Tracer()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipping .* Op")  # Of shapes, inside a loop.
            value, gradient = tracer(self._graph.outputs, given | {self._graph.inputs[0]: position})
        self.checks = [op for op, _ in tracer.checks]
        return jnp.asarray(value, "float64"), gradient, [holds for _, holds in tracer.checks]

    def _as_vector(self, position: Array, arguments: Sequence[Array]) -> Array:
        value, gradient, holds = self(position, arguments)
        return jnp.concatenate([gradient, jnp.array([value, *holds], "float64")])


@dataclass(frozen=True)
class JaxFunction:
    """A value and gradient of the position. It compiles at its first call."""

    traceable: Traceable
    arguments: list[jax.Array]

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        with jax.enable_x64(True):  # PyTensor turns it off for a model in single precision.
            result = np.asarray(self.traceable.compiled(position, self.arguments))
        holds = result[position.size + 1 :]
        if not holds.all():
            failed = self.traceable.checks[holds.argmin()]
            raise failed.exc_type(failed.msg)
        return float(result[position.size]), result[: position.size]


def _deciding_shapes(node: Apply) -> Sequence[Variable]:
    op = node.op
    if isinstance(op, AdvancedSubtensor | AdvancedIncSubtensor):
        indices = node.inputs[1 + isinstance(op, AdvancedIncSubtensor) :]
        return [x for x in indices if not getattr(x, "ndim", 0) or x.dtype == "bool"]
    if type(op) in _SHAPE_INPUTS:
        return node.inputs[_SHAPE_INPUTS[type(op)] :]
    # Any other whole number on its own is a loop's length, an axis or the like.
    return [x for x in node.inputs if getattr(x, "ndim", 1) == 0 and x.dtype.startswith("int")]


def _is_packed(dtype: str, shape: tuple[int, ...]) -> bool:
    return dtype == "float64" and bool(np.prod(shape) <= _PACKED_SIZE)
