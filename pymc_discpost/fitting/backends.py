"""Compile a density with JAX where that can be done, and keep the result for the next fit.

The choice depends on the graph, on PyTensor's configuration and on what is installed. It never
depends on a timing or on the state of a cache, since then one seed would give two results.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias, cast

import numpy as np
import pytensor
from pytensor.compile.mode import Mode, get_mode
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import toposort

from pymc_discpost.compat.sampling import rewrite_pregrad
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.fitting.on_pytensor import PytensorProgram
from pymc_discpost.fitting.open_shapes import OpenGraph
from pymc_discpost.graph.interpret import Interpreter

if TYPE_CHECKING:
    from pymc_discpost.fitting.kernel import Kernel
    from pymc_discpost.fitting.on_jax import JaxFunction

Backend: TypeAlias = Literal["jax", "numba", "c"]
# A compiled value and gradient.
Function: TypeAlias = Callable[[np.ndarray], tuple[float, np.ndarray]]

_MOST_KEPT = 32


class NoGradientError(ModelError):
    """NUTS cannot sample this model alone; `cause` says why."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"There is no gradient to follow, as {self.cause}. Sample this model with dp.sample."


class NotOnJaxError(ModelError):
    """JAX cannot run this model; `cause` says why."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}. Leave the backend out."


class Program(Protocol):
    """What was compiled for one form of model."""

    def bind(self, size: int, values: Sequence[np.ndarray]) -> Function: ...


@dataclass(frozen=True)
class Compiled:
    """A value and gradient, and the NUTS kernel that holds it, if one was asked for and made."""

    function: Function
    kernel: "Kernel | None" = None


@dataclass(frozen=True)
class _Prepared:
    """A program, and its value as a graph of `inputs`, with PyTensor's stabilising rewrites."""

    program: Program
    inputs: list[Variable]
    value: Variable


_programs: OrderedDict[Hashable, _Prepared] = OrderedDict()


def compile_gradient(
    graph: OpenGraph, start: np.ndarray, backend: Backend | None, max_treedepth: int | None
) -> Compiled:
    """Compile with the caller's backend, or PyTensor's if one is set, or else JAX if it can."""
    if backend == "jax":
        return _on_jax(graph, start, max_treedepth)
    if backend is None and why_not_jax() is None:
        with suppress(NotOnJaxError):
            return _on_jax(graph, start, max_treedepth)
    return Compiled(_prepared(graph, backend).program.bind(start.size, graph.values))


def why_not_jax() -> str | None:
    """What speaks against JAX for any model whose backend is not named, if anything does."""
    config = pytensor.config
    is_configured = config.mode not in ("Mode", "FAST_RUN") or config.linker != "auto"
    if is_configured and type(mode_of(None).linker).__name__ != "JAXLinker":
        return "PyTensor is configured for another backend"
    return None if find_spec("jax") else "JAX, which compiles far sooner, is not installed"


def has_blackjax() -> bool:
    """Whether NUTS can run inside XLA."""
    return find_spec("jax") is not None and find_spec("blackjax") is not None


def mode_of(backend: Backend | None) -> Mode:
    """PyTensor's mode for a backend; for None, its default."""
    if backend == "c":
        return Mode(linker="cvm", optimizer="fast_run")
    return get_mode(backend and backend.upper())


def _on_jax(graph: OpenGraph, start: np.ndarray, max_treedepth: int | None) -> Compiled:
    position = start + np.random.default_rng(0).uniform(-0.1, 0.1, start.size)
    try:
        prepared = _prepared(graph, "jax")
        compiled = Compiled(prepared.program.bind(start.size, graph.values))
        if max_treedepth is not None and has_blackjax():
            from pymc_discpost.fitting.kernel import Kernel

            kernel = Kernel(cast("JaxFunction", compiled.function), max_treedepth)
            compiled = Compiled(kernel, kernel)
        with suppress(AssertionError, ModelError, DataError):
            compiled.function(position)  # The first call compiles.
    except NoGradientError:
        raise
    except Exception as error:  # Which kind depends on the op, and on where JAX gives up.
        failure = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        raise NotOnJaxError(f"JAX cannot compile this model: {failure.rstrip('.')}") from error
    if not _agrees_with_numpy(compiled.function, prepared, graph.values, position):
        raise NotOnJaxError("JAX computes this model's density wrongly")
    return compiled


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
    function: Function, prepared: _Prepared, values: Sequence[np.ndarray], position: np.ndarray
) -> bool:
    """JAX reads an index that is out of range as the nearest one, where NumPy raises an error."""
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
