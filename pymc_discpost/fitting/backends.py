"""Choose the compiler that will finish first, and keep what it compiled for the next fit.

The choice depends on the graph, the number of gradients and what is installed. It never depends
on a timing or on the state of a cache, since then one seed would give two results.
"""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal, Protocol, TypeAlias

import numpy as np
import pytensor
from pytensor.compile.mode import Mode, get_mode
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort

from pymc_discpost.compat.sampling import rewrite_pregrad
from pymc_discpost.errors import ModelError
from pymc_discpost.fitting.on_pytensor import PytensorProgram
from pymc_discpost.fitting.open_shapes import OpenGraph
from pymc_discpost.graph.interpret import Interpreter

Backend: TypeAlias = Literal["jax", "numba", "c"]

# From an empty cache, the seconds that Numba takes longer to compile, and JAX to give a gradient,
# for each op of the density, as measured on naive Bayes with ten Normal columns.
_NUMBA_COMPILES, _JAX_RUNS = 0.2, 0.4e-6
_MOST_KEPT = 32


class NoGradientError(ModelError):
    """NUTS cannot sample this model alone; `cause` says why."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"There is no gradient to follow, as {self.cause}. Sample this model with dp.sample."


class Function(Protocol):
    """A compiled value and gradient."""

    @property
    def gil_seconds(self) -> float: ...

    def __call__(self, position: np.ndarray, /) -> tuple[float, np.ndarray]: ...


class Program(Protocol):
    """What was compiled for one form of model."""

    def bind(self, size: int, values: Sequence[np.ndarray]) -> Function: ...


@dataclass(frozen=True)
class Compiled:
    """A function, and in words, what compiled it and why."""

    function: Function
    road: str


@dataclass(frozen=True)
class _Prepared:
    """A program, and its value as a graph of `inputs`, with PyTensor's stabilising rewrites."""

    program: Program
    inputs: list[Variable]
    value: Variable


_programs: OrderedDict[Hashable, _Prepared] = OrderedDict()


def compile_gradient(
    graph: OpenGraph, start: np.ndarray, gradients: float, backend: Backend | None
) -> Compiled:
    """Compile with the caller's backend, or PyTensor's if one is set, or else the quickest."""
    reason = "as asked"
    if backend is None:
        backend, reason = _choose(gradients)
    if backend == "jax":
        try:
            prepared = _prepared(graph, "jax")
            function = prepared.program.bind(start.size, graph.values)
        except NoGradientError:
            raise
        except Exception as error:  # Which kind depends on the op, and on where JAX gives up.
            failure = str(error).strip().partition("\n")[0][:100] or type(error).__name__
            if reason == "as asked":
                raise ModelError(
                    f"JAX cannot compile this model: {failure}. Leave the backend out."
                ) from error
            backend, reason = None, f"as JAX cannot compile this model: {failure}"
        else:
            if _agrees_with_numpy(function, prepared, graph.values, start):
                return Compiled(function, f"JAX, {reason}")
            backend, reason = None, "as JAX computes this model's density wrongly"
    function = _prepared(graph, backend).program.bind(start.size, graph.values)
    return Compiled(function, f"{_name(mode_of(backend))}, {reason}")


def mode_of(backend: Backend | None) -> Mode:
    """PyTensor's mode for a backend; for None, its default."""
    if backend == "c":
        return Mode(linker="cvm", optimizer="fast_run")
    return get_mode(backend and backend.upper())


def _choose(gradients: float) -> tuple[Backend | None, str]:
    config = pytensor.config
    if config.mode not in ("Mode", "FAST_RUN") or config.linker != "auto":
        return "jax" if _name(mode_of(None)) == "JAX" else None, "as PyTensor is configured"
    if not find_spec("jax"):
        return None, "as JAX, which compiles far sooner, is not installed"
    if gradients * _JAX_RUNS > _NUMBA_COMPILES and find_spec("numba"):
        return "numba", "whose quicker gradient repays its compiling in so long a run"
    return "jax", "which compiles soonest"


def _name(mode: Mode) -> str:
    linker = type(mode.linker).__name__.removesuffix("Linker")
    if linker in ("JAX", "Numba"):
        return linker
    is_c = linker != "Perform" and getattr(mode.linker, "c_thunks", True) and pytensor.config.cxx
    return "C" if is_c else "Python"


def _prepared(graph: OpenGraph, backend: Backend | None) -> _Prepared:
    config = pytensor.config
    key = (graph.key, backend or (str(config.mode), config.linker, config.optimizer, config.cxx))
    if key not in _programs:
        inputs, outputs = [*graph.inputs, *graph.arguments], _differentiated(graph)
        program: Program
        if backend == "jax":
            from pymc_discpost.fitting.on_jax import JaxProgram

            with config.change_flags(cxx=""):
                program = JaxProgram(inputs, outputs)
        else:
            program = PytensorProgram(inputs, outputs, mode_of(backend))
        _programs[key] = _Prepared(program, inputs, outputs[0])
    _programs.move_to_end(key)
    if len(_programs) > _MOST_KEPT:
        _programs.popitem(last=False)
    return _programs[key]


def _differentiated(graph: OpenGraph) -> list[Variable]:
    with pytensor.config.change_flags(cxx=""):  # Or PyTensor 2 compiles C to fold constants.
        output = rewrite_pregrad(graph.output)
        try:
            return [output, pytensor.grad(output, graph.inputs[0], disconnected_inputs="ignore")]
        except (NotImplementedError, NullTypeGradError) as error:
            raise NoGradientError("an op in the model has no gradient") from error


def _agrees_with_numpy(
    function: Function, prepared: _Prepared, values: Sequence[np.ndarray], start: np.ndarray
) -> bool:
    """JAX reads an index that is out of range as the nearest one, where NumPy raises an error."""
    position = start + np.random.default_rng(0).uniform(-0.1, 0.1, start.size)
    given = dict(zip(prepared.inputs, [position, *values], strict=True))
    try:
        expected = Interpreter(given)(prepared.value)
    except (ValueError, ArithmeticError):
        return True  # The point is not a valid one, and says nothing of the backend.
    is_single = any(
        getattr(n.outputs[0], "dtype", "") == "float32" for n in toposort([prepared.value])
    )
    tolerance = 1e-3 if is_single else 1e-6
    return not np.isfinite(expected) or bool(
        np.isclose(function(position)[0], expected, tolerance, tolerance)
    )
