"""New visits as one frame."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

import pymc_discpost as dp

PATIENT, AGE = np.array([2, 0, 0, 1, 2, 2]), np.array([-1, 0.2, 1])
TIME = np.array([0, 0, 1, 0, 2, 1.0])
MARKERS = np.random.default_rng(0).normal(size=(6, 2))
POINT = {"slope": np.array([0.6, -0.3])}


def build(first=0):
    with pm.Model(coords={"marker": ["bili", "albumin"], "visit": range(6)}) as model:
        c = pm.Bernoulli("c", logit_p=0.7 * pm.Data("age", AGE), observed=[0, 1, 1])
        ill = c[pm.Data("patient", PATIENT + first) - first] * pm.Data("time", TIME)
        mean = ill[:, None] * pm.Normal("slope", dims="marker")
        pm.Normal("x", mean, observed=MARKERS, dims=("visit", "marker"))
    return dp.generative(model, "c")


@pytest.fixture(scope="module")
def model():
    return build()


def frame(ids):
    columns = {"albumin": MARKERS[:, 1], "note": "seen", "bili": MARKERS[:, 0], "time": TIME}
    return pd.DataFrame({"patient": pd.Series(ids)[PATIENT].values, "age": AGE[PATIENT], **columns})


def expected():
    gains = stats.norm.logpdf(MARKERS, TIME[:, None] * POINT["slope"]) - stats.norm.logpdf(MARKERS)
    return expit(0.7 * AGE + np.bincount(PATIENT, gains.sum(axis=1)))


FORMS = {
    "as it is": lambda visits: visits,
    "shuffled": lambda visits: visits.sample(frac=1, random_state=0),
    "indexed by id": lambda visits: visits.set_index("patient"),
    "blank lines": lambda visits: visits.reindex(range(8)),
    "age given once": lambda visits: visits.assign(age=visits["age"].where(TIME == 0)),
}


@pytest.mark.parametrize("ids", [[4107, 312, 9001], ["P-17", "P-03", "P-40"]], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_results_carry_the_ids(model, ids, form):
    found = dp.predict_proba(model, POINT, FORMS[form](frame(ids)))
    assert len(found) == 3
    np.testing.assert_allclose(found.sel(row=ids)[:, 1], expected())


def test_a_model_that_numbers_its_patients_from_one():
    found = dp.predict_proba(build(first=1), POINT, frame(list("abc")))
    np.testing.assert_allclose(found[:, 1], expected())


def test_labels_masks_and_imputed_visits_follow_the_frame(model):
    visits = frame(list("cba")).assign(c=np.array([0, 1, 1])[PATIENT]).set_axis(list("uvwxyz"))
    hide = {"x": (visits["time"] > 1).sort_index(ascending=False)}
    found = dp.impute(model, {"slope": [100.0, 0.0]}, visits, hide=hide, random_seed=0)["x"][0, 0]
    assert found["line_row"].values.tolist() == list(visits["patient"])
    np.testing.assert_allclose(found[TIME <= 1], MARKERS[TIME <= 1])
    assert found[4, 0] == pytest.approx(200, abs=5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda visits: visits.assign(age=TIME), r"\"age\".*visits of 'a'"),
        (lambda visits: visits.drop(columns="patient"), 'no column "patient"'),
        (lambda visits: visits.drop(columns="bili"), '"x" is not in the data'),
        (lambda visits: visits.assign(patient=visits["patient"].where(TIME < 2)), "no id"),
    ],
)
def test_what_is_ambiguous_is_refused(model, change, message):
    with pytest.raises(dp.DataError, match=message):
        dp.predict_proba(model, POINT, change(frame(list("abc"))))


def test_the_plot_shows_the_risk_after_each_visit(model):
    ax = dp.plots.risk_over_visits(model, POINT, "time", frame(["$a", "b", "c"]))
    after = [dp.predict_proba(model, POINT, hide={"x": until < TIME})[2, 1] for until in range(3)]
    np.testing.assert_allclose(ax.lines[2].get_xydata(), np.c_[range(3), after])
    assert ax.lines[0].get_label() == r"\$a"
