"""From a raw table to a family's model, and to that model's data for new rows."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import scipy.sparse
from pymc.exceptions import ImputationWarning

from pymc_discpost import families
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.families._inputs import whole_numbers
from pymc_discpost.tables import TableEncoding
from pymc_discpost.tables.frames import Name, as_frame, select
from pymc_discpost.tables.matrices import read_matrix

_DOCUMENT_FAMILIES = ("mixture_of_ldas", "mixture_of_unigrams")
BUILT_IN = (
    "naive_bayes",
    "gaussian_classes",
    "gaussian_mixtures",
    "logistic_regression",
    "toy_gaussians",
    *_DOCUMENT_FAMILIES,
)


def resolve_family(family: Any, options: Mapping[str, Any] | None) -> tuple[str | Callable, dict]:
    """A built-in family as its name and every option, defaults included; any other as it is."""
    options = dict(options or {})
    if isinstance(family, partial) and not family.args:
        return resolve_family(family.func, family.keywords | options)
    name = next((n for n in BUILT_IN if family is getattr(families, n) or family == n), None)
    if name is None:
        if not callable(family):
            raise ModelError(f"family is {family!r}; use a function, or one of {BUILT_IN}.")
        return family, options
    parameters = inspect.signature(getattr(families, name)).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    defaults.pop("kinds", None)
    if unknown := options.keys() - defaults.keys():
        raise ModelError(f"{name} has no option {unknown.pop()!r}; its options are {[*defaults]}.")
    if name == "logistic_regression":
        defaults["standardise"] = False
    return name, defaults | options


@dataclass(frozen=True)
class Design:
    """A family with its options, and how it reads tables. Documents need no `encoding`."""

    family: str | Callable
    options: dict[str, Any]
    names: tuple[Name, ...]
    encoding: TableEncoding | None

    @classmethod
    def learn(cls, family: str | Callable, options: dict, table: Any, kinds: Any) -> Self:
        """Learn the columns from the training rows."""
        if family in _DOCUMENT_FAMILIES:
            is_sparse = scipy.sparse.issparse(table)
            names = range(table.shape[1]) if is_sparse else as_frame(table).columns
            return cls(family, options, tuple(names), None)
        encoding = TableEncoding.learn(table, kinds=kinds)
        if family == "naive_bayes":  # So that even its draws do not depend on the columns' order.
            by_name = sorted(
                encoding.columns, key=lambda column: (type(column.name).__name__, column.name)
            )
            encoding = replace(encoding, columns=tuple(by_name))
        return cls(family, options, encoding.names, encoding)

    @property
    def columns(self) -> list[Name]:
        """The names of the columns of `cells`."""
        return list(self.encoding.kinds if self.encoding else self.names)

    @property
    def absent(self) -> float:
        """The cell that says nothing of its column."""
        return np.nan if self.encoding else 0.0

    def cells(self, table: Any) -> Any:
        """The columns in use as one matrix of numbers and category codes."""
        if self.encoding:
            return self.encoding.to_matrix(table)
        if scipy.sparse.issparse(table):
            return scipy.sparse.csr_matrix(table)
        frame = pd.DataFrame(select(table, self.names, self.names))
        matrix = read_matrix(frame, "Pass one column of counts for each word.")
        matrix.refuse_gaps("Write 0 for a word that does not occur.")
        return matrix.values

    def data(self, cells: Any) -> dict[str, Any]:
        """The `data` of `predict_proba`."""
        if self.encoding is None:
            return {"x": cells}
        if self.family == "naive_bayes":
            return self.encoding.encode(self.encoding.from_matrix(cells))
        if self.family == "logistic_regression":
            return {"x": self.encoding.design_matrix(self.encoding.from_matrix(cells))}
        if isinstance(self.family, str):
            return {"x": cells}
        is_number = np.array([kind == "number" for kind in self.encoding.kinds.values()])
        centre, scale = np.array([(c.centre, c.scale) for c in self.encoding.columns]).T
        return {"x": np.where(is_number, (cells - centre) / scale, cells)}

    def model(self, cells: Any, classes: np.ndarray, codes: np.ndarray) -> pm.Model:
        """The generative model of the training rows."""
        with warnings.catch_warnings():
            # The rewrite undoes the imputation.
            warnings.simplefilter("ignore", ImputationWarning)
            if not isinstance(self.family, str):
                return self._own_model(self.family, cells, codes)
            labels = [None if np.isnan(code) else classes[int(code)].item() for code in codes]
            if self.encoding is None or self.family == "logistic_regression":
                features = self.data(cells)["x"]
            else:
                features = self.encoding.from_matrix(cells)
            return getattr(families, self.family)(features, labels, **self.options)

    def _own_model(self, family: Callable, cells: np.ndarray, codes: np.ndarray) -> pm.Model:
        model = family(self.data(cells)["x"], whole_numbers(codes), **self.options)
        if not (isinstance(model, pm.Model) and {"c", "x"} <= set(model.named_vars)):
            raise ModelError(
                'family must return a pm.Model in which the labels are observed as "c", and the '
                'features are observed as "x" or held in the pm.Data "x".'
            )
        return model


def without_empty_rows(cells: Any, codes: np.ndarray) -> tuple[Any, np.ndarray]:
    """Drop the rows that have neither a label nor a feature, such as a file's blank lines."""
    if cells.shape[0] != len(codes):
        raise DataError(
            f"There are {cells.shape[0]} rows of features but {len(codes)} labels. Pass one label "
            "for each row, with None where it is unknown."
        )
    if scipy.sparse.issparse(cells):
        return cells, codes
    kept = ~(np.isnan(codes) & np.isnan(cells).all(axis=1))
    return cells[kept], codes[kept]
