"""Rank fits by their cross-validated scores, once they are known to be of the same rows."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from typing import Unpack

import pandas as pd
import pymc as pm

from pymc_discpost.compat.traces import Elpd, compare_unrounded, is_elpd
from pymc_discpost.errors import DataError
from pymc_discpost.queries.request import Options
from pymc_discpost.rewriting.record import known_target
from pymc_discpost.types import Fit
from pymc_discpost.validation.leave_one_out import loo_of
from pymc_discpost.validation.subject import Classifier, subject_of


def compare(
    fits: Mapping[str, tuple[pm.Model, Fit] | Classifier | Elpd],
    *,
    target: str | None = None,
    method: str = "stacking",
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Rank fits to the same rows by their cross-validated log p(c | x).

    Parameters
    ----------
    fits : dict
        For each name, a pair ``(model, idata)``, a fitted classifier, or a result of :func:`loo`
        or :func:`kfold`.
    target : str, optional
        The target of the plain models. By default, that of the rewritten ones.
    method : str, default "stacking"
        How ``az.compare`` weights the fits.
    **options
        As in :func:`loo`. Results that were computed already must be given them there.

    Returns
    -------
    pandas.DataFrame
        The table of ``az.compare``, best first, for ``az.plot_compare``.

    Raises
    ------
    DataError
        If the fits differ in their labelled rows' number, names, order or labels. They may read
        different features, and code the classes differently.

    Examples
    --------
    >>> import numpy as np, xarray as xr
    >>> with pm.Model() as model:
    ...     c = pm.Bernoulli("c", pm.Beta("p", 1, 1), observed=[1] * 30 + [0] * 10)
    >>> rng = np.random.default_rng(0)
    >>> fitted, wrong = (xr.Dataset({"p": ("draw", rng.beta(a, 11, 999))}) for a in (31, 11))
    >>> list(compare({"wrong": (model, wrong), "fitted": (model, fitted)}).index)
    ['fitted', 'wrong']
    """
    pairs = {name: fit for name, fit in fits.items() if isinstance(fit, tuple | list)}
    usual = target or next(filter(None, (known_target(pair[0]) for pair in pairs.values())), None)
    subjects = {}
    for name, fit in fits.items():
        if isinstance(fit, tuple | list) and len(fit) == 2:
            model, idata = fit
            own = known_target(model) or (usual if usual in model.named_vars else target)
            subjects[name] = subject_of(model, idata, own)
        elif isinstance(fit, Classifier):
            subjects[name] = subject_of(fit, None, None)
        elif not is_elpd(fit):
            raise DataError(
                f'"{name}" is a {type(fit).__name__}; pass (model, idata), or a fitted classifier.'
            )
    if options and len(subjects) < len(fits):
        raise DataError(
            f"{next(iter(options))}= cannot change a result that was computed already. Pass it to "
            "loo or kfold for every fit, and not to compare."
        )
    # A result of ArviZ's own has no record of its rows.
    rows = {name: getattr(fit, "scored_rows", None) for name, fit in fits.items()}
    rows |= {name: each.scored_rows(each.labelled()) for name, each in subjects.items()}
    for (first, mine), (second, other) in combinations(rows.items(), 2):
        if mine and other and (difference := mine.difference(other)):
            raise DataError(
                f'"{first}" and "{second}" do not have the same labelled rows in the same order: '
                f"{difference}. Their scores cannot be compared."
            )
    results = {name: loo_of(subject, options) for name, subject in subjects.items()}
    return compare_unrounded({**fits, **results}, method)
