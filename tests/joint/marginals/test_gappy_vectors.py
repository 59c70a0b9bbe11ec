"""Gaps in part of a vector that others read, or that has no margin, against sums on a grid."""

from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support.checks import assert_matches, repeated
from support.random_models import container

import pymc_discpost as dp

LABELS = [0, 1, 1, 0]
POINT = {"b": 0.8}
SLOPES = np.array([1.0, -0.5, 0.3])
CHILD = np.array([1, 0, 2, 1])
GAPS = np.array([[0, 1, 0], [1, 0, 1], [1, 1, 0], [0, 0, 0]], bool)
COVARIANCE = np.array([[1.0, 0.5, 0.2], [0.5, 1.2, -0.3], [0.2, -0.3, 0.8]])
REALS = np.array([[0.2, -0.4, 2.4], [1.0, -1.5, 0.3], [0.1, 0.6, 0.3], [0.9, 0.2, -0.7]])
SHARES = np.array([[0.2, 0.3, 0.5], [0.6, 0.1, 0.3], [0.25, 0.35, 0.4], [0.1, 0.1, 0.8]])
COUNTS = np.array([[1, 2, 2], [3, 0, 2], [2, 2, 1], [0, 1, 4]])


def on_the_line(row, gaps):
    steps = np.linspace(-5, 5, 241)
    picks = np.array(list(product(steps, repeat=gaps.sum())))
    points = np.tile(row, (len(picks), 1))
    points[:, gaps] = np.sinh(picks)
    return points, np.prod(np.cosh(picks) * (steps[1] - steps[0]), axis=1)


def on_the_simplex(row, gaps):
    if gaps.sum() < 2:
        return row[None], np.ones(1)
    fractions = (np.arange(2000) + 0.5) / 2000
    points = np.tile(row, (2000, 1))
    points[:, gaps] = row[gaps].sum() * np.column_stack([fractions, 1 - fractions])
    return points, np.full(2000, row[gaps].sum() / 2000)


def among_the_counts(row, gaps):
    points = np.array([x for x in product(range(6), repeat=3) if sum(x) == 5])
    points = points[(gaps | (points == row)).all(axis=1)]
    return points, np.ones(len(points))


def alpha(shift):
    return 2 + shift * np.array([2.0, 0.0, -1.0])


def walk(shift, step):
    start = pm.Normal.dist(shift[:, 0], 1)
    return {"init_dist": start, "innovation_dist": step.dist(0.2, 0.7), "steps": 2}


def walk_density(x, shift, step):
    return stats.norm.pdf(x[:, 0], shift) * step.pdf(np.diff(x), 0.2, 0.7).prod(axis=1)


# For each: its class and arguments, its density, complete data, and the grid of a row's gaps.
VECTORS = {
    "MvStudentT": (
        lambda s: (pm.MvStudentT, {"nu": 6, "mu": s * SLOPES, "scale": COVARIANCE}),
        lambda x, s: stats.multivariate_t.pdf(x, s * SLOPES, COVARIANCE, 6),
        REALS,
        on_the_line,
    ),
    "mixture of MvNormals": (
        lambda s: (
            pm.Mixture,
            {
                "w": [0.3, 0.7],
                "comp_dists": [pm.MvNormal.dist(m * SLOPES, COVARIANCE) for m in (s, -s)],
            },
        ),
        lambda x, s: sum(
            w * stats.multivariate_normal.pdf(x, m * SLOPES, COVARIANCE)
            for w, m in [(0.3, s), (0.7, -s)]
        ),
        REALS,
        on_the_line,
    ),
    "Gaussian walk": (
        lambda s: (pm.RandomWalk, walk(s, pm.Normal)),
        lambda x, s: walk_density(x, s, stats.norm),
        REALS,
        on_the_line,
    ),
    "logistic walk": (
        lambda s: (pm.RandomWalk, walk(s, pm.Logistic)),
        lambda x, s: walk_density(x, s, stats.logistic),
        REALS,
        on_the_line,
    ),
    "Dirichlet": (
        lambda s: (pm.Dirichlet, {"a": alpha(s)}),
        lambda x, s: stats.dirichlet.pdf(x.T, alpha(s)),
        SHARES,
        on_the_simplex,
    ),
    "mixture of Dirichlets": (
        lambda s: (
            pm.Mixture,
            {
                "w": [0.3, 0.7],
                "comp_dists": [pm.Dirichlet.dist(a) for a in (alpha(s), 3 * alpha(-s / 2))],
            },
        ),
        lambda x, s: (
            0.3 * stats.dirichlet.pdf(x.T, alpha(s))
            + 0.7 * stats.dirichlet.pdf(x.T, 3 * alpha(-s / 2))
        ),
        SHARES,
        on_the_simplex,
    ),
    "DirichletMultinomial": (
        lambda s: (pm.DirichletMultinomial, {"n": 5, "a": alpha(s)}),
        lambda x, s: stats.dirichlet_multinomial.pmf(x, alpha(s), np.full(len(x), 5)),
        COUNTS,
        among_the_counts,
    ),
}


def rate(z, xp):
    return xp.exp(xp.tanh((z * SLOPES).sum(axis=-1) / 2))


def gappy_parent(name):
    """The model, and for each row and class, the points of a grid with their joint masses."""
    distribution, density, complete, grid = VECTORS[name]
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=LABELS)
        kind, arguments = distribution((pm.math.tanh(pm.Normal("b")) * c)[:, None])
        z = kind("z", **arguments, observed=container("data", np.where(GAPS, np.nan, complete)))
        pm.Poisson("y", rate(z, pm.math), observed=CHILD)
    grids = []
    for row, gaps, child in zip(complete, GAPS, CHILD, strict=True):
        points, widths = grid(row, gaps)
        rest = widths * stats.poisson.pmf(child, rate(points, np)) / 2
        grids.append((points, [rest * density(points, np.tanh(POINT["b"]) * k) for k in (0, 1)]))
    return model, grids


@pytest.mark.parametrize("name", VECTORS)
def test_a_vector_that_others_read_may_have_gaps(name):
    model, grids = gappy_parent(name)
    log_joint = np.log([np.sum(masses, axis=1) for _, masses in grids])
    assert_matches(model, POINT, log_joint, LABELS, tolerance=5e-3)


@pytest.mark.slow
@pytest.mark.python_linker
@pytest.mark.parametrize("name", VECTORS)
def test_its_gaps_are_drawn_given_the_seen_cells(name):
    model, grids = gappy_parent(name)
    found = dp.impute(model, repeated(POINT, 600), target="c", random_seed=0)["z"]
    for row, (points, masses) in enumerate(grids):
        weights = masses[LABELS[row]] / masses[LABELS[row]].sum()
        mean = weights @ points
        error = np.sqrt(weights @ (points - mean) ** 2 / 600)
        assert np.all(abs(found.values[:, :, row].mean(axis=(0, 1)) - mean) <= 4 * error + 1e-9)


def test_gaps_in_a_short_series_that_is_not_gaussian():
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=LABELS)
        data = container("data", np.where(GAPS, np.nan, REALS))
        pm.RandomWalk("z", **walk((pm.Normal("b") * c)[:, None], pm.Logistic), observed=data)
    masses = [
        [widths @ walk_density(points, 0.8 * k, stats.logistic) / 2 for k in (0, 1)]
        for points, widths in map(on_the_line, REALS, GAPS)
    ]
    assert_matches(model, POINT, np.log(masses), LABELS, tolerance=5e-3)
