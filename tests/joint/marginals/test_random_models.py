"""Random networks of discrete variables, with random gaps and shapes, against brute force."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import logsumexp
from support.checks import assert_matches, mostly_slow, with_gaps


@pytest.mark.parametrize("seed", mostly_slow(range(12), every=3))
def test_against_the_sum_over_every_assignment(seed):
    rng = np.random.default_rng(seed)
    n, width, count = rng.integers(2, 6), rng.integers(1, 4), rng.integers(2, 6)
    sizes, target = rng.integers(2, 4, count), rng.integers(count)
    parents = [list(rng.permutation(i)[: rng.integers(3)]) for i in range(count)]
    leaf_parents = sorted({target, *rng.choice(count, 2)})
    data = [
        with_gaps(rng.integers(size, size=n), 0.3, rng)
        if i == target or rng.random() < 0.5
        else None
        for i, size in enumerate(sizes)
    ]
    x, is_transposed = with_gaps(rng.normal(size=(n, width)), 0.3, rng), rng.random() < 0.5
    point = {f"p{i}": rng.dirichlet(np.ones(sizes[i]), sizes[parents[i]]) for i in range(count)}
    point["mu"] = rng.normal(size=(*sizes[leaf_parents], width))

    with pm.Model() as model:
        nodes = []
        for i in range(count):
            table = pm.Dirichlet(f"p{i}", np.ones_like(point[f"p{i}"]))
            p = table[tuple(nodes[j] for j in parents[i])] if parents[i] else table
            name = "c" if i == target else f"v{i}"
            nodes.append(pm.Categorical(name, p, observed=data[i], shape=(n,)))
        mean = pm.Normal("mu", shape=point["mu"].shape)[tuple(nodes[j] for j in leaf_parents)]
        pm.Normal(
            "x", pt.transpose(mean) if is_transposed else mean, observed=x.T if is_transposed else x
        )
        latents = [node.name for node, values in zip(nodes, data, strict=True) if values is None]

    terms = [[] for _ in range(sizes[target])]
    for state in map(np.array, product(*map(range, sizes))):
        term = np.nansum(stats.norm.logpdf(x, point["mu"][tuple(state[leaf_parents])]), axis=1)
        for i in range(count):
            term += np.log(point[f"p{i}"][(*state[parents[i]], state[i])])
            if i != target and data[i] is not None:
                term += np.where(np.isnan(data[i]) | (data[i] == state[i]), 0, -np.inf)
        terms[state[target]].append(term)
    labels = np.nan_to_num(data[target], nan=-1).astype(int)
    assert_matches(model, point, logsumexp(terms, axis=1).T, labels, latents=latents)
