"""Models whose rows are sequences, and the textbook recursions for them."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import collect_default_updates
from scipy.special import logsumexp

LABELS = np.array([1, 0, 0, 1])
FIRST = np.array([0.2, 0.5, 0.3])


def markov_chain(name, moves, steps, **observed):
    """A chain of shape (step, row). `moves` is (row, from, to), or has the steps first."""
    rows = moves.shape[-3]
    later = pt.broadcast_to(moves, (steps - 1, rows, 3, 3))
    tables = pt.concatenate([pt.broadcast_to(FIRST, (1, rows, 3, 3)), later])

    def step(table, before):
        state = pm.Categorical.dist(table[pt.arange(before.shape[0]), before])
        return state, collect_default_updates([state], inputs=[table, before])

    def chain(tables, size):
        return pytensor.scan(step, [tables], [pt.zeros(tables.shape[1], "int64")], strict=True)[0]

    return pm.CustomDist(name, tables, dist=chain, signature="(t,n,s,s)->(t,n)", **observed)


def filtered(emissions, moves, first=FIRST):
    """From log emissions (..., step, state), NaN for gaps, and moves (..., step - 1, from, to)."""
    emissions = np.where(np.isnan(emissions), 0, emissions)
    with np.errstate(divide="ignore"):
        path = [np.log(first) + emissions[..., 0, :]]
        for t in range(1, emissions.shape[-2]):
            table = np.log(moves[..., (t - 1) % moves.shape[-3], :, :])
            path.append(logsumexp(path[-1][..., None] + table, axis=-2) + emissions[..., t, :])
    return np.stack(path, axis=-2)


def evidence(emissions, moves, first=FIRST):
    return logsumexp(filtered(emissions, moves, first)[..., -1, :], axis=-1)


def smoothed(emissions, moves):
    """Each step's posterior, by holding that step in each state in turn."""
    steps, states = emissions.shape[-2:]
    found = np.empty(emissions.shape)
    for t, s in np.ndindex(steps, states):
        held = emissions.copy()
        held[..., t, np.arange(states) != s] = -np.inf
        found[..., t, s] = np.exp(evidence(held, moves) - evidence(emissions, moves))
    return found
