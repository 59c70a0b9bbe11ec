"""What the lowering does for a gradient's sake."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise

from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.graph.lower import lower


def test_a_disconnected_gradient_survives_the_simplifying_that_comes_first():
    x = pt.dscalar()
    [square] = lower([x * disconnected_grad(x)])
    square = rewrite_graph(square, include=("canonicalize", "stabilize"))
    assert Interpreter({x: np.array(3.0)})(pytensor.grad(square, x)) == 3


def test_a_stack_times_one_matrix_is_one_product(rng):
    stack, matrix = pt.tensor(shape=(None, 3, 1, 4)), pt.tensor(shape=(4, 5))
    [product] = lower([stack @ matrix])
    given = {stack: rng.random((2, 3, 1, 4)), matrix: rng.random((4, 5))}
    np.testing.assert_allclose(Interpreter(given)(product), given[stack] @ given[matrix])
    assert not any(isinstance(node.op, Blockwise) for node in toposort([product]))
