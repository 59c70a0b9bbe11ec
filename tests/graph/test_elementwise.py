"""Scalar ops on whole arrays, against PyTensor's own cell by cell."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from support.checks import PYTHON

from pymc_discpost.graph.edit import merged
from pymc_discpost.graph.interpret import Interpreter

GRAPHS = {
    "log1mexp": lambda a, x: pt.log1mexp(-a * x),
    "trigamma": lambda a, x: pt.tri_gamma(a + x),
    "a check that passes": lambda a, x: pt.switch(a > 0, x, -np.inf),
    "a check that fails": lambda a, x: pt.switch(a < 0, a * x, -np.inf),
    "a switch": lambda a, x: pt.switch(a > x, a, x),
    "a filled array": lambda a, x: pt.exp(pt.ones_like(x) * a) + pt.alloc(a, 2, 700, 3),
    "no ufunc": lambda a, x: pt.round(a * x, "half_away_from_zero"),
}


def both(function, rng, rows):
    a = pt.tensor("a", shape=(2, 1, 3))
    x = pt.tensor("x", shape=(1, rows, 3))
    values = {v: rng.uniform(0.1, 0.9, v.type.shape) for v in (a, x)}
    graph = function(a, x)
    return Interpreter(values)(graph), graph.eval(values, mode=PYTHON, on_unused_input="ignore")


@pytest.mark.parametrize("function", GRAPHS.values(), ids=GRAPHS)
def test_large_arrays_that_broadcast(function, rng):
    np.testing.assert_allclose(*both(function, rng, 700), strict=True)


@pytest.mark.parametrize("function", [pt.gammainc, lambda a, x: pt.betainc(a, 2.0, x)])
def test_derivatives_that_are_series(function, rng):
    found, expected = both(lambda a, x: pytensor.grad(function(a, x).sum(), a), rng, 4)
    np.testing.assert_allclose(found, expected, strict=True)


def test_equal_computations_are_merged_and_others_are_not():
    x = pt.scalar("x")
    graph = merged(pt.stack([pt.exp(x + 1.5), pt.exp(x + 1.5), pt.exp(x + 2.5)]))
    first, second, third = graph.owner.inputs
    assert first is second is not third
    np.testing.assert_allclose(Interpreter({x: np.array(0.0)})(graph), np.exp([1.5, 1.5, 2.5]))


def test_a_sum_of_more_terms_than_numpy_broadcasts_at_once():
    x = pt.vector("x")
    total = pt.add(*(x * float(k) for k in range(100)))
    np.testing.assert_allclose(Interpreter({x: np.array([1.0, 2.0])})(total), [4950, 9900])
