"""The two ways in which data leave an unpenalised regression without an answer."""

from collections.abc import Sequence

import numpy as np

from pymc_discpost.errors import DataError
from pymc_discpost.tables.frames import Name


def refuse_collinearity(design: np.ndarray, names: Sequence[Name], remedy: str) -> None:
    """Raise if `design`, a column of ones and then standardised columns, lacks full rank."""
    _, singular, directions = np.linalg.svd(design, full_matrices=len(design) < design.shape[1])
    # Below this ratio the Hessian, whose condition number is its square, has no digits left.
    rank = int((singular > 1e-7 * singular[0]).sum())
    if rank < design.shape[1]:
        involved = _involved(np.abs(directions[rank:]).max(axis=0), names)
        raise DataError(
            f"Collinearity: columns {involved} are constant or linear combinations of one "
            f"another, so their weights are not determined. Drop one, or {remedy}."
        )


def refuse_separation(
    design: np.ndarray, codes: np.ndarray, names: Sequence[Name], remedy: str
) -> None:
    """Raise if the likelihood keeps rising along some direction of the weights.

    A linear programme looks for weights under which no row prefers a wrong class, and at least
    one row strictly prefers its own.
    """
    from scipy.optimize import linprog

    one_hot = np.eye(codes.max() + 1)
    rows, rivals = np.nonzero(one_hot[codes] == 0)
    contrasts = (one_hot[codes[rows]] - one_hot[rivals])[:, 1:]
    margins = (contrasts[:, :, None] * design[rows, None, :]).reshape(len(rows), -1)
    best = linprog(-margins.sum(axis=0), A_ub=-margins, b_ub=np.zeros(len(rows)), bounds=(-1, 1))
    if not best.success:
        return
    gains = margins @ best.x
    # The solver lets a constraint slip by 1e-7, which would pass a slight overlap for a tie.
    if gains.max() > 1e-6 and gains.min() > -1e-11:
        involved = _involved(np.abs(best.x).reshape(-1, design.shape[1]).max(axis=0), names)
        raise DataError(
            f"Separation: a plane in columns {involved} splits the classes with no row on the "
            f"wrong side, so the best weights are infinite. Add rows, or {remedy}."
        )


def _involved(loadings: np.ndarray, names: Sequence[Name]) -> list[Name]:
    return [name for name, loading in zip(names, loadings[1:], strict=True) if loading > 1e-6]
