"""The hidden Markov family, alone and in the classifier."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, softmax
from scipy.stats import norm

import pymc_discpost as dp
from pymc_discpost.tables.sequences import read_sequences

pytestmark = pytest.mark.usefixtures("short_chains")


def sequences(lengths, rng):
    labels = np.array(["falling", "rising"])[np.arange(len(lengths)) % 2]
    frames = []
    for n, label in zip(lengths, labels, strict=True):
        level = np.linspace(-2, 2, n) * (1 if label == "rising" else -1)
        frames.append(
            pd.DataFrame({"level": rng.normal(level, 0.5), "noise": rng.normal(50, 9, n)})
        )
    return frames, labels


def by_forward_recursion(posterior, training, frame):
    """One sequence's class probabilities under each draw."""
    steps = pd.concat(training)
    centre, scale = steps.mean().to_numpy(), steps.std(ddof=0).to_numpy()
    found = []
    for chain, draw in np.ndindex(posterior.sizes["chain"], posterior.sizes["draw"]):
        at = {name: x.to_numpy()[chain, draw] for name, x in posterior.items()}
        means = centre + scale * (
            at["state_mean"] + at["class_effect"][:, None] + at["state_effect"]
        )
        ahead, logs = at["first"], np.log(at["pi"])
        for step in frame.to_numpy():
            seen = ahead * np.exp(np.nansum(norm.logpdf(step, means, scale * at["sigma"]), axis=-1))
            logs = logs + np.log(seen.sum(axis=1))
            ahead = np.einsum("cs,cst->ct", seen / seen.sum(axis=1, keepdims=True), at["moves"])
        found.append(softmax(logs))
    return np.mean(found, axis=0)


@pytest.fixture
def fitted(rng):
    X, y = sequences([4, 6, 5, 3, 6, 6, 4, 5], rng)
    options = {"family_options": {"states": 2}, "generative_weight": 0.1, "random_state": 0}
    return X, y, dp.DiscriminativeClassifier("hidden_markov", **options).fit(X, y)


def test_sequences_of_any_length_get_the_forward_recursions_answer(fitted, rng):
    X, y, classifier = fitted
    new, _ = sequences([11, 2, 1], rng)
    new[0].iloc[3, 0] = np.nan
    expected = [by_forward_recursion(classifier.idata_.posterior, X, frame) for frame in new]
    found = classifier.predict_proba([frame[["noise", "level"]] for frame in new])
    np.testing.assert_allclose(found, expected, atol=1e-8)
    hidden = by_forward_recursion(classifier.idata_.posterior, X, new[1].assign(noise=np.nan))
    found = classifier.predict_proba([new[1][["level"]]], hide=["noise"])
    np.testing.assert_allclose(found, [hidden], atol=1e-8)

    parts = classifier.contributions(X[:2])
    assert {"level", "noise"} < set(parts)
    odds = logit(classifier.predict_draws(X[:2]).sel({"class": "rising"})).mean(["chain", "draw"])
    np.testing.assert_allclose(parts.sum(axis=1), odds, atol=1e-6)
    assert classifier.score(X, pd.Series(y, range(8, 0, -1))) == np.mean(classifier.predict(X) == y)
    with pytest.raises(dp.ModelError, match="use contributions"):
        classifier.importance()


@pytest.mark.slow
def test_a_compiled_classifier_of_sequences_is_saved(fitted, tmp_path):
    X, _, classifier = fitted
    for training_rows in (True, False):
        classifier.save(tmp_path / "fit.nc", training_rows=training_rows)
        loaded = dp.DiscriminativeClassifier.load(tmp_path / "fit.nc")
        np.testing.assert_allclose(loaded.predict_proba(X), classifier.predict_proba(X), atol=1e-8)


@pytest.mark.slow
@pytest.mark.python_linker
@pytest.mark.filterwarnings("ignore:Pareto k")
def test_a_classifier_of_sequences_is_cross_validated(fitted):
    classifier = fitted[-1]
    assert dp.loo(classifier, hide=["noise"]).probabilities.shape == (8, 2)
    assert dp.kfold(classifier, folds=[(range(6), [6, 7])]).probabilities.shape == (2, 2)


def test_every_form_of_sequences_is_read_alike():
    padded = np.array([[1.0, np.nan, 3.0], [4.0, np.nan, np.nan]])
    for form in (
        [[1, None, 3], [4]],
        [np.ma.masked_equal([1, 0, 3], 0), np.array([[4]])],
        pd.Series([[1, pd.NA, 3], [4]]),
        pd.DataFrame(padded),
    ):
        np.testing.assert_array_equal(read_sequences(form), padded[..., None])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "no sequences"),
        ([np.ones((2, 2)), np.ones((2, 3))], "different numbers of features"),
        ([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})], "differ in the column"),
        ([["high"]], "not an array of numbers"),
        ([[np.inf]], "infinity"),
    ],
)
def test_unreadable_sequences_are_refused(given, cause):
    with pytest.raises(dp.DataError, match=cause):
        read_sequences(given)
