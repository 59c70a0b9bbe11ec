import numpy as np
import pandas as pd
import pytest

from pymc_discpost.errors import DataError
from pymc_discpost.tables import encode_labels


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["b", "a", None, "b"], ["a", "b"]),
        (["b", "a", np.nan, "b"], ["a", "b"]),
        (pd.Categorical(["b", "a", None, "b"], ["z", "b", "a"]), ["a", "b"]),
        (pd.DataFrame({"y": ["b", "a", "", "b"]}), ["a", "b"]),
        (pd.array([10, 2, pd.NA, 10]), [2, 10]),
        (np.array([1, -1, np.nan, 1]), [-1, 1]),
        (np.ma.masked_equal([1, 0, 9, 1], 9), [0, 1]),
        ([True, False, None, True], [False, True]),
    ],
)
def test_classes_are_sorted_and_gaps_are_nan(labels, classes):
    names, codes = encode_labels(labels)
    assert names.tolist() == classes
    np.testing.assert_array_equal(codes, [1, 0, np.nan, 1])


def test_codes_index_the_classes():
    labels = [*"cabdca"]
    names, codes = encode_labels(labels)
    assert names[codes.astype(int)].tolist() == labels


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1.7], "1.7"),
        ([0, np.inf], "inf"),
        (["a", "a", None], "only one class"),
        ([None, None], "no class"),
        (["1", 1], "mix"),
        (["yes", "Yes ", "no"], "case or spacing"),
        (np.eye(3), "shape"),
    ],
)
def test_refusals(labels, message):
    with pytest.raises(DataError, match=message):
        encode_labels(labels)
