"""Read a PyMC model as a classifier, or refuse it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pymc as pm

from pymc_discpost.analysis.class_names import class_names
from pymc_discpost.analysis.discover import Discovery
from pymc_discpost.analysis.leaks import refuse_leaks
from pymc_discpost.analysis.probe import observed_value
from pymc_discpost.analysis.row_model import one_row_model
from pymc_discpost.analysis.variables import ModelParts, current_value, take_apart
from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.arrays import check_cells
from pymc_discpost.rows.reading import training_table
from pymc_discpost.rows.structure import RowArray, RowModel
from pymc_discpost.rows.support import finite_support
from pymc_discpost.rows.table import Table

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Analysis:
    """A model of one row, its classes, and the rows that it held when it was read."""

    row: RowModel
    classes: range
    class_names: tuple
    table: Table

    def label_codes(self, table: Table) -> np.ndarray:
        """The position of each row's class, or `UNLABELLED`."""
        target = self.row.target
        labels = table.values[target.value].ravel()
        unlabelled = table.gaps.get(target.value, np.zeros(len(table), bool)).ravel()
        _check_range(target.name, labels[~unlabelled], self.classes)
        return np.where(unlabelled, UNLABELLED, labels - self.classes.start)


def analyse(model: pm.Model, target: str, latents: Iterable[str] | None = None) -> Analysis:
    """Find the role of every variable, and check that each row has a class probability."""
    if not isinstance(model, pm.Model):
        raise ModelError(f"Expected a pm.Model, but got a {type(model).__name__}.")
    target = getattr(target, "name", target)
    if target not in model.named_vars and model.name_for(str(target)) in model.named_vars:
        target = model.name_for(target)
    parts = take_apart(model)
    _check_target(parts, target)
    named = None if latents is None else _latent_names(parts, latents)
    try:
        found = Discovery(model, parts, target, named)
        row = one_row_model(model, found, named)
    except IndexError as error:
        raise DataError(
            f"A label or a code is out of range for the array that it indexes ({error}). Number "
            "the classes and levels from 0, and give each an entry in the parameters."
        ) from error
    table = training_table(row)
    classes = finite_support(row.target.distribution, table.evaluate)
    if classes is None:
        raise ModelError(
            f'The target "{target}" is {row.target.distribution.name}, whose classes cannot be '
            "listed. Use Categorical, Bernoulli, DiscreteUniform or an ordered distribution, or "
            "bound it with pm.Truncated."
        )
    analysis = Analysis(row, classes, class_names(model, row, classes), table)
    analysis.label_codes(table)
    refuse_leaks(found, row, table)
    return analysis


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
    if variable.placeholder.dtype.startswith("float"):
        raise ModelError(
            f'The target "{target}" is continuous, so it has no classes. Use a discrete '
            "distribution with finite support, such as Categorical or Bernoulli."
        )
    containers = {p: current_value(c.live) for p, c in parts.containers.items()}
    labels = observed_value(variable, Interpreter(containers))
    if labels.ndim == 0 or labels.size != len(labels) or labels.size == 0:
        raise ModelError(
            f'The target "{target}" has shape {labels.shape}. It needs one label for each row, '
            "and at least one row; combine several labels into one Categorical."
        )
    check_cells(RowArray(target, variable.placeholder, 0, None), labels, is_label=True)


def _check_range(target: str, labels: np.ndarray, classes: range) -> None:
    outside = labels[(labels < classes.start) | (labels >= classes.stop)]
    if outside.size:
        raise DataError(
            f'The label {outside[0]} is out of range: the classes of "{target}" run from '
            f"{classes.start} to {classes.stop - 1}. Renumber the labels, and mask an unknown one: "
            "np.ma.masked_equal(y, -1)."
        )


def _latent_names(parts: ModelParts, latents: Iterable[str]) -> set[str]:
    free = [v.name for v in parts.variables if v.observed is None]
    # Gaps are always marginalised, under whichever name they are listed.
    gaps = {f"{v.name}_unobserved" for v in parts.variables if v.observed is not None}
    listed = [latents] if isinstance(latents, str) else latents
    names = {getattr(latent, "name", latent) for latent in listed} - gaps
    if unknown := names - set(free):
        raise ModelError(
            f'latents names "{unknown.pop()}", which is no unobserved variable of the model. '
            f"Choose among {free}."
        )
    return names
