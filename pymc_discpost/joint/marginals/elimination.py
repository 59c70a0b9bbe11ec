"""Remove the unknowns a few at a time, so that a chain costs a sum and not a product."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.batch import batch
from pymc_discpost.graph.edit import broadcast_to, constant, frontier, merged, reads
from pymc_discpost.graph.ops.gather import gather, pick
from pymc_discpost.graph.stability import logsumexp
from pymc_discpost.joint.marginals.adaptive import Adaptive, Noise
from pymc_discpost.joint.marginals.counts import Window
from pymc_discpost.joint.marginals.plates import Factor
from pymc_discpost.joint.marginals.quadrature import FixedNodes, Quadrature
from pymc_discpost.joint.marginals.unknown import Unknown

NodeRule = Adaptive | FixedNodes | Window


@dataclass(frozen=True)
class Step:
    """Unknowns to remove together, by a `rule` unless they are a list of states.

    The `clique` holds those whose states are combined to do so, these included.
    """

    unknowns: tuple[Unknown, ...]
    clique: frozenset[Unknown]
    rule: NodeRule | None

    @property
    def size(self) -> int:
        return self.unknowns[0].states if self.rule is None else self.rule.size


def plan(factors: list[Factor], unknowns: list[Unknown], quadrature: Quadrature) -> list[Step]:
    """A greedy order: the innermost plates first, and among those the cheapest sum.

    A mode is sought for each state of the lists, given which an integrand is simpler.
    """
    scopes = {frozenset(f.plates) for f in factors}
    remaining = list(unknowns)
    steps = []

    def clique(block: Iterable[Unknown]) -> frozenset[Unknown]:
        block = frozenset(block)
        return block.union(*(scope for scope in scopes if scope & block))

    def block_of(first: Unknown) -> tuple[Unknown, ...]:
        block = [first]
        for member in block if first.kind == "normal" and quadrature.follows_posterior else ():
            linked = clique([member])
            block += [
                u
                for u in remaining
                if u in linked and u not in block and _go_together(u, member, factors)
            ]
        return tuple(block)

    def cost(unknown: Unknown) -> tuple[int, float, bool]:
        sizes = (u.states if u.kind == "states" else 32 for u in clique([unknown]))
        return -len(unknown.plates), prod(map(float, sizes)), unknown.kind == "states"

    while remaining:
        block = block_of(min(remaining, key=cost))
        steps.append(Step(block, clique(block), quadrature.rule_for(block)))
        scopes = {s for s in scopes if s.isdisjoint(block)} | {steps[-1].clique - set(block)}
        remaining = [unknown for unknown in remaining if unknown not in block]
    return steps


def _go_together(first: Unknown, second: Unknown, factors: list[Factor]) -> bool:
    both = [f.plates for f in factors if first in f.plates and second in f.plates]
    is_alike = first.kind == second.kind and _plate_shape(first) == _plate_shape(second)
    return is_alike and all(plates[first] == plates[second] for plates in both)


def _plate_shape(unknown: Unknown) -> tuple[int, ...]:
    return tuple(unknown.index.type.shape[axis] for axis in unknown.plates)


def joint_states(steps: list[Step]) -> dict[Step, int]:
    """For each step, the number of joint states of its clique."""
    step_of = {unknown: step for step in steps for unknown in step.unknowns}
    return {
        step: prod(other.size for other in {step_of[u] for u in step.clique if u in step_of})
        * prod(u.states for u in step.clique if u not in step_of)
        for step in steps
    }


@dataclass(frozen=True)
class Removal:
    """The points that a step summed over, and the log of each one's part in the sum.

    Both are graphs of the unknowns that later steps remove, with shape (n, *plates, ...).
    """

    step: Step
    points: TensorVariable
    log_parts: TensorVariable

    def draw(self, noise: Noise) -> dict[Variable, Variable]:
        """A value of each unknown, given the later ones."""
        masses = pt.exp(self.log_parts - self.log_parts.max(axis=0))
        totals = pt.cumsum(masses, axis=0)
        chosen = (totals < noise(masses.type.shape[1:]) * gather(totals, -1)).sum(axis=0)
        point = pick(pt.moveaxis(self.points, 0, -1), pt.shape_padright(chosen))
        return _cells(self.step.unknowns, point, ())

    def probabilities(self) -> TensorVariable:
        """For a list of states: each cell's posterior on a last axis, given later unknowns."""
        [unknown] = self.step.unknowns
        weights = pt.exp(self.log_parts - logsumexp(self.log_parts, 0, keepdims=True))
        return pt.moveaxis(weights, 0, -1).reshape((*unknown.index.type.shape, unknown.states))

    def mean(self, graph: TensorVariable) -> TensorVariable:
        """A graph's posterior mean over the unknowns. It must read none that has plates."""
        block = self.step.unknowns
        if not reads(graph, [unknown.index for unknown in block]):
            return graph
        log_weights = self.log_parts - logsumexp(self.log_parts, 0, keepdims=True)
        weights = pt.shape_padright(pt.exp(log_weights), graph.ndim)
        values = batch(graph, _cells(block, self.points, self.points.type.shape[:1]))
        return pt.switch(weights > 0, weights * values, 0.0).sum(axis=0)


