"""The functions φ of each column, by which `smooth_mixtures` tilts its pooled distribution q."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse
import scipy.special
import xarray as xr

from pymc_discpost.tables.cells import centre_and_scale
from pymc_discpost.tables.columns import Column

# The kinds of term, by their place in the prior's "tau". A category's levels are its lines.
LINE = 0
CURVE = 1
VALUE = 2
GAP = 5
# Past this many standard deviations, a line grows as the logarithm does.
STRAIGHT_UNTIL = 3.0
_KNOTS = 24
_WAVES = 6
# The weight of the curve from a number's own scale to its normal scores, as a logarithm would bend.
_SKEW = 6.0
# Whole numbers with so few values may be codes, so each value also gets a term of its own.
_MOST_CODES = 12
# Each of more levels is rare, so centring them would change little, and would fill in the zeros.
_MOST_CENTRED_LEVELS = 64


@dataclass(frozen=True)
class NumberBasis:
    """φ(x) = `slopes` × softened(z) + the rows of `table`, interpolated between the `knots`.

    Here z is x standardised. The knots are on that scale, and q gives them their `shares`.
    """

    centre: float
    scale: float
    knots: np.ndarray
    shares: np.ndarray
    table: np.ndarray
    slopes: np.ndarray
    kinds: np.ndarray

    @classmethod
    def learn(cls, column: Column, values: np.ndarray) -> Self:
        """A line, and functions of the rank that are uncorrelated with it; all have mean 0.

        The line is halfway between the number and its normal score, which suits a skewed column.
        """
        centre, scale = centre_and_scale(column.name, values)
        z = np.sort((values - centre) / scale)
        distinct = np.unique(z)
        knots = distinct
        if len(distinct) > _KNOTS:
            knots = np.unique(z[np.linspace(0, len(z) - 1, _KNOTS).round().astype(int)])
        ranks = (np.searchsorted(z, knots) + np.searchsorted(z, knots, "right")) / (2 * len(z))
        # How much of each value goes to each knot, when it is shared between its two neighbours.
        spread = _interpolate(z, knots, np.eye(len(knots)))

        shares = spread.mean(axis=0)
        scores = scipy.special.ndtri(ranks)
        scores /= (spread @ scores).std()
        waves = np.arange(1, min(_WAVES, len(knots) - 2) + 1)
        curves = np.sqrt(8) / waves * np.cos(np.pi * waves * ranks[:, None])
        if len(knots) > 3:
            curves = np.column_stack([_SKEW * scores, curves])
        may_be_codes = 3 < len(distinct) <= _MOST_CODES and not (values % 1).any()
        codes = np.eye(len(knots), len(knots) * may_be_codes)
        kinds = np.repeat([LINE, CURVE, VALUE], [1, curves.shape[1], codes.shape[1]])
        table = np.column_stack([scores / 2, curves, codes])
        slopes = (kinds == LINE) / 2

        terms = softened(z)[:, None] * slopes + spread @ table
        table -= terms.mean(axis=0)
        line = terms[:, 0] - terms[:, 0].mean()
        along_line = (kinds != LINE) * (line @ terms) / (line @ line)
        table = table - table[:, :1] * along_line
        slopes = slopes - slopes[0] * along_line
        return cls(centre, scale, knots, shares, table, slopes, kinds)

    def terms(self, values: np.ndarray) -> np.ndarray:
        """φ, of shape (values, terms)."""
        z = (values - self.centre) / self.scale
        return softened(z)[:, None] * self.slopes + _interpolate(z, self.knots, self.table)

    @property
    def support(self) -> np.ndarray:
        """φ where q has its mass."""
        return softened(self.knots)[:, None] * self.slopes + self.table


@dataclass(frozen=True)
class CategoryBasis:
    """φ is an indicator for each level, less `offsets`; q gives the levels their `shares`."""

    shares: np.ndarray
    offsets: np.ndarray

    @classmethod
    def learn(cls, column: Column, codes: np.ndarray) -> Self:
        """Count the levels, each with half a row to start from."""
        counts = np.bincount(codes.astype(int), minlength=len(column.levels)) + 0.5
        shares = counts / counts.sum()
        return cls(shares, shares * (len(shares) <= _MOST_CENTRED_LEVELS))

    @property
    def kinds(self) -> np.ndarray:
        """The kind of each term."""
        return np.full(len(self.shares), LINE)

    def terms(self, codes: np.ndarray) -> np.ndarray:
        """φ, of shape (codes, terms)."""
        return (codes[:, None] == np.arange(len(self.shares))) - self.offsets

    @property
    def support(self) -> np.ndarray | scipy.sparse.csr_array:
        """φ where q has its mass."""
        if self.offsets.any():
            return np.eye(len(self.shares)) - self.offsets
        return scipy.sparse.eye_array(len(self.shares), format="csr")


class GapBasis(CategoryBasis):
    """The terms of a column that marks another's gaps, whose effects have a scale to themselves."""

    @property
    def kinds(self) -> np.ndarray:
        return np.full(len(self.shares), GAP)


