"""Read numbers out of a model, and hold them against an oracle."""

import numpy as np
import pytensor
import pytensor.xtensor  # PyTensor 2 cannot register its rewrites once they are asked for.
import pytest
import xarray as xr
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from scipy.special import logsumexp, softmax

import pymc_discpost as dp
from pymc_discpost.compat.traces import make_trace

# Rewriting a graph takes far longer than running it once.
PYTHON = Mode("py", RewriteDatabaseQuery(include=["minimum_compile", "lower_xtensor"]))


def _compiled(model, groups, gradient, mode):
    """From a point on the parameters' own scale to each group of terms' sum, and their gradient."""
    model.rvs_to_initial_values = dict.fromkeys(model.rvs_to_initial_values)
    if any(model.rvs_to_transforms.values()):
        model = remove_value_transforms(model)
    names = [name for group in groups for name in group]
    terms = dict(zip(names, model.logp([model[name] for name in names], sum=False), strict=True))
    sums = [sum(terms[name].sum() for name in group) for group in groups]
    wrt = model.continuous_value_vars if gradient else []
    slopes = pytensor.grad(sum(sums), wrt, disconnected_inputs="ignore") if wrt else []
    function = model.compile_fn(
        sums + slopes, inputs=model.value_vars, mode=mode, on_unused_input="ignore"
    )

    def evaluate(point):
        found = function({v.name: np.asarray(point[v.name], v.dtype) for v in model.value_vars})
        gradients = {v.name: g for v, g in zip(wrt, found[len(sums) :], strict=True)}
        return np.array(found[: len(sums)], float), gradients

    return evaluate


def _terms(model, prior_terms=()):
    return [v.name for v in model.observed_RVs + model.potentials if v.name not in prior_terms]


def likelihood(model, point, *, prior_terms=(), gradient=False, mode=PYTHON):
    """All of the log density but the prior, at a point on the parameters' own scale."""
    [value], gradients = _compiled(model, [_terms(model, prior_terms)], gradient, mode)(point)
    return (value, gradients) if gradient else value


def conditional(log_joint, labels):
    """The sum of log p(c | x) over the rows whose label is not -1."""
    labels = np.asarray(labels)
    rows = np.flatnonzero(labels >= 0)
    return np.sum(log_joint[rows, labels[rows]] - logsumexp(log_joint[rows], axis=1))


def assert_matches(model, point, log_joint, labels, tolerance=1e-7, mode=PYTHON, **options):
    """The predictions, the conditional, the margin and their gradient are right.

    One blend holds them all, so the model is analysed once. It is returned.
    """
    prior_terms = options.pop("prior_terms", ())
    blend = dp.discriminative(model, "c", generative_weight=0.5, **options)
    assert {rv.name for rv in blend.free_RVs} == set(point)
    assert set(_terms(blend, prior_terms)) == {"c", "c_margin"}
    predicted = dp.predict_proba(blend, point)
    np.testing.assert_allclose(predicted, softmax(log_joint, axis=1), atol=tolerance)
    evaluate = _compiled(blend, [["c"], ["c_margin"]], True, mode)
    expected = [conditional(log_joint, labels), logsumexp(log_joint, axis=1).sum()]
    np.testing.assert_allclose(evaluate(point)[0] * [1, 2], expected, atol=tolerance, rtol=1e-9)
    _assert_slopes(evaluate, point, max(tolerance, 1e-5))
    return blend


def assert_gradient(model, point, tolerance=1e-5):
    """The gradient of the likelihood equals central differences."""
    _assert_slopes(_compiled(model, [_terms(model)], True, PYTHON), point, tolerance)


def _assert_slopes(evaluate, point, tolerance, step=1e-6):
    """Each parameter in turn, along a random direction."""
    rng, (values, gradients) = np.random.default_rng(0), evaluate(point)
    rounding = 1e-14 * np.abs(values).sum() / step
    for name, gradient in gradients.items():
        here = np.asarray(point[name], float)
        # In proportion to a small value, so that a probability stays one.
        move = step * rng.normal(size=here.shape) * np.minimum(abs(here), 1)
        ahead, behind = (evaluate(point | {name: here + m})[0].sum() for m in (move, -move))
        np.testing.assert_allclose(
            np.sum(gradient * ((here + move) - (here - move))) / (2 * step),
            (ahead - behind) / (2 * step),
            rtol=tolerance,
            atol=tolerance + rounding,
            equal_nan=False,
            err_msg=f"The gradient for {name} is wrong.",
        )


def mostly_slow(cases, *, every):
    """Cases of one kind, of which the fast tests take a sample and the slow ones the rest."""
    marks = [pytest.mark.slow, pytest.mark.python_linker]
    return [pytest.param(x, marks=marks if i % every else ()) for i, x in enumerate(cases)]


def trace_of(**draws):
    """A trace from arrays of shape (chains, draws, ...)."""
    variables = {
        name: (["chain", "draw", *(f"{name}_{axis}" for axis in range(np.ndim(x) - 2))], x)
        for name, x in draws.items()
    }
    posterior = xr.Dataset(variables)
    coords = {dim: np.arange(posterior.sizes[dim]) for dim in ("chain", "draw")}
    return make_trace({"posterior": posterior.assign_coords(coords)})


def repeated(point, draws=60):
    """A trace of two chains that never leave the point."""
    return trace_of(
        **{k: np.broadcast_to(x, (2, draws // 2, *np.shape(x))) for k, x in point.items()}
    )


def with_gaps(values, share, rng):
    """The values as floats, with about this share of them NaN, and at least one."""
    gaps = rng.random(np.shape(values)) < share
    gaps.flat[rng.integers(gaps.size)] = True
    return np.where(gaps, np.nan, values)
