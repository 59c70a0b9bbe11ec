"""The studies' machinery."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import mutual_info_score
from support import grid

import pymc_discpost as dp
from pymc_discpost.experiments import document_study
from pymc_discpost.experiments.__main__ import main
from pymc_discpost.experiments.corpora import mutual_information
from pymc_discpost.experiments.metropolis import Metropolis
from pymc_discpost.experiments.runner import run_resumably

rng = np.random.default_rng(0)


def test_an_interrupted_run_resumes_where_it_stopped(tmp_path):
    calls, tasks = [], [{"size": size, "k": 0.5} for size in ("32", "70%", "100")]

    def work(stop_at, size, k):
        if size == stop_at:
            raise KeyboardInterrupt
        calls.append(size)
        return [{"score": len(size) / 3}]

    with pytest.raises(KeyboardInterrupt):
        run_resumably(work, ("100",), tasks, tmp_path / "a.csv")
    resumed = run_resumably(work, (None,), tasks, tmp_path / "a.csv")
    assert calls == ["32", "70%", "100"]
    pd.testing.assert_frame_equal(resumed, run_resumably(work, (None,), tasks, tmp_path / "b.csv"))


def test_mutual_information_equals_scikit_learns():
    counts, labels = rng.poisson(0.7, (40, 5)), rng.integers(3, size=40)
    sparse = scipy.sparse.csr_matrix(counts)
    by_presence = [mutual_info_score(labels, column > 0) for column in counts.T]
    np.testing.assert_allclose(mutual_information(sparse, labels, "presence"), by_presence)
    documents, words = (
        np.repeat(axis.ravel(), counts.ravel()) for axis in np.indices(counts.shape)
    )
    by_token = [mutual_info_score(labels[documents], words == word) for word in range(5)]
    np.testing.assert_allclose(mutual_information(sparse, labels, "tokens"), by_token)


@pytest.mark.slow
def test_the_papers_metropolis_schedule_matches_a_grid():
    idata = Metropolis()(dp.discriminative(grid.model(), "c"), 0)
    assert 0.2 < idata.sample_stats["accepted"].mean() < 0.4
    means = idata.posterior["mu"].mean(["chain", "draw"])
    np.testing.assert_allclose(means, grid.posterior(0) @ grid.GRID, atol=0.12)


@pytest.mark.slow
def test_the_toy_command(tmp_path):
    main(["toy", "--quick", "--out", str(tmp_path)])
    scores = pd.read_csv(tmp_path / "toy_nuts_quick.csv").query("k == 2 and n == 128")
    means = scores.groupby("method")["perplexity"].mean()
    assert means["discriminative"] < means["standard"] - 0.1
    assert len(list(tmp_path.glob("*.png"))) == 2


@pytest.mark.slow
def test_the_document_study(tmp_path):
    labels = np.arange(300) % 3
    counts = rng.poisson(8 * rng.dirichlet(np.ones(40), 3)[labels])
    document, word = np.nonzero(counts)
    cells = pd.DataFrame({"document": document, "word": word, "count": counts[document, word]})
    cells.to_csv(tmp_path / "made_counts.csv.gz")
    pd.DataFrame({"document": range(300), "label": labels}).to_csv(tmp_path / "made_labels.csv")
    results = document_study(tmp_path, tmp_path, settings=["unigrams, Dirichlet 1"], quick=True)
    scores = results.set_index("method")["perplexity"]
    assert scores["standard"] < 1.6 < scores["conditional ML"]
