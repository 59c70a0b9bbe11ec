"""Logic is tested on PyTensor's Python linker, since compiling would take most of the time."""

import gc
import os

import numpy as np
import pytensor
import pytest
from pytensor.link.c.op import ExternalCOp
from support.checks import PYTHON

os.environ.setdefault("MPLBACKEND", "Agg")
# Recording where each variable was made takes a third of the time on PyTensor 2.
pytensor.config.traceback__limit = 0
# Building a graph makes so many objects that the collector would search all the others in vain.
gc.set_threshold(100_000, 20, 20)


def load_c_code_once(op, files, load=ExternalCOp.load_c_code, loaded={}):  # noqa: B006
    """PyTensor 2 reads a C file for every transpose that it makes."""
    if (key := (type(op), *files)) not in loaded:
        load(op, files)
        loaded[key] = op.func_codes, op.code_sections
    op.func_codes, op.code_sections = loaded[key]


ExternalCOp.load_c_code = load_c_code_once


@pytest.fixture(autouse=True)
def python_linker(request):
    marked = request.node.get_closest_marker
    if marked("slow") and not marked("python_linker"):
        yield
    else:
        with pytensor.config.change_flags(mode=PYTHON, cxx=""):
            yield


@pytest.fixture
def rng():
    """A test's own generator, so that its numbers do not depend on which tests ran before."""
    return np.random.default_rng(0)
