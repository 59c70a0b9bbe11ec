"""PyMC's distributions as functions of a predictor between about -1 and 1, and of a scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import exp, sigmoid


@dataclass(frozen=True)
class Family:
    """`arguments(eta, scale)` are those of `kind`. Its values are real, positive, unit or whole.

    They are of the order of the scale if it `scales`, and otherwise of 1.
    """

    kind: type
    domain: str
    arguments: Callable
    scales: bool = True
    is_finite: bool = False

    def dist(self, eta, scale):
        return self.kind.dist(**self.arguments(eta, scale))

    def bounds(self, scale):
        """Two values that cut off some of its mass, and leave much of it."""
        if self.domain == "whole":
            return max(round(0.7 * scale), 1), round(3 * scale) + 1
        lower, upper = {"real": (-0.6, 1.4), "positive": (0.5, 2.5), "unit": (0.25, 0.8)}[
            self.domain
        ]
        return lower * scale, upper * scale


def _of(domain, *entries, **options):
    return {
        kind.__name__: Family(kind, domain, arguments, **options) for kind, arguments in entries
    }


def _shifted(eta, scale, **others):
    return dict(mu=eta * scale, sigma=scale, **others)


def _weights(eta, count=3):
    return exp(pt.shape_padright(eta) * np.linspace(-1, 1, count))


def _proportions(eta, count=3):
    return _weights(eta, count) / _weights(eta, count).sum(axis=-1, keepdims=True)


class _Custom:
    """A pm.CustomDist, whose parameters go by name as those of other distributions do."""

    def __init__(self, name, **functions):
        self.__name__ = name
        self._functions = functions

    def __call__(self, name, mu, sigma, **options):
        return pm.CustomDist(name, mu, sigma, **self._functions, **options)

    def dist(self, mu, sigma):
        return pm.CustomDist.dist(mu, sigma, **self._functions)


# PyMC derives the density of the first. The second has no bounds but those within its density.
_EXP_LOGISTIC = _Custom(
    "ExpLogistic", dist=lambda mu, sigma, size: exp(pm.Logistic.dist(mu, sigma, size=size))
)
_OWN_GUMBEL = _Custom(
    "OwnGumbel",
    logp=lambda x, mu, sigma: -(x - mu) / sigma - exp(-(x - mu) / sigma) - pt.log(sigma),
    random=lambda mu, sigma, rng, size: rng.gumbel(mu, sigma, size),
)


def _two_normals(eta, scale):
    means = (pt.shape_padright(eta) + np.array([-1.5, 1.5])) * scale
    return {"w": _proportions(eta, 2), "mu": means, "sigma": scale * np.array([0.4, 1.0])}


_CUTS = np.array([-0.7, 0.2, 1.1])
_COVARIANCE = np.array([[1.0, 0.5, 0.2], [0.5, 1.2, -0.3], [0.2, -0.3, 0.8]])
_GRID = np.linspace(-2, 2, 9)

SCALAR = {
    **_of(
        "real",
        (pm.Normal, _shifted),
        (pm.StudentT, lambda e, s: _shifted(e, s, nu=3.0)),
        (pm.SkewNormal, lambda e, s: _shifted(e, s, alpha=3.0)),
        (pm.SkewStudentT, lambda e, s: _shifted(e, s, a=2.0, b=4.0)),
        (pm.ExGaussian, lambda e, s: _shifted(e, s, nu=s)),
        (pm.Moyal, _shifted),
        (pm.NormalMixture, _two_normals),
        (_OWN_GUMBEL, _shifted),
        (pm.TruncatedNormal, lambda e, s: _shifted(e, s, lower=-s, upper=2 * s)),
        (pm.Cauchy, lambda e, s: {"alpha": e * s, "beta": s}),
        (pm.Laplace, lambda e, s: {"mu": e * s, "b": s}),
        (pm.AsymmetricLaplace, lambda e, s: {"mu": e * s, "b": 1 / s, "kappa": 1.5}),
        (pm.Logistic, lambda e, s: {"mu": e * s, "s": s}),
        (pm.Gumbel, lambda e, s: {"mu": e * s, "beta": s}),
        (pm.Uniform, lambda e, s: {"lower": (e - 2) * s, "upper": (e + 2) * s}),
        (pm.Triangular, lambda e, s: {"lower": -2 * s, "upper": 2 * s, "c": pt.tanh(e) * s}),
    ),
    **_of(
        "real",
        (pm.VonMises, lambda e, s: {"mu": 2 * e, "kappa": 1.5}),
        (pm.Interpolated, lambda e, s: {"x_points": _GRID, "pdf_points": 2.5 - abs(_GRID)}),
        scales=False,
    ),
    **_of(
        "positive",
        (pm.HalfNormal, lambda e, s: {"sigma": s * exp(e)}),
        (pm.HalfCauchy, lambda e, s: {"beta": s * exp(e)}),
        (pm.HalfStudentT, lambda e, s: {"nu": 4.0, "sigma": s * exp(e)}),
        (pm.Exponential, lambda e, s: {"lam": exp(-e) / s}),
        (pm.Gamma, lambda e, s: {"alpha": 1.5 * exp(e), "beta": 1 / s}),
        (pm.InverseGamma, lambda e, s: {"alpha": 3.0, "beta": 3 * s * exp(e)}),
        (pm.LogNormal, lambda e, s: {"mu": e + np.log(s), "sigma": 0.8}),
        (_EXP_LOGISTIC, lambda e, s: {"mu": e + np.log(s), "sigma": 0.4}),
        (pm.Weibull, lambda e, s: {"alpha": 1.5, "beta": s * exp(e)}),
        (pm.Wald, lambda e, s: {"mu": s * exp(e), "lam": 2 * s}),
        (pm.Pareto, lambda e, s: {"alpha": 1.5 * exp(e), "m": 0.4 * s}),
        (pm.Rice, lambda e, s: {"nu": s * exp(e), "sigma": 0.7 * s}),
        (pm.HurdleGamma, lambda e, s: {"psi": sigmoid(e), "alpha": 2.0, "beta": exp(-e) / s}),
        (pm.HurdleLogNormal, lambda e, s: {"psi": sigmoid(e), "mu": e + np.log(s), "sigma": 0.6}),
    ),
    **_of("positive", (pm.ChiSquared, lambda e, s: {"nu": 2.5 * exp(e)}), scales=False),
    **_of(
        "unit",
        (pm.Beta, lambda e, s: {"alpha": 1.5 * exp(e), "beta": 1.5}),
        (pm.Kumaraswamy, lambda e, s: {"a": 1.5 * exp(e), "b": 1.5}),
        (pm.LogitNormal, lambda e, s: {"mu": e, "sigma": 1.0}),
        scales=False,
    ),
    **_of(
        "whole",
        (pm.Poisson, lambda e, s: {"mu": 2 * s * exp(e / np.sqrt(s))}),
        (pm.NegativeBinomial, lambda e, s: {"mu": 2 * s * exp(e), "alpha": 0.7}),
        (pm.Geometric, lambda e, s: {"p": 1 / (1 + s * exp(e))}),
        (pm.DiscreteWeibull, lambda e, s: {"q": exp(-exp(-e) * (2 * s) ** -0.9), "beta": 0.9}),
        (pm.ZeroInflatedPoisson, lambda e, s: {"psi": sigmoid(e), "mu": 2.0 * s}),
        (pm.HurdlePoisson, lambda e, s: {"psi": sigmoid(e), "mu": 2.0 * s}),
        (
            pm.ZeroInflatedNegativeBinomial,
            lambda e, s: {"psi": sigmoid(e), "mu": 2 * s, "alpha": 2},
        ),
        (pm.HurdleNegativeBinomial, lambda e, s: {"psi": sigmoid(e), "mu": 2 * s, "alpha": 2}),
    ),
    **_of(
        "whole",
        (pm.Bernoulli, lambda e, s: {"logit_p": e}),
        (pm.Categorical, lambda e, s: {"p": _proportions(e, 4)}),
        (pm.Binomial, lambda e, s: {"n": 6, "logit_p": e}),
        (pm.BetaBinomial, lambda e, s: {"n": 7, "alpha": exp(e), "beta": 1.5}),
        (pm.ZeroInflatedBinomial, lambda e, s: {"psi": sigmoid(e), "n": 6, "p": 0.5}),
        (pm.HyperGeometric, lambda e, s: {"N": 20, "k": pt.switch(e > 0, 12, 7), "n": 6}),
        (pm.DiscreteUniform, lambda e, s: {"lower": 0, "upper": pt.switch(e > 0, 6, 4)}),
        (pm.OrderedLogistic, lambda e, s: {"eta": e, "cutpoints": _CUTS}),
        (pm.OrderedProbit, lambda e, s: {"eta": e, "cutpoints": _CUTS}),
        scales=False,
        is_finite=True,
    ),
}


def _vector(eta, scale):
    return pt.shape_padright(eta * scale) * np.array([1.0, -0.5, 0.7])


def _series(eta, scale, **others):
    return dict(init_dist=pm.Normal.dist(eta * scale, scale), sigma=scale, steps=2, **others)


VECTOR = {
    **_of(
        "real",
        (pm.MvNormal, lambda e, s: {"mu": _vector(e, s), "cov": s**2 * _COVARIANCE}),
        (pm.MvStudentT, lambda e, s: {"nu": 5, "mu": _vector(e, s), "scale": s**2 * _COVARIANCE}),
        (pm.GaussianRandomWalk, lambda e, s: _series(e, s, mu=0.3 * e * s)),
        (pm.AR, lambda e, s: _series(e[..., None], s, rho=0.6 * e[..., None], ar_order=1)),
    ),
    **_of("unit", (pm.Dirichlet, lambda e, s: {"a": 2 * _weights(e)}), scales=False),
    **_of(
        "whole",
        (pm.Multinomial, lambda e, s: {"n": 5, "p": _proportions(e)}),
        (pm.DirichletMultinomial, lambda e, s: {"n": 5, "a": 2 * _weights(e)}),
        scales=False,
    ),
}
WRAPPERS = ("Truncated", "Censored", "Mixture", "inflated")


def wrapped(family, wrapper, sides, eta, scale, is_wide=None):
    """A distribution's class and its arguments.

    `sides` says which bounds there are, if any. They lie further apart where `is_wide` is 1.
    """
    if wrapper is None:
        return family.kind, family.arguments(eta, scale)
    base = family.dist(eta, scale)
    if wrapper == "Mixture":
        parts = [base, family.dist(1 - eta / 2, scale * (3 if family.scales else 1))]
        return pm.Mixture, {"w": _proportions(eta, 2), "comp_dists": parts}
    if wrapper == "inflated":
        zero = pm.DiracDelta.dist(np.zeros((), base.dtype))
        return pm.Mixture, {"w": _proportions(eta, 2), "comp_dists": [zero, base]}
    bounds = dict(zip(("lower", "upper"), family.bounds(scale), strict=True))
    if is_wide is not None and family.domain == "whole":
        bounds["upper"] += is_wide
    elif is_wide is not None:
        bounds["lower"] -= 0.1 * scale * is_wide
        bounds["upper"] += 0.1 * scale * is_wide
    given = {side: bound if side in sides else None for side, bound in bounds.items()}
    return getattr(pm, wrapper), dict(dist=base, **given)
