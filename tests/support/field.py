"""Models as analysts write them, with SciPy oracles. Those named pub_* follow a public report.

A case's `new` is {label: (data for predict_proba, log joint of those rows)}. A log joint of None
means that only a refusal is right.
"""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.model.transform.optimization import freeze_dims_and_data
from scipy import stats as st
from scipy.special import expit, logsumexp, softmax
from support import zoo
from support.zoo import (
    CHOL,
    COV,
    GAUSS,
    LPI,
    M0,
    M1,
    MU,
    PI,
    S0,
    SCALAR,
    SD,
    W2,
    X0,
    X1,
    YB,
    Case,
    D,
    K,
    N,
    X,
    Y,
    _label,
    _mu_sd,
    _with_nan,
)

CASES = {}
case = partial(zoo.case, cases=CASES)

M = 5
_r = np.random.default_rng(1)
XN = _r.normal(size=(M, D))
XN0, XN1 = XN[:, 0], XN[:, 1]
XG, XNG = _with_nan(X, [0, 2, 2, 5], [1, 0, 3, 2]), _with_nan(XN, [0, 1, 1, 3], [1, 0, 2, 3])
W, WN = _r.normal(1, 2, size=N), _r.normal(3, 1, size=M)
LB = np.log([0.7, 0.3])
P3 = W2[:, 0]
norm = st.norm.logpdf


def made(m, point, oracle, train, y=Y, expect="exact", *, new=None, names=("x",), **more):
    """`oracle(*arrays)` is the log joint; `new` holds those arrays for new rows, under `names`."""
    with np.errstate(all="ignore"):
        result = Case(m, point, oracle(*train), y, expect, **more)
        result.new = (
            {} if new is None else {"new": (dict(zip(names, new, strict=False)), oracle(*new))}
        )
    return result


def seen(x, cells):
    """Sum (rows, K, ...) cells over those that are not gaps in x (rows, ...)."""
    cells = np.where(np.isnan(np.asarray(x, float))[:, None], 0.0, cells)
    return cells.reshape(*cells.shape[:2], -1).sum(-1)


def gauss(x):
    return LPI + seen(x, norm(x[:, None], MU, SD))


def mvn(x, means, covs):
    out = np.zeros((len(x), len(means)))
    for i, k in np.ndindex(out.shape):
        s = ~np.isnan(x[i])
        if s.any():
            out[i, k] = st.multivariate_normal(means[k][s], covs[k][np.ix_(s, s)]).logpdf(x[i, s])
    return out


def binary(y=YB):
    return pm.Bernoulli("c", pm.Beta("p", 1, 1), observed=y)


def ar_cov(rho, sd0=1.0, sd=1.0):
    """Covariance of x_0 ~ N(0, sd0), x_t ~ N(rho x_{t-1}, sd)."""
    a = (
        np.tril(rho ** np.abs(np.subtract.outer(np.arange(D), np.arange(D))))
        * np.r_[sd0, [sd] * (D - 1)]
    )
    return a @ a.T


RHO = np.array([0.9, -0.7, 0.2])


def ar_oracle(x):
    return LPI + mvn(x, np.zeros((K, D)), [ar_cov(r) for r in RHO])


COUNT, COUNTN = np.array([0, 3, 0, 1, 5, 0, 2.0]), np.array([0, 4, np.nan, 1, 0])

# ---------------------------------------------------------------- public reports


def _detections(y, wind):
    p = np.arange(2)[:, None] * expit(0.3 - 0.5 * np.nan_to_num(wind))[:, None]
    return LB + seen(y, st.bernoulli.logpmf(np.nan_to_num(y)[:, None], p))


DET = _with_nan((X > -0.3) * YB[:, None], [0, 2, 5], [3, 1, 3])
DETN = _with_nan(XN > 0.7, [0, 3], [2, 3])


@case
def pub_occupancy_visits():
    """PyMC Discourse 13642: detection is impossible at an empty site; some visits were skipped."""
    with pm.Model() as m:
        c, b = binary(), pm.Normal("b", shape=2)
        pm.Bernoulli(
            "x", c[:, None] * pm.math.sigmoid(b[0] + b[1] * pm.Data("wind", X)), observed=DET
        )
    r = made(
        m,
        {"p": 0.3, "b": [0.3, -0.5]},
        _detections,
        (DET, X),
        YB,
        new=(DETN, XN),
        names=("x", "wind"),
    )
    r.new["no wind on skipped visits"] = ({"x": DETN, "wind": XN + 0 * DETN}, _detections(DETN, XN))
    return r


def _raters(item, rater, vote, table):
    out = np.tile(LPI, (item.max() + 1, 1))
    np.add.at(out, item, np.log(table[rater, :, vote]))
    return out


CONF = softmax(_r.normal(size=(2, K, K)) + 2 * np.eye(K), axis=-1)


