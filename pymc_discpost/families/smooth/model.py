"""A flexible family for tables: each class is a mixture of smooth tilts of the pooled columns."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from pymc_discpost.families._categories import observe_categories
from pymc_discpost.families._inputs import COLUMN_DIMS, read_labels
from pymc_discpost.families.smooth.basis import (
    STRAIGHT_UNTIL,
    Basis,
    CategoryBasis,
    NumberBasis,
    softened,
)
from pymc_discpost.families.smooth.prior import COMPONENTS, SmoothPrior
from pymc_discpost.tables import RawTable, TableEncoding
from pymc_discpost.tables.encoding import Gaps


def smooth_mixtures(
    features: RawTable,
    labels: ArrayLike,
    *,
    kinds: Mapping | None = None,
    gaps: Gaps = "random",
    components: int = COMPONENTS,
    effect_scale: float = 1.0,
) -> pm.Model:
    """Build a model with smooth effects of numbers, shrunken categories, and interactions.

    Each class has a few components, within which the columns are independent. A component tilts
    each column's pooled distribution q, to ``q(x) exp(w · φ(x)) / Z``. For a category φ marks the
    level. For a number it holds a line, half straightened for skew, and curves in the rank; whole
    numbers with few values, which may be codes, also get a term for each. The data decide how
    large each kind of effect is, which columns matter, and which of them bend.

    Components can swap places, so judge convergence on the predictions.

    Parameters
    ----------
    features : DataFrame, 2-D array or list of rows
        A raw table, with gaps anywhere.
    labels : array-like of shape (rows,)
        A gap marks an unlabelled row.
    kinds : dict, optional
        As in :meth:`TableEncoding.learn`. A count is modelled as a number.
    gaps : {"random", "auto"}
        With "auto", whether a cell is missing is evidence too, in each column that has gaps. Pass
        the same to :meth:`TableEncoding.learn`.
    components : int, default 4
        With one, the log-odds are a sum of smooth functions of the columns.
    effect_scale : float, default 1
        Multiplies the prior's median for every kind of effect.

    Returns
    -------
    pm.Model
        It observes "c" and the blocks of :meth:`TableEncoding.encode`. The rewrite sums over "z",
        each row's component. A number's density is relative to q, which rests on its quantiles.

    Examples
    --------
    >>> table = {"age": [30, 41, 58, 63], "smokes": ["no", "no", "yes", "yes"]}
    >>> smooth_mixtures(table, ["well", "well", "well", "ill"]).free_RVs
    [tau, sparsity, relevance, curviness, intercept, effect, z]
    """
    encoding = TableEncoding.learn(features, kinds=kinds, gaps=gaps)
    cells = encoding.to_matrix(features)
    coords, codes = read_labels(features, labels, len(cells))
    basis = Basis.learn(encoding.columns, cells)
    prior = SmoothPrior(basis, len(coords["class"]), components, effect_scale)
    data = encoding.split(cells)
    position = {name: j for j, name in enumerate(encoding.kinds)}
    blocks = {block: [position[c.name] for c in cs] for block, cs in encoding.blocks.items()}
    for block, columns in encoding.blocks.items():
        coords[COLUMN_DIMS[block]] = [str(column.name) for column in columns]

    with pm.Model(coords=coords | prior.coords(encoding.columns)) as model:
        intercepts, weights = _intercepts_and_weights(prior)
        tilts = {
            block: (_Levels if block in ("x_category", "x_gap") else _Numbers)(
                basis, columns, weights
            )
            for block, columns in blocks.items()
        }
        # The prior is on a complete row's intercept, so the shares take up the normalisers.
        logits = intercepts + sum(tilt.log_z.sum(axis=1) for tilt in tilts.values())
        logits = logits.reshape((prior.classes, components))
        pi = pt.special.softmax(pt.logsumexp(logits, axis=1), axis=0)
        group = c = pm.Categorical("c", pi, observed=codes, dims="row")
        if components > 1:
            z = pm.Categorical("z", pt.special.softmax(logits, axis=1)[c], dims="row")
            group = c * components + z
        for block, tilt in tilts.items():
            tilt.observe(block, group, data[block])
    return model


def _intercepts_and_weights(prior: SmoothPrior) -> tuple[TensorVariable, TensorVariable]:
    tau, sparsity, relevance, curviness, intercept, effect = (
        (pm.LogNormal if p.is_positive else pm.Normal)(name, p.mean, p.sd, dims=p.dims or None)
        for name, p in prior.parameters.items()
    )
    table = tau[:, None] * pt.exp(sparsity * relevance + prior.bends * curviness)
    scale = table.ravel()[prior.scale_index] * prior.fixed
    return pt.dot(prior.contrasts, intercept), pt.dot(prior.contrasts, scale * effect)


def _padded(arrays: Sequence[np.ndarray], fill: float = 0) -> np.ndarray:
    """Stack arrays of different shapes, so that the graph does not grow with their number."""
    padded = np.full((len(arrays), *np.max([x.shape for x in arrays], axis=0)), fill)
    padded = padded.astype(arrays[0].dtype)
    for target, array in zip(padded, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return padded


class _Levels:
    """The tilted distributions of the categories."""

    def __init__(self, basis: Basis, columns: Sequence[int], weights: TensorVariable) -> None:
        parts = [cast(CategoryBasis, basis.columns[j]) for j in columns]
        terms = [np.flatnonzero(basis.owners == j) for j in columns]
        self.sizes = [len(part.shares) for part in parts]
        log_q = [np.log(part.shares) for part in parts]
        self.logits = weights[:, np.concatenate(terms)] + np.concatenate(log_q)
        padded = weights[:, _padded(terms)]
        offset = (padded * _padded([part.offsets for part in parts])).sum(axis=-1)
        self.log_z = pt.logsumexp(padded + _padded(log_q, -np.inf), axis=-1) - offset

    def observe(self, name: str, group: TensorVariable, codes: np.ndarray) -> None:
        observe_categories(name, self.logits, group, self.sizes, codes)


class _Numbers:
    """The tilted distributions of the numbers.

    Between its knots, w · φ is a multiple of the softened line plus a linear interpolation, so a
    distribution's parameters are that slope and its heights at the knots, less log Z.
    """

    def __init__(self, basis: Basis, columns: Sequence[int], weights: TensorVariable) -> None:
        self.parts = [cast(NumberBasis, basis.columns[j]) for j in columns]
        by_column = weights[:, _padded([np.flatnonzero(basis.owners == j) for j in columns])]

        def weighted(arrays: list[np.ndarray]) -> TensorVariable:
            return (by_column[:, :, None] * _padded(arrays)).sum(axis=-1)

        log_q = _padded([np.log(part.shares) for part in self.parts], -np.inf)
        tilted = weighted([part.support for part in self.parts]) + log_q
        self.log_z = pt.logsumexp(tilted, axis=-1)
        self.heights = weighted([part.table for part in self.parts]) - self.log_z[..., None]
        self.slope = weighted([part.slopes[None] for part in self.parts])[..., 0]

    def observe(self, name: str, group: TensorVariable, values: np.ndarray) -> None:
        pm.CustomDist(
            name,
            self.slope[group],
            self.heights[group],
            logp=partial(_log_tilt, self.parts),
            random=partial(_draw_knots, self.parts),
            signature="(),(k)->()",
            observed=values,
            dims=("row", COLUMN_DIMS[name]),
        )


def _log_tilt(
    parts: list[NumberBasis], value: TensorVariable, slope: TensorVariable, heights: TensorVariable
) -> TensorVariable:
    z = (value - np.array([p.centre for p in parts])) / np.array([p.scale for p in parts])
    straight = pt.clip(z, -STRAIGHT_UNTIL, STRAIGHT_UNTIL)
    line = straight + pt.sign(z) * pt.log1p(abs(z - straight))
    # The share of each step between two knots that the value has climbed; none, in the padding.
    lower = _padded([part.knots[:-1] for part in parts])
    steepness = _padded([1 / np.diff(part.knots) for part in parts])
    climbed = pt.clip((z[..., None] - lower) * steepness, 0, 1)
    steps = heights[..., 1:] - heights[..., :-1]
    return slope * line + heights[..., 0] + (climbed * steps).sum(axis=-1)


def _draw_knots(
    parts: list[NumberBasis],
    slope: np.ndarray,
    heights: np.ndarray,
    rng: np.random.Generator,
    size: tuple[int, ...] | None,
) -> np.ndarray:
    lines = _padded([softened(part.knots) for part in parts])
    log_q = _padded([np.log(part.shares) for part in parts], -np.inf)
    logits = slope[..., None] * lines + heights + log_q
    shape = logits.shape if size is None else (*size, logits.shape[-1])
    chosen = (logits + rng.gumbel(size=shape)).argmax(axis=-1)
    values = _padded([part.centre + part.scale * part.knots for part in parts])
    return values[np.arange(len(parts)), chosen]
