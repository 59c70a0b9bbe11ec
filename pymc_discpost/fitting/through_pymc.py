"""Call `pm.sample` itself, safely: Ctrl-C gets through, and no process is forked after JAX."""

import multiprocessing
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.context import SpawnContext, SpawnProcess
from types import FrameType, ModuleType

import pymc as pm
from pymc.exceptions import SamplingError

from pymc_discpost.errors import ModelError
from pymc_discpost.types import Trace


class _Interrupted(BaseException):
    """A KeyboardInterrupt that no sampler knows to catch."""


class _Worker(SpawnProcess):
    """A spawned process that does not run the caller's script again. PyMC sends it all it needs."""

    def start(self) -> None:
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main


class _Spawning(SpawnContext):
    Process = _Worker


def can_fork() -> bool:
    """Whether forking is this platform's way, and is safe: after JAX has started it may hang."""
    method = multiprocessing.get_start_method(allow_none=True)
    is_usual = (method or multiprocessing.get_all_start_methods()[0]) == "fork"
    return is_usual and "jax" not in sys.modules and multiprocessing.parent_process() is None


def pymc_sample(draws: int, model: pm.Model, **options: object) -> Trace:
    """`pm.sample`, whose workers need no `__main__` guard unless the caller chose `mp_ctx`."""
    if "mp_ctx" not in options and not can_fork():
        options["mp_ctx"] = _Spawning()
    try:
        with _interruptible():
            return pm.sample(draws, model=model, **options)
    except SamplingError as error:
        raise ModelError(str(error)) from error


@contextmanager
def _interruptible() -> Iterator[None]:
    """PyMC would catch Ctrl-C, and return the draws so far as if it had finished."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise _Interrupted

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except _Interrupted:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
