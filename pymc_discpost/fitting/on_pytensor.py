"""An open graph's value and gradient, compiled by PyTensor once for all shapes."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Variable

# PyTensor's wrapper keeps a function's arguments in storage of its own.
_storage_lock = threading.Lock()


class PytensorProgram:
    """The compiled graph of one form of model. Its first input is the position."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable], mode: Mode) -> None:
        # With fast math, code from Numba's cache rounds differently from code just compiled, and
        # one seed would give two results.
        with pytensor.config.change_flags(numba__fastmath=False):
            self._function = pytensor.function(inputs, outputs, mode, on_unused_input="ignore")
        self._function.trust_input = True

    def bind(self, size: int, values: Sequence[np.ndarray]) -> "PytensorFunction":
        """The function of the position alone, for these values of the other inputs."""
        function = PytensorFunction(self._function, values)
        with pytensor.config.change_flags(numba__fastmath=False), suppress(Exception):
            function(np.zeros(size))  # Numba compiles at the first call.
        return function


@dataclass(frozen=True)
class PytensorFunction:
    """A value and gradient of the position."""

    function: Callable[..., Sequence[np.ndarray]]
    arguments: Sequence[np.ndarray]

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        with _storage_lock:
            value, gradient = self.function(position, *self.arguments)
        return float(value), gradient
