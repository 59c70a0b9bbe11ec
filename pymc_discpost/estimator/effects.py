"""A classifier's log-odds taken apart: by row, by column or as odds ratios."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.estimator.design import Design
from pymc_discpost.families.scorer import Cells, Scorer
from pymc_discpost.queries.log_odds import BASELINE, INTERACTIONS
from pymc_discpost.tables.checks import ColumnProfile
from pymc_discpost.tables.columns import Column
from pymc_discpost.tables.frames import Name

GAPS = "(gaps)"
ROUNDING = 1e-6
_CURVE_POINTS = 60


def parts(
    scorer: Scorer, design: Design, cells: np.ndarray, logs: np.ndarray, pair: tuple[int, int]
) -> dict[Name, np.ndarray]:
    """Arrays (draws, rows) that add up to the log-odds in `logs`, those of the whole rows."""
    first, second = pair
    names = design.columns
    shown: Sequence[int] = range(len(names))
    if design.adapter.reads_documents:
        shown = cells.any(axis=0).nonzero()[0].tolist()
    baseline, *alone = scorer.odds_alone(cells, shown, pair)
    whole = logs[first] - logs[second]
    found: dict[Name, np.ndarray] = {BASELINE: np.broadcast_to(baseline, whole.shape)}
    found |= {names[j]: odds - baseline for j, odds in zip(shown, alone, strict=True)}
    if (plain := scorer.without_inference(cells)) is not None:
        found[GAPS] = np.isnan(cells).any(axis=1) * (whole - plain[first] + plain[second])
    found[INTERACTIONS] = whole - sum(found.values())
    for name in (GAPS, INTERACTIONS):
        if name in found and np.abs(found[name]).max(initial=0) <= ROUNDING:
            del found[name]
    return found


def shifts_on_swapping(scorer: Scorer, design: Design, cells: Cells, most_rows: int) -> np.ndarray:
    """The mean probability that moves when a column takes another row's value: (draws, columns).

    A draw's move counts in the direction of the mean move, and against it as negative. So where the
    draws disagree on what a column does, many of them give it 0.
    """
    columns_of(design)
    if len(cells) < 2:
        raise DataError("Importance compares rows with one another. Pass at least two.")
    cells = cells[np.random.default_rng(0).permutation(len(cells))[:most_rows]]
    totals = []
    for chunk, others in zip(*map(scorer.chunks, (cells, np.roll(cells, 1, 0))), strict=True):
        before = np.exp(scorer.log_probabilities(chunk))
        shifts = []
        for is_swapped in np.eye(cells.shape[1], dtype=bool):
            # A gap keeps its place, so that only the values count.
            taken = is_swapped & ~np.isnan(chunk) & ~np.isnan(others)
            changed = (taken & (chunk != others)).any(axis=1)
            after = np.exp(scorer.log_probabilities(np.where(taken, others, chunk)[changed]))
            moves = after - before[..., changed]
            direction = np.sign(moves.mean(axis=1, keepdims=True))
            shifts.append((direction * moves).sum(axis=(0, 2)) / 2)
        totals.append(shifts)
    return np.sum(totals, axis=0).T.clip(0) / len(cells)


def effect_curve(
    scorer: Scorer,
    design: Design,
    position: int,
    profile: ColumnProfile,
    pairs: Sequence[tuple[int, int | None]],
) -> tuple[pd.Index, np.ndarray]:
    """A column's values, and its part (pairs, draws, values) less its mean in training.

    A pair without a second class sets the first against all the others.
    """
    column = columns_of(design)[position]
    if column.levels:
        grid = usual = np.arange(float(len(column.levels)))
        index = pd.Index(column.level_names)
        frequencies = column.shares
    else:
        usual = np.array(profile.quantiles or column.centre + column.scale * np.array([-1, 0, 1]))
        grid = np.union1d(usual, np.linspace(usual[0], usual[-1], _CURVE_POINTS))
        if column.kind == "count":
            usual = usual.round().clip(0)
            grid = np.unique(grid.round().clip(0))
        index = pd.Index(grid)
        frequencies = None
    cells = np.full((len(grid), len(design.columns)), np.nan)
    cells[:, position] = grid
    _, logs = scorer.alone(cells, [position])
    odds = np.array(
        [
            logs[k] - (logsumexp(np.delete(logs, k, 0), axis=0) if other is None else logs[other])
            for k, other in pairs
        ]
    )
    mean = np.average(odds[..., np.searchsorted(grid, usual)], axis=-1, weights=frequencies)
    return index.rename(column.name), odds - mean[..., None]


def linear_slopes(
    scorer: Scorer, design: Design, pair: tuple[int, int]
) -> dict[tuple[Name, str], np.ndarray]:
    """Draws of the log-odds' rise for each unit or level, once they are shown to be linear."""
    columns = columns_of(design)
    rng = np.random.default_rng(0)
    is_category = np.array([bool(column.levels) for column in columns])
    origin = np.array([np.argmax(c.shares) if c.levels else c.centre for c in columns], float)
    steps = np.array([column.scale for column in columns])
    is_count = np.array([column.kind == "count" for column in columns])
    origin, steps = (np.where(is_count, np.ceil(x), x) for x in (origin, steps))
    moves = [
        (j, value)
        for j, column in enumerate(columns)
        for value in (range(len(column.levels)) if column.levels else [origin[j] + steps[j]])
        if value != origin[j]
    ]
    moved = np.array([j for j, _ in moves])
    values = np.array([value for _, value in moves])
    singles = np.where(moved[:, None] == np.arange(len(columns)), values[:, None], origin)
    levels = rng.integers([max(len(c.levels), 1) for c in columns], size=(8, len(columns)))
    offsets = rng.integers(-2, 4, levels.shape)
    probes = np.where(
        is_category, levels, origin + steps * np.where(is_count, abs(offsets), offsets)
    )

    logs = scorer.log_probabilities(np.vstack([origin, singles, probes]))
    odds = logs[pair[0]] - logs[pair[1]]
    rises, found = np.split(odds[:, 1:] - odds[:, :1], [len(moves)], axis=1)
    amounts = np.where(
        is_category[moved], probes[:, moved] == values, ((probes - origin) / steps)[:, moved]
    )
    if not np.allclose(rises @ amounts.T, found, atol=ROUNDING):
        raise ModelError(
            "This family's log-odds are not linear in the columns, so no one odds ratio describes "
            "a column. Use effect or plot_effects, or a family such as naive_bayes."
        )
    slopes = {}
    for j, value, rise in zip(moved, values, rises.T, strict=True):
        name = columns[j].name
        names = columns[j].level_names
        change = f"{names[int(value)]} against {names[int(origin[j])]}" if names else "+1"
        slopes[name, change] = rise / steps[j]
    return slopes


def columns_of(design: Design) -> tuple[Column, ...]:
    """The columns of a table; documents and sequences have none."""
    if design.encoding is None:
        raise ModelError("This needs a table. For documents or sequences, use contributions.")
    return design.encoding.columns


def summarise(draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """The mean and the ends of a central interval, over the first axis."""
    if not 0 < level < 1:
        raise ValueError(f"level is {level}; use a number between 0 and 1.")
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}
