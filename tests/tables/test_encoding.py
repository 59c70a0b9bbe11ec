import io
import json

import numpy as np
import pandas as pd
import pytest

from pymc_discpost.errors import DataError
from pymc_discpost.tables import TableEncoding

nan = np.nan
pytestmark = pytest.mark.filterwarnings("error::UserWarning")
EXPECTED = {
    "x": [[1.5, 3], [nan, 1], [2.5, 4], [5.0, 1]],
    "x_category": [[2, 1], [0, 0], [nan, 1], [1, 1]],
}


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "size": [1.5, nan, 2.5, 5.0],
            "colour": ["red", "dark blue", None, "green"],
            "visits": [3, 1, 4, 1],
            "member": [True, False, True, True],
        }
    )


def assert_blocks(actual, expected):
    assert list(actual) == list(expected)
    for block in expected:
        np.testing.assert_array_equal(actual[block], expected[block])


SAME_TABLE = {
    "plain": lambda t: t,
    "nullable": lambda t: t.convert_dtypes(),
    "arrow": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda t: t.astype(object),
    "pd.NA": lambda t: t.astype(object).where(t.notna(), pd.NA),
    "text": lambda t: pd.read_csv(io.StringIO(t.to_csv(index=False)), dtype=str, na_filter=False),
    "text booleans": lambda t: t.assign(member=["TRUE", "false", "true", " True"]),
    "unused levels": lambda t: t.assign(
        colour=pd.Categorical(t.colour, ["red", "pink", "green", "dark blue"])
    ),
    "spaces and case": lambda t: t.assign(colour=[" RED", "Dark\u00a0 blue", " ", "green "]),
    "repeated index": lambda t: t.set_axis([7, 7, 2, 2]),
    "constant and empty": lambda t: t.assign(one=1.0, word="same", nothing=None, void=nan),
    "array": lambda t: t.to_numpy(),
    "rows": lambda t: t.to_numpy().tolist(),
    "records": lambda t: t.to_dict("records"),
    "masked": lambda t: np.ma.masked_array(
        t.fillna({"size": 9, "colour": "x"}).to_numpy(), t.isna().to_numpy()
    ),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_clean_result(table, form):
    variant = SAME_TABLE[form](table)
    encoding = TableEncoding.learn(variant)
    assert_blocks(encoding.encode(variant), EXPECTED)
    assert_blocks(TableEncoding.learn(table).encode(variant), EXPECTED)
    assert TableEncoding.from_dict(json.loads(json.dumps(encoding.to_dict()))) == encoding
    assert TableEncoding.learn(encoding.clean(variant)).columns == encoding.columns


def test_columns_are_found_by_name(table):
    shuffled = table.iloc[:, ::-1].rename(columns={"size": " Size"}).assign(extra="?")
    assert_blocks(TableEncoding.learn(table).encode(shuffled), EXPECTED)


def test_empty_rows_change_nothing_and_keep_their_place(table):
    padded = table.reindex([0, 1, 9, 2, 3])
    encoding = TableEncoding.learn(padded)
    assert encoding == TableEncoding.learn(table)
    assert all(np.isnan(block[2]).all() for block in encoding.encode(padded).values())


def test_one_row_whatever_its_inferred_dtypes(table):
    encoding = TableEncoding.learn(table, kinds={"visits": "category"})
    row = pd.DataFrame({"size": [None], "colour": [nan], "visits": [4.0], "member": [1]})
    for form in (row, row.iloc[0], row.iloc[0].to_dict(), row.to_numpy()):
        assert_blocks(encoding.encode(form), {"x": [[nan]], "x_category": [[nan, 2, 1]]})


def test_clean_keeps_kinds_and_leaves_out_dropped_columns(table):
    rows = table.assign(one=1, nothing=None)[["one", *table, "nothing"]].to_numpy()
    encoding = TableEncoding.learn(rows, kinds={3: "count"})
    assert encoding.dropped == {0: "constant", 5: "empty"}
    assert [column.name for column in encoding.blocks["x_count"]] == [3]
    clean = encoding.clean(rows)
    assert list(clean[2].cat.categories) == ["dark blue", "green", "red"]
    assert_blocks(encoding.encode(clean), encoding.encode(rows))
    assert_blocks(TableEncoding.learn(clean).encode(clean), encoding.encode(rows))


def test_design_matrix_uses_training_statistics(table):
    design = TableEncoding.learn(table).design_matrix([[4.0, "red", None, None]])
    expected = [1 / np.std([1.5, 2.5, 5]), 0, 0, 1, 0, 0.25, 0.75]
    np.testing.assert_allclose(design, [expected])


def test_unseen_category_is_a_gap_with_a_warning(table):
    with pytest.warns(UserWarning, match=r"'colour'.*'pink'"):
        codes = TableEncoding.learn(table).encode(table.assign(colour="pink"))["x_category"]
    assert np.isnan(codes[:, 0]).all()


def test_question_mark_is_not_a_level(table):
    marked = table.fillna({"colour": "?"})
    with pytest.warns(UserWarning, match=r"'colour'.*'\?'"):
        assert_blocks(TableEncoding.learn(marked).encode(marked), EXPECTED)


def test_levels_that_differ_only_in_case_do_not_vanish_silently(table):
    with pytest.warns(UserWarning, match="'genotype'"):
        TableEncoding.learn(table.assign(genotype=["AA", "Aa", "aa", "AA"]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "?", "2"] * 10, r"'\?'"),
        ([1.5, "n.d.", 2] * 10, "n.d."),
        (["1,5", "2,25", "3"] * 10, "1,5"),
        (["$1,200", "$30", "$4"] * 10, "1,200"),
        ([f"{i % 15} kg" for i in range(30)], "0 kg"),
        ([1.0, np.inf, 2.0] * 10, "infinity"),
        ([1j, 2, 3] * 10, "1j"),
        ([[1], [2], [3]] * 10, r"\[1\]"),
        (pd.date_range("2020-01-01", periods=30), "dates.*2020-01-01"),
        (pd.to_timedelta([1, 2, 3] * 10, unit="D"), "dates"),
        (["2020-01-31", "2021-03-01"] * 15, "dates.*2020-01-31"),
        (["1/2/2020", "3/4/2020"] * 15, "dates.*1/2/2020"),
        (["5 March 2020", "Apr 7, 2020"] * 15, "dates.*5 March"),
        ([f"P{i:03}" for i in range(30)], "identifier.*P000"),
        (range(1, 31), "identifier"),
    ],
)
def test_ambiguous_columns_are_refused(cells, message):
    with pytest.raises(DataError, match=f"'odd'.*{message}"):
        TableEncoding.learn(pd.DataFrame({"odd": cells}))


