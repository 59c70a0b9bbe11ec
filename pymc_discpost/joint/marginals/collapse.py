"""Find the Normal unknowns in which the log density is quadratic, and integrate them exactly."""

from collections.abc import Sequence
from math import prod

import numpy as np
from pytensor.graph.basic import Apply, Variable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import (
    free_inputs,
    is_filled_with,
    reads,
    reapply,
    rebuild,
    scalar_op_name,
    substitute,
)
from pymc_discpost.graph.quadratic import Monomial, NotQuadratic, monomials
from pymc_discpost.joint.marginals.banded import Banded, banded_if_cheaper
from pymc_discpost.joint.marginals.gaussian import Gaussian, at_zero
from pymc_discpost.joint.marginals.submatrices import written_out
from pymc_discpost.joint.marginals.unknown import LogTerm, Unknown

# A closed form ties together all the other unknowns that its terms read. Past this many joint
# states, it is cheaper to keep them apart and integrate numerically.
_MOST_TIED_STATES = 256
_NODES_A_CELL = 16
_MOST_DENSE_CELLS = 3000


def collapse(
    terms: list[LogTerm], unknowns: list[Unknown]
) -> tuple[list[LogTerm], list[Unknown], list[Gaussian]]:
    """The terms and the unknowns that are left, and the posteriors of those that were removed."""
    solved = []
    for group in connected(terms, _jointly_quadratic(terms, unknowns)):
        touching = [term for term in terms if reads(term.graph, [u.index for u in group])]
        gaussian = banded_if_cheaper(Gaussian(group, _monomials(touching, group)))
        if _ties_too_much(touching, [u for u in unknowns if u not in group], gaussian):
            continue
        _refuse_if_too_dense(gaussian)
        names = frozenset().union(*(term.names for term in touching))
        at_mode = rebuild([term.graph for term in touching], gaussian.split(gaussian.mode), reapply)
        terms = [term for term in terms if term not in touching]
        terms += [LogTerm(x, names) for x in [*at_mode, gaussian.log_volume] if touching]
        unknowns = [unknown for unknown in unknowns if unknown not in group]
        solved.append(gaussian)
    return terms, unknowns, solved


def connected(terms: Sequence[LogTerm], unknowns: Sequence[Unknown]) -> list[list[Unknown]]:
    """The unknowns in groups that no term links."""
    groups = [[unknown] for unknown in unknowns]
    for term in terms:
        leaves = set(free_inputs([term.graph]))
        linked = [group for group in groups if any(u.index in leaves for u in group)]
        if len(linked) > 1:
            merged = [unknown for group in linked for unknown in group]
            groups = [group for group in groups if group not in linked] + [merged]
    return groups


def _jointly_quadratic(terms: list[LogTerm], unknowns: list[Unknown]) -> list[Unknown]:
    normal = sorted((u for u in unknowns if u.kind == "normal"), key=lambda u: u.flat is None)

    def holds(group: list[Unknown], changed: list[Unknown]) -> bool:
        try:
            _monomials([t for t in terms if reads(t.graph, [u.index for u in changed])], group)
        except NotQuadratic:
            return False
        return True

    if holds(normal, normal):
        return normal
    chosen: list[Unknown] = []
    for unknown in normal:
        chosen += [unknown] * holds([*chosen, unknown], [unknown])
    return chosen


def _monomials(terms: list[LogTerm], group: list[Unknown]) -> list[Monomial]:
    zeros = at_zero(group)

    def rule(node: Apply, inputs: list[Variable]) -> Sequence[Variable]:
        # The guard of the gradient asks where a term is -inf. A quadratic one is so for every ε.
        is_guard = scalar_op_name(node.outputs[0]) == "EQ" and is_filled_with(inputs[1], -np.inf)
        return [substitute(node.outputs[0], zeros)] if is_guard else reapply(node, inputs)

    graphs = rebuild([written_out(term.graph) for term in terms], {}, rule)
    return [monomial for graph in graphs for monomial in monomials(graph, zeros)]


def _ties_too_much(terms: list[LogTerm], others: list[Unknown], gaussian: Gaussian) -> bool:
    def states(unknown: Unknown, cells: int = 1) -> float:
        return float(unknown.states if unknown.kind == "states" else _NODES_A_CELL) ** min(
            cells, 50
        )

    read = [[u for u in others if reads(term.graph, [u.index])] for term in terms]
    apart = max((prod(map(states, of_term)) for of_term in read), default=1)
    tied = prod(
        states(u, max(prod(u.index.type.shape) // prod(gaussian.plate_shape), 1))
        for u in {u for of_term in read for u in of_term}
    )
    return tied > max(apart, _MOST_TIED_STATES) and all(u.flat is None for u in gaussian.group)


def _refuse_if_too_dense(gaussian: Gaussian) -> None:
    if gaussian.size > _MOST_DENSE_CELLS and not isinstance(gaussian, Banded):
        raise ModelError(
            f'"{gaussian.group[0].name}" has {gaussian.size:,} cells in a row that all depend on '
            f"each other, and the limit is {_MOST_DENSE_CELLS:,}. A chain may have any length if "
            "each step reads only the steps before it: write it as pm.GaussianRandomWalk or pm.AR, "
            "and not as a cumulative sum."
        )
