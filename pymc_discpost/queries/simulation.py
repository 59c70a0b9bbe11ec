"""Draw a feature's gaps in NumPy, given its parameters and its seen cells.

Every array here starts with an axis for the draws and one for the rows.
"""

from collections.abc import Iterator
from functools import singledispatch

import numpy as np
import pymc as pm
from pytensor.graph.op import Op
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.variable import TensorVariable
from scipy.special import gammaln, softmax, xlogy

from pymc_discpost.compat.graphs import AnyMixture
from pymc_discpost.graph.edit import reads
from pymc_discpost.joint.marginals.missing import are_whole_events
from pymc_discpost.rows.structure import Distribution, Site

Shape = tuple[int, ...]
# The values of `parameters_of`, which each rule takes from in turn.
Parameters = Iterator[np.ndarray]
Rng = np.random.Generator


def parameters_of(distribution: Distribution) -> Iterator[TensorVariable]:
    """Its own, and then those of its components."""
    yield from distribution.parameters
    for component in distribution.components:
        yield from parameters_of(component)


def is_leaf(site: Site) -> bool:
    """Whether no variable, itself included, has a parameter that reads it."""
    reads_itself = any(reads(x, [site.value]) for x in parameters_of(site.distribution))
    return not (site.is_parent or reads_itself)


def can_be_simulated(site: Site, gaps: np.ndarray) -> bool:
    """Whether nothing else reads the gaps, and a rule here draws them."""

    def has_generator(distribution: Distribution) -> bool:
        is_wrapper = isinstance(distribution.op, pm.Censored | AnyMixture | pm.DiracDelta)
        is_plain = isinstance(distribution.op, RandomVariable) and not distribution.name.startswith(
            "CustomDist"
        )
        return is_plain or (is_wrapper and all(map(has_generator, distribution.components)))

    def has_completion(distribution: Distribution) -> bool:
        is_known = _complete.dispatch(type(distribution.op)) is not _complete.dispatch(object)
        return is_known and all(map(has_completion, distribution.components))

    distribution = site.distribution
    if not is_leaf(site):
        return False
    if site.event_ndim == 1 and has_completion(distribution):
        return True
    is_vector_mixture = bool(distribution.components) and site.event_ndim > 0
    return are_whole_events(site, gaps) and has_generator(distribution) and not is_vector_mixture


def simulate_gaps(
    site: Site, cells: np.ndarray, gaps: np.ndarray, parameters: Parameters, rng: Rng
) -> np.ndarray:
    """The cells, with draws in their gaps."""
    distribution = site.distribution
    gaps = np.broadcast_to(gaps, cells.shape)
    completed = (
        _complete(distribution.op, distribution, parameters, cells, gaps, rng)
        if site.event_ndim
        else None
    )
    drawn = (
        completed[0]
        if completed
        else _simulate(distribution.op, distribution, parameters, cells.shape, rng)
    )
    return np.where(gaps, drawn, cells)


def _with_rank(values: np.ndarray, rank: int) -> np.ndarray:
    return np.expand_dims(values, tuple(range(2, 2 + rank - values.ndim)))


def _picks(weights: np.ndarray, shape: Shape, rng: Rng) -> np.ndarray:
    return (weights.cumsum(axis=-1)[..., :-1] < rng.random((*shape, 1))).sum(-1, keepdims=True)


@singledispatch
def _simulate(
    op: Op, distribution: Distribution, given: Parameters, shape: Shape, rng: Rng
) -> np.ndarray:
    """Draws of this shape, which take no notice of the seen cells."""
    size = shape[: len(shape) - op.ndim_supp]
    parameters = [_with_rank(next(given), len(size) + core) for core in op.ndims_params]
    return op.rng_fn(rng, *parameters, size)


@_simulate.register(pm.DiracDelta)
def _constant(
    op: Op, distribution: Distribution, given: Parameters, shape: Shape, rng: Rng
) -> np.ndarray:
    return np.broadcast_to(_with_rank(next(given), len(shape)), shape)


@_simulate.register(pm.Censored)
def _censored(
    op: Op, distribution: Distribution, given: Parameters, shape: Shape, rng: Rng
) -> np.ndarray:
    bounds = [_with_rank(next(given), len(shape)) for _ in range(2)]
    [inner] = distribution.components
    return np.clip(_simulate(inner.op, inner, given, shape, rng), *bounds)


@_simulate.register(AnyMixture)
def _mixture(
    op: Op, distribution: Distribution, given: Parameters, shape: Shape, rng: Rng
) -> np.ndarray:
    weights = _with_rank(next(given), len(shape) + 1)
    each = shape if distribution.components[1:] else (*shape, weights.shape[-1])
    options = np.stack(
        [_simulate(x.op, x, given, each, rng) for x in distribution.components], axis=-1
    )
    return np.take_along_axis(options.reshape(*shape, -1), _picks(weights, shape, rng), -1)[..., 0]


# Vectors with draws in their gaps, and the log density of their seen cells.
Completed = tuple[np.ndarray, np.ndarray]


@singledispatch
def _complete(
    op: Op, distribution: Distribution, given: Parameters, x: np.ndarray, gaps: np.ndarray, rng: Rng
) -> Completed | None:
    """The rule of a distribution of vectors, if it has one."""
    return None


