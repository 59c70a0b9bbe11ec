"""Statements that hold for every model, as tests of a `Case` through the public API."""

import logging
import warnings
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pymc as pm
import pytensor
from numpy.testing import assert_allclose
from scipy.special import entr, logit
from scipy.stats import norm, rankdata
from support.checks import repeated, trace_of
from support.random_models import SITES, TRAINING_ROWS, Case

import pymc_discpost as dp
from pymc_discpost.graph.interpret import Interpreter

# Two results may each be off by the tolerance of quadrature: 0.01 in a log.
LOG_TOLERANCE = 0.02
# Their support moves with the parameters.
MOVING = ("Uniform", "DiscreteUniform")
FEW = np.arange(TRAINING_ROWS, TRAINING_ROWS + 8)


def assert_centred(residuals, variances, columns, subject):
    """Independent residuals of at most 1 have a mean of zero, whatever the columns hold."""
    for name, column in ({"a constant": None} | columns).items():
        weights = np.ones(len(residuals)) if column is None else _contrast(column)
        total = weights @ residuals
        limit = 4.5 * np.sqrt(weights**2 @ np.broadcast_to(variances, len(weights))) + 2
        assert abs(total) <= limit, f"{subject} against {name}: {total:.1f} exceeds {limit:.1f}"


def _contrast(column):
    ranks = rankdata(column, nan_policy="omit") / max(np.sum(~np.isnan(column)), 1)
    return np.nan_to_num(2 * ranks - 1)


def assert_calibrated(probabilities, outcomes, columns, subject):
    """Outcomes, as positions along the last axis, come as often as the probabilities say."""
    assert_allclose(probabilities.sum(axis=1), 1)
    place = probabilities.cumsum(axis=1) - probabilities / 2
    surprise = -np.log(np.maximum(probabilities, 0.02)) / 4
    for name, score in {"place": place, "spread": abs(2 * place - 1), "loss": surprise}.items():
        expected = (probabilities * score).sum(axis=1)
        residuals = score[np.arange(len(outcomes)), outcomes] - expected
        variances = (probabilities * (score - expected[:, None]) ** 2).sum(axis=1)
        assert_centred(residuals, variances, columns | {"itself": expected}, f"{subject}'s {name}")


def assert_uniform_ranks(truth, draws, columns, subject, rng):
    """The truth is one more draw like those along the first axis."""
    ranks = (draws < truth).sum(axis=0) + rng.integers((draws == truth).sum(axis=0) + 1)
    uniform = np.full((len(truth), len(draws) + 1), 1 / (len(draws) + 1))
    assert_calibrated(uniform, ranks, columns, subject)


def _first_cells(values, leading=1):
    return np.reshape(values, (*np.shape(values)[:leading], -1))[..., 0]


def _by_row(case, data):
    """The mean of each variable's first column over each row's entries."""
    columns = {}
    for name in ["w", *case.recipe.features]:
        values = _first_cells(data[name])
        seen = ~np.isnan(values)
        rows = case.recipe.index_of(name)(data)[seen]
        counts = np.bincount(rows, minlength=len(data["w"]))
        columns[name] = np.bincount(rows, values[seen], len(counts)) / np.where(
            counts, counts, np.nan
        )
    return columns


def _scores(case, data, rows, model=None, **options):
    """The log density of the true targets of these rows, given the data."""
    truth = case.truth[case.target][rows]
    return dp.log_predictive(
        model or case.model, case.point, data, truth, target=case.target, **options
    ).values


@lru_cache(maxsize=1)
def _scores_of_few(case):
    return _scores(case, case.rows(FEW), FEW)


@lru_cache(maxsize=1)
def _scores_in_training(case):
    return _scores(case, case.training, slice(TRAINING_ROWS))


@lru_cache(maxsize=1)
def _probabilities(case):
    return case.ask(dp.predict_proba, case.point, case.data)


def _assert_same(found, expected):
    assert np.isfinite(expected).all()
    assert_allclose(found, expected, rtol=0, atol=LOG_TOLERANCE)


def simulation(case):
    """Predictions are calibrated on rows that PyMC drew."""
    truth = case.truth[case.target]
    columns = _by_row(case, case.data)
    if case.has_classes:
        found = _probabilities(case)
        assert_calibrated(found.values, truth.astype(int) - found.first_label, columns, "the class")
    else:
        found = case.ask(dp.predict, repeated(case.point, 2), case.data, random_seed=case.rng)
        assert_uniform_ranks(truth, found.values[:, 0], columns, "the target", case.rng)


