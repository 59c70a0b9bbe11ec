import numpy as np
import pandas as pd
import pytest

from pymc_discpost.errors import DataError, DataWarning
from pymc_discpost.tables import encode_labels
from pymc_discpost.tables.frames import in_order_of


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["b", "a", None, "b"], ["a", "b"]),
        (["Nat", "Nan", "nan", "Nat"], ["Nan", "Nat"]),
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
        (np.arange(1001), "limit"),
    ],
)
def test_refusals(labels, message):
    with pytest.raises(DataError, match=message):
        encode_labels(labels)


def test_a_question_mark_is_no_class():
    with pytest.warns(DataWarning, match="count as unlabelled"):
        classes, codes = encode_labels(["b", "?", "a"])
    assert classes.tolist() == ["a", "b"]
    np.testing.assert_array_equal(codes, [1, np.nan, 0])


def test_a_series_is_matched_to_the_rows_by_index():
    def matched(rows, index):
        return list(in_order_of(pd.DataFrame(index=rows), pd.Series([*"abc"], index), "labels"))

    assert matched([7, 8, 9], [9, 7, 8]) == [*"bca"]
    assert matched([0, 1, 2], [9, 7, 8]) == matched([5, 5, 6], [5, 5, 6]) == [*"abc"]
    with pytest.warns(DataWarning, match="matched by index"):
        assert matched([2, 0, 1], [0, 1, 2]) == [*"cab"]
    with pytest.raises(DataError, match="6 stands beside 9"):
        matched([7, 8, 9], [7, 8, 6])


def test_a_stray_full_stop_is_pointed_out():
    with pytest.warns(DataWarning, match=r"'male\.' and 'male' both occur in the labels"):
        encode_labels(["male", "female", "male."])


def test_spacing_and_unicode_form_make_no_new_class():
    classes, codes = encode_labels(["café", "cafe\u0301", " café ", "tea", "café"])
    assert classes.tolist() == ["café", "tea"]
    assert codes.tolist() == [0, 0, 0, 1, 0]