def _dawid_skene(item, rater):
    vote = (Y[item] + (np.arange(len(item)) % 4 == 0)) % K
    with pm.Model() as m:
        c, table = _label(), pm.Dirichlet("table", np.ones((2, K, K)))
        pm.Categorical("x", table[rater, c[item]], observed=vote)
    return Case(m, {"pi": PI, "table": CONF}, _raters(item, rater, vote, CONF), Y)


@case
def pub_dawid_skene_triplets():
    """PyMC's Dawid-Skene notebook: (item, rater, vote) triplets, every rater sees every item."""
    return _dawid_skene(np.repeat(np.arange(N), 2), np.tile([0, 1], N))


@case
def pub_unseen_level():
    """scikit-learn 16028 and 20034: a level that training never showed."""
    table = softmax(MU, axis=1)
    with pm.Model() as m:
        c = _label()
        pm.Categorical(
            "x", pm.Dirichlet("table", np.ones((K, D)))[c], observed=[0, 1, 2, 1, 1, 0, 2]
        )

    def f(x):
        return LPI + np.log(table[:, x].T)

    r = made(m, {"pi": PI, "table": table}, f, ([0, 1, 2, 1, 1, 0, 2],), new=([3, 0],))
    r.new |= {"past the table": ({"x": [4, 0]}, None), "code -1": ({"x": [-1, 0]}, None)}
    return r


@case
def pub_constant_binary_column():
    """pomegranate 835: columns that never varied in training flip in a new row."""
    x, xn, q = np.tile([1, 0, 1, 0], (N, 1)), np.array([[0, 1, 1, np.nan]]), expit(MU)
    with pm.Model() as m:
        c = _label()
        pm.Bernoulli("x", pm.Beta("q", 1, 1, shape=(K, D))[c], observed=x)

    def f(x):
        return LPI + seen(x, st.bernoulli.logpmf(x[:, None], q))

    r = made(m, {"pi": PI, "q": q}, f, (x,), new=(xn,))
    r.new["a 2 in a binary column"] = ({"x": [[2, 0, 1, 0]]}, None)
    return r


@case
def pub_network_with_gaps():
    """pomegranate 591, pgmpy 1817: a -> b <- d, b -> c, with None in several parents at once."""
    a, d, b = _with_nan(X0 > 0, [1, 2]), _with_nan(X1 > 0, [2, 4]), _with_nan(X[:, 2] > 0, [2, 3])
    tb, tc = np.array([[0.1, 0.6], [0.7, 0.95]]), np.array([0.2, 0.85])
    with pm.Model() as m:
        root = pm.Beta("root", 1, 1, shape=2)
        va, vd = pm.Bernoulli("a", root[0], observed=a), pm.Bernoulli("d", root[1], observed=d)
        vb = pm.Bernoulli("b", pm.Beta("tb", 1, 1, shape=(2, 2))[va, vd], observed=b)
        pm.Bernoulli("c", pm.Beta("tc", 1, 1, shape=2)[vb], observed=YB)

    def f(*columns):
        rows, B = np.array(columns, float).T, st.bernoulli.pmf
        out = np.zeros((len(rows), 2))
        for s in itertools.product([0, 1], repeat=3):
            fits = (np.isnan(rows) | (rows == s)).all(1)
            out[fits] += B(s[0], 0.3) * B(s[1], 0.6) * B(s[2], tb[s[:2]]) * B([0, 1], tc[s[2]])
        return np.log(out)

    new = ([None, 1, None], [None, None, 0], [None, None, 1])
    return made(m, {"root": [0.3, 0.6], "tb": tb, "tc": tc}, f, (a, d, b), YB, new=new, names="adb")


@case
def pub_extreme_class_prior():
    """scikit-learn 29648: fixed, nearly degenerate class shares."""
    prior = np.array([1e-12, 1 - 1e-11, 9e-12])
    with pm.Model() as m:
        c, (mu, sd) = pm.Categorical("c", prior, observed=Y), _mu_sd()
        pm.Normal("x", mu[c], sd[c], observed=X)
    return made(
        m, {"mu": MU, "sd": SD}, lambda x: gauss(x) - LPI + np.log(prior), (X,), new=(6 * XN,)
    )


@case
def pub_dependent_tests():
    """Latent class analysis with a random effect: the tests share a patient's severity."""
    x, xn = _with_nan(X > 0, [0, 3], [1, 2]), _with_nan(XN > 0, [1], [0])
    with pm.Model() as m:
        c, a, b = binary(), pm.Normal("a", shape=(2, D)), pm.HalfNormal("b", shape=2)
        pm.Bernoulli(
            "x", pm.math.invprobit(a[c] + (b[c] * pm.Normal("z", shape=N))[:, None]), observed=x
        )
    z, weight = np.polynomial.hermite_e.hermegauss(80)

    def f(x):
        at = [
            seen(x, st.norm.logcdf((2 * x[:, None] - 1) * (MU[:2] + S0[:2, None] * u))) for u in z
        ]
        return LB + logsumexp(at, b=(weight / weight.sum())[:, None, None], axis=0)

    return made(
        m, {"p": 0.3, "a": MU[:2], "b": S0[:2]}, f, (x,), YB, "integral", new=(xn,), latents=("z",)
    )


