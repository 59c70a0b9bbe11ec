"""An open graph's value and gradient, compiled by PyTensor once for all shapes."""

import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytensor
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Variable

from pymc_discpost.compat.sampling import without_the_gil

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
        self._jitted = without_the_gil(self._function)

    def bind(self, size: int, values: Sequence[np.ndarray]) -> "PytensorFunction":
        """The function of the position alone, for these values of the other inputs."""
        if self._jitted is None:
            return PytensorFunction(self._function, values, releases_gil=False)
        with pytensor.config.change_flags(numba__fastmath=False), suppress(Exception):
            self._jitted(np.zeros(size), *values)  # Numba compiles at the first call.
        return PytensorFunction(self._jitted, values, releases_gil=True)


@dataclass(frozen=True)
class PytensorFunction:
    """A value and gradient of the position."""

    function: Callable[..., Sequence[np.ndarray]]
    arguments: Sequence[np.ndarray]
    releases_gil: bool

    @property
    def gil_seconds(self) -> float:
        return 15e-6 if self.releases_gil else np.inf

    def __getstate__(self) -> dict[str, object]:
        if self.releases_gil:
            raise pickle.PicklingError("Another process would have to compile it again.")
        return vars(self)

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        if self.releases_gil:
            value, gradient = self.function(position, *self.arguments)
        else:
            with _storage_lock:
                value, gradient = self.function(position, *self.arguments)
        return float(value), gradient
