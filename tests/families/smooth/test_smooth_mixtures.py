"""The closed form is held equal to the PyMC model, and both to the family's definition."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import logsumexp, softmax

import pymc_discpost as dp
from pymc_discpost.families import TableEncoding, smooth_mixtures
from pymc_discpost.families.smooth.basis import Basis
from pymc_discpost.families.smooth.density import SmoothDensity, component_scores
from pymc_discpost.fitting.density import Density
from pymc_discpost.tables import encode_labels

KINDS = {"visits": "count"}


def mixed_table(rng, rows=40, gaps=0.0, classes=3):
    table = pd.DataFrame(
        {
            "dose": rng.lognormal(0, 1.5, rows),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "grade": rng.integers(1, 6, rows),
            "flag": rng.integers(0, 2, rows),
            "smokes": rng.choice(["yes", "no"], rows),
            "visits": rng.poisson(3, rows),
        }
    )
    labels = (np.arange(rows) % classes).astype(float)
    labels[-2:] = np.nan
    return table.mask(rng.random(table.shape) < gaps * (table.columns != "grade")), labels


def closed_form(table, labels, weights=None, **options):
    encoding = TableEncoding.learn(table, kinds=KINDS)
    cells = encoding.to_matrix(table)
    return SmoothDensity(encoding, cells, encode_labels(labels), weights, **options), cells


@pytest.mark.parametrize(("gaps", "classes", "components"), [(0, 2, 1), (0.2, 3, 2)])
def test_the_closed_form_equals_the_rewritten_model(rng, gaps, classes, components):
    table, labels = mixed_table(rng, gaps=gaps, classes=classes)
    model = smooth_mixtures(table, labels, kinds=KINDS, components=components)
    rewritten = Density(dp.discriminative(model, "c"))
    density, _ = closed_form(table, labels, components=components, precision=np.float64)
    single, _ = closed_form(table, labels, components=components)
    positions = density.start + rng.normal(0, 0.7, size=(1, 3, density.start.size))
    for position in positions[0]:
        expected = np.append(*rewritten(position))
        np.testing.assert_allclose(np.append(*density(position)), expected, rtol=1e-7, atol=1e-9)
        np.testing.assert_allclose(np.append(*single(position)), expected, rtol=1e-4, atol=1e-3)
    assert density.constrained(positions).equals(rewritten.constrained(positions))


def test_a_gap_is_its_column_summed_out(rng):
    table, labels = mixed_table(rng)
    density, cells = closed_form(table, labels, components=2)
    basis = density.prior.basis
    draw = density.constrained(density.start + rng.normal(size=(1, 1, density.start.size)))
    intercepts, weights = component_scores(density.prior, draw, np.zeros(0, int))
    model = smooth_mixtures(table, labels, kinds=KINDS, components=2)
    encoding = TableEncoding.learn(table, kinds=KINDS)
    for j, values in ((1, [0, 1, 2]), (2, [1, 2, 3, 4, 5])):
        rows = np.tile(cells[0], (len(values), 1))
        rows[:, j] = values
        scores = intercepts + weights[:, 0] @ basis.terms(rows).T
        joint = logsumexp(scores, b=basis.columns[j].shares, axis=1).reshape(3, 2)
        rows[:, j] = np.nan
        found = dp.predict_proba(model, draw, encoding.split(rows[:1]), target="c")
        np.testing.assert_allclose(found[0], softmax(logsumexp(joint, axis=1)))


def test_the_gradient_with_weights_gaps_and_many_levels(rng):
    table, labels = mixed_table(rng, rows=900, gaps=0.1)
    table["town"] = pd.Series(rng.integers(600, size=900)).map("t{}".format).mask(table.dose > 5)
    weights = rng.integers(1, 3, 900).astype(float)
    density, _ = closed_form(table, labels, weights, precision=np.float64)
    position, direction = rng.normal(size=(2, density.start.size))
    position = density.start + position / 2
    values = [density(position + step * direction)[0] for step in (-1e-6, 1e-6)]
    assert np.diff(values)[0] / 2e-6 == pytest.approx(density(position)[1] @ direction, rel=1e-5)


def test_the_terms_are_centred_and_the_curves_hold_no_line(rng):
    table, _ = mixed_table(rng, rows=200)
    encoding = TableEncoding.learn(table[["dose", "grade"]])
    cells = encoding.to_matrix(table)
    basis = Basis.learn(encoding.columns, cells)
    for span in basis.spans:
        terms = basis.terms(cells)[:, span]
        np.testing.assert_allclose(terms.mean(axis=0), 0, atol=1e-12)
        np.testing.assert_allclose(terms[:, 0] @ terms[:, 1:], 0, atol=1e-9)


def test_without_effects_it_draws_the_pooled_columns(rng):
    table, _ = mixed_table(rng, rows=400)
    model = smooth_mixtures(table[["grade", "flag"]], np.arange(400) % 2, effect_scale=1e-9)
    drawn = pm.draw(model["x"], 20, random_seed=rng)
    np.testing.assert_allclose(drawn.mean(axis=(0, 1)), table[["grade", "flag"]].mean(), atol=0.06)