@case
def pub_ordered_with_gaps():
    """pymc 7349: a partly observed ordered variable that also stores its probabilities."""
    x = _with_nan([0, 2, 1, 3, 1, 0, 2], [3])
    xn = np.array([3, np.nan, 0])
    cuts = np.array([-1, 0.2, 1.0])
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        cut = pm.Normal("cuts", [-1, 0, 1], transform=pm.distributions.transforms.ordered)
        pm.OrderedProbit("x", eta=mu[c], cutpoints=cut, observed=x)
    table = np.diff(st.norm.cdf(cuts - M0[:, None]), prepend=0, append=1)

    def f(x):
        return LPI + seen(x, np.log(table[:, np.nan_to_num(x).astype(int)].T))

    return made(m, SCALAR | {"cuts": cuts}, f, (x,), new=(xn,))


TIME, EVENT = np.abs(X0) + 0.3, np.array([1, 0, 1, 1, 0, 1, 0], bool)
TIMEN, EVENTN = np.abs(XN0) + 0.3, np.array([0, 1, 1, 0, 1], bool)


def _survival(t, event):
    d = st.weibull_min(1.5, scale=S0)
    return LPI + np.where(
        np.asarray(event, bool)[:, None], d.logpdf(t[:, None]), d.logsf(t[:, None])
    )


@case
def pub_survival_censored():
    """pymc-examples 747: pm.Censored, with an infinite bound for the rows whose event was seen."""
    with pm.Model() as m:
        c, s = _label(), pm.HalfNormal("s", shape=K)
        upper = pm.Data("upper", np.where(EVENT, np.inf, TIME))
        pm.Censored("x", pm.Weibull.dist(1.5, s[c]), lower=None, upper=upper, observed=TIME)

    def f(t, upper):
        return _survival(t, np.isinf(upper))

    new = (TIMEN, np.where(EVENTN, np.inf, TIMEN))
    return made(
        m,
        {"pi": PI, "s": S0},
        f,
        (TIME, np.where(EVENT, np.inf, TIME)),
        new=new,
        names=("x", "upper"),
    )


@case
def pub_standardised_covariate():
    """bambi 356: centring must use the training mean for new rows. pymc 3640: one new row."""
    with pm.Model() as m:
        c, mu, b, w = _label(), pm.Normal("mu", shape=K), pm.Normal("b", shape=K), pm.Data("w", W)
        pm.Normal("x", mu[c] + b[c] * (w - w.mean()) / w.std(), 1, observed=X0)

    def f(x, w):
        return LPI + norm(x[:, None], M0 + M1 * ((w - W.mean()) / W.std())[:, None])

    r = made(m, SCALAR | {"b": M1}, f, (X0, W), new=(XN0, WN), names="xw")
    r.new["one row"] = ({"x": XN0[:1], "w": WN[:1]}, f(XN0[:1], WN[:1]))
    r.new["as many rows as training"] = ({"x": X1, "w": W + 4}, f(X1, W + 4))
    return r


G, GN, SITE = np.array([0, 1, 3, 1, 2, 0, 3]), np.array([3, 0, 1, 1, 2]), MU.T


def _grouped(x, g):
    return LPI + norm(x[:, None], SITE[np.asarray(g, int)])


def _group_case(index, codes=G, new=GN, unseen=(4, -1)):
    with pm.Model() as m:
        c, e = _label(), pm.Normal("effect", shape=(D, K))
        pm.Normal("x", index(e, pm.Data("g", codes), c), 1, observed=X0)
    r = Case(m, {"pi": PI, "effect": SITE}, _grouped(X0, G), Y)
    r.new = {"new": ({"x": XN0, "g": new}, _grouped(XN0, GN))}
    r.new |= {f"unseen group {g}": ({"x": XN0[:1], "g": [g]}, None) for g in unseen}
    return r


@case
def pub_new_group():
    """brms 1554, pymc 7064: a group that the fit has no effect for."""
    return _group_case(lambda e, g, c: e[g, c])


@case
def pub_nested_feature_blocks():
    """pymc 5343, 5599, 3793: a factory that makes named submodels, with data of their own."""
    with pm.Model(coords={"cls": list("abc")}) as m:
        c = _label()
        for name, column in {"lab": X0, "scan": X1}.items():
            with pm.Model(name):
                pm.Normal("x", pm.Normal("mu", dims="cls")[c], 1, observed=pm.Data("data", column))

    def f(a, b):
        return LPI + norm(a[:, None], M0) + norm(b[:, None], M1)

    point = {"pi": PI, "lab::mu": M0, "scan::mu": M1}
    return made(m, point, f, (X0, X1), new=(XN0, XN1), names=("lab::data", "scan::x"))


# ---------------------------------------------------------------- features with gaps


