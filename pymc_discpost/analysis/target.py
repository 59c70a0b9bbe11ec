"""The kinds of target, each of which answers the questions on which they differ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.types import Values

UNLABELLED = -1
MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Target(ABC):
    """The variable to predict. Its *labels* are its observed values, as floats with NaN for none.

    Attributes
    ----------
    classes, class_names
        The values that L has a column for, and their names. Only `Classes` has any.
    """

    name: str
    classes: range = range(0)
    class_names: tuple = ()

    @property
    @abstractmethod
    def n_columns(self) -> int:
        """The number of columns of L."""

    @property
    @abstractmethod
    def unlabelled(self) -> float:
        """What a rewritten model observes in a row that has no label."""

    @abstractmethod
    def columns_of(self, labels: np.ndarray) -> np.ndarray:
        """The column of L that holds each label's density, or `UNLABELLED`."""

    @abstractmethod
    def names_of(self, labels: np.ndarray) -> pd.Index:
        """Labels as the user knows them."""

    @abstractmethod
    def normalise(self, columns: np.ndarray) -> np.ndarray:
        """Turn L's columns, on the first axis, into log p(target | x) in place.

        What was taken from them is returned. It is not finite for an impossible row.
        """

    @abstractmethod
    def predictions(self, log_conditional: np.ndarray) -> np.ndarray:
        """The scale on which predictions are judged: probabilities, or else log densities."""

    @abstractmethod
    def require_classes(self, function: str) -> "Classes":
        """Itself, or a refusal for a function that makes no sense without classes."""

    @abstractmethod
    def read_bounds(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """`Table.within`, from inclusive bounds that are infinite at an open end."""

    @abstractmethod
    def is_narrowed(self, within: np.ndarray) -> np.ndarray:
        """For each row of `Table.within`, whether it rules out any value."""

    @abstractmethod
    def log_known(
        self, columns: np.ndarray, labels: np.ndarray, within: np.ndarray | None
    ) -> np.ndarray:
        """log p(what is known of the target | x), from normalised columns (column, draw, row).

        That is the label, or else the bounds, or else nothing.
        """

    @abstractmethod
    def for_rows(self, support: range | None, within: np.ndarray | None) -> "Target":
        """The target of rows in which it can take these values, and has these bounds."""

    def numbered(self, values: Values) -> Values:
        """Names of classes as their numbers in the model; any other values as they are."""
        numbers = dict(zip(self.class_names, self.classes, strict=True))
        if isinstance(values, xr.DataArray) and values.ndim == 1:
            values = values.to_series()
        cells = np.ma.asarray(values, dtype=object).filled(np.nan)
        if cells.ndim != 1 or not all(cell in numbers for cell in cells[~pd.isna(cells)]):
            return values
        codes = np.array([np.nan if pd.isna(cell) else numbers[cell] for cell in cells], float)
        return pd.Series(codes, values.index) if isinstance(values, pd.Series) else codes


@dataclass(frozen=True)
class Classes(Target):
    """A target with a finite list of values. L has a column for each."""

    def __post_init__(self) -> None:
        if len(self.classes) > MOST_CLASSES:
            raise ModelError(
                f'The target "{self.name}" has {len(self.classes):,} classes, and the limit is '
                f"{MOST_CLASSES:,}. Merge some, or if it is a measurement give it a continuous or "
                "unbounded distribution."
            )
        if not self.class_names:
            object.__setattr__(self, "class_names", tuple(self.classes))

    @property
    def n_columns(self) -> int:
        return len(self.classes)

    @property
    def unlabelled(self) -> float:
        return self.classes.start - 1

    def columns_of(self, labels: np.ndarray) -> np.ndarray:
        outside = labels[(labels < self.classes.start) | (labels >= self.classes.stop)]
        if outside.size:
            raise DataError(
                f'The label {outside[0]:.0f} is out of range: the classes of "{self.name}" run '
                f"from {self.classes[0]} to {self.classes[-1]}. Renumber the labels, and mask an "
                "unknown one: np.ma.masked_equal(y, -1)."
            )
        return np.nan_to_num(labels - self.classes.start, nan=UNLABELLED).astype(int)

    def names_of(self, labels: np.ndarray) -> pd.Index:
        names = pd.Index(self.class_names, tupleize_cols=False)[self.columns_of(labels)]
        return names.where(~np.isnan(labels)) if np.isnan(labels).any() else names

    def normalise(self, columns: np.ndarray) -> np.ndarray:
        top = columns.max(axis=0)
        with np.errstate(invalid="ignore"):
            columns -= top  # First, so that a huge L does not round the differences away.
        log_total = np.log(np.exp(columns).sum(axis=0))
        columns -= log_total
        return top + log_total

    def predictions(self, log_conditional: np.ndarray) -> np.ndarray:
        return np.exp(log_conditional)

    def require_classes(self, function: str) -> "Classes":
        return self

    def read_bounds(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """For each row and class, whether the class remains possible."""
        values = np.array(self.classes)
        return (lower[:, None] <= values) & (values <= upper[:, None])

    def is_narrowed(self, within: np.ndarray) -> np.ndarray:
        return ~within.all(axis=1)

    def possible(self, labels: np.ndarray, within: np.ndarray | None) -> np.ndarray:
        """For each row and class, whether its label and its bounds allow the class."""
        columns = self.columns_of(labels)[:, None]
        unlabelled = True if within is None else within
        return np.where(columns == UNLABELLED, unlabelled, columns == np.arange(self.n_columns))

    def log_known(
        self, columns: np.ndarray, labels: np.ndarray, within: np.ndarray | None
    ) -> np.ndarray:
        possible = self.possible(labels, within)
        masses = np.logaddexp.reduce(columns, axis=0, where=possible.T[:, None], initial=-np.inf)
        return np.where(self.is_narrowed(possible), masses, 0.0)

    def for_rows(self, support: range | None, within: np.ndarray | None) -> "Target":
        known = self.classes
        if not support or (known.start <= support.start and support.stop <= known.stop):
            return self
        wider = range(min(support.start, known.start), max(support.stop, known.stop))
        return replace(self, classes=wider, class_names=())


@dataclass(frozen=True)
class Quantity(Target):
    """A target whose values cannot be listed.

    L's first column is log p(t | x) at the row's own t. If the rows `have_bounds`, the second is
    log p(t lies within them | x).
    """

    have_bounds: bool = False

    @property
    def n_columns(self) -> int:
        return 1 + self.have_bounds

    def for_rows(self, support: range | None, within: np.ndarray | None) -> "Target":
        have_bounds = within is not None
        return self if have_bounds == self.have_bounds else replace(self, have_bounds=have_bounds)

    def read_bounds(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """The two bounds of each row."""
        return np.column_stack([lower, upper])

    def is_narrowed(self, within: np.ndarray) -> np.ndarray:
        return np.isfinite(within).any(axis=1)

    def log_known(
        self, columns: np.ndarray, labels: np.ndarray, within: np.ndarray | None
    ) -> np.ndarray:
        return np.where(np.isnan(labels), columns[1] if self.have_bounds else 0.0, columns[0])

    def columns_of(self, labels: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(labels), UNLABELLED, 0)

    def names_of(self, labels: np.ndarray) -> pd.Index:
        return pd.Index(labels)

    def normalise(self, columns: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(columns).any(axis=0), np.nan, 0.0)

    def predictions(self, log_conditional: np.ndarray) -> np.ndarray:
        return log_conditional

    def require_classes(self, function: str) -> Classes:
        raise ModelError(
            f'{function} needs classes, and the target "{self.name}" is continuous or unbounded. '
            "Use predict for draws of it, log_predictive for its density, or predict_proba with "
            "cuts= for the probability of each span."
        )


class Count(Quantity):
    """A whole number with no upper bound, or with more values than there can be classes."""

    def read_bounds(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        return super().read_bounds(np.ceil(lower), np.floor(upper))

    @property
    def unlabelled(self) -> float:
        return -1


class Continuous(Quantity):
    """A real number."""

    @property
    def unlabelled(self) -> float:
        return np.nan
