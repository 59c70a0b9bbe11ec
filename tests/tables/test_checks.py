import warnings

import numpy as np
import pytest

from pymc_discpost.errors import DataWarning
from pymc_discpost.tables.checks import check_new_rows, check_training, profile_columns

pytestmark = pytest.mark.filterwarnings("error")


def ages(rows=80, seed=0):
    return np.random.default_rng(seed).normal(50, 10, rows).round()


@pytest.mark.parametrize(
    "odd", [[-999], [-99] * 20, [999], [998, 999], [-999, 9999], [ages().sum()], [1e200]]
)
def test_a_far_value_is_named(odd):
    with pytest.warns(DataWarning, match="'age' holds") as caught:
        check_training({"age": np.append(ages(), odd)})
    assert any(f"{value:g}" in str(caught[0].message) for value in odd)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("seed", range(5))
def test_sound_columns_with_random_gaps_draw_nothing(seed):
    rng = np.random.default_rng(seed)

    def columns(rows):
        drawn = {
            "normal": rng.normal(size=rows),
            "skewed": rng.lognormal(size=rows),
            "mostly zero": rng.exponential(size=rows) * (rng.random(rows) < 0.2),
            "flag": rng.random(rows) < 0.1,
            "count": rng.poisson(30, rows),
            "income": rng.integers(10**4, 10**5, rows),
            "constant": np.ones(rows),
        }
        return {name: np.where(rng.random(rows) < 0.3, np.nan, x) for name, x in drawn.items()}

    training = columns(100)
    assert check_training(training, rng.choice([0, 1, 2, np.nan], 100)) is None
    for rows in (0, 1, 5, 1000):
        check_new_rows(columns(rows), profile_columns(training), purely_discriminative=True)


@pytest.mark.parametrize(("step", "kept"), [(1, 100), (1, 60), (10, 100)])
def test_a_row_counter_in_any_order(step, kept):
    numbers = np.random.default_rng(0).permutation(100)[:kept] * step + 1000.0
    with pytest.warns(DataWarning, match="'No' gives each row its own number"):
        check_training({"No": numbers})
    check_training({"No": numbers}, categories={"No"})


def test_gaps_that_follow_the_class():
    codes = np.arange(80.0) % 4
    with pytest.warns(DataWarning, match="'age' is missing in 100% of the rows of class c"):
        check_training({"age": np.where(codes == 2, np.nan, ages())}, codes, classes=[*"abcd"])


@pytest.mark.parametrize("rows", [60, 2000])
def test_a_measurement_as_the_class(rows):
    classes, codes = np.unique(ages(rows), return_inverse=True)
    with pytest.warns(DataWarning, match="classes.*measurement"):
        check_training({}, codes.astype(float), classes=classes)
    check_training({}, np.arange(600.0) % 30, classes=np.arange(30))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ([-999.0], "holds -999"),
        (np.append(ages(seed=1), 999), "holds 999"),
        ([0.05], "holds 0.05"),
        (ages(seed=1) / 12, "outside its training range"),
        ([np.nan] * 20, "complete in training"),
    ],
)
def test_new_rows(new, message):
    with pytest.warns(DataWarning, match=f"'age'.*{message}"):
        check_new_rows(
            {"age": np.array(new)}, profile_columns({"age": ages()}), purely_discriminative=True
        )


def test_a_lost_column_matters_only_without_a_model_of_it():
    with warnings.catch_warnings(record=True) as caught:
        check_new_rows({"age": np.full(20, np.nan)}, profile_columns({"age": ages()}))
    assert not caught


def test_many_columns_share_one_warning():
    with pytest.warns(DataWarning, match=r"\[3, 4,.* and 17 more") as caught:
        check_training({j: np.append(ages(), -999) for j in range(50)})
    assert len(caught) == 1


def test_copies_of_one_value_just_outside_the_range_count_once():
    profiles = profile_columns({"age": np.linspace(40, 90, 50)}, set())
    with warnings.catch_warnings(action="error"):
        check_new_rows({"age": np.full(30, 93.0)}, profiles)
    for ages in (np.zeros(30), np.linspace(91, 95, 30)):
        with pytest.warns(DataWarning, match="lies outside its training range"):
            check_new_rows({"age": ages}, profiles)