def _basis_type(column: Column) -> type[NumberBasis | CategoryBasis]:
    return {"category": CategoryBasis, "gap": GapBasis}.get(column.kind, NumberBasis)


@dataclass(frozen=True)
class Basis:
    """The terms of all the columns of a matrix of cells, side by side."""

    columns: tuple[NumberBasis | CategoryBasis, ...]

    @classmethod
    def learn(cls, columns: Sequence[Column], cells: np.ndarray) -> Self:
        """Learn from the training cells, without their labels. A count is taken as a number."""
        return cls(
            tuple(
                _basis_type(column).learn(column, x[~np.isnan(x)])
                for column, x in zip(columns, cells.T, strict=True)
            )
        )

    @cached_property
    def kinds(self) -> np.ndarray:
        """The kind of each term."""
        return np.concatenate([column.kinds for column in self.columns])

    @cached_property
    def owners(self) -> np.ndarray:
        """The position of each term's column."""
        return np.repeat(np.arange(len(self.columns)), [len(c.kinds) for c in self.columns])

    @cached_property
    def spans(self) -> list[slice]:
        """The terms of each column."""
        ends = np.cumsum([0, *(len(column.kinds) for column in self.columns)]).tolist()
        return list(map(slice, ends, ends[1:]))

    def column_terms(self, position: int, values: np.ndarray) -> np.ndarray:
        """One column's φ, with zeros for a gap."""
        gaps = np.isnan(values)
        terms = self.columns[position].terms(np.where(gaps, 0, values))
        terms[gaps] = 0
        return terms

    def terms(self, cells: np.ndarray) -> np.ndarray:
        """φ, of shape (rows, terms), with zeros for a gap."""
        return np.hstack([self.column_terms(j, values) for j, values in enumerate(cells.T)])

    def term_names(self, columns: Sequence[Column]) -> list[str]:
        """Such as "age", "age: curve 2", "grade: value 3" and "smokes=yes"."""
        names = []
        for column, basis in zip(columns, self.columns, strict=True):
            curves, values = (int((basis.kinds == kind).sum()) for kind in (CURVE, VALUE))
            names += [f"{column.name}={level}" for level in column.levels] or [str(column.name)]
            names += [f"{column.name}: curve {i + 1}" for i in range(curves)]
            names += [f"{column.name}: value {i + 1}" for i in range(values)]
        return names

    def to_dataset(self) -> xr.Dataset:
        """Every column's arrays, flattened and joined, for a saved file."""
        arrays: dict[str, list[np.ndarray]] = {}
        for column in self.columns:
            for name, values in vars(column).items():
                arrays.setdefault(name, []).append(np.ravel(values))
        joined = {name: (f"{name}_entry", np.concatenate(x)) for name, x in arrays.items()}
        sizes = [(len(column.shares), len(column.kinds)) for column in self.columns]
        return xr.Dataset(joined | {"sizes": (("column", "axis"), sizes)})

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, columns: Sequence[Column]) -> Self:
        """The inverse of `to_dataset`."""
        left = {name: values.to_numpy() for name, values in dataset.items()}

        def take(name: str, *shape: int) -> np.ndarray:
            taken, left[name] = np.split(left[name], [np.prod(shape, dtype=int)])
            return taken.reshape(shape)

        def read(column: Column, knots: int, terms: int) -> NumberBasis | CategoryBasis:
            if issubclass(kind := _basis_type(column), CategoryBasis):
                return kind(take("shares", knots), take("offsets", knots))
            return NumberBasis(
                float(take("centre")),
                float(take("scale")),
                take("knots", knots),
                take("shares", knots),
                take("table", knots, terms),
                take("slopes", terms),
                take("kinds", terms),
            )

        return cls(tuple(map(read, columns, *left["sizes"].T)))


def softened(z: np.ndarray) -> np.ndarray:
    """z, with its tails drawn in, so that one far value cannot decide a row."""
    straight = np.clip(z, -STRAIGHT_UNTIL, STRAIGHT_UNTIL)
    return straight + np.sign(z) * np.log1p(np.abs(z - straight))


def _interpolate(z: np.ndarray, knots: np.ndarray, table: np.ndarray) -> np.ndarray:
    place = np.interp(z, knots, np.arange(len(knots)))
    below = np.minimum(place.astype(int), len(knots) - 2)
    return table[below] + (place - below)[:, None] * (table[below + 1] - table[below])
