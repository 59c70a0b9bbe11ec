"""An open graph's value and gradient, compiled by XLA in a few seconds for each set of shapes."""

import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.tree_util import PyTreeDef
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

from pymc_discpost.fitting.tracing import Array, Tracer
from pymc_discpost.graph.edit import used

# Handing each gradient to another thread would take longer than most of them do. This has no
# effect if JAX has started already, and none on any result.
jax.config.update("jax_cpu_enable_async_dispatch", False)

# One thread for each gradient. XLA's own threads cost a third of the time on small data, and
# would make the rounding, and so the draws, depend on the number of cores.
_ONE_THREAD: dict[str, str | bool] = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}
# Each argument costs about a microsecond a call, so those of at most this size travel as one.
_PACKED_SIZE = 256
# For each op, the first of the inputs that decide the shape of its result.
_SHAPE_INPUTS = {
    **dict.fromkeys((AllocEmpty, ARange, Eye), 0),
    **dict.fromkeys((Alloc, Reshape, SpecifyShape, Split, Subtensor), 1),
    IncSubtensor: 2,
}


@dataclass(frozen=True)
class _Executable:
    run: jax.stages.Compiled
    checks: list[CheckAndRaise]


class JaxProgram:
    """The rewritten graph of one form of model. Its first input is the position."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        if not all(isinstance(variable.type, TensorType) for variable in inputs):
            raise NotImplementedError("it has no sparse products")
        self._graph = FunctionGraph(inputs, outputs, clone=True)
        mode = JAX.including("local_check_parameter_to_ninf_switch")
        mode.excluding("fusion", "iterate_as_scan").optimizer.rewrite(self._graph)
        arguments = self._graph.inputs[1:]
        sizes = [x for node in self._graph.apply_nodes for x in _deciding_shapes(node)]
        self._static = used(sizes, set(arguments))
        self._executable = lru_cache(maxsize=32)(self._compile)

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
        with jax.enable_x64(True):
            arguments = jax.device_put([np.concatenate([[0.0], *small]), *large], _cpu())
            return JaxFunction(self._executable(size, layout), arguments)

    def _compile(
        self, size: int, layout: tuple[tuple[tuple[int, ...], Hashable], ...]
    ) -> _Executable:
        tracer, position = Tracer(), self._graph.inputs[0]
        static: dict[Variable, Array] = {}
        slots, end, large = {}, 1, {}
        for variable, (shape, data) in zip(self._graph.inputs[1:], layout, strict=True):
            if isinstance(data, bytes):
                static[variable] = np.frombuffer(data, variable.dtype).reshape(shape)
            elif _is_packed(variable.dtype, shape):
                slots[variable] = (slice(end, end := end + int(np.prod(shape))), shape)
            else:
                large[variable] = _array(shape, variable.dtype)

        def gradient_value_and_checks(x: Array, packed: Array, *arrays: Array) -> Array:
            given = {v: packed[slot].reshape(shape) for v, (slot, shape) in slots.items()}
            given |= static | dict(zip(large, arrays, strict=True)) | {position: x}
            value, gradient = tracer(self._graph.outputs, given)
            rest = jnp.array([value, *(holds for _, holds in tracer.checks)], "float64")
            return jnp.concatenate([gradient, rest])

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipping .* Op")  # Of shapes, inside a loop.
            traced = jax.jit(gradient_value_and_checks).lower(
                _array((size,), "float64"), _array((end,), "float64"), *large.values()
            )
        return _Executable(traced.compile(_options()), [op for op, _ in tracer.checks])


@dataclass(frozen=True)
class JaxFunction:
    """A value and gradient of the position."""

    executable: _Executable
    arguments: list[jax.Array]
    gil_seconds = 70e-6

    def __reduce__(self) -> tuple:
        """The machine code itself is sent to a worker, which then has nothing to compile."""
        code, arguments = serialize(self.executable.run), [np.asarray(x) for x in self.arguments]
        return _received, (code, self.executable.checks, arguments)

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        if not jax.enable_x64.value:  # As PyTensor leaves it for a model in single precision.
            with jax.enable_x64(True):
                return self(position)
        result = np.asarray(self.executable.run(position, *self.arguments))
        size = position.size
        if self.executable.checks and not result[size + 1 :].all():
            failed = self.executable.checks[result[size + 1 :].argmin()]
            raise failed.exc_type(failed.msg)
        return float(result[size]), result[:size]


def _received(
    code: tuple[bytes, PyTreeDef, PyTreeDef],
    checks: list[CheckAndRaise],
    arguments: list[np.ndarray],
) -> JaxFunction:
    with jax.enable_x64(True):
        jnp.linalg.cholesky(np.eye(2))  # JAX loads LAPACK only as it compiles a call to it.
        run = deserialize_and_load(*code, backend="cpu", execution_devices=[_cpu()])
        return JaxFunction(_Executable(run, checks), jax.device_put(arguments, _cpu()))


@cache
def _options() -> dict[str, str | bool]:
    """XLA's options come and go between releases, and it refuses one that it does not know."""
    probe = jax.jit(jnp.negative).lower(_array((), "int32"))
    known = {}
    for name, value in _ONE_THREAD.items():
        with suppress(jax.errors.JaxRuntimeError):
            probe.compile({name: value})
            known[name] = value
    return known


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


def _array(shape: tuple[int, ...], dtype: str) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=jax.device_put(0, _cpu()).sharding)


def _cpu() -> jax.Device:
    """A sampler that returns to Python after each gradient would gain nothing from a GPU."""
    return jax.devices("cpu")[0]