@case
def zinb_gaps():
    with pm.Model() as m:
        c, psi, rate = _label(), pm.Beta("psi", 1, 1, shape=K), pm.HalfNormal("rate", shape=K)
        pm.ZeroInflatedNegativeBinomial(
            "x", psi=psi[c], mu=rate[c], alpha=2, observed=_with_nan(COUNT, [1, 2])
        )

    def f(x):
        return LPI + seen(
            x,
            np.log(P3 * st.nbinom.pmf(x[:, None], 2, 2 / (2 + S0)) + (1 - P3) * (x[:, None] == 0)),
        )

    return made(m, {"pi": PI, "psi": P3, "rate": S0}, f, (_with_nan(COUNT, [1, 2]),), new=(COUNTN,))


@case
def truncated_row_bounds_gaps():
    """A gap's stand-in value lies outside its own row's bounds."""
    x = _with_nan(TIME + COUNT, [1, 4])
    lo = COUNT
    xn = _with_nan(TIMEN + np.arange(M), [3])
    lon = np.arange(M) * 1.0
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        pm.TruncatedNormal("x", mu[c], 2, lower=pm.Data("lo", lo), observed=x)

    def f(x, lo):
        return LPI + seen(x, norm(x[:, None], M0, 2) - st.norm.logsf(lo[:, None], M0, 2))

    return made(m, SCALAR, f, (x, lo), new=(xn, lon), names=("x", "lo"))


@case
def censored_both_ends_gaps():
    x, xn = np.clip(XG, -0.6, 0.6), np.clip(XNG, -0.6, 0.6)
    with pm.Model() as m:
        c, (mu, sd) = _label(), _mu_sd()
        pm.Censored("x", pm.Normal.dist(mu[c], sd[c]), lower=-0.6, upper=0.6, observed=x)

    def f(x):
        v, d = x[:, None], st.norm(MU, SD)
        return LPI + seen(
            x, np.where(v == -0.6, d.logcdf(v), np.where(v == 0.6, d.logsf(v), d.logpdf(v)))
        )

    return made(m, GAUSS, f, (x,), new=(xn,))


@case
def outlier_mixture_gaps():
    with pm.Model() as m:
        c, (mu, sd), w = _label(), _mu_sd(), pm.Dirichlet("w", np.ones(2))
        pm.Mixture(
            "x",
            w,
            [pm.Normal.dist(mu[c], sd[c]), pm.StudentT.dist(3, mu=0, sigma=4, shape=(N, D))],
            observed=XG,
        )

    def f(x):
        return LPI + seen(
            x, np.log(0.9 * st.norm.pdf(x[:, None], MU, SD) + 0.1 * st.t.pdf(x[:, None], 3, 0, 4))
        )

    return made(m, GAUSS | {"w": W2[2]}, f, (XG,), new=(XNG,))


@case
def lkj_class_scales_gaps():
    with pm.Model() as m:
        c, (mu, sd) = _label(), _mu_sd()
        _, corr, _ = pm.LKJCholeskyCov("L", n=D, eta=2, sd_dist=pm.Exponential.dist(1, shape=D))
        pm.MvNormal("x", mu[c], cov=(sd[:, :, None] * corr * sd[:, None, :])[c], observed=XG)
    s = np.sqrt(np.diag(COV[0]))

    def f(x):
        return LPI + mvn(x, MU, SD[:, :, None] * COV[0] / np.outer(s, s) * SD[:, None, :])

    return made(m, GAUSS | {"L": CHOL[0][np.tril_indices(D)]}, f, (XG,), new=(XNG,))


@case
def binomial_row_trials_gaps():
    n = np.array([9, 3, 2, 4, 6, 1, 5])
    nn = np.array([20, 1, 0])
    x = _with_nan([7, 3, 0, 1, 5, 0, 2], [2, 5])
    xn = np.array([14, np.nan, 0])
    with pm.Model() as m:
        c = _label()
        pm.Binomial("x", pm.Data("n", n), pm.Beta("q", 1, 1, shape=K)[c], observed=x)

    def f(x, n):
        return LPI + seen(x, st.binom.logpmf(x[:, None], n[:, None], P3))

    return made(m, {"pi": PI, "q": P3}, f, (x, n), new=(xn, nn), names="xn")


@case
def poisson_exposure_whole_days():
    """The training exposures happen to be integers; a new one is not."""
    days = np.array([1, 4, 2, 2, 7, 1, 3])
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        pm.Poisson("x", pt.exp(mu[c] + pt.log(pm.Data("days", days))), observed=COUNT)

    def f(x, t):
        return LPI + seen(x, st.poisson.logpmf(x[:, None], t[:, None] * np.exp(M0)))

    r = made(
        m, SCALAR, f, (COUNT, days), new=(COUNTN, np.array([0, 3, 2, 9, 1])), names=("x", "days")
    )
    r.new["half days"] = ({"x": COUNTN, "days": np.arange(M) + 0.5}, f(COUNTN, np.arange(M) + 0.5))
    r.new["negative exposure"] = ({"x": [1], "days": [-2]}, None)
    return r


