"""What the sampler needs of a posterior, whether a PyMC model or a closed form supplies it."""

from typing import Protocol

import numpy as np
import xarray as xr

from pymc_discpost.errors import ModelError


class LogDensity(Protocol):
    """A log density on a flat vector of float64, each entry of which is free to take any value."""

    @property
    def start(self) -> np.ndarray:
        """The point near which chains begin."""

    def __call__(self, position: np.ndarray, /) -> tuple[float, np.ndarray]:
        """The value and the gradient."""

    def constrained(self, positions: np.ndarray, /) -> xr.Dataset:
        """The named parameters, (chain, draw, ...), at positions of shape (chain, draw, size)."""


def value_and_gradient(density: LogDensity, position: np.ndarray) -> tuple[float, np.ndarray]:
    """The density's result, or -inf where its arithmetic fails, which NUTS calls a divergence."""
    try:
        with np.errstate(all="ignore"):
            value, gradient = density(position)
        return float(value), np.ascontiguousarray(gradient, dtype=np.float64)
    except (np.linalg.LinAlgError, ArithmeticError):
        pass
    except ValueError as error:
        if "infs or NaNs" not in str(error):  # SciPy's refusal of a matrix that overflowed.
            raise
    return -np.inf, np.zeros(position.size)


def jittered_start(
    density: LogDensity,
    rng: np.random.Generator,
    centre: np.ndarray | None = None,
) -> np.ndarray:
    """A random point near the centre or the start, at which the value and gradient are finite."""
    centre = density.start if centre is None else centre
    for spread in [*np.ones(10), *0.5 ** np.arange(1, 20), 0.0]:
        position = centre + spread * rng.uniform(-1, 1, centre.size)
        value, gradient = value_and_gradient(density, position)
        if np.isfinite(value) and np.isfinite(gradient).all():
            return position
    raise ModelError(
        "The log density or its gradient is not finite at the model's initial point, or near it. "
        "Check the model with model.debug(), or set initval= on its parameters."
    )
