"""Indexing stays right under PyTensor's own rewrites."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode

from pymc_discpost.graph.lower import lower
from pymc_discpost.graph.ops.gather import gather


def test_a_diagonal_of_the_leading_axes_stays_in_front(rng):
    x, cells, own = pt.tensor(shape=(3, 3, 3)), rng.normal(size=(3, 3, 3)), np.arange(3)
    [graph] = lower([gather(pt.exp(x).transpose(1, 0, 2) + x, own, own)])
    found = pytensor.function([x], graph, Mode("py", "fast_run"))(cells)
    np.testing.assert_allclose(found, (np.exp(cells) + cells)[own, own])