@case
def seen_cells_only():
    """The usual way round PyMC's imputation: observe the cells that are not NaN."""
    ok = ~np.isnan(XG)
    with pm.Model() as m:
        c, (mu, sd) = _label(), _mu_sd()
        pm.Normal("x", mu[c][ok], sd[c][ok], observed=XG[ok])
    return made(m, GAUSS, gauss, (XG,))


# ---------------------------------------------------------------- latents


LOAD = MU.T[:, :2] * 0.8


@case
def factor_model():
    with pm.Model() as m:
        c, mu, L = _label(), pm.Normal("mu", shape=(K, D)), pm.Normal("L", shape=(D, 2))
        pm.Normal("x", mu[c] + pm.Normal("z", shape=(N, 2)) @ L.T, 0.7, observed=XG)

    def f(x):
        return LPI + mvn(x, MU, [LOAD @ LOAD.T + 0.49 * np.eye(D)] * K)

    return made(
        m, {"pi": PI, "mu": MU, "L": LOAD}, f, (XG,), Y, "integral", new=(XNG,), latents=("z",)
    )


def _random_intercept(tau, sd, x, xn):
    with pm.Model() as m:
        c = _label()
        mu = pm.Normal("mu", shape=(K, D))
        t = pm.HalfNormal("tau")
        s = pm.HalfNormal("s")
        pm.Normal("x", mu[c] + pm.Normal("z", 0, t, shape=N)[:, None], s, observed=x)

    def f(x):
        return LPI + mvn(x, MU * sd, [tau**2 + sd**2 * np.eye(D)] * K)

    return made(
        m,
        {"pi": PI, "mu": MU * sd, "tau": tau, "s": sd},
        f,
        (x,),
        Y,
        "integral",
        new=(xn,),
        latents=("z",),
    )


@case
def random_intercept():
    return _random_intercept(1.2, 0.8, XG, XNG)


@case
def random_intercept_precise_instrument():
    """People differ 15 times as much as repeats do, as body weights would."""
    return _random_intercept(1.5, 0.1, 0.1 * XG + 1.5 * X1[:, None], 0.1 * XNG + 1.5 * XN1[:, None])


@case
def long_format_random_effect():
    subject, visit = np.repeat(np.arange(N), D), np.tile(np.arange(D), N)
    with pm.Model() as m:
        c, mu, b = _label(), pm.Normal("mu", shape=K), pm.Normal("b", shape=K)
        z = pm.Normal("z", shape=N)
        pm.Normal("x", mu[c][subject] + b[c[subject]] * visit + z[subject], 1, observed=X.ravel())

    def f(x):
        return LPI + mvn(
            x.reshape(-1, D), M0[:, None] + M1[:, None] * np.arange(D), [1 + np.eye(D)] * K
        )

    return made(
        m, SCALAR | {"b": M1}, f, (X.ravel(),), Y, "integral", new=(XNG.ravel(),), latents=("z",)
    )


@case
def long_format_subject_in_data():
    subject = np.repeat(np.arange(N), D)
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        pm.Normal("x", mu[c[pm.Data("subject", subject)]], 1, observed=X.ravel())
    r = Case(m, SCALAR, LPI + norm(X[:, None], M0[:, None]).sum(-1), Y)
    visits = np.nonzero(~np.isnan(XNG))
    want = LPI + seen(XNG, norm(XNG[:, None], M0[:, None]))
    r.new = {"unequal visits": ({"x": XNG[visits], "subject": visits[0]}, want)}
    return r


@case
def long_format_ragged():
    subject = np.nonzero(~np.isnan(XG))[0]
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        pm.Normal("x", mu[c[subject]], 1, observed=XG[~np.isnan(XG)])
    return Case(m, SCALAR, LPI + seen(XG, norm(XG[:, None], M0[:, None])), Y)


@case
def positive_latent_by_transform():
    """Stan's <lower=0> on a per-row effect: z > 0 only, with the Normal's density."""
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        z = pm.Normal("z", shape=N, transform=pm.distributions.transforms.log, initval=np.ones(N))
        pm.Normal("x", mu[c] + z, 1, observed=X0)

    def f(x):
        return (
            LPI + norm(x[:, None], M0, np.sqrt(2)) + st.norm.logcdf((x[:, None] - M0) / np.sqrt(2))
        )

    return made(m, SCALAR, f, (X0,), Y, "integral", new=(XN0,), latents=("z",))


@case
def noisy_labels_sens_spec():
    with pm.Model() as m:
        z = pm.Bernoulli("z", pm.Beta("p", 1, 1), shape=N)
        sens, spec, mu = pm.Beta("sens", 8, 2), pm.Beta("spec", 8, 2), pm.Normal("mu", shape=(2, D))
        pm.Bernoulli("c", z * sens + (1 - z) * (1 - spec), observed=YB)
        pm.Normal("x", mu[z], 1, observed=XG)

    def f(x):
        return logsumexp(
            (LB + seen(x, norm(x[:, None], MU[:2])))[:, :, None] + np.log([[0.9, 0.1], [0.2, 0.8]]),
            axis=1,
        )

    return made(
        m,
        {"p": 0.3, "sens": 0.8, "spec": 0.9, "mu": MU[:2]},
        f,
        (XG,),
        YB,
        new=(XNG,),
        latents=("z",),
    )


