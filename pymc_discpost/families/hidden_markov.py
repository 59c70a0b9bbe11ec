"""A hidden Markov chain for each class."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.pytensorf import collect_default_updates
from pytensor.tensor import TensorVariable

from pymc_discpost.families._classes import observe_classes
from pymc_discpost.families._inputs import (
    read_labels,
    require_positive,
    require_whole,
    standardisation,
)
from pymc_discpost.tables.matrices import read_matrix
from pymc_discpost.tables.sequences import Sequences, read_sequences, rows_of, steps_of


def hidden_markov(
    sequences: Sequences,
    labels: ArrayLike,
    *,
    states: int = 3,
    class_prior: float = 1.0,
    stickiness: float = 4.0,
    effect_scale: float = 0.5,
    log_sigma_scale: float = 0.5,
) -> pm.Model:
    """Build a model in which each class has its own chain of hidden states.

    Given the state, a step's features are independent and Normal, with one scale for each feature.
    A mean is the sum of a part for the state, which all classes share, a part for the class, and a
    part for both. States can swap places, so judge convergence on the predictions.

    Parameters
    ----------
    sequences : array-like of shape (rows, steps, features), or list of arrays or DataFrames
        Numbers, with gaps anywhere. In a list, each has a line for each step, and any length. A
        length itself says nothing of the class.
    labels : array-like of shape (rows,)
        A gap marks an unlabelled row.
    states : int, default 3
    class_prior : float, default 1
        The Dirichlet concentration of the class probabilities.
    stickiness : float, default 4
        The prior count of staying in a state, beyond the count of 1 that every move has.
    effect_scale : float, default 0.5
        The prior standard deviation of each of a class's two parts in a mean, in training standard
        deviations.
    log_sigma_scale : float, default 0.5
        That of the log of a standard deviation within a state, relative to the whole.

    Returns
    -------
    pm.Model
        It observes "c" and "x". The rewrite sums over "z", each step's state. New sequences may
        have any lengths.

    Examples
    --------
    >>> hidden_markov([[0.1, 0.3, 2.0], [1.8, 0.2]], ["rising", "falling"], states=2)["z"].ndim
    2
    """
    require_whole(2, states=states)
    require_positive(
        class_prior=class_prior,
        stickiness=stickiness,
        effect_scale=effect_scale,
        log_sigma_scale=log_sigma_scale,
    )
    x = read_sequences(sequences)
    steps = pd.DataFrame(steps_of(x))
    centre, scale = standardisation(read_matrix(steps, "Pass numbers."))
    coords, codes = read_labels(rows_of(x), labels, len(x))
    coords |= {"feature": steps.columns, "state": range(states), "next_state": range(states)}

    with pm.Model(coords=coords) as model:
        model.add_coord("step", length=x.sizes["step"])
        c = observe_classes(codes, class_prior)
        first = pm.Dirichlet("first", np.ones(states), dims=("class", "state"))
        counts = 1 + stickiness * np.eye(states)
        moves = pm.Dirichlet("moves", counts, dims=("class", "state", "next_state"))
        of_state = pm.Normal("state_mean", dims=("state", "feature"))
        of_class = pm.Normal("class_effect", 0, effect_scale, dims=("class", "feature"))
        of_both = pm.Normal("state_effect", 0, effect_scale, dims=("class", "state", "feature"))
        sigma = pm.LogNormal("sigma", 0, log_sigma_scale, dims="feature")

        # The first step moves from one further state, in which every chain starts.
        table = pt.concatenate([moves, first[:, None]], axis=1)[c]
        z = pm.CustomDist(
            "z",
            table,
            model.dim_lengths["step"],
            dist=_markov_chain,
            signature="(n,r,s),()->(t,n)",
            dims=("step", "row"),
        )
        means = centre + scale * (of_state + of_class[:, None] + of_both)
        dims = ("row", "step", "feature")
        pm.Normal("x", means[c[:, None], z.T], scale * sigma, observed=x.to_numpy(), dims=dims)
    return model


def _markov_chain(table: TensorVariable, steps: TensorVariable, size: object) -> TensorVariable:
    """States of shape (steps, rows), from each row's table of moves and its last line."""

    def move(before: TensorVariable, table: TensorVariable) -> tuple[TensorVariable, dict]:
        state = pm.Categorical.dist(table[pt.arange(before.shape[0]), before])
        return state, collect_default_updates([state], inputs=[before, table])

    start = pt.full(table.shape[:1], table.shape[-1])
    return pytensor.scan(move, None, [start], [table], n_steps=steps, strict=True)[0]
