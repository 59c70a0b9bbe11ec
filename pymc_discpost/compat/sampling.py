"""The internals of PyMC's and nutpie's samplers."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from pymc.initial_point import make_initial_point_expression
from pymc.pytensorf import rewrite_pregrad

from pymc_discpost.aliases import Trace

__all__ = ["RunningChain", "make_initial_point_expression", "rewrite_pregrad", "start_nutpie"]


class RunningChain(Protocol):
    """A chain that nutpie runs on a thread of its own."""

    def wait(self, *, timeout: float) -> Trace:
        """The draws, or `TimeoutError` if there are more to come."""

    def cancel(self) -> None: ...


def start_nutpie(
    value_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    on_draw: Callable[[], None],
    **settings: object,
) -> RunningChain:
    """Start one chain, whose trace will hold the flat vector as "position"."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    def expand(position: np.ndarray) -> dict[str, np.ndarray]:
        on_draw()
        return {"position": position.copy()}

    compiled = from_pyfunc(
        start.size,
        lambda: value_and_gradient,
        lambda *seeds: expand,
        [np.dtype("float64")],
        [start.shape],
        ["position"],
        make_initial_point_fn=lambda seed: start,
    )
    # A blocking call would take Ctrl-C for a request to return the draws so far.
    return nutpie.sample(
        compiled, chains=1, cores=1, progress_bar=False, blocking=False, **settings
    )