def _modelled_covariate(x, w):
    u, weight = np.polynomial.hermite_e.hermegauss(100)

    def given(x, w):
        return st.bernoulli.logpmf([0, 1], expit(0.8 * w)) + norm(x, M0[:2] + 0.5 * w)

    return np.array(
        [
            logsumexp([given(a, 1 + 2 * v) for v in u], b=(weight / weight.sum())[:, None], axis=0)
            if np.isnan(b)
            else given(a, b) + norm(b, 1, 2)
            for a, b in zip(x, w, strict=False)
        ]
    )


@case
def covariate_with_its_own_model():
    w = _with_nan(W, [0, 3])
    with pm.Model() as m:
        age = pm.Normal("w", pm.Normal("centre"), 2, observed=w)
        c = pm.Bernoulli("c", logit_p=pm.Normal("b") * age, observed=YB)
        pm.Normal("x", pm.Normal("mu", shape=2)[c] + 0.5 * age, 1, observed=X0)
    point = {"centre": 1.0, "b": 0.8, "mu": M0[:2]}
    return made(
        m,
        point,
        _modelled_covariate,
        (X0, w),
        YB,
        "integral",
        new=(XN0, _with_nan(WN, [1])),
        names="xw",
    )


# ---------------------------------------------------------------- series inside a row


@case
def ar_per_row():
    with pm.Model() as m:
        c, rho = _label(), pm.Normal("rho", shape=K)
        pm.AR(
            "x",
            rho[c][:, None],
            sigma=1,
            init_dist=pm.Normal.dist(shape=(N, 1)),
            ar_order=1,
            observed=X,
        )
    r = made(m, {"pi": PI, "rho": RHO}, ar_oracle, (X,), new=(XN,))
    short = _with_nan(XN, [0, 2, 2], [3, 2, 3])
    r.new["shorter series, padded with NaN"] = ({"x": short}, ar_oracle(short))
    return r


@case
def customdist_ar_logp():
    """An AR(1) written as one conditional term for each cell; the new rows have gaps."""

    def logp(value, rho):
        before = pt.concatenate([pt.zeros_like(value[:, :1]), value[:, :-1]], axis=1)
        return pm.logp(pm.Normal.dist(rho * before, 1), value)

    with pm.Model() as m:
        c, rho = _label(), pm.Normal("rho", shape=K)
        pm.CustomDist("x", rho[c][:, None], logp=logp, observed=X)
    r = made(m, {"pi": PI, "rho": RHO}, ar_oracle, (X,), new=(XN,))
    r.new["gaps"] = ({"x": XNG}, ar_oracle(XNG))
    return r


@case
def customdist_scan_ar():
    """Time first, as scan leaves it."""

    def series(rho, size):
        def step(before, rho):
            now = pm.Normal.dist(rho * before, 1)
            return now, pm.pytensorf.collect_default_updates([now])

        return pytensor.scan(
            step, outputs_info=[pt.zeros(N)], non_sequences=[rho], n_steps=D, strict=True
        )[0]

    with pm.Model() as m:
        c, rho = _label(), pm.Normal("rho", shape=K)
        pm.CustomDist("x", rho[c], dist=series, observed=X.T)
    r = made(
        m, {"pi": PI, "rho": RHO}, lambda x: ar_oracle(x.T), (X.T,), new=(XN.T,), row_axis={"x": 1}
    )
    r.new["gaps"] = ({"x": XNG.T}, ar_oracle(XNG))
    return r


@case
def scan_growth_curve():
    with pm.Model() as m:
        c, rho = _label(), pm.Normal("rho", shape=K)
        path = pytensor.scan(
            lambda v, r: r * v + 1, outputs_info=[pt.zeros(N)], non_sequences=[rho[c]], n_steps=D
        )[0]
        pm.Normal("x", path.T, 1, observed=XG)

    def f(x):
        return LPI + seen(x, norm(x[:, None], np.cumsum(RHO[:, None] ** np.arange(D), axis=1)))

    return made(m, {"pi": PI, "rho": RHO}, f, (XG,), new=(XNG,))


@case
def random_walk_gaps():
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        pm.GaussianRandomWalk("x", mu=mu[c], sigma=1, init_dist=pm.Normal.dist(), observed=X)

    def f(x):
        return LPI + mvn(x, M0[:, None] * np.arange(D), [ar_cov(1.0)] * K)

    r = made(m, SCALAR, f, (X,), new=(XN,))
    r.new["gaps"] = ({"x": XNG}, f(XNG))
    return r


# ---------------------------------------------------------------- covariates, labels and weights


