"""Sum out a chain of discrete unknowns by the forward recursion.

The chain is found in the graph, however it was written. A step's *state* is the joint state of its
cells. The terms become tables by being evaluated with all the even steps in one state and all the
odd steps in another, for each pair of states.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log, prod

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.graph.addends import addends
from pymc_discpost.graph.batch import batch_all
from pymc_discpost.graph.dependence import Dependence
from pymc_discpost.graph.edit import broadcast_to, constant, reads
from pymc_discpost.graph.ops.gather import gather
from pymc_discpost.graph.ops.recursion import recursion
from pymc_discpost.graph.stability import logsumexp
from pymc_discpost.joint.marginals.adaptive import Noise
from pymc_discpost.joint.marginals.steps import HUB, Steps, cheapest_steps
from pymc_discpost.joint.marginals.submatrices import written_out
from pymc_discpost.joint.marginals.unknown import LogTerm, Unknown


@dataclass(frozen=True)
class Chain:
    """Unknowns in `steps`, and tensors whose cells add up to all the `terms` that read them."""

    steps: Steps
    terms: list[LogTerm]
    addends: list[TensorVariable]

    @property
    def unknowns(self) -> list[Unknown]:
        return self.steps.linked

    @cached_property
    def _radices(self) -> np.ndarray:
        """The number of states in each slot of each step."""
        steps = self.steps
        is_linked = steps.step != HUB
        radices = np.ones((steps.count, steps.width), int)
        radices[steps.step[is_linked], steps.slot[is_linked]] = _states(steps)[is_linked]
        return radices

    @property
    def states(self) -> int:
        """The most states of one step."""
        return int(self._radices.prod(axis=1).max())

    def _values(self, unknown: Unknown, state: np.ndarray) -> np.ndarray:
        """The value of each cell of the unknown, when that cell's step is in this state."""
        cells = self.steps.cells[unknown]
        strides = np.cumprod(self._radices, axis=1) // self._radices
        return state // strides[self.steps.step[cells], self.steps.slot[cells]] % unknown.states

    def _evaluated(self, graphs: list[TensorVariable], even: np.ndarray, odd: np.ndarray) -> list:
        """The graphs with a leading axis, along which the steps take these states."""
        given = {}
        for unknown in self.unknowns:
            is_odd = self.steps.step[self.steps.cells[unknown]][..., None] % 2
            state = np.moveaxis(np.where(is_odd, odd, even), -1, 0)
            given[unknown.index] = constant(self._values(unknown, state), unknown.index.dtype)
        return batch_all(graphs, given)

    @cached_property
    def _tables(self) -> tuple[TensorVariable, TensorVariable]:
        """Log weights for each step: of its state, and of the move to it from the step before."""
        steps = self.steps
        n = self.states
        spans = {x: steps.span(x) for x in self.addends}
        single = [x for x in self.addends if np.array_equal(*spans[x])]
        paired = [x for x in self.addends if not np.array_equal(*spans[x])]

        def table(graphs: list[TensorVariable], even: np.ndarray, odd: np.ndarray) -> Variable:
            cells = self._evaluated(graphs, even, odd)
            parts = [(x, spans[graph][1]) for x, graph in zip(cells, graphs, strict=True)]
            return steps.totals(parts, even.shape)

        of_state = table(single, np.arange(n), np.arange(n))
        is_spare = np.arange(n) >= self._radices.prod(axis=1, keepdims=True)
        if is_spare.any():
            of_state += np.where(is_spare, -np.inf, 0.0)
        moves = table(paired, *np.divmod(np.arange(n * n), n)).reshape((steps.count, n, n))
        is_odd = np.arange(steps.count)[:, None, None] % 2 == 1
        return of_state, pt.switch(is_odd, moves, moves.mT)

    @cached_property
    def _filtered(self) -> TensorVariable:
        """For each step and state, the log weight of all the paths that end there."""

        def forward(before: Variable, of_state: Variable, moves: Variable) -> list[Variable]:
            return [logsumexp(pt.shape_padright(before) + moves, 0) + of_state]

        start = np.where(np.arange(self.states) == 0, 0.0, -np.inf)
        return recursion(forward, [constant(start)], self._tables)[0]

    @property
    def _next_moves(self) -> TensorVariable:
        """The moves from each step; from the last, all are alike."""
        moves = self._tables[1]
        return pt.concatenate([moves[1:], constant(np.zeros((1, *moves.type.shape[1:])))])

    @property
    def total(self) -> LogTerm:
        """The log of the sum over all paths."""
        total = logsumexp(self._filtered[-1], 0)
        for unknown in self.unknowns:
            if unknown.seen is not None:  # A seen cell is counted once for each state.
                seen = broadcast_to(unknown.seen, unknown.index.type.shape)
                total -= seen.sum() * np.log(unknown.states)
        return LogTerm(total, frozenset().union(*(term.names for term in self.terms)))

    def probabilities(self, unknown: Unknown) -> TensorVariable:
        """The posterior of each of the unknown's cells, along a last axis."""

        def backward(after: Variable, of_state: Variable, moves: Variable) -> list[Variable]:
            ahead = logsumexp(moves + after, -1)
            return [ahead + of_state, ahead]

        sequences = [self._tables[0], self._next_moves]
        _, ahead = recursion(backward, [constant(np.zeros(self.states))], sequences, backwards=True)
        joint = self._filtered + ahead
        joint = pt.exp(joint - logsumexp(joint, -1, keepdims=True))
        cells = self.steps.cells[unknown]
        values = self._values(unknown, np.arange(self.states).reshape(-1, *[1] * cells.ndim))
        has_value = np.moveaxis(values, 0, -1)[..., None] == np.arange(unknown.states)
        return (pt.shape_padright(gather(joint, self.steps.step[cells])) * has_value).sum(axis=-2)

    def draw(self, noise: Noise) -> dict[Variable, Variable]:
        """A path, drawn from the last step back."""
        n = self.states

        def backward(after: Variable, scores: Variable, moves: Variable) -> list[Variable]:
            scores += pt.switch(after > 0, moves, 0.0).sum(axis=-1)
            return [pt.eq(pt.argmax(scores, axis=-1), np.arange(n)).astype("float64")]

        gumbel = -pt.log(-pt.log(noise((self.steps.count, n))))
        sequences = [self._filtered + gumbel, self._next_moves]
        [path] = recursion(backward, [constant(np.eye(n)[0])], sequences, backwards=True)
        states = pt.argmax(path, axis=-1)
        return {
            u.index: self._values(u, gather(states, self.steps.step[self.steps.cells[u]])).astype(
                u.index.dtype
            )
            for u in self.unknowns
        }


def as_chain(
    terms: list[LogTerm], group: Sequence[Unknown], log_alternative: float, budget: int
) -> Chain | None:
    """The group as a chain, if that is within the budget and cheaper than the alternative."""
    dependence = Dependence([unknown.index for unknown in group])
    parts = {
        term: addends(written_out(term.graph), dependence)
        for term in terms
        if reads(term.graph, {unknown.index for unknown in group})
    }
    steps = cheapest_steps(group, dependence, [x for xs in parts.values() for x in xs], _log_cost)
    if steps is None or _log_cost(steps) > min(log_alternative, log(budget * steps.count)):
        return None
    touching = [term for term in parts if reads(term.graph, {u.index for u in steps.linked})]
    return Chain(steps, touching, [x for term in touching for x in parts[term]])


def _states(steps: Steps) -> np.ndarray:
    """The number of states of each cell."""
    sizes = [prod(unknown.index.type.shape) for unknown in steps.unknowns]
    return np.repeat([unknown.states for unknown in steps.unknowns], sizes)


def _log_cost(steps: Steps) -> float:
    of_hubs, *of_steps = np.bincount(steps.step - HUB, np.log(_states(steps)))
    return of_hubs + 2 * max(of_steps) + log(steps.count)
