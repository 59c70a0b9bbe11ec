"""Which discrete unknowns are worth trying as a chain, and which must be removed before it."""

from math import log, prod

from pymc_discpost.graph.dependence import Dependence
from pymc_discpost.graph.edit import free_inputs, reads
from pymc_discpost.joint.marginals.collapse import connected
from pymc_discpost.joint.marginals.elimination import total_by_cell
from pymc_discpost.joint.marginals.plates import by_plates
from pymc_discpost.joint.marginals.submatrices import written_out
from pymc_discpost.joint.marginals.unknown import LogTerm, Unknown

# Up to this many joint states, listing them all is quicker than a loop.
ALWAYS_LISTED = 256
_MOST_READ_BY_A_STEP = 8


def crowded_groups(
    terms: list[LogTerm], unknowns: list[Unknown]
) -> list[tuple[list[Unknown], float]]:
    """Linked unknowns of which one term reads too many joint states, and the log of that number."""
    log_states = {
        u: prod(u.index.type.shape) * log(u.states)
        for u in unknowns
        if u.kind == "states" and not u.order and (not u.plates or by_plates(terms, [u]) is None)
    }
    if sum(log_states.values()) <= log(ALWAYS_LISTED):
        return []
    leaves = [set(free_inputs([term.graph])) for term in terms]
    groups = [
        (group, max(sum(log_states[u] for u in group if u.index in read) for read in leaves))
        for group in connected(terms, list(log_states))
    ]
    return [(group, most) for group, most in groups if most > log(ALWAYS_LISTED)]


def within_steps(
    terms: list[LogTerm], unknowns: list[Unknown], group: list[Unknown]
) -> list[Unknown]:
    """The unknowns whose cells each belong to a step, as the components of a mixed emission do."""
    dependence = Dependence([unknown.index for unknown in group])
    most = min(_MOST_READ_BY_A_STEP, dependence.size - 1)
    found = []
    for unknown in (u for u in unknowns if u.plates and u not in group):
        touching = [term for term in terms if reads(term.graph, [unknown.index])]
        factors = by_plates(touching, [unknown])
        if factors and dependence.width(written_out(total_by_cell(factors, [unknown]))) <= most:
            found.append(unknown)
    return found if by_plates(terms, found) is not None else []