def draws(case):
    """A latent or a hidden cell is like the draws that infer or impute give for it."""
    name = "y" if case.recipe.role == "target" else "z"
    trace = repeated(case.point, 2)
    truth = _first_cells(case.truth[name])
    rows = case.recipe.index_of(name)(case.data)
    columns = {key: column[rows] for key, column in _by_row(case, case.data).items()}
    data = case.labelled if case.rng.random() < 0.5 else case.data
    if case.recipe.role == "latent":
        found = case.ask(dp.infer, trace, name, data, random_seed=case.rng)
        picks = np.arange(len(truth))
    else:
        found = case.ask(dp.impute, trace, data, random_seed=case.rng)[name]
        seen = ~np.isnan(data[name])
        assert_allclose(found.values[0, 0][seen], data[name][seen])
        gaps = np.flatnonzero(~_first_cells(seen))
        picks = gaps[np.unique(rows[gaps], return_index=True)[1]]  # One a row, to be independent.
    if "state" in found.dims:
        probabilities = found.values.reshape(len(truth), -1, found.sizes["state"])[:, 0]
        assert_calibrated(probabilities, truth.astype(int) - found.state.values[0], columns, name)
    else:
        cells = _first_cells(found.values[:, 0], 2)[:, picks]
        columns = {key: column[picks] for key, column in columns.items()}
        assert_uniform_ranks(truth[picks], cells, columns, name, case.rng)


def mass(case):
    """With every feature hidden, the prediction is the target's prior, which PyMC's logp gives."""
    data = case.rows(FEW)
    hidden = data | {name: np.full(data[name].shape, np.nan) for name in case.recipe.features}
    prior = case.prior(case.rows(FEW, case.truth))
    _assert_same(_scores(case, hidden, FEW), prior)


def new_data(case):
    """A query on data, a query after set_data, and a fresh rewrite on those data agree."""
    # The same visits for other rows, since a model with shape= keeps its lengths.
    order = case.rng.permutation(TRAINING_ROWS)
    data = case.rows(order, case.training, case.rng)
    expected = _scores_in_training(case)[order]
    _assert_same(_scores(case, None, order, case.rewrite(data)), expected)
    if case.recipe.containers:
        model = case.model.copy() if case.recipe.rewritten else case.rewrite(case.training)
        observed = [case.target, *case.recipe.features]
        names = {name: f"{name}_data" if name in observed else name for name in data}
        pm.set_data({names[name]: values for name, values in data.items()}, model)
        _assert_same(_scores(case, None, order, model), expected)


def rows(case):
    """Permuting rows and visits permutes the result, and a row alone gets the same."""
    expected = _scores_of_few(case)
    order = case.rng.permutation(len(FEW))[: case.rng.choice([1, len(FEW)])]
    _assert_same(_scores(case, case.rows(FEW[order], rng=case.rng), FEW[order]), expected[order])


def gaps(case):
    """A hidden cell and a NaN agree; and in long data, so does a visit that never was."""
    name = case.recipe.features[-1 if case.recipe.role == "feature" else 1]
    data = case.rows(FEW)
    is_hidden = case.rng.random(len(data[name])) < 0.5
    is_hidden[0] = False
    mask = np.broadcast_to(is_hidden, data[name].T.shape).T
    expected = _scores(case, data | {name: np.where(mask, np.nan, data[name])}, FEW)
    _assert_same(_scores(case, data, FEW, hide={name: mask}), expected)
    if case.recipe.is_long:
        index = "visit" if case.recipe.layout == "nested" else "who"
        shorter = data | {key: data[key][~is_hidden] for key in (name, index)}
        _assert_same(_scores(case, shorter, FEW), expected)


def weights(case):
    """A weight of 2 is the row twice, and the fitted likelihood is the sum of the predictions."""
    counts = case.rng.integers(0, 3, TRAINING_ROWS)
    _assert_fitted(case, case.training, counts @ _scores_in_training(case), weights=counts)


def _assert_fitted(case, data, expected, **options):
    model = dp.discriminative(case.build(data), case.target, **options)
    # PyTensor's Python linker would take most of the time of a run.
    terms = model.logp(model.observed_RVs + model.potentials)
    slopes = pytensor.grad(terms, model.value_vars, disconnected_inputs="ignore")
    point = {x: np.asarray(case.point[x.name]) for x in model.value_vars}
    value, *gradient = Interpreter(point).once([terms, *slopes])
    assert_allclose(value, expected, rtol=0, atol=3 * LOG_TOLERANCE)
    assert all(np.isfinite(slope).all() for slope in gradient), "The gradient is not finite."


