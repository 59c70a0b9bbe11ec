"""Decide which rows each refit keeps, and which it is scored on."""

import numbers
from collections.abc import Iterable
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from pymc_discpost.errors import ModelError

_USUAL_FOLDS = 10

# The positions of the rows to fit, and of the rows to score.
Fold: TypeAlias = tuple[np.ndarray, np.ndarray]


@runtime_checkable
class Splitter(Protocol):
    """One of scikit-learn's cross-validators."""

    def split(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> Iterable[Fold]: ...


FoldRule: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None


def make_folds(
    rule: FoldRule,
    strata: np.ndarray,
    is_labelled: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.Generator,
) -> list[Fold]:
    """The folds that have something to score. `strata` and `groups` hold a code for each row."""
    rows = np.arange(len(strata))
    if rule is None or isinstance(rule, numbers.Integral):
        count = None if rule is None else int(rule)
        if groups is None:
            held_out = _by_stratum(count, strata, is_labelled, rng)
        else:
            held_out = _by_group(count, groups, is_labelled, rng)
        pairs: Iterable = [(np.setdiff1d(rows, test), test) for test in held_out]
    elif isinstance(rule, str) or not isinstance(rule, Splitter | Iterable):
        raise ModelError(f"folds is {rule!r}; use a whole number, or a scikit-learn splitter.")
    else:
        pairs = rule.split(rows[:, None], strata, groups) if isinstance(rule, Splitter) else rule
    folds = [_checked(pair, rows, groups) for pair in pairs]
    folds = [(train, test[is_labelled[test]]) for train, test in folds if is_labelled[test].any()]
    if not folds:
        raise ModelError("No fold holds out a labelled row, so there is nothing to score.")
    return folds


def _by_stratum(
    count: int | None, strata: np.ndarray, is_labelled: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    shuffled = rng.permutation(np.flatnonzero(is_labelled))
    count = min(_USUAL_FOLDS, len(shuffled)) if count is None else count
    if not 2 <= count <= len(shuffled):
        raise ModelError(f"folds is {count}; use from 2 to {len(shuffled)}, the labelled rows.")
    in_order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    return [in_order[fold::count] for fold in range(count)]


def _by_group(
    count: int | None, groups: np.ndarray, is_labelled: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Each group, largest first, joins the fold that has the fewest labelled rows so far."""
    sizes = np.bincount(groups[is_labelled], minlength=groups.max() + 1)
    scored = rng.permutation(np.flatnonzero(sizes))
    count = len(scored) if count is None else count
    if not 2 <= count <= len(scored):
        raise ModelError(
            f"There are {len(scored)} groups with a labelled row, and {count} folds. Use at least "
            "2 folds, and no more than there are groups."
        )
    loads = np.zeros(count)
    fold_of = np.full(len(sizes), -1)
    for group in scored[np.argsort(-sizes[scored], kind="stable")]:
        fold_of[group] = loads.argmin()
        loads[fold_of[group]] += sizes[group]
    return [np.flatnonzero(fold_of[groups] == fold) for fold in range(count)]


def _checked(pair: tuple, rows: np.ndarray, groups: np.ndarray | None) -> Fold:
    try:
        train, test = (rows[np.asarray(part)] for part in pair)
    except (IndexError, TypeError, ValueError) as error:
        raise ModelError(
            f"Each fold must be a pair (train, test) of positions among the {len(rows)} rows, "
            f"neither of them empty ({error})."
        ) from error
    if not train.size or np.isin(test, train).any():
        raise ModelError("A fold has no rows to fit, or is scored on rows that it is fitted to.")
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise ModelError(
            "A fold is fitted to some rows of a group and scored on others. Use a splitter that "
            "keeps groups whole, such as GroupKFold, or leave out groups=."
        )
    return train, np.unique(test)
