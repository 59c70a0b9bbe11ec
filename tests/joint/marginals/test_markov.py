"""Discrete chains, however they are written, against the forward recursion."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.traversal import toposort
from scipy import stats
from scipy.special import logsumexp, softmax
from support.chains import FIRST, LABELS, evidence, markov_chain, smoothed
from support.checks import assert_matches, repeated, with_gaps

import pymc_discpost as dp

pytestmark = pytest.mark.filterwarnings("ignore:Scan return signature")
ROWS = np.arange(len(LABELS))
LOGITS = np.random.default_rng(1).normal(size=(2, 3, 3)) + np.eye(3)
MOVES = softmax(LOGITS, axis=-1)[:, None]
MEANS = np.array([[-1.0, 0.2, 1.5], [-0.5, 0.0, 0.9]])
POINT = {"logits": LOGITS, "means": MEANS}
slow = pytest.mark.slow
on_python = pytest.mark.python_linker


def series(steps, *columns):
    rng = np.random.default_rng(0)
    x = with_gaps(rng.normal(size=(len(LABELS), steps, *columns)), 0.2, rng)
    x[0, steps // 2 :] = np.nan
    return x


def parameters():
    c = pm.Bernoulli("c", 0.5, observed=LABELS)
    moves = pm.math.softmax(pm.Normal("logits", shape=(2, 3, 3)), axis=-1)
    return c, moves, pm.Normal("means", shape=(2, 3))


def hidden_markov(x):
    with pm.Model() as model:
        c, moves, means = parameters()
        z = markov_chain("z", moves[c], x.shape[1]).T
        pm.Normal("x", means[c[:, None], z], 0.7, observed=x)
    return model


def emissions(x, scale=0.7, shift=0.0):
    """(row, class, step, state)."""
    return stats.norm.logpdf(x[:, None, :, None], MEANS[:, None] + shift, scale)


def log_joint(emissions, moves=MOVES):
    return np.log(0.5) + evidence(emissions, moves)


@pytest.mark.parametrize("steps", [3, 12])
def test_a_chain_in_a_scan(steps):
    x = series(steps)
    assert_matches(hidden_markov(x), POINT, log_joint(emissions(x)), LABELS)


def test_a_variable_for_each_step():
    x = np.random.default_rng(0).poisson(1.5, (4, 9))
    with pm.Model() as model:
        c, moves, means = parameters()
        z = [pm.Categorical("z0", FIRST, shape=4)]
        for t in range(1, 9):
            z.append(pm.Categorical(f"z{t}", moves[c, z[-1]]))
        pm.Poisson("x", pt.exp(means[c[:, None], pt.stack(z, axis=1)]), observed=x)
    counts = stats.poisson.logpmf(x[:, None, :, None], np.exp(MEANS[:, None]))
    assert_matches(model, POINT, log_joint(counts), LABELS)


def test_moves_that_depend_on_a_covariate_and_on_the_step(rng):
    x, dose = series(10), rng.normal(size=(9, 4))
    with pm.Model() as model:
        c, _, means = parameters()
        push = (pm.Data("dose", dose) + np.arange(9)[:, None] / 9)[..., None, None] * np.arange(3)
        z = markov_chain("z", pm.math.softmax(model["logits"][c] + push, axis=-1), 10).T
        pm.Normal("x", means[c[:, None], z], 0.7, observed=x)
    push = (dose.T + np.arange(9) / 9)[:, None, :, None, None] * np.arange(3)
    moves = softmax(LOGITS[:, None] + push, axis=-1)
    assert_matches(model, POINT, log_joint(emissions(x), moves), LABELS)


def test_moves_that_cannot_happen_keep_the_gradient_finite():
    x, allowed = series(10), np.triu(np.ones((3, 3)))
    with pm.Model() as model:
        c, moves, means = parameters()
        moves = moves * allowed / (moves * allowed).sum(axis=-1, keepdims=True)
        pm.Normal("x", means[c[:, None], markov_chain("z", moves[c], 10).T], 0.7, observed=x)
    moves = MOVES * allowed / (MOVES * allowed).sum(axis=-1, keepdims=True)
    assert_matches(model, POINT, log_joint(emissions(x), moves), LABELS)


def test_correlated_emissions_with_gaps_in_part_of_a_step():
    x, covariance = series(8, 2), np.array([[1.0, 0.6], [0.6, 1.5]])
    with pm.Model() as model:
        c, moves, means = parameters()
        mean = means[c[:, None], markov_chain("z", moves[c], 8).T]
        pm.MvNormal("x", mean[..., None] * np.array([1, -1]), covariance, observed=x)
    found = np.zeros((4, 2, 8, 3))
    for i, k, t, s in np.ndindex(found.shape):
        if (seen := ~np.isnan(x[i, t])).any():
            mean = (MEANS[k, s] * np.array([1, -1]))[seen]
            normal = stats.multivariate_normal(mean, covariance[seen][:, seen])
            found[i, k, t, s] = normal.logpdf(x[i, t, seen])
    assert_matches(model, POINT, log_joint(found), LABELS)


def with_subtype_and_outliers(x):
    with pm.Model() as model:
        c, moves, means = parameters()
        subtype = pm.Bernoulli("subtype", 0.3, shape=4)
        outlier = pm.Bernoulli("outlier", 0.1, shape=x.shape)
        mean = means[c[:, None], markov_chain("z", moves[c], x.shape[1]).T] + subtype[:, None]
        pm.Normal("x", mean, 0.7 + 2 * outlier, observed=x)
    mixed = [
        np.logaddexp(np.log(0.9) + emissions(x, 0.7, shift), np.log(0.1) + emissions(x, 2.7, shift))
        for shift in (0, 1)
    ]
    return model, np.array(mixed), np.log([0.7, 0.3])[:, None, None] + log_joint(np.array(mixed))


@pytest.mark.filterwarnings("ignore:invalid value encountered in logaddexp")
def test_latents_of_the_whole_row_and_of_each_step():
    model, mixed, by_subtype = with_subtype_and_outliers(series(12))
    blend = assert_matches(model, POINT, logsumexp(by_subtype, axis=0), LABELS)
    weights = softmax(by_subtype[:, ROWS, LABELS], axis=0)[..., None, None]
    expected = (weights * smoothed(mixed, MOVES)[:, ROWS, LABELS]).sum(axis=0)
    np.testing.assert_allclose(dp.infer(blend, POINT, "z"), expected, atol=1e-9)


@slow
@on_python
@pytest.mark.parametrize("by_step", [False, True])
def test_a_continuous_latent_of_the_row_or_of_each_step(by_step):
    x = np.random.default_rng(0).poisson(1.5, (4, 8))
    with pm.Model() as model:
        c, moves, means = parameters()
        frailty = pm.Normal("frailty", 0, 0.5, shape=(4, 8 if by_step else 1))
        mean = means[c[:, None], markov_chain("z", moves[c], 8).T]
        pm.Poisson("x", pt.exp(mean + frailty), observed=x)
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    rates = np.exp(MEANS[:, None] + 0.5 * nodes.reshape(-1, 1, 1, 1, 1))
    counts = stats.poisson.logpmf(x[:, None, :, None], rates)

    def integrated(logs):
        return logsumexp(logs.T, axis=-1, b=weights / weights.sum()).T

    expected = log_joint(integrated(counts)) if by_step else integrated(log_joint(counts))
    assert_matches(model, POINT, expected, LABELS, tolerance=2e-3)


def test_a_chain_of_the_second_order_in_a_potential(rng):
    x, bonus = series(10), rng.normal(size=(2, 2, 2, 2))
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=LABELS)
        z = pm.Bernoulli("z", 0.4, shape=x.shape)
        table = pm.Normal("bonus", shape=bonus.shape)
        pm.Potential("memory", table[c[:, None], z[:, :-2], z[:, 1:-1], z[:, 2:]].sum(axis=1))
        pm.Normal("x", z, 0.7, observed=x)
    paths = np.array(list(np.ndindex((2,) * 10)))
    prior = stats.bernoulli.logpmf(paths, 0.4).sum(axis=1)
    prior = prior + bonus[:, paths[:, :-2], paths[:, 1:-1], paths[:, 2:]].sum(axis=-1)
    seen = np.nansum(stats.norm.logpdf(x[:, None], paths, 0.7), axis=-1)
    expected = np.log(0.5) + logsumexp(prior + seen[:, None], axis=-1)
    blend = assert_matches(model, {"bonus": bonus}, expected, LABELS)
    assert "summed as a chain" in str(dp.explain(blend))


def test_a_chain_that_is_observed_with_gaps(rng):
    states = with_gaps(rng.integers(3, size=(12, 4)), 0.3, rng)
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=LABELS)
        moves = pm.math.softmax(pm.Normal("logits", shape=(2, 3, 3)), axis=-1)
        markov_chain("x", moves[c], 12, observed=pm.Data("states", np.zeros((12, 4))))
    model["states"].set_value(states)
    is_other = states.T[:, None, :, None] != np.arange(3)
    held = np.where(is_other & ~np.isnan(states.T)[:, None, :, None], -np.inf, np.zeros((2, 1, 1)))
    assert_matches(model, {"logits": LOGITS}, log_joint(held), LABELS)


def test_infer_gives_each_steps_states_and_impute_draws_whole_paths():
    x = series(8)
    model = dp.generative(hidden_markov(x), "c")
    states = smoothed(emissions(x), MOVES)[ROWS, LABELS]
    np.testing.assert_allclose(dp.infer(model, POINT, "z"), states, atol=1e-9)
    draws = dp.impute(model, repeated(POINT, 4000), random_seed=0)["x"].values.reshape(-1, 4, 8)
    expected = np.where(np.isnan(x), (states * MEANS[LABELS, None]).sum(axis=-1), x)
    np.testing.assert_allclose(draws.mean(axis=0), expected, atol=0.07)
    means = MEANS[LABELS[0]]
    product = (states[0, -2] * means) @ MOVES[LABELS[0], 0] @ means
    assert (draws[:, 0, -2] * draws[:, 0, -1]).mean() == pytest.approx(product, abs=0.06)


def test_the_graph_does_not_grow_with_the_steps():
    def nodes(steps):
        return len(list(toposort([dp.discriminative(hidden_markov(series(steps)), "c").logp()])))

    assert nodes(20) == nodes(200)


def test_a_chain_that_remembers_all_its_past_is_refused():
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=LABELS)
        z = pm.Bernoulli("z", 0.3, shape=(4, 1000))
        pm.Normal("x", z.cumsum(axis=1) * c[:, None], 1, observed=series(1000))
    with pytest.raises(dp.ModelError, match=r'1,000 cells of "z".*not as a chain'):
        dp.discriminative(model, "c")


def test_a_chain_that_joins_rows_is_refused():
    with pm.Model() as model:
        c, moves, means = parameters()
        z = markov_chain("z", moves[:1], 4)[:, 0]
        pm.Normal("x", means[c, z], 1, observed=np.zeros(4))
    with pytest.raises(dp.ModelError, match="rows are coupled"):
        dp.discriminative(model, "c")


@slow
@on_python
def test_the_simulation_agrees():
    result = dp.verify(hidden_markov(series(10)), POINT, target="c", rows=400, random_seed=0)
    assert result.ok, str(result)


@slow
@pytest.mark.every_version
@pytest.mark.parametrize("mode", ["FAST_RUN", "JAX"])
def test_compiled(mode):
    x = series(12)
    with pytensor.config.change_flags(mode="FAST_RUN"):
        assert_matches(hidden_markov(x), POINT, log_joint(emissions(x)), LABELS, mode=mode)