def hiding(case):
    """A fit with hide= takes the mean of each row's term as it is, and with gaps in those cells."""
    name = case.recipe.features[-1 if case.recipe.role == "feature" else 1]
    data = case.training
    mask = np.broadcast_to(case.rng.random(len(data[name])) < 0.5, data[name].T.shape).T
    gappy = _scores(case, data | {name: np.where(mask, np.nan, data[name])}, slice(TRAINING_ROWS))
    expected = np.sum(_scores_in_training(case) + gappy) / 2
    _assert_fitted(case, data, expected, hide=[{name: mask}])


def bounds(case):
    """The mass of a span is calibrated, and is the fitted term of a row known only to lie in it."""
    truth = case.truth[case.target]
    is_whole = case.has_classes or case.recipe.distribution.domain == "whole"
    if case.has_classes:
        found = _probabilities(case)
        cut = min(np.sort(truth)[len(truth) // 2], found.first_label + found.shape[1] - 2)
        spans = np.add.reduceat(found.values, [0, int(cut) - found.first_label + 1], axis=1)
    else:
        cut = np.sort(truth)[len(truth) // 2]
        spans = case.ask(dp.predict_proba, case.point, case.data, cuts=[cut]).values
    is_above = truth > cut
    assert_calibrated(spans, is_above.astype(int), _by_row(case, case.data), "the span")

    rows = np.arange(TRAINING_ROWS)
    is_vague = rows % 2 == 0
    masses = np.log(spans[rows, is_above[rows].astype(int)])
    expected = np.where(is_vague, masses, _scores_in_training(case)).sum()
    above = cut + 1 if is_whole else np.nextafter(cut, np.inf)
    ends = np.where(is_above[rows, None], [above, np.inf], [-np.inf, cut])
    data = case.training | {case.target: np.where(is_vague, np.nan, truth[rows])}
    _assert_fitted(case, data, expected, within=tuple(ends.T))


def parts(case):
    """Contributions and the baseline add up to the log-odds."""
    data = case.rows(FEW)
    probabilities = _probabilities(case)[FEW]
    pair = np.argsort(probabilities.values.min(axis=0))[-2:]
    between = tuple(probabilities["class"].values[pair].tolist())
    found = case.ask(dp.contributions, case.point, data, between=between)
    first, second = probabilities.values[:, pair].T
    is_clear = np.minimum(first, second) > 0.01
    total = (found.sum("feature") + found.baseline).values
    _assert_same(total[is_clear], logit(first / (first + second))[is_clear])


def information(case):
    """The value of measuring x is the mean fall in entropy, by Bayes' rule on a fine grid."""
    data = case.rows(FEW[:5]) | {"x": np.full(5, np.nan)}
    before = case.ask(dp.predict_proba, case.point, data).values
    joint = before[..., None] * norm.pdf(np.linspace(-12, 12, 500), case.point["mu"][:, None], 2)
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    entropy = entr(before).sum(axis=1)
    after = entr(joint).sum(axis=(1, 2)) - entr(joint.sum(axis=1)).sum(axis=1)
    found = case.ask(dp.value_of_information, case.point, data)
    assert_allclose(found.sel(feature="x"), entropy - after, atol=0.008)
    assert (found.values <= entropy[:, None] + 0.008).all(), "A value exceeds the entropy."


def prevalence(case):
    """Two prevalences give odds that differ by their ratio, in every row."""
    data = case.rows(FEW)
    given = case.rng.dirichlet(np.full(case.recipe.classes, 3.0), 2)
    first, second = (case.ask(dp.predict_proba, case.point, data, prevalence=x) for x in given)
    expected = first.values * given[1] / given[0]
    assert_allclose(second, expected / expected.sum(axis=1, keepdims=True), atol=2e-3)


def new_groups(case):
    """A new site is the mean over its effect's prior, and a known one stays as it was."""
    data = case.rows(FEW[:3]) | {"site": np.array([SITES, SITES + 1, 0])}
    found = _scores(case, data, FEW[:3], new_groups=True)
    effects = np.tile(case.point["effect"], (1, 200, 1))
    effects[0, :, 1] = norm.ppf((np.arange(200) + 0.5) / 200, 0, 0.5)
    trace = {name: np.broadcast_to(x, (1, 200, *np.shape(x))) for name, x in case.point.items()}
    trace = trace_of(**trace | {"effect": effects})
    known = data | {"site": np.array([1, 1, 0])}
    expected = case.ask(dp.log_predictive, trace, known, case.truth[case.target][FEW[:3]])
    assert_allclose(np.exp(found - expected.values), 1, atol=0.1)


def averaging(case):
    """The prediction of a trace is the mean of those of its draws."""
    data = case.rows(FEW)
    own = _scores_of_few(case)
    if case.recipe.family in MOVING and "z" in data:  # The other draw could not give its values.
        data["z"] = np.full(data["z"].shape, np.nan)
        own = _scores(case, data, FEW)
    points = [case.point, {name: -0.5 * x for name, x in case.point.items()}]
    other = case.ask(dp.log_predictive, points[1], data, case.truth[case.target][FEW])
    trace = trace_of(**{name: np.array([[x[name] for x in points]]) for name in case.point})
    found = case.ask(dp.log_predictive, trace, data, case.truth[case.target][FEW])
    _assert_same(found, np.logaddexp(own, other) - np.log(2))


def saving(case):
    """A fit that was saved, and loaded into its model built anew, predicts as it did."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "fit.nc")
        dp.save(path, case.model, repeated(case.point, 2), target=case.target)
        model, _ = dp.load(path, case.build(case.training))
    _assert_same(_scores(case, case.rows(FEW), FEW, model), _scores_of_few(case))


def leaving_out(case):
    """If all draws are the same, a row's held-out score is its plain one."""
    found = case.ask(dp.loo, repeated(case.point, 50))
    _assert_same(
        found.elpd_i if hasattr(found, "elpd_i") else found.loo_i, _scores_in_training(case)
    )


def rules(case):
    """Another order gives the same scores, and Monte Carlo nearly so, unless they warn."""
    is_single = not case.recipe.is_vector and case.recipe.layout != "nested"
    order = case.rng.choice([12, 24, 48, 96] if is_single else [5, 9])
    with suppress(dp.IntegrationWarning), warnings.catch_warnings():
        warnings.simplefilter("error", dp.IntegrationWarning)
        _assert_same(_scores(case, case.rows(FEW), FEW, order=order), _scores_of_few(case))
    with suppress(dp.IntegrationWarning), warnings.catch_warnings():
        warnings.simplefilter("error", dp.IntegrationWarning)
        warnings.filterwarnings("ignore", "These results are approximate")
        found = _scores(case, case.rows(FEW[:2]), FEW[:2], integration="monte_carlo")
        assert_allclose(found, _scores_of_few(case)[:2], rtol=0, atol=0.3)


def verification(case):
    """The package's own check passes, with the training rows' covariates, visits and gaps."""
    result = case.ask(dp.verify, case.point, rows=280, random_seed=case.rng)
    assert result.ok, str(result)


def applicable(case):
    """The oracles, besides `simulation`, that mean something for this model."""
    found = [draws, draws, mass, new_data, rows, gaps, weights, hiding]
    found += [averaging, saving, leaving_out, verification]
    if case.recipe.role != "feature" or case.recipe.layout == "nested":
        found.append(rules)
    if not case.has_classes:
        found.append(bounds)
    elif _probabilities(case).shape[1] > 1:  # A censored Bernoulli target may have one value.
        found += [bounds, parts]
    if case.recipe.role != "target":
        found += [prevalence, information]
    return found + [new_groups] * 2 * (case.recipe.layout == "grouped")


class OutOfTime(BaseException):
    """A caller's timer raises this. No handler of ordinary errors may catch it."""


class _Raising(logging.Handler):
    def emit(self, record):
        raise RuntimeError(f"A traceback was logged: {record.getMessage()}")


@contextmanager
def _watched():
    """Collect warnings, and turn a failure that PyTensor would only log into an error."""
    logger = logging.getLogger("pytensor.graph.rewriting.basic")
    logger.addHandler(handler := _Raising(logging.ERROR))
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield caught
    finally:
        logger.removeHandler(handler)


def judge(recipe, further=1):
    """The verdict under `simulation` and some `further` oracles, their names, and the reason.

    It is right, warned (right, with an IntegrationWarning), wrong, wrong with a warning, refused,
    crashed or unfinished.
    """
    with warnings.catch_warnings(action="ignore"):
        case = Case(recipe)
    with _watched() as caught:
        chosen = [simulation]
        try:
            simulation(case)
            for oracle in [*dict.fromkeys(case.rng.permutation(applicable(case)))][:further]:
                chosen.append(oracle)
                oracle(case)
            verdict, reason = "right", ""
        except (dp.ModelError, dp.DataError) as error:
            verdict, reason = "refused", str(error)
        except AssertionError as error:
            verdict, reason = "wrong", str(error)
        except OutOfTime:
            verdict, reason = "unfinished", ""
        except Exception as error:
            verdict, reason = "crashed", repr(error)
    if doubts := [str(x.message) for x in caught if x.category is dp.IntegrationWarning]:
        verdict = {"right": "warned", "wrong": "wrong with a warning"}.get(verdict, verdict)
        reason = reason or doubts[0]
    return verdict, [oracle.__name__ for oracle in chosen], " ".join(reason.split())