def eliminate(
    factors: list[Factor], steps: list[Step], noise: Noise | None = None
) -> tuple[list[Factor], list[Removal]]:
    """The factors that are left after the steps. With `noise`, the nodes suit drawing from."""
    removals = []
    for step in steps:
        touching = [f for f in factors if not f.plates.keys().isdisjoint(step.unknowns)]
        factors = [factor for factor in factors if factor not in touching]
        removals.append(_remove(touching, step, noise))
        factors.append(_summed(touching, removals[-1]))
    return factors, removals


def total_by_state(factors: list[Factor], unknown: Unknown) -> TensorVariable:
    """The factors' sum, with an axis for the unknown's states and then one for each plate."""
    shape = unknown.index.type.shape
    n = unknown.states
    states = np.broadcast_to(np.arange(n).reshape(n, *[1] * len(shape)), (n, *shape))
    return batch(total_by_cell(factors, [unknown]), {unknown.index: constant(states.copy())})


def total(factors: list[Factor]) -> TensorVariable:
    """The sum of all the cells of factors that read no unknown."""
    return pt.add(*(_by_cell(f.term, ()) for f in factors)) if factors else constant(0.0)


def total_by_cell(factors: list[Factor], block: Iterable[Unknown]) -> TensorVariable:
    """The factors' sum, with an axis for each plate of the block."""
    cells = [_by_cell(f.term, _plates_of(f, block)) for f in factors]
    return pt.add(*cells) if cells else constant(0.0)


def _plates_of(factor: Factor, block: Iterable[Unknown]) -> tuple[int, ...]:
    return next(factor.plates[unknown] for unknown in block if unknown in factor.plates)


def _by_cell(term: TensorVariable, plates: tuple[int, ...]) -> TensorVariable:
    others = [axis for axis, n in enumerate(term.type.shape) if axis not in plates and n != 1]
    return (term.sum(axis=others, keepdims=True) if others else term).dimshuffle(plates)


def _cells(
    block: tuple[Unknown, ...], points: TensorVariable, leading: tuple[int, ...]
) -> dict[Variable, Variable]:
    """Each unknown's values, from points of shape (*leading, *plates, d)."""
    values = {}
    for position, unknown in enumerate(block):
        column = (
            points.squeeze(-1) if len(block) == 1 else gather(pt.moveaxis(points, -1, 0), position)
        )
        units = [len(leading) + a for a in range(unknown.index.ndim) if a not in unknown.plates]
        values[unknown.index] = pt.expand_dims(column, units).astype(unknown.index.dtype)
    return values


def _remove(factors: list[Factor], step: Step, noise: Noise | None) -> Removal:
    first = step.unknowns[0]
    plates = _plate_shape(first)
    seen = None if first.seen is None else first.seen.dimshuffle(first.plates)
    if step.rule is None:
        parts = broadcast_to(total_by_state(factors, first), (first.states, *plates))
        if seen is not None:  # A seen cell is counted once for each state.
            parts -= seen * np.log(first.states)
        states = constant(np.arange(first.states).reshape(-1, *[1] * (len(plates) + 1)))
        return Removal(step, states, parts)
    cells = merged(total_by_cell(factors, step.unknowns))
    settled = {x: x for x in frontier([cells], [unknown.index for unknown in step.unknowns])}

    def integrand(points: TensorVariable) -> TensorVariable:
        count = points.type.shape[0]
        points = broadcast_to(points, (count, *plates, len(step.unknowns)))
        values = broadcast_to(
            batch(cells, _cells(step.unknowns, points, (count,)) | settled), (count, *plates)
        )
        if first.kind == "count" and seen is not None:
            values = pt.switch(seen & (points.squeeze(-1) > 0), -np.inf, values)
        return values

    points, log_weights = step.rule.points(integrand, plates, noise)
    return Removal(step, points, integrand(points) + log_weights)


def _summed(factors: list[Factor], removal: Removal) -> Factor:
    block = removal.step.unknowns
    plates: dict[Unknown, tuple[int, ...]] = {}
    for factor in factors:
        summed_axes = _plates_of(factor, block)
        for other, axes in factor.plates.items():
            moved = tuple(summed_axes.index(axis) for axis in axes if axis in summed_axes)
            if len(moved) < len(axes) or plates.setdefault(other, moved) != moved:
                raise ModelError(
                    f'The cells of "{block[0].name}" and "{other.name}" cross, so neither can be '
                    "summed out cell by cell. Write one of them as a variable for each cell."
                )
    others: Mapping = {unknown: axes for unknown, axes in plates.items() if unknown not in block}
    names = frozenset().union(*(factor.names for factor in factors))
    return Factor(logsumexp(removal.log_parts, 0), dict(others), names)
