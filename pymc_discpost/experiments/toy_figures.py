"""The toy study's figures."""

import numpy as np
import pandas as pd

from pymc_discpost import plots

_TITLES = {0.0: "Full data", 0.5: "Half of the training cells missing"}


def draw_winners(results: pd.DataFrame, path: str) -> None:
    """Figure 1: each method's perplexity over the grid, shaded where it is the lowest."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5.6), layout="constrained")
    subfigures = figure.subfigures(2, squeeze=False)[:, 0]
    for subfigure, (missing, rows) in zip(subfigures, results.groupby("missing"), strict=True):
        subfigure.suptitle(_TITLES[missing], fontweight="bold")
        best = rows.pivot_table("perplexity", "k", "n", "min")
        methods = rows.groupby("method", sort=False)
        for ax, (method, own) in zip(subfigure.subplots(1, 3, sharey=True), methods, strict=True):
            scores = own.pivot_table("perplexity", "k", "n")
            wins = (scores == best).to_numpy()
            ax.imshow(wins, origin="lower", aspect="auto", cmap="Greys", vmin=0, vmax=1.3)
            for (i, j), score in np.ndenumerate(scores):
                colour = "white" if wins[i, j] else "black"
                ax.text(j, i, f"{score:.2f}", ha="center", va="center", size=8, color=colour)
            ax.set_xticks(range(scores.shape[1]), scores.columns)
            ax.set_yticks(range(scores.shape[0]), scores.index)
            ax.set(title=method, xlabel="training rows", ylabel="k")
            ax.label_outer()
    figure.savefig(path, dpi=100)


def draw_curves(results: pd.DataFrame, path: str) -> None:
    """Figure 2: perplexity against the training size, at k = 2."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (missing, rows) in zip(axes, results.groupby("missing"), strict=True):
        plots.learning_curves(rows, ax=ax)
        ax.set(title=_TITLES[missing], ylabel="test perplexity", ylim=(1.1, 2.6))
        ax.label_outer()
    figure.savefig(path, dpi=100)