@_complete.register(pm.MvNormal | pm.MvStudentT)
def _elliptical(
    op: Op, distribution: Distribution, given: Parameters, x: np.ndarray, gaps: np.ndarray, rng: Rng
) -> Completed:
    """A free draw, moved by the regression on how far it misses the seen cells."""
    nu = _with_rank(next(given), x.ndim - 1) if isinstance(op, pm.MvStudentT) else None
    mean = _with_rank(next(given), x.ndim)
    scale = _with_rank(next(given), x.ndim + 1)
    block = np.where(gaps[..., None] | gaps[..., None, :], np.eye(x.shape[-1]), scale)
    free = np.linalg.cholesky(scale) @ rng.normal(size=(*x.shape, 1))
    known = ~gaps[..., None] * np.concatenate([(x - mean)[..., None], free], axis=-1)
    solved = np.linalg.solve(block, known)
    shift, explained = np.moveaxis(scale @ solved, -1, 0)
    distance = (known * solved)[..., 0].sum(axis=-1)
    size = (~gaps).sum(axis=-1)
    logp = -np.linalg.slogdet(block)[1] / 2
    noise = free[..., 0] - explained
    if nu is None:
        return mean + shift + noise, logp - (distance + size * np.log(2 * np.pi)) / 2
    logp += gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
    noise *= np.sqrt((nu + distance) / rng.chisquare(nu + size))[..., None]
    return mean + shift + noise, logp - (nu + size) / 2 * np.log1p(distance / nu)


def _proportions_of_gaps(alpha: np.ndarray, gaps: np.ndarray, rng: Rng) -> np.ndarray:
    """A Dirichlet draw over the gaps, by logarithms, since small shares would all round to 0."""
    alpha = np.broadcast_to(alpha, gaps.shape)
    logs = np.log(rng.gamma(alpha + 1)) - rng.exponential(size=gaps.shape) / alpha
    return softmax(np.where(gaps, logs, -1e300), axis=-1)


def _lumped(cells: np.ndarray, gaps: np.ndarray, total: np.ndarray | float) -> np.ndarray:
    """The seen cells, zeros for the gaps, and one more cell for the rest of the total."""
    kept = np.where(gaps, 0, cells)
    return np.concatenate([kept, np.maximum(total - kept.sum(axis=-1), 0)[..., None]], axis=-1)


def _log_beta(alpha: np.ndarray) -> np.ndarray:
    return gammaln(np.where(alpha > 1e-12, alpha, 1)).sum(axis=-1) - gammaln(alpha.sum(axis=-1))


@_complete.register(pm.Dirichlet)
def _dirichlet(
    op: Op, distribution: Distribution, given: Parameters, x: np.ndarray, gaps: np.ndarray, rng: Rng
) -> Completed:
    alpha = _with_rank(next(given), x.ndim)
    proportions = _lumped(x, gaps, 1.0)
    lumps = _lumped(alpha, gaps, alpha.sum(axis=-1))
    logp = xlogy(np.where(lumps > 1e-12, lumps - 1, 0), proportions).sum(axis=-1) - _log_beta(lumps)
    return proportions[..., -1:] * _proportions_of_gaps(alpha, gaps, rng), logp


@_complete.register(pm.Multinomial | pm.DirichletMultinomial)
def _counts(
    op: Op, distribution: Distribution, given: Parameters, x: np.ndarray, gaps: np.ndarray, rng: Rng
) -> Completed:
    n = _with_rank(next(given), x.ndim - 1)
    weights = _with_rank(next(given), x.ndim)
    counts = _lumped(x, gaps, n)
    lumps = _lumped(weights, gaps, weights.sum(axis=-1))
    logp = gammaln(n + 1) - gammaln(counts + 1).sum(axis=-1)
    if isinstance(op, pm.Multinomial):
        proportions = np.where(gaps, weights, 0) + 1e-300
        logp += xlogy(counts, lumps).sum(axis=-1)
    else:
        proportions = _proportions_of_gaps(weights, gaps, rng)
        logp += _log_beta(lumps + counts) - _log_beta(lumps)
    rest = counts[..., -1].astype(int)
    return rng.multinomial(rest, proportions / proportions.sum(axis=-1, keepdims=True)), logp


@_complete.register(pm.Mixture)
def _of_some_component(
    op: Op, distribution: Distribution, given: Parameters, x: np.ndarray, gaps: np.ndarray, rng: Rng
) -> Completed:
    weights = _with_rank(next(given), x.ndim)
    if not distribution.components[1:]:
        shape = (*x.shape[:-1], weights.shape[-1], x.shape[-1])
        x, gaps = (np.broadcast_to(cells[..., None, :], shape) for cells in (x, gaps))
    each = [_complete(part.op, part, given, x, gaps, rng) for part in distribution.components]
    vectors, logps = zip(*filter(None, each), strict=True)
    if distribution.components[1:]:
        vectors = (np.stack(vectors, axis=-2),)
        logps = (np.stack(logps, axis=-1),)
    with np.errstate(divide="ignore"):
        parts = np.log(weights) + logps[0]
    picks = _picks(softmax(parts, axis=-1), parts.shape[:-1], rng)[..., None]
    return np.take_along_axis(vectors[0], picks, -2)[..., 0, :], np.logaddexp.reduce(parts, -1)
