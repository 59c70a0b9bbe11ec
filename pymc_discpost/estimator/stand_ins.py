"""Made-up rows from which a family builds the same model, for a file without the true ones."""

from dataclasses import replace

import numpy as np

from pymc_discpost.estimator.training import Training
from pymc_discpost.tables.checks import ColumnProfile
from pymc_discpost.tables.kinds import Kind


def without_true_rows(training: Training) -> Training:
    """Keep each column's mean, spread, levels and number of gaps, but nothing that joins a row."""
    if not training.has_true_rows:
        return training
    design, classes = training.design, training.classes
    if design.encoding is None:
        cells = 1 + np.eye(len(classes), len(design.names))
        return Training(design, cells, classes, np.arange(float(len(classes))), true_profiles={})
    kinds = design.encoding.kinds.values()
    cells = np.column_stack(list(map(_stand_in, kinds, training.cells.T)))
    codes = np.arange(float(len(cells))) % len(classes)
    profiles = {name: _rounded(profile) for name, profile in training.profiles.items()}
    return Training(design, cells, classes, codes, true_profiles=profiles)


def _stand_in(kind: Kind, cells: np.ndarray) -> np.ndarray:
    values = np.sort(cells[~np.isnan(cells)])
    ramp = np.arange(len(values))
    if kind == "number":
        values = values.mean() + values.std() * (ramp - ramp.mean()) / ramp.std()
    elif kind == "count":
        each, left = divmod(values.sum(), len(values))
        values = each + (ramp < left)
        if not left:  # A constant column would be dropped.
            values[:2] += 1, -1
    return np.append(values, np.full(len(cells) - len(values), np.nan))


def _rounded(profile: ColumnProfile) -> ColumnProfile:
    """Quantiles are true values, so keep them only to about a hundredth of their range."""
    if not (len(profile.quantiles) and (width := np.ptp(profile.quantiles))):
        return profile
    digits = 2 - round(np.log10(width))
    return replace(profile, quantiles=np.round(profile.quantiles, digits).tolist())