@case
def blend_boolean_column_target():
    with pm.Model() as m:
        c, (mu, sd) = binary(YB.astype(bool)[:, None]), _mu_sd((2, D))
        pm.Normal("x", c * mu[1] + (1 - c) * mu[0], pm.math.switch(c, sd[1], sd[0]), observed=XG)

    def f(x):
        return LB + seen(x, norm(x[:, None], MU[:2], SD[:2]))

    return made(m, {"p": 0.3, "mu": MU[:2], "sd": SD[:2]}, f, (XG,), YB, new=(XNG,))


@case
def pandas_categorical_absent_class():
    y = pd.Series(pd.Categorical(list("zxzzxxz"), categories=list("zyx"))).cat.codes
    with pm.Model(coords={"kind": list("zyx")}) as m:
        c, mu = _label(pm.Data("y", y)), pm.Normal("mu", dims="kind")
        pm.Normal("x", mu[c], 1, observed=pd.Series(X0, index=np.arange(N)[::-1]))
    return made(m, SCALAR, lambda x: LPI + norm(x[:, None], M0), (X0,), y.to_numpy(), new=(XN0,))


KNOTS = np.array([-5.0, 0.0, 2.0, 6.0])


def _curve(mean, heights):
    with pm.Model() as m:
        c = _label()
        pm.Normal("x", mean(pm.Data("w", W), pm.Normal("mu", shape=(K, D)), c), 1, observed=X0)
    return made(
        m,
        {"pi": PI, "mu": MU},
        lambda x, w: LPI + norm(x[:, None], heights(w)),
        (X0, W),
        new=(XN0, WN),
        names="xw",
    )


@case
def spline_hinges():
    def basis(lib, w):
        return lib.maximum(w[:, None] - KNOTS, 0) / 5

    return _curve(lambda w, mu, c: (basis(pt, w) * mu[c]).sum(-1), lambda w: basis(np, w) @ MU.T)


@case
def spline_interp():
    def mean(w, mu, c):
        return mu[c, 0] * pt.interp(w, KNOTS, mu[0])

    return _curve(mean, lambda w: np.interp(w, KNOTS, MU[0])[:, None] * M0)


@case
def binned_covariate():
    return _curve(
        lambda w, mu, c: mu[c, pt.searchsorted(KNOTS[1:], w)],
        lambda w: MU[:, np.searchsorted(KNOTS[1:], w)].T,
    )


@case
def group_codes_from_one():
    """Codes from R or Stan. An unknown level coded 0 becomes index -1."""
    return _group_case(lambda e, g, c: e[g - 1, c], G + 1, GN + 1, (5, 0))


@case
def group_rows_then_class():
    return _group_case(lambda e, g, c: e[g][pt.arange(g.shape[0]), c])


@case
def standardised_features_in_graph():
    with pm.Model() as m:
        c, (mu, sd), raw = _label(), _mu_sd(), pm.Data("raw", 3 * X + 5)
        pm.Normal("x", mu[c], sd[c], observed=(raw - raw.mean(0)) / raw.std(0))

    def f(raw):
        return gauss((raw - (3 * X + 5).mean(0)) / (3 * X).std(0))

    return made(m, GAUSS, f, (3 * X + 5,), new=(3 * XNG + 4,), names=("raw",))


@case
def row_weights_on_features():
    """The literal model: each row's feature density raised to its weight."""
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        pm.Potential(
            "x", (pm.Data("w", TIME) * pm.logp(pm.Normal.dist(mu[c], 1), pm.Data("v", X0))).sum()
        )
    return made(
        m,
        SCALAR,
        lambda x, w: LPI + w[:, None] * norm(x[:, None], M0),
        (X0, TIME),
        new=(XN0, TIMEN),
        names="vw",
    )


@case
def binomial_target_row_trials():
    """The class is a count out of n; a new row has a larger n than any in training."""
    n, y = np.array([2, 2, 1, 2, 1, 2, 2]), np.array([0, 2, 1, 1, 0, 2, 1])
    with pm.Model() as m:
        c = pm.Binomial("c", pm.Data("n", n), pm.Beta("p", 1, 1), observed=y)
        pm.Normal("x", pm.Normal("b") * c, 1, observed=X0)

    def k(n):
        return np.arange(max(n.max(), 2) + 1)

    def f(x, n):
        return st.binom.logpmf(k(n), n[:, None], 0.6) + norm(x[:, None], 0.8 * k(n))

    r = made(m, {"p": 0.6, "b": 0.8}, f, (X0, n), y, new=(XN0, n[:M]), names="xn")
    r.new["n = 6"] = ({"x": [3.5], "n": [6]}, f(np.array([3.5]), np.array([6])))
    return r


@case
def rows_equal_classes_and_columns():
    y, x, xn = np.array([2, 0, 2]), XG[:3, :3], XNG[:3, :3]
    with pm.Model() as m:
        c, mu = _label(y), pm.Normal("mu", shape=K)
        b = pm.Normal("b", shape=3)
        sd = pm.HalfNormal("sd", shape=3)
        t = pm.Data("t", [0.0, 1.0, 3.0])
        pm.Normal("x", mu[c][:, None] * t + b, sd, observed=x)

    def f(x):
        return LPI + seen(x, norm(x[:, None], M0[:, None] * [0, 1, 3] + M1, S0))

    return made(m, SCALAR | {"b": M1, "sd": S0}, f, (x,), y, new=(xn,))


