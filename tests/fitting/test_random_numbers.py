"""The generator inside XLA."""

import jax
import numpy as np
from scipy import stats

from pymc_discpost.compat.xla import splitmix_key


def test_it_is_splitmix64():
    with jax.enable_x64(True):
        bits = jax.jit(lambda seed: jax.random.bits(splitmix_key(seed), (3,), "uint64"))(1234567)
    assert bits.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_keys_derived_as_nuts_derives_them_are_independent():
    def numbers(draw):
        keys = jax.random.split(jax.random.fold_in(splitmix_key(0), draw))
        return jax.vmap(lambda key: jax.random.uniform(key, (2,)))(keys).ravel()

    with jax.enable_x64(True):
        found = np.asarray(jax.jit(jax.vmap(numbers))(np.arange(20_001)))
    assert stats.kstest(found.ravel(), "uniform").pvalue > 1e-3
    correlations = np.corrcoef(np.c_[found[1:], found[:-1]], rowvar=False)
    np.testing.assert_allclose(correlations, np.eye(8), atol=0.03)