def test_numeric_identifiers():
    numbers = np.random.default_rng(0).permutation(1000)[:30]
    with pytest.raises(DataError, match=r"'patient_id'.*identifier"):
        TableEncoding.learn({"patient_id": numbers})
    assert TableEncoding.learn({"patient_id": numbers}, kinds={"patient_id": "number"}).columns
    assert TableEncoding.learn({"paid": numbers}).columns
    assert TableEncoding.learn(np.arange(30.0)[:, None]).columns
    assert TableEncoding.learn(np.arange(30)[:, None]).columns


@pytest.mark.parametrize("levels", [["<3", ">=3"], ["18-25", "26-40"], ["2 doors", "4 doors"]])
def test_categories_may_mention_numbers(levels):
    assert TableEncoding.learn({"group": levels * 15}).kinds == {"group": "category"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="size"), "'size' is missing"),
        (lambda t: pd.concat([t, t[["size"]]], axis=1), "'size' appears more than once"),
        (lambda t: t.assign(size="1,5"), "'size'.*1,5"),
        (lambda t: t.assign(size=-np.inf), "'size'.*infinity"),
        (lambda t: t.assign(visits=1.5), "'visits'.*1.5.*not a count"),
        (lambda t: t.to_numpy()[:, :3], "3 columns"),
        (lambda t: t.to_numpy()[0], "shape"),
    ],
)
def test_bad_new_rows_are_refused(table, change, message):
    encoding = TableEncoding.learn(table, kinds={"visits": "count"})
    with pytest.raises(DataError, match=message):
        encoding.encode(change(table))


