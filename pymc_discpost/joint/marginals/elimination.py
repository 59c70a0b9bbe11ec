"""Sum the unknowns out one at a time, so that a chain costs a sum and not a product."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import constant
from pymc_discpost.graph.stability import logsumexp
from pymc_discpost.joint.marginals.plates import Factor
from pymc_discpost.joint.marginals.unknown import Unknown


@dataclass(frozen=True)
class Step:
    """An unknown to sum out, and all those whose states are combined to do so."""

    unknown: Unknown
    clique: frozenset[Unknown]


def size(clique: Iterable[Unknown], cap: int | None = None) -> int:
    """The number of joint states, with at most `cap` nodes for each integral."""
    return prod(min(u.order, cap) ** u.dimensions if u.order and cap else u.states for u in clique)


def plan(factors: list[Factor], unknowns: list[Unknown]) -> list[Step]:
    """A greedy order: the innermost plates first, and among those the cheapest sum."""
    scopes, remaining, steps = {frozenset(f.plates) for f in factors}, list(unknowns), []

    def clique(unknown: Unknown) -> frozenset[Unknown]:
        return frozenset([unknown]).union(*(scope for scope in scopes if unknown in scope))

    while remaining:
        unknown = min(remaining, key=lambda u: (-len(u.plates), size(clique(u))))
        steps.append(Step(unknown, clique(unknown)))
        scopes = {s for s in scopes if unknown not in s} | {steps[-1].clique - {unknown}}
        remaining.remove(unknown)
    return steps


def eliminate(factors: list[Factor], steps: list[Step]) -> list[Factor]:
    """The factors that are left after the steps."""
    for step in steps:
        touching = [factor for factor in factors if step.unknown in factor.plates]
        factors = [factor for factor in factors if factor not in touching]
        factors.append(_sum_out(touching, step.unknown))
    return factors


def total_by_state(factors: list[Factor], unknown: Unknown) -> TensorVariable:
    """The factors' sum, with an axis for the unknown's states and then one for each plate."""
    shape, n = unknown.index.type.shape, unknown.states
    states = np.broadcast_to(np.arange(n).reshape(n, *[1] * len(shape)), (n, *shape))
    total = pt.add(*(_by_cell(factor.term, factor.plates[unknown]) for factor in factors))
    return batch(total, {unknown.index: constant(states.copy())})


def _by_cell(term: TensorVariable, plates: tuple[int, ...]) -> TensorVariable:
    others = [axis for axis, n in enumerate(term.type.shape) if axis not in plates and n != 1]
    return (term.sum(axis=others, keepdims=True) if others else term).dimshuffle(plates)


def total(factors: list[Factor]) -> TensorVariable:
    """The sum of all the cells of factors that read no unknown."""
    return pt.add(*(_by_cell(f.term, ()) for f in factors)) if factors else constant(0.0)


def _sum_out(factors: list[Factor], unknown: Unknown) -> Factor:
    term = logsumexp(total_by_state(factors, unknown), 0)
    if unknown.seen is not None:  # A seen cell was counted once for each state.
        term -= unknown.seen.dimshuffle(unknown.plates) * np.log(unknown.states)
    plates: dict[Unknown, tuple[int, ...]] = {}
    for factor in factors:
        own = factor.plates[unknown]
        for other, axes in factor.plates.items():
            moved = tuple(own.index(axis) for axis in axes if axis in own)
            if len(moved) < len(axes) or plates.setdefault(other, moved) != moved:
                raise ModelError(
                    f'The cells of "{unknown.name}" and "{other.name}" cross, so neither can be '
                    "summed out cell by cell. Write one of them as a variable for each cell."
                )
    del plates[unknown]
    return Factor(term, plates)
