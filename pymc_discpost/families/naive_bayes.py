"""Naive Bayes for tables of numbers, categories and counts."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable
from scipy.special import logit

from pymc_discpost.families._categories import add_levels, observe_categories
from pymc_discpost.families._classes import observe_classes
from pymc_discpost.families._inputs import COLUMN_DIMS, read_labels, require_positive, whole_numbers
from pymc_discpost.tables import RawTable, TableEncoding
from pymc_discpost.tables.columns import Column
from pymc_discpost.tables.encoding import Gaps


def naive_bayes(
    features: RawTable,
    labels: ArrayLike,
    *,
    kinds: Mapping | None = None,
    gaps: Gaps = "random",
    class_prior: float = 1.0,
    effect_scale: float = 1.0,
    per_feature_scale: bool = False,
    mean_scale: float = 0.5,
    log_sigma_scale: float = 0.3,
    level_scale: float = 1.0,
) -> pm.Model:
    """Build a model whose columns are independent within each class.

    Numbers are Normal with a pooled variance, categories Categorical and counts Poisson. Each
    class departs from a common baseline by "tau" times a standard Normal effect, so that the
    data decide how alike the classes are.

    Parameters
    ----------
    features : DataFrame, 2-D array or list of rows
        A raw table, with gaps anywhere.
    labels : array-like of shape (rows,)
        A gap marks an unlabelled row.
    kinds : dict, optional
        As in :meth:`TableEncoding.learn`.
    gaps : {"random", "auto"}
        With "auto", whether a cell is missing is evidence too, in each column that has gaps. Pass
        the same to :meth:`TableEncoding.learn`.
    class_prior : float, default 1
        The Dirichlet concentration of the class probabilities.
    effect_scale : float, default 1
        The scale of the HalfNormal prior on "tau".
    per_feature_scale : bool, default False
        Multiply "tau" by a HalfNormal(1) factor for each column, which lets a few columns matter
        while the rest are shrunk.
    mean_scale : float, default 0.5
        The prior standard deviation of a number's baseline, in training standard deviations,
        and of a count's baseline log rate about its training mean.
    log_sigma_scale : float, default 0.3
        That of the log of a number's standard deviation within a class, relative to the whole.
    level_scale : float, default 1
        That of a level's baseline logit.

    Returns
    -------
    pm.Model
        It observes "c" and the blocks of :meth:`TableEncoding.encode`. To predict, pass
        ``TableEncoding.learn(features, kinds=kinds).encode(new_rows)``.

    Examples
    --------
    >>> table = {"age": [30, 41, 58, 63], "smokes": ["no", "no", "yes", "yes"]}
    >>> naive_bayes(table, ["well", "well", "well", "ill"]).observed_RVs
    [c, x, x_category]
    """
    require_positive(
        class_prior=class_prior,
        effect_scale=effect_scale,
        mean_scale=mean_scale,
        log_sigma_scale=log_sigma_scale,
        level_scale=level_scale,
    )
    encoding = TableEncoding.learn(features, kinds=kinds, gaps=gaps)
    blocks = encoding.blocks
    data = encoding.encode(features)
    coords, codes = read_labels(features, labels, len(next(iter(data.values()))))
    for block, columns in blocks.items():
        coords[COLUMN_DIMS[block]] = [str(column.name) for column in columns]

    with pm.Model(coords=coords) as model:
        c = observe_classes(codes, class_prior)
        tau = pm.HalfNormal("tau", effect_scale)
        scales = dict.fromkeys(blocks, tau)
        if per_feature_scale:
            for block in (block for block in blocks if block != "x_gap"):
                dim = COLUMN_DIMS[block]
                scales[block] = tau * pm.HalfNormal(f"{dim}_scale", 1.0, dims=dim)
        if "x" in blocks:
            _numbers(c, data["x"], blocks["x"], scales["x"], mean_scale, log_sigma_scale)
        if (block := "x_category") in blocks:
            _categories(c, data[block], blocks[block], scales[block], level_scale)
        if (block := "x_count") in blocks:
            _counts(c, data[block], blocks[block], scales[block], mean_scale)
        if "x_gap" in blocks:
            _gaps(c, data["x_gap"], blocks["x_gap"])
    return model


def _numbers(
    c: TensorVariable,
    values: np.ndarray,
    columns: Sequence[Column],
    tau: TensorVariable,
    mean_scale: float,
    log_sigma_scale: float,
) -> None:
    centre = np.array([column.centre for column in columns])
    scale = np.array([column.scale for column in columns])
    baseline = pm.Normal("baseline", 0, mean_scale, dims="feature")
    effect = pm.Normal("effect", dims=("class", "feature"))
    sigma = pm.LogNormal("sigma", 0, log_sigma_scale, dims="feature")
    mu = centre + scale * (baseline + tau * effect)
    pm.Normal("x", mu[c], scale * sigma, observed=values, dims=("row", "feature"))


def _categories(
    c: TensorVariable,
    codes: np.ndarray,
    columns: Sequence[Column],
    tau: TensorVariable,
    level_scale: float,
) -> None:
    add_levels(columns)
    baseline = pm.Normal("level_baseline", 0, level_scale, dims="level")
    effect = pm.Normal("level_effect", dims=("class", "level"))
    sizes = [len(column.levels) for column in columns]
    if tau.ndim:
        tau = tau[np.repeat(np.arange(len(sizes)), sizes)]
    observe_categories("x_category", baseline + tau * effect, c, sizes, codes)


def _counts(
    c: TensorVariable,
    counts: np.ndarray,
    columns: Sequence[Column],
    tau: TensorVariable,
    mean_scale: float,
) -> None:
    baseline = pm.Normal("count_baseline", 0, mean_scale, dims="count_feature")
    effect = pm.Normal("count_effect", dims=("class", "count_feature"))
    mean = np.array([column.centre for column in columns])
    # A unit effect moves a Poisson count by about one standard deviation, as it does a number.
    rate = mean * pt.exp(baseline + tau * effect / np.sqrt(1 + mean))
    pm.Poisson("x_count", rate[c], observed=whole_numbers(counts), dims=("row", "count_feature"))


def _gaps(c: TensorVariable, marks: np.ndarray, columns: Sequence[Column]) -> None:
    """Most gaps say nothing and a few say much, so each column has a heavy-tailed scale."""
    usual = logit([column.shares[1] for column in columns])
    baseline = pm.Normal("gap_baseline", dims="gap_feature")
    scale = pm.LogNormal("gap_scale", -1.5, 1.2, dims="gap_feature")
    effect = pm.Normal("gap_effect", dims=("class", "gap_feature"))
    p = pt.sigmoid(usual + baseline + scale * effect)
    pm.Bernoulli("x_gap", p[c], observed=whole_numbers(marks), dims=("row", "gap_feature"))