def test_bad_training_input_is_refused(table):
    with pytest.raises(DataError, match="'weight'"):
        TableEncoding.learn(table, kinds={"weight": "number"})
    with pytest.raises(DataError, match="'ordinal'"):
        TableEncoding.learn(table, kinds={"size": "ordinal"})
    with pytest.raises(DataError, match="constant or empty"):
        TableEncoding.learn(table[:1])
    with pytest.raises(DataError, match="duplicate of 'a'"):
        TableEncoding.learn(pd.read_csv(io.StringIO("a,a\n1,1\n2,2")))
    with pytest.raises(DataError, match="not a saved"):
        TableEncoding.from_dict({"names": []})


def test_a_space_after_the_separator_does_not_turn_a_gap_into_a_level():
    spaced = pd.DataFrame({"sex": [" male", " NA", " female"], "size": [" 1.5", " NA", " 2"]})
    encoded = TableEncoding.learn(spaced).encode(spaced)
    np.testing.assert_array_equal(encoded["x_category"].ravel(), [1, np.nan, 0])
    np.testing.assert_array_equal(encoded["x"].ravel(), [1.5, np.nan, 2])


def test_integer_column_names_are_names(rng):
    frame = pd.DataFrame(rng.normal(size=(5, 3)))
    shuffled = frame[[2, 0, 1]]
    encoding = TableEncoding.learn(shuffled)
    for table in (frame, frame.to_dict("records"), shuffled, shuffled.to_numpy()):
        np.testing.assert_array_equal(encoding.to_matrix(table), shuffled)


def test_nan_and_nat_are_names():
    table = pd.DataFrame({"name": ["Nan", "Nat", "nan", "Bo"], "size": ["1", "NAN", "3", "NaN"]})
    encoding = TableEncoding.learn(table)
    for form in (table, encoding.clean(table)):
        np.testing.assert_array_equal(
            encoding.to_matrix(form).T, [[0, 2, nan, 1], [1, nan, 3, nan]]
        )


def test_an_arrow_dictionary_is_a_category():
    saved = pd.DataFrame({"zone": pd.Categorical(["10", "20", "35"])}).to_parquet()
    table = pd.read_parquet(io.BytesIO(saved), dtype_backend="pyarrow")
    assert TableEncoding.learn(table).kinds == {"zone": "category"}


def test_a_few_grades_are_a_category():
    for grades in (["0", "1", "2", "3+"], ["2", "4", "more"]):
        assert TableEncoding.learn({"children": grades * 5}).kinds == {"children": "category"}
    with pytest.raises(DataError, match="where a number is expected"):
        TableEncoding.learn({"children": ["0", "1", "2", "?"] * 5})


@pytest.mark.parametrize(
    "cells", [[1e160, 2e160], [1e-160, 2e-160], [f"t{i // 2}" for i in range(20_002)]]
)
def test_a_column_past_a_limit_is_refused(cells):
    with pytest.raises(DataError, match=r"'odd'.*limit"):
        TableEncoding.learn({"odd": cells})


def test_codes_that_only_case_separates_draw_a_warning():
    with pytest.warns(UserWarning, match=r"'genotype' holds \['AA', 'Aa', 'aa'\]"):
        TableEncoding.learn({"genotype": ["AA", "Aa", "aa", "untyped"]})


def test_a_few_readings_above_a_limit_of_detection_are_no_category():
    with pytest.raises(DataError, match="'troponin' holds '<5'"):
        TableEncoding.learn({"troponin": ["<5"] * 111 + [str(6 + 37 * i) for i in range(9)]})


def test_levels_keep_their_order_and_their_spelling():
    order = ["Mild", "Moderate", "HIV", "Absent"]
    table = pd.DataFrame({"stage": pd.Categorical(order[::-1], order, ordered=True)})
    encoding = TableEncoding.from_dict(json.loads(json.dumps(TableEncoding.learn(table).to_dict())))
    assert encoding.columns[0].level_names == tuple(order)
    np.testing.assert_array_equal(encoding.encode(table)["x_category"][:, 0], [3, 2, 1, 0])
    assert TableEncoding.learn(encoding.clean(table)).columns == encoding.columns
