"""Probabilities for new rows."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax
from support.checks import trace_of, with_gaps
from support.zoo import CASES, COV, GAUSS, LPI, M0, M1, MU, PI, SCALAR, SD, X, Y

import pymc_discpost as dp

rng = np.random.default_rng(1)
NEW = with_gaps(rng.normal(size=(11, 4)), 0.3, rng)


def oracle(x, mu=MU):
    return softmax(LPI + np.nansum(stats.norm.logpdf(x[:, None], mu, SD), axis=-1), axis=1)


def rewritten(name):
    return dp.discriminative(CASES[name]().model, "c")


@pytest.mark.parametrize("rows", [0, 1, 7, 11])
@pytest.mark.parametrize(
    ("name", "key"),
    [("index", "x"), ("single_row", "x"), ("data_containers", "x"), ("data_containers", "x_data")],
)
def test_any_number_of_rows_with_gaps_in_new_places(name, key, rows):
    result = dp.predict_proba(rewritten(name), GAUSS, {key: NEW[:rows]})
    assert result.dims == ("row", "class")
    np.testing.assert_allclose(result, oracle(NEW[:rows]))


@pytest.mark.parametrize(
    "spell",
    [
        np.ma.masked_invalid,
        lambda x: np.ma.masked_array(np.nan_to_num(x, nan=99), np.isnan(x)),
        lambda x: np.where(np.isnan(x), None, x).tolist(),
        lambda x: np.where(np.isnan(x), pd.NA, x),
        lambda x: pd.DataFrame(x).astype("Float64"),
        lambda x: pd.DataFrame(x).astype("float64[pyarrow]"),
    ],
)
def test_every_spelling_of_a_gap(spell):
    np.testing.assert_allclose(
        dp.predict_proba(rewritten("index"), GAUSS, {"x": spell(NEW)}), oracle(NEW)
    )


def test_class_names_columns_and_index_follow_their_labels():
    frame = pd.DataFrame(NEW, columns=list("pqrs"), index=range(100, 111))
    result = dp.predict_proba(rewritten("dims_coords"), GAUSS, {"x": frame[list("sqpr")]})
    assert list(result["class"].values) == ["a", "b", "c"]
    assert result["row"][0] == 100
    np.testing.assert_allclose(result, oracle(NEW))
    with pytest.raises(dp.DataError, match="'q' is missing"):
        dp.predict_proba(rewritten("dims_coords"), GAUSS, {"x": frame.rename(columns={"q": "t"})})


def test_coords_of_the_right_length_are_not_taken_for_the_classes():
    with pm.Model(coords={"feature": list("pqr")}) as model:
        sd = pm.HalfNormal("sd", dims="feature")
        c = pm.Categorical("c", PI, observed=Y)
        pm.Normal("x", pm.Normal("mu", shape=(3, 3))[c], sd, observed=X[:, :3])
    result = dp.predict_proba(model, {"mu": MU[:, :3], "sd": SD[0, :3]}, target="c")
    assert list(result["class"].values) == [0, 1, 2]


def test_the_mean_is_over_probabilities_whatever_the_block_size(monkeypatch):
    monkeypatch.setattr("pymc_discpost.joint.blocks._BLOCK_CELLS", 100)
    monkeypatch.setattr("pymc_discpost.joint.blocks._FEWEST_ROWS", 4)
    mu = rng.normal(size=(2, 5, 3, 4))
    idata = trace_of(mu=mu, pi=np.tile(PI, (2, 5, 1)), sd=np.tile(SD, (2, 5, 1, 1)))
    expected = np.array([[oracle(NEW, draw) for draw in chain] for chain in mu])
    kept = dp.predict_proba(rewritten("index"), idata, {"x": NEW}, keep_draws=True)
    assert kept.dims == ("chain", "draw", "row", "class")
    np.testing.assert_allclose(kept, expected)
    plain = dp.predict_proba(
        CASES["index"]().model, idata, {"x": NEW}, target="c", progressbar=True
    )
    np.testing.assert_allclose(plain, expected.mean(axis=(0, 1)))


def test_rows_on_the_second_axis():
    case = CASES["features_first"]()
    result = dp.predict_proba(case.model, case.point, {"x": NEW.T}, target="c")
    np.testing.assert_allclose(result, oracle(NEW))


def test_a_new_gap_in_a_parent_is_integrated():
    data = {"x": [np.nan, 0.4], "x1": [0.3, np.nan]}
    result = dp.predict_proba(rewritten("tree_augmented"), SCALAR | {"b": M1}, data)
    cells = [stats.norm.logpdf(0.3, M1 * M0, np.hypot(1, M1)), stats.norm.logpdf(0.4, M0)]
    np.testing.assert_allclose(result, softmax(LPI + cells, axis=1))


def test_documents_of_new_lengths():
    case, counts = CASES["multinomial_row_totals"](), np.array([[0, 0, 0, 0], [30, 1, 0, 2]])
    result = dp.predict_proba(case.model, case.point, {"x": counts}, target="c")
    np.testing.assert_allclose(result, softmax(LPI + counts @ np.log(case.point["beta"]).T, axis=1))


def test_a_statistic_of_a_covariate_keeps_its_training_value():
    with pm.Model() as model:
        w = pm.Data("w", X[:, 1])
        c = pm.Categorical("c", PI, observed=Y)
        pm.Normal("x", pm.Normal("mu", shape=3)[c] * (w - w.mean()), 1, observed=X[:, 0])
    result = dp.predict_proba(dp.discriminative(model, "c"), {"mu": M0}, {"x": [0.2], "w": [3.0]})
    expected = softmax(LPI + stats.norm.logpdf(0.2, M0 * (3 - X[:, 1].mean())))
    np.testing.assert_allclose(result[0], expected)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("index", {"z": NEW}, "neither an observed variable"),
        ("index", NEW, "Name its variable"),
        ("index", {"x": NEW[:, :3]}, r"needs \(rows, 4\)"),
        ("index", {"x": NEW[0]}, r"needs \(rows, 4\)"),
        ("index", {"x": np.full((1, 4), np.inf)}, "infinite"),
        ("index", {"x": [list("abcd")]}, "not an array of numbers"),
        ("tree_augmented", {"x": [0.0]}, '"x1" is not in the data'),
        ("tree_augmented", {"x": [0.0], "x1": [0.0, 1.0]}, "different numbers of rows"),
        ("covariate_in_class_prior", {"x": [0.0]}, 'covariate "w" is not in the data'),
        ("covariate_in_class_prior", {"x": [0.0], "w": [[0, np.nan, 0]]}, '"w" has a gap'),
        ("hierarchical_groups", {"x": X[:, 0]}, r"wrap it in pm\.Data"),
        ("structural_zero_rate", {"x": [1.5]}, "fractional"),
        ("structural_zero_rate", {"x": [-1]}, "cannot give"),
        ("categorical_features", {"x": [[0, 1, 2, 0]]}, "codes 0 to 1"),
        ("zero_density_class", {"x": [-5.0]}, "zero under every class"),
    ],
)
def test_bad_data_is_refused(name, data, message):
    with pytest.raises(dp.DataError, match=message):
        dp.predict_proba(rewritten(name), CASES[name]().point, data)


@pytest.mark.parametrize("code", [-1, 2])
def test_a_group_that_the_model_lacks_is_refused(code):
    with pm.Model() as model:
        c, group = pm.Categorical("c", PI, observed=Y), pm.Data("group", np.arange(7) % 2)
        pm.Normal("x", pm.Normal("mu", shape=(3, 2))[c, group], observed=X[:, 0])
    with pytest.raises(dp.DataError, match=f'"group" holds {code}, which is out of range'):
        dp.predict_proba(model, {"mu": MU[:, :2]}, {"x": [0.0], "group": [code]}, target="c")


def test_the_wrong_trace_or_model_is_refused(monkeypatch):
    with pytest.raises(dp.DataError, match='no draws of "sd"'):
        dp.predict_proba(rewritten("index"), {"pi": PI, "mu": MU})
    with pytest.raises(dp.DataError, match="shape"):
        dp.predict_proba(rewritten("index"), GAUSS | {"mu": COV})
    with pytest.raises(dp.ModelError, match="Pass target="):
        dp.predict_proba(CASES["index"]().model, GAUSS)
    model = rewritten("index")
    monkeypatch.setattr("pymc_discpost.memory._physical_limit", lambda: 10)
    with pytest.raises(dp.DataError, match="GB of memory"):
        dp.predict_proba(model, GAUSS)


def test_a_copy_of_a_model_with_a_deterministic_for_each_row():
    x = np.array([0.0, 1.0, 2.0])
    w = np.array([0.1, 0.5, 0.9])
    with pm.Model() as model:
        c = pm.Bernoulli("c", 0.5, observed=[0, 1, 1])
        mean = pm.Deterministic("mean", pm.Normal("b") * (c + pm.Data("w", w)))
        pm.Normal("x", mean, observed=x)
    joint = np.exp(-((x[:, None] - 0.8 * (w[:, None] + [0, 1])) ** 2) / 2)
    found = dp.predict_proba(dp.discriminative(model, "c").copy(), {"b": 0.8})
    np.testing.assert_allclose(found, joint / joint.sum(axis=1, keepdims=True))
