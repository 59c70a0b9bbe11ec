"""Read a PyMC model as a classifier, or refuse it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
from pymc.logprob.utils import ParameterValueError

from pymc_discpost.analysis.class_names import class_names
from pymc_discpost.analysis.computed import place_sources, with_computed_containers
from pymc_discpost.analysis.discover import Discovery
from pymc_discpost.analysis.leaks import refuse_leaks
from pymc_discpost.analysis.lengths import with_lengths
from pymc_discpost.analysis.probe import observed_value
from pymc_discpost.analysis.row_model import one_row_model
from pymc_discpost.analysis.target import MOST_CLASSES, Classes, Continuous, Count, Target
from pymc_discpost.analysis.variables import ModelParts, take_apart
from pymc_discpost.compat.graphs import AnyModel
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.arrays import check_cells, current_value
from pymc_discpost.rows.reading import full_name, training_table
from pymc_discpost.rows.structure import RowArray, RowModel
from pymc_discpost.rows.support import finite_support, known_from
from pymc_discpost.rows.table import Table
from pymc_discpost.rows.validity import check_table


@dataclass(frozen=True, eq=False)
class Analysis:
    """A model of one row, its target, and the rows that it held when it was read.

    The variables and Potentials named in `removed` are in the row model, and all others are prior.
    """

    row: RowModel
    target: Target
    table: Table
    removed: frozenset[str]

    def labels(self, table: Table) -> np.ndarray:
        """Each row's value of the target, or NaN."""
        target = self.row.target
        values = table.values.get(target.value, np.zeros(len(table)))
        return np.where(table.gaps_of(target).ravel(), np.nan, values.ravel())

    def label_codes(self, table: Table) -> np.ndarray:
        """Each row's column of L, or `UNLABELLED`."""
        return self.target.columns_of(self.labels(table))

    def is_informed(self, table: Table) -> np.ndarray:
        """For each row, whether anything is known of its target: a label, or bounds."""
        is_labelled = ~np.isnan(self.labels(table))
        if table.within is None:
            return is_labelled
        return is_labelled | self.target.is_narrowed(table.within)

    def for_table(self, table: Table) -> "Analysis":
        """The analysis with any further classes that these rows can have, once they are valid."""
        site = self.row.target
        support = finite_support(site.distribution, known_from(self.row, table))
        if (
            self.target.classes
            and not support
            and finite_support(site.distribution, table.evaluate)
        ):
            raise DataError(
                f'The values that "{site.name}" can take depend on a variable that has gaps in '
                "these rows, and no upper bound. Fill those gaps, or bound that variable with "
                "pm.Truncated."
            )
        target = self.target.for_rows(support, table.within)
        return self if target is self.target else replace(self, target=target)

    def check(self, table: Table) -> None:
        """Refuse rows that the model would misread."""
        check_table(self.row, self.for_table(table).target.classes, table)


def analyse(
    model: pm.Model,
    target: str,
    latents: Iterable[str] | None = None,
    lengths: Mapping[str, int] | None = None,
) -> Analysis:
    """Find the role of every variable, and check that each row has a class probability.

    With `lengths`, it is read as if some dims had those.
    """
    if not isinstance(model, AnyModel):
        raise ModelError(f"Expected a pm.Model, but got a {type(model).__name__}.")
    target = getattr(target, "name", target)
    if model.name_for(str(target)) in model.named_vars and target not in model.named_vars:
        target = model.name_for(target)
    target = full_name(target, model.named_vars) or target
    parts = take_apart(model)
    parts = with_lengths(model, parts, lengths) if lengths else parts
    _check_target(parts, target)
    named = None if latents is None else _latent_names(parts, latents)
    try:
        found = Discovery(model, parts, target, named)
        parts, formulas = with_computed_containers(found)
        if formulas:
            found = Discovery(model, parts, target, named)
            place_sources(found, formulas)
        row = one_row_model(model, found, named, formulas)
    except IndexError as error:
        raise DataError(
            f"A label or a code is out of range for the array that it indexes ({error}). Number "
            "the classes and levels from 0, and give each an entry in the parameters."
        ) from error
    except (AssertionError, ParameterValueError) as error:
        raise DataError(f"The training data fail a check of the model's own: {error}") from error
    table = training_table(row)
    analysis = Analysis(row, _read_target(model, row, table), table, frozenset(found.pieces))
    analysis.label_codes(table)
    analysis.check(table)
    refuse_leaks(found, row, table)
    return analysis


def _read_target(model: pm.Model, row: RowModel, table: Table) -> Target:
    site = row.target
    if not site.is_discrete:
        return Continuous(site.name)
    classes = finite_support(site.distribution, known_from(row, table))
    is_ordered = not isinstance(site.distribution.op, pm.Categorical)
    if classes is None or (is_ordered and len(classes) > MOST_CLASSES):
        return Count(site.name)
    return replace(Classes(site.name, classes), class_names=class_names(model, row, classes))


def _check_target(parts: ModelParts, target: str) -> None:
    variable = next((v for v in parts.variables if v.name == target), None)
    if variable is None:
        observed = [v.name for v in parts.variables if v.observed is not None]
        raise ModelError(
            f'The model has no random variable "{target}". The target is the observed variable '
            f"that holds the classes; the observed variables are {observed}."
        )
    if variable.observed is None:
        raise ModelError(
            f'The target "{target}" is not observed. Give it the labels, with observed=y; mask '
            "those that are unknown."
        )
    containers = {p: current_value(c.live) for p, c in parts.containers.items()}
    labels = observed_value(variable, Interpreter(containers))
    if labels.ndim == 0 or labels.size != len(labels) or labels.size == 0:
        raise ModelError(
            f'The target "{target}" has shape {labels.shape}. It needs one label for each row, '
            "and at least one row; combine several labels into one Categorical."
        )
    check_cells(RowArray(name=target, value=variable.placeholder), labels, is_label=True)


def _latent_names(parts: ModelParts, latents: Iterable[str]) -> set[str]:
    free = [v.name for v in parts.variables if v.observed is None]
    # Gaps are always marginalised, under whichever name they are listed.
    gaps = {f"{v.name}_unobserved" for v in parts.variables if v.observed is not None}
    listed = [latents] if isinstance(latents, str) else latents
    given = {getattr(latent, "name", latent) for latent in listed}
    names = {full_name(name, [*free, *gaps]) or name for name in given} - gaps
    if unknown := names - set(free):
        raise ModelError(
            f'latents names "{unknown.pop()}", which is no unobserved variable of the model. '
            f"Choose among {free}."
        )
    return names
