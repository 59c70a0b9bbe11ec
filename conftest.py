"""Logic is tested on PyTensor's Python linker, since compiling would take most of the time."""

import os

import numpy as np
import pytensor
import pytest
from support.checks import PYTHON

os.environ.setdefault("MPLBACKEND", "Agg")
# Recording where each variable was made takes a third of the time on PyTensor 2.
pytensor.config.traceback__limit = 0


@pytest.fixture(autouse=True)
def python_linker(request):
    if request.node.get_closest_marker("slow"):
        yield
    else:
        with pytensor.config.change_flags(mode=PYTHON, cxx=""):
            yield


@pytest.fixture
def rng():
    """A test's own generator, so that its numbers do not depend on which tests ran before."""
    return np.random.default_rng(0)