@case
def side_data_as_long_as_the_rows():
    """Calibration runs with a dim of their own, which by chance is as long as the rows."""
    with pm.Model(coords={"row": range(N), "run": range(N)}) as m:
        c, mu, bias = _label(dims="row"), pm.Normal("mu", shape=K), pm.Normal("bias")
        pm.Normal("calibration", bias, 0.1, observed=0.5 + 0.1 * X1, dims="run")
        pm.Normal("x", mu[c] + bias, 1, observed=X0, dims="row")
    return Case(m, SCALAR | {"bias": 0.4}, None, Y, "refuse")


# ---------------------------------------------------------------- models that PyMC has copied


def _copied(copy, x, y):
    with pm.Model() as m:
        c, (mu, sd) = _label(np.ma.masked_equal(y, -1) if (y < 0).any() else y), _mu_sd()
        pm.Normal("x", mu[c], sd[c], observed=x)
    return Case(copy(m), GAUSS, gauss(x), y)


@case
def frozen_with_gaps():
    return _copied(freeze_dims_and_data, XG, Y)


@case
def copied_with_half_the_cells_missing():
    return _copied(
        pm.Model.copy, np.where(np.add.outer(np.arange(N), np.arange(D)) % 2, np.nan, X), Y
    )


# ---------------------------------------------------------------- supports and sharp likelihoods


def _shifted_by(latent, values, weights, expect="exact"):
    """x = mu[c] + z / 2 + noise, where z takes these values with these relative weights."""
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        pm.Normal("x", mu[c] + 0.5 * latent(), 1, observed=X0)
    shares = np.asarray(weights) / np.sum(weights)

    def f(x):
        return LPI + logsumexp(
            norm(x[:, None, None], M0[:, None] + 0.5 * np.asarray(values)), b=shares, axis=-1
        )

    return made(m, SCALAR, f, (X0,), Y, expect, new=(XN0,), latents=("z",))


@case
def truncated_categorical_latent():
    def latent():
        return pm.Truncated("z", pm.Categorical.dist([0.2, 0.3, 0.4, 0.1]), upper=2, shape=N)

    return _shifted_by(latent, range(3), [0.2, 0.3, 0.4])


@case
def truncated_geometric_latent():
    def latent():
        return pm.Truncated("z", pm.Geometric.dist(0.3), upper=5, shape=N)

    return _shifted_by(latent, range(1, 6), st.geom(0.3).pmf(range(1, 6)))


@case
def truncated_normal_latent_one_bound():
    z = np.arange(0.001, 16, 0.002)
    return _shifted_by(
        lambda: pm.TruncatedNormal("z", 0, 2, lower=0, shape=N), z, st.norm.pdf(z, 0, 2), "integral"
    )


@case
def four_latents_precise_sum():
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        pm.Normal("x", pm.Normal("z", mu[c][:, None], 1, shape=(N, 4)).sum(1), 0.1, observed=3 * X0)

    def f(x):
        return LPI + norm(x[:, None], 4 * M0, np.sqrt(4.01))

    return made(m, SCALAR, f, (3 * X0,), Y, "integral", new=(3 * XN0,), latents=("z",))


GRID = np.arange(-12, 12, 0.001)


@case
def logistic_noise_precise_instrument():
    """Sharp and not Gaussian, so the nodes must follow each row's posterior."""
    x, xn = X0[:, None] + 0.02 * X[:, 1:], XN0[:, None] + 0.02 * XN[:, 1:]
    with pm.Model() as m:
        c, mu = _label(), pm.Normal("mu", shape=K)
        pm.Logistic("x", pm.Normal("z", mu[c], 1)[:, None], 0.01, observed=x)

    def given(x):
        return st.logistic.logpdf(x[..., None], GRID, 0.01).sum(1)[:, None]

    def f(x):
        return LPI + logsumexp(given(x) + norm(GRID, M0[:, None]), b=0.001, axis=-1)

    return made(m, SCALAR, f, (x,), Y, "integral", new=(xn,), latents=("z",))


@case
def user_assertion():
    with pm.Model() as m:
        c, mu, w = _label(), pm.Normal("mu", shape=K), pm.Data("w", TIME)
        pm.Normal("x", mu[c] * pytensor.raise_op.Assert("w > 0")(w, (w > 0).all()), 1, observed=X0)
    r = made(
        m,
        SCALAR,
        lambda x, w: LPI + norm(x[:, None], M0 * w[:, None]),
        (X0, TIME),
        new=(XN0, TIMEN),
        names="xw",
    )
    r.new["violated"] = ({"x": [1.0], "w": [-3.0]}, None)
    return r
