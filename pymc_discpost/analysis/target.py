"""The kinds of target, each of which answers the questions on which they differ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pymc_discpost.errors import DataError, ModelError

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
        """Labels, none of them NaN, as the user knows them."""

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

    def with_support(self, support: range | None) -> "Target":
        """The target of rows in which it can take these values."""
        return self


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
        return pd.Index(self.class_names, tupleize_cols=False)[self.columns_of(labels)]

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

    def with_support(self, support: range | None) -> "Target":
        known = self.classes
        if not support or (known.start <= support.start and support.stop <= known.stop):
            return self
        wider = range(min(support.start, known.start), max(support.stop, known.stop))
        return replace(self, classes=wider, class_names=())


class Quantity(Target):
    """A target whose values cannot be listed. L has one column: log p(t | x) at the row's own t."""

    @property
    def n_columns(self) -> int:
        return 1

    def columns_of(self, labels: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(labels), UNLABELLED, 0)

    def names_of(self, labels: np.ndarray) -> pd.Index:
        return pd.Index(labels)

    def normalise(self, columns: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(columns[0]), np.nan, 0.0)

    def predictions(self, log_conditional: np.ndarray) -> np.ndarray:
        return log_conditional

    def require_classes(self, function: str) -> Classes:
        raise ModelError(
            f'{function} needs classes, and the target "{self.name}" is continuous or unbounded. '
            "Use predict for draws of it, or log_predictive for its density."
        )


class Count(Quantity):
    """A whole number with no upper bound."""

    @property
    def unlabelled(self) -> float:
        return -1


class Continuous(Quantity):
    """A real number."""

    @property
    def unlabelled(self) -> float:
        return np.nan
