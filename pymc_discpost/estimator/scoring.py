"""A fit's log probabilities, and its log-odds taken apart: by row, by column or as odds ratios."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.estimator.adapters import Cells
from pymc_discpost.estimator.design import Design
from pymc_discpost.tables.checks import ColumnProfile
from pymc_discpost.tables.columns import Column
from pymc_discpost.tables.frames import Name

BASELINE, INTERACTIONS, GAPS = "(baseline)", "(interactions)", "(gaps)"
ROUNDING = 1e-6
_NUMBERS_AT_ONCE = 1 << 22
_CURVE_POINTS = 60


class Scorer(ABC):
    """A fit's log probabilities, (classes, draws, rows). It holds `width` numbers for each row."""

    def __init__(self, design: Design, width: int) -> None:
        self.design, self.width = design, width

    @abstractmethod
    def whole(self, cells: np.ndarray) -> np.ndarray:
        """The logs of these rows."""

    def probabilities(self, cells: Cells) -> np.ndarray:
        """Their mean over the draws, (rows, classes), for any number of rows."""
        return np.vstack([np.exp(self.whole(x)).mean(axis=1).T for x in self.chunks(cells)])

    def alone(self, cells: np.ndarray, columns: Sequence[int]) -> Iterator[np.ndarray]:
        """The logs of a row that shows nothing, then of the rows with each column alone."""
        variants = np.full((1 + len(columns) * len(cells), cells.shape[1]), self.design.absent)
        for i, j in enumerate(columns):
            variants[1 + i * len(cells) :][: len(cells), j] = cells[:, j]
        logs = self.whole(variants)
        yield logs[..., :1]
        yield from np.split(logs[..., 1:], len(columns), axis=-1) if len(columns) else ()

    def odds_alone(
        self, cells: np.ndarray, columns: Sequence[int], pair: tuple[int, int]
    ) -> list[np.ndarray]:
        """The log-odds of a pair of classes in each result of `alone`."""
        return [logs[pair[0]] - logs[pair[1]] for logs in self.alone(cells, columns)]

    def without_inference(self, cells: np.ndarray) -> np.ndarray | None:
        """The logs before anything is inferred about the gaps, if the fit does infer it."""
        return None

    def chunks(self, cells: Cells, copies: int = 1) -> Iterator[np.ndarray]:
        """Dense runs of rows, few enough for the logs of `copies` of each to fit in memory."""
        size = max(1, _NUMBERS_AT_ONCE // (copies * (self.width + cells.shape[1])))
        for start in range(0, max(cells.shape[0], 1), size):
            chunk = cells[start : start + size]
            yield chunk if isinstance(chunk, np.ndarray) else chunk.toarray()


def parts(
    scorer: Scorer, cells: np.ndarray, logs: np.ndarray, pair: tuple[int, int]
) -> dict[Name, np.ndarray]:
    """Arrays (draws, rows) that add up to the log-odds in `logs`, those of the whole rows."""
    design, (first, second) = scorer.design, pair
    shown = range(cells.shape[1]) if design.encoding else cells.any(axis=0).nonzero()[0].tolist()
    baseline, *alone = scorer.odds_alone(cells, shown, pair)
    names, whole = design.columns, logs[first] - logs[second]
    found: dict[Name, np.ndarray] = {BASELINE: np.broadcast_to(baseline, whole.shape)}
    found |= {names[j]: odds - baseline for j, odds in zip(shown, alone, strict=True)}
    if (plain := scorer.without_inference(cells)) is not None:
        found[GAPS] = np.isnan(cells).any(axis=1) * (whole - plain[first] + plain[second])
    found[INTERACTIONS] = whole - sum(found.values())
    for name in (GAPS, INTERACTIONS):
        if name in found and np.abs(found[name]).max(initial=0) <= ROUNDING:
            del found[name]
    return found


def shifts_on_swapping(scorer: Scorer, cells: Cells, most_rows: int) -> np.ndarray:
    """The mean probability that moves when a column takes another row's value: (draws, columns)."""
    columns_of(scorer.design)
    if len(cells) < 2:
        raise DataError("Importance compares rows with one another. Pass at least two.")
    cells = cells[np.random.default_rng(0).permutation(len(cells))[:most_rows]]
    totals = []
    for chunk, others in zip(*map(scorer.chunks, (cells, np.roll(cells, 1, 0))), strict=True):
        before, shifts = np.exp(scorer.whole(chunk)), []
        for is_swapped in np.eye(cells.shape[1], dtype=bool):
            # A gap keeps its place, so that only the values count.
            taken = is_swapped & ~np.isnan(chunk) & ~np.isnan(others)
            changed = (taken & (chunk != others)).any(axis=1)
            after = np.exp(scorer.whole(np.where(taken, others, chunk)[changed]))
            shifts.append(np.abs(after - before[..., changed]).sum(axis=(0, 2)) / 2)
        totals.append(shifts)
    return np.sum(totals, axis=0).T / len(cells)


def effect_curve(
    scorer: Scorer, position: int, profile: ColumnProfile, pairs: Sequence[tuple[int, int | None]]
) -> tuple[pd.Index, np.ndarray]:
    """A column's values, and its part (pairs, draws, values) less its mean in training.

    A pair without a second class sets the first against all the others.
    """
    column = columns_of(scorer.design)[position]
    if column.kind == "category":
        grid = usual = np.arange(float(len(column.levels)))
        index, shares = pd.Index(column.levels), column.shares
    else:
        usual = np.array(profile.quantiles or column.centre + column.scale * np.array([-1, 0, 1]))
        grid = np.union1d(usual, np.linspace(usual[0], usual[-1], _CURVE_POINTS))
        if column.kind == "count":
            usual, grid = usual.round().clip(0), np.unique(grid.round().clip(0))
        index, shares = pd.Index(grid), None
    cells = np.full((len(grid), len(scorer.design.columns)), np.nan)
    cells[:, position] = grid
    _, logs = scorer.alone(cells, [position])
    odds = np.array(
        [
            logs[k] - (logsumexp(np.delete(logs, k, 0), axis=0) if other is None else logs[other])
            for k, other in pairs
        ]
    )
    mean = np.average(odds[..., np.searchsorted(grid, usual)], axis=-1, weights=shares)
    return index.rename(column.name), odds - mean[..., None]


def linear_slopes(scorer: Scorer, pair: tuple[int, int]) -> dict[tuple[Name, str], np.ndarray]:
    """Draws of the log-odds' rise for each unit or level, once they are shown to be linear."""
    columns, rng = columns_of(scorer.design), np.random.default_rng(0)
    is_category = np.array([column.kind == "category" for column in columns])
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
    moved, values = np.array([j for j, _ in moves]), np.array([value for _, value in moves])
    singles = np.where(moved[:, None] == np.arange(len(columns)), values[:, None], origin)
    levels = rng.integers([max(len(c.levels), 1) for c in columns], size=(8, len(columns)))
    offsets = rng.integers(-2, 4, levels.shape)
    probes = np.where(
        is_category, levels, origin + steps * np.where(is_count, abs(offsets), offsets)
    )

    logs = scorer.whole(np.vstack([origin, singles, probes]))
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
        name, names = columns[j].name, columns[j].levels
        change = f"{names[int(value)]} against {names[int(origin[j])]}" if names else "+1"
        slopes[name, change] = rise / steps[j]
    return slopes


def columns_of(design: Design) -> tuple[Column, ...]:
    """The columns of a table; documents have none."""
    if design.encoding is None:
        raise ModelError("This needs a table's columns. For word counts, use contributions.")
    return design.encoding.columns


def class_pair(classes: np.ndarray, between: Sequence | None) -> tuple[int, int]:
    """The positions of two named classes; by default, of the last and the first."""
    if between is None:
        return len(classes) - 1, 0
    names = classes.tolist()
    if not (len(between) == 2 and all(name in names for name in between)):
        raise DataError(f"between is {between}; name two of the classes {names}.")
    return names.index(between[0]), names.index(between[1])


def summarise(draws: np.ndarray, probability: float) -> dict[str, np.ndarray]:
    """The mean and the ends of a central interval, over the first axis."""
    if not 0 < probability < 1:
        raise ValueError(f"probability is {probability}; use a number between 0 and 1.")
    lower, upper = np.quantile(draws, [(1 - probability) / 2, (1 + probability) / 2], axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}
