"""Read numbers out of a model, and hold them against an oracle."""

import numpy as np
import pymc as pm
import pytensor.xtensor  # noqa: F401  PyTensor 2 cannot register its rewrites once they are asked for.
import xarray as xr
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from scipy.special import logsumexp, softmax

import pymc_discpost as dp
from pymc_discpost.compat.traces import make_trace

# Rewriting a graph takes far longer than running it once.
PYTHON = Mode("py", RewriteDatabaseQuery(include=["minimum_compile", "lower_xtensor"]))


def likelihood(model, point, *, prior_terms=(), gradient=False, mode=PYTHON):
    """All of the log density but the prior, at a point on the parameters' own scale."""
    model.rvs_to_initial_values = dict.fromkeys(model.rvs_to_initial_values)
    if any(model.rvs_to_transforms.values()):
        model = remove_value_transforms(model)
    logp = model.logp(
        [v for v in model.observed_RVs + model.potentials if v.name not in prior_terms]
    )
    outputs = [logp]
    if gradient:
        wrt = model.continuous_value_vars
        outputs += pm.pytensorf.pytensor.grad(logp, wrt, disconnected_inputs="ignore")
    function = model.compile_fn(
        outputs, inputs=model.value_vars, mode=mode, on_unused_input="ignore"
    )
    value, *gradients = function(
        {v.name: np.asarray(point[v.name], v.dtype) for v in model.value_vars}
    )
    if not gradient:
        return float(value)
    return float(value), {
        v.name: g for v, g in zip(model.continuous_value_vars, gradients, strict=True)
    }


def conditional(log_joint, labels):
    """The sum of log p(c | x) over the rows whose label is not -1."""
    labels = np.asarray(labels)
    rows = np.flatnonzero(labels >= 0)
    return np.sum(log_joint[rows, labels[rows]] - logsumexp(log_joint[rows], axis=1))


def assert_matches(model, point, log_joint, labels, tolerance=1e-7, mode=PYTHON, **options):
    """Both posteriors' likelihoods and the predictions are right, and the gradient is finite."""
    prior_terms = options.pop("prior_terms", ())
    rewritten = dp.discriminative(model, "c", **options)
    assert {rv.name for rv in rewritten.free_RVs} == set(point)
    predicted = dp.predict_proba(rewritten, point)
    np.testing.assert_allclose(predicted, softmax(log_joint, axis=1), atol=tolerance)
    expected = conditional(log_joint, labels)
    value = likelihood(rewritten, point, prior_terms=prior_terms, mode=mode)
    np.testing.assert_allclose(value, expected, atol=tolerance, rtol=1e-9)
    standard = dp.generative(model, "c", **options)
    value, gradient = likelihood(standard, point, prior_terms=prior_terms, gradient=True, mode=mode)
    expected += logsumexp(log_joint, axis=1).sum()
    np.testing.assert_allclose(value, expected, atol=tolerance, rtol=1e-9)
    assert all(np.isfinite(part).all() for part in gradient.values())


def assert_gradient(model, point, tolerance=1e-5):
    """The gradient along a random direction equals a central difference."""
    rng, step = np.random.default_rng(0), 1e-6
    _, gradient = likelihood(model, point, gradient=True)
    direction = {name: rng.normal(size=np.shape(part)) for name, part in gradient.items()}
    ahead, behind = (
        likelihood(model, point | {n: point[n] + sign * step * d for n, d in direction.items()})
        for sign in (1, -1)
    )
    slope = sum(np.sum(gradient[name] * direction[name]) for name in gradient)
    np.testing.assert_allclose(slope, (ahead - behind) / (2 * step), rtol=tolerance, atol=tolerance)


def trace_of(**draws):
    """A trace from arrays of shape (chains, draws, ...)."""
    variables = {
        name: (["chain", "draw", *(f"{name}_{axis}" for axis in range(np.ndim(x) - 2))], x)
        for name, x in draws.items()
    }
    posterior = xr.Dataset(variables)
    coords = {dim: np.arange(posterior.sizes[dim]) for dim in ("chain", "draw")}
    return make_trace({"posterior": posterior.assign_coords(coords)})


def with_gaps(values, share, rng):
    """The values as floats, with about this share of them NaN, and at least one."""
    gaps = rng.random(np.shape(values)) < share
    gaps.flat[rng.integers(gaps.size)] = True
    return np.where(gaps, np.nan, values)
