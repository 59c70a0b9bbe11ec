"""What each kind of family needs from a table, so that nothing else asks for a family's name."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import scipy.sparse

from pymc_discpost import families
from pymc_discpost.errors import ModelError
from pymc_discpost.families._inputs import whole_numbers
from pymc_discpost.families.scorer import Cells
from pymc_discpost.families.smooth.density import SmoothDensity
from pymc_discpost.fitting.protocol import LogDensity
from pymc_discpost.tables import Labels, TableEncoding

FamilyFunction = Callable[..., pm.Model]


@dataclass(frozen=True)
class Adapter:
    """A family that takes one matrix of numbers, and observes it as "x".

    A `closed_form` gives its discriminative posterior without building the model, from the
    columns, the cells, the labels, the rows' weights and the family's options.
    """

    function: FamilyFunction
    overrides: Mapping[str, object] = field(default_factory=dict)
    closed_form: Callable[..., LogDensity] | None = None

    is_built_in: ClassVar[bool] = True
    models_features: ClassVar[bool] = True
    reads_documents: ClassVar[bool] = False
    reads_sequences: ClassVar[bool] = False
    sorts_columns: ClassVar[bool] = False

    def options(self, given: Mapping[str, object]) -> dict[str, object]:
        """Every option, so that a later change of a default does not change a saved model."""
        parameters = inspect.signature(self.function).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
        defaults.pop("kinds", None)
        if unknown := given.keys() - defaults.keys():
            raise ModelError(
                f"{self.function.__name__} has no option {unknown.pop()!r}; its options are "
                f"{[*defaults]}."
            )
        return {**defaults, **self.overrides, **given}

    def data(self, encoding: TableEncoding, cells: Cells) -> dict[str, Cells]:
        """The `data` of `predict_proba`."""
        return {"x": cells}

    def model(
        self,
        encoding: TableEncoding,
        cells: Cells,
        labels: Labels,
        rows: pd.Index | None,
        options: Mapping[str, object],
    ) -> pm.Model:
        """The generative model of these rows."""
        features = self._features(encoding, cells)
        if rows is not None and isinstance(features, pd.DataFrame):
            features = features.set_axis(rows)
        return self.function(features, labels, **options)

    def _features(self, encoding: TableEncoding, cells: Cells) -> pd.DataFrame | Cells:
        return encoding.from_matrix(cells)


class MixedTable(Adapter):
    """A family that observes numbers, categories and counts apart."""

    sorts_columns = True

    def data(self, encoding: TableEncoding, cells: Cells) -> dict[str, Cells]:
        return dict(encoding.split(cells))


class Regression(Adapter):
    """A family with no model of the features, which gets indicators and no gaps."""

    models_features = False

    def data(self, encoding: TableEncoding, cells: Cells) -> dict[str, Cells]:
        return {"x": encoding.design_matrix(encoding.from_matrix(cells))}

    def _features(self, encoding: TableEncoding, cells: Cells) -> pd.DataFrame:
        return pd.DataFrame(self.data(encoding, cells)["x"])


class WordCounts(Adapter):
    """A family of documents, which need no encoding."""

    reads_documents = True

    def _features(self, encoding: TableEncoding, cells: Cells) -> pd.DataFrame | Cells:
        return cells if scipy.sparse.issparse(cells) else pd.DataFrame(cells)


class Sequences(Adapter):
    """A family of sequences of numbers, which need no encoding."""

    reads_sequences = True


class OwnFunction(Adapter):
    """A user's ``family(x, y)``, which gets standardised numbers and codes."""

    is_built_in = False

    def options(self, given: Mapping[str, object]) -> dict[str, object]:
        return dict(given)

    def data(self, encoding: TableEncoding, cells: Cells) -> dict[str, Cells]:
        is_number = np.array([kind == "number" for kind in encoding.kinds.values()])
        centre, scale = np.array([(c.centre, c.scale) for c in encoding.columns]).T
        return {"x": np.where(is_number, (cells - centre) / scale, cells)}

    def model(
        self,
        encoding: TableEncoding,
        cells: Cells,
        labels: Labels,
        rows: pd.Index | None,
        options: Mapping[str, object],
    ) -> pm.Model:
        x = self.data(encoding, cells)["x"]
        model = self.function(x, whole_numbers(labels.codes), **options)
        if not (isinstance(model, pm.Model) and {"c", "x"} <= set(model.named_vars)):
            raise ModelError(
                'family must return a pm.Model in which the labels are observed as "c", and the '
                'features are observed as "x" or held in the pm.Data "x".'
            )
        return model


BUILT_IN = {
    adapter.function.__name__: adapter
    for adapter in (
        MixedTable(families.naive_bayes),
        MixedTable(families.smooth_mixtures, closed_form=SmoothDensity),
        Adapter(families.gaussian_classes),
        Adapter(families.gaussian_mixtures),
        Regression(families.logistic_regression, {"standardise": False}),
        Adapter(families.toy_gaussians),
        Sequences(families.hidden_markov),
        WordCounts(families.mixture_of_ldas),
        WordCounts(families.mixture_of_unigrams),
    )
}


def adapter_for(family: str | FamilyFunction) -> Adapter:
    """The adapter of a result of `resolve_family`."""
    return BUILT_IN[family] if isinstance(family, str) else OwnFunction(family)


def resolve_family(
    family: object, options: Mapping[str, object] | None
) -> tuple[str | FamilyFunction, dict[str, object]]:
    """A built-in family as its name, any other as its function; and the options for it."""
    options = dict(options or {})
    if isinstance(family, partial) and not family.args:
        return resolve_family(family.func, family.keywords | options)
    for name, adapter in BUILT_IN.items():
        if family is adapter.function or family == name:
            return name, adapter.options(options)
    if not callable(family):
        raise ModelError(f"family is {family!r}; use a function, or one of {tuple(BUILT_IN)}.")
    return family, options
