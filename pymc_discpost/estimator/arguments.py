"""The arguments of `fit`, checked as scikit-learn does and matched by index."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight

from pymc_discpost.errors import DataError
from pymc_discpost.estimator.adapters import FamilyFunction, adapter_for
from pymc_discpost.estimator.design import Design
from pymc_discpost.estimator.training import Training, already_checked
from pymc_discpost.saving.classifiers import LeftOut
from pymc_discpost.tables import Labels, RawTable, encode_labels
from pymc_discpost.tables.cells import distinct_values
from pymc_discpost.tables.checks import check_lone_classes, check_training
from pymc_discpost.tables.frames import as_frame, in_order_of, row_names
from pymc_discpost.tables.sequences import read_sequences, rows_of

ClassWeight = Mapping | str | None
# Up to this many more rows, whole weights are fitted as copies, which count in a column's scale.
_MOST_COPIES = 5000


def read_training(
    family: str | FamilyFunction,
    options: dict,
    kinds: Mapping | None,
    X: RawTable,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    class_weight: ClassWeight,
    *,
    keep_unlabelled: bool,
) -> Training:
    """Learn the encoding, encode the rows that count, and warn of what looks wrong in them."""
    if adapter_for(family).reads_sequences:
        table = read_sequences(X)
        X = rows_of(table)
    elif scipy.sparse.issparse(checked := as_table(X)):
        table = scipy.sparse.csr_matrix(checked)
    else:
        table = as_frame(checked)
    names = row_names(X)
    rows = table.shape[0]
    given = as_labels(X, y, rows)
    weights = as_weights(X, sample_weight, rows)
    kept = weights > 0
    codes = np.full(rows, np.nan)
    classes, codes[kept] = encode_labels(given[kept])
    if isinstance(table, pd.DataFrame):  # A file's blank lines have neither a label nor a feature.
        kept &= ~(np.isnan(codes) & _is_blank(table))
    unlabelled = None
    if not keep_unlabelled and (is_unlabelled := kept & np.isnan(codes)).any():
        unlabelled = table[is_unlabelled]
        kept &= ~is_unlabelled
    left_out = None
    if not kept.all():
        left_out = LeftOut(
            np.flatnonzero(~kept).tolist(), [] if names is None else list(names[~kept])
        )
        table = table[kept]
        codes = codes[kept]
        weights = weights[kept]
        names = None if names is None else names[kept]

    design = Design.learn(family, options, table, kinds)
    training = Training(design, design.cells(table), classes, codes, rows=names, left_out=left_out)
    _screen(training, unlabelled)
    check_lone_classes(codes, classes)
    factors = _class_weights(class_weight, training.labels, weights)
    are_copies = (
        not (weights % 1).any() and len(weights) < weights.sum() <= len(weights) + _MOST_COPIES
    )
    if are_copies:
        return replace(training.weighted(factors), copies=weights.astype(int))
    return training.weighted(weights * factors)


def _screen(training: Training, unlabelled: RawTable | None) -> None:
    """Rows that were left out for want of a label are looked at too: one may be of totals."""
    design = training.design
    cells = training.cells
    codes = training.codes
    if unlabelled is not None:
        with already_checked(), suppress(DataError):  # The fit does not depend on them.
            cells = np.vstack([cells, design.cells(unlabelled)])
            codes = np.append(codes, np.full(len(cells) - len(codes), np.nan))
    columns = design.by_column(cells)
    check_training(columns, codes, categories=design.categories, classes=training.classes)


def _is_blank(table: pd.DataFrame) -> np.ndarray:
    is_blank = np.ones(len(table), bool)
    for _, column in table.items():
        if not is_blank.any():
            break
        is_blank &= distinct_values(column)[0] < 0
    return is_blank


def as_table(X: RawTable) -> RawTable:
    """Check a plain array as scikit-learn does, and leave any other table to the encoding."""
    has_own_form = isinstance(X, pd.DataFrame | pd.Series | Mapping | list | np.ma.MaskedArray)
    if has_own_form or hasattr(X, "to_pandas") or getattr(getattr(X, "dtype", 0), "names", None):
        return X
    try:
        return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    except ValueError as error:
        raise DataError(str(error)) from None


def as_labels(X: RawTable, y: ArrayLike | None, rows: int) -> np.ndarray:
    """One label for each row of `X`, in its order."""
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None.")
    y = in_order_of(X, y, "labels")
    labels = np.asarray(y.tolist() if isinstance(y, np.ma.MaskedArray) else y, dtype=object)
    if labels.shape[1:] == (1,):
        labels = column_or_1d(labels, warn=True)
    if labels.shape != (rows,):
        found = f"{len(labels)} labels" if labels.ndim == 1 else f"labels of shape {labels.shape}"
        raise DataError(
            f"There are {rows} rows of features but {found}. Pass one label for each row, with "
            "None where it is unknown."
        )
    return labels


def as_weights(X: RawTable, sample_weight: ArrayLike | None, rows: int) -> np.ndarray:
    """One weight for each row of `X`, in its order."""
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(in_order_of(X, sample_weight, "weights"), dtype=float)
    if weights.shape not in ((), (rows,)):
        raise DataError(f"sample_weight has shape {weights.shape}; pass {rows}, one for each row.")
    return _checked(np.broadcast_to(weights, rows), "sample_weight")


def _checked(weights: np.ndarray, name: str) -> np.ndarray:
    if (invalid := ~np.isfinite(weights) | (weights < 0)).any():
        raise DataError(f"{name} holds {weights[invalid][0]}. Use finite numbers from 0 up.")
    if not weights.any():
        raise DataError(f"Every weight in {name} is zero. Give some rows a positive one.")
    return weights


def _class_weights(class_weight: ClassWeight, labels: Labels, weights: np.ndarray) -> np.ndarray:
    """Each row's factor, which is 1 if it has no label."""
    labelled = ~np.isnan(labels.codes)
    factors = np.ones(len(weights))
    codes = labels.codes[labelled].astype(int)
    if class_weight == "balanced":
        totals = np.bincount(codes, weights[labelled])
        factors[labelled] = (totals.mean() / totals)[codes]
    elif class_weight is not None:
        try:
            each = compute_class_weight(class_weight, classes=labels.classes, y=labels.classes)
        except ValueError as error:
            raise DataError(str(error)) from None
        factors[labelled] = _checked(each, "class_weight")[codes]
    return factors
