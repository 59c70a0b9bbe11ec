"""From the terms of a row's density to factors that are free of its unknowns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import reapply, rebuild, substitute
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals import elimination
from pymc_discpost.joint.marginals.adaptive import Noise
from pymc_discpost.joint.marginals.chains import crowded_groups, within_steps
from pymc_discpost.joint.marginals.collapse import collapse
from pymc_discpost.joint.marginals.gaussian import Gaussian
from pymc_discpost.joint.marginals.markov import Chain, as_chain
from pymc_discpost.joint.marginals.plates import Factor, as_factors, by_plates
from pymc_discpost.joint.marginals.quadrature import Quadrature
from pymc_discpost.joint.marginals.unknown import LogTerm, Unknown


class OverBudget(ModelError):
    """A step would combine too many states."""


class NoMargin(ModelError):
    """A vector has gaps, and its other cells have no density in closed form."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return (
            f'"{self.name}" has gaps in part of a row whose cells depend on each other, and no '
            "exact margin is known for the rest. Mark the whole row of it as missing, or use "
            "independent cells, MvStudentT or any Gaussian distribution. A Multinomial needs its n "
            "as one number or in pm.Data, and gaps in training too."
        )


@dataclass(frozen=True)
class Reduction:
    """The `factors` that are left, and how the unknowns went, in that order.

    The `inner` removals are of unknowns within the steps of a chain, and `joins` put an unknown
    that was taken apart together again.
    """

    factors: list[Factor]
    gaussians: list[Gaussian]
    inner: list[elimination.Removal]
    chains: list[Chain]
    joins: list[dict[Variable, Variable]]
    removals: list[elimination.Removal]

    @property
    def _steps(self) -> list[elimination.Step]:
        return [removal.step for removal in [*self.inner, *self.removals]]

    @property
    def largest(self) -> int:
        """The joint states of the largest step."""
        of_chains = [chain.states**2 for chain in self.chains]
        return max([1, *elimination.joint_states(self._steps).values(), *of_chains])

    @property
    def methods(self) -> dict[str, str]:
        """In words, for each variable whose method was left to the reduction."""
        exact = {u.name: "integrated in closed form" for g in self.gaussians for u in g.group}
        exact |= {u.name: "summed as a chain" for chain in self.chains for u in chain.unknowns}
        steps = [step for step in self._steps if step.rule]
        return exact | {u.name: str(step.rule) for step in steps for u in step.unknowns}

    @property
    def orders(self) -> dict[str, int]:
        """The nodes of each variable that is removed approximately."""
        return highest_orders(
            {u.name: order}
            for step in self._steps
            for u in step.unknowns
            if (order := step.rule.order if step.rule else u.order)
        )

    def drawn(self, graphs: Sequence[TensorVariable], noise: Noise) -> list[TensorVariable]:
        """The graphs at a draw of all the unknowns from their posterior.

        Each is drawn given those that were removed after it.
        """
        values: dict[Variable, Variable] = {}
        stages = [removal.draw(noise) for removal in reversed(self.removals)]
        stages += reversed(self.joins)
        stages += [chain.draw(noise) for chain in reversed(self.chains)]
        stages += [removal.draw(noise) for removal in reversed(self.inner)]
        stages += [each.draw(noise(each.mode.type.shape)) for each in reversed(self.gaussians)]
        for stage in stages:
            values |= zip(stage, rebuild(list(stage.values()), dict(values), reapply), strict=True)
        return rebuild(graphs, values, reapply)

    def probabilities(self, unknown: Unknown) -> TensorVariable | None:
        """The posterior of each of its cells along a last axis, if one pass can give that."""
        chain = next((chain for chain in self.chains if unknown in chain.unknowns), None)
        own = next((x for x in self.removals if unknown in x.step.unknowns), None)
        if chain is not None:
            graph = chain.probabilities(unknown)
            for join in self.joins:
                graph = substitute(graph, join)
            later = self.removals
        elif own is not None:
            graph = own.probabilities()
            later = self.removals[[x is own for x in self.removals].index(True) + 1 :]
            if any(u.plates for x in later for u in x.step.unknowns):
                return None
        else:
            return None
        for removal in later:
            graph = removal.mean(graph)
        return graph


def highest_orders(each: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """A variable may be removed in several steps, or by another rule in other rows."""
    highest: dict[str, int] = {}
    for orders in each:
        highest |= {name: max(order, highest.get(name, 0)) for name, order in orders.items()}
    return highest


def reduce_terms(
    terms: list[LogTerm],
    unknowns: list[Unknown],
    inputs: Inputs,
    quadrature: Quadrature,
    kept: Sequence[Unknown] = (),
    noise: Noise | None = None,
) -> Reduction:
    """Remove all the unknowns but those that are `kept`: exactly where that can be done."""
    terms, left, gaussians = collapse(terms, [*kept, *unknowns])
    if stuck := [unknown.name for unknown in left if unknown.flat is not None]:
        raise NoMargin(stuck[0])
    chains = []
    inner: list[elimination.Removal] = []
    for group, log_states in crowded_groups(terms, [u for u in left if u not in kept]):
        of_steps = within_steps(terms, [u for u in left if u not in kept], group)
        rest, removals = _without(terms, of_steps, quadrature, noise)
        if chain := as_chain(rest, group, log_states, quadrature.integration.budget):
            terms = [*(term for term in rest if term not in chain.terms), chain.total]
            left = [u for u in left if u not in [*of_steps, *chain.unknowns]]
            chains.append(chain)
            inner += removals
    factors, left, joins = as_factors(terms, left, inputs)
    factors, removals = _eliminated(factors, [u for u in left if u not in kept], quadrature, noise)
    return Reduction(factors, gaussians, inner, chains, joins, removals)


def _without(
    terms: list[LogTerm], unknowns: list[Unknown], quadrature: Quadrature, noise: Noise | None
) -> tuple[list[LogTerm], list[elimination.Removal]]:
    """The terms without some unknowns whose cells are independent, given all the others."""
    factors, removals = _eliminated(by_plates(terms, unknowns) or [], unknowns, quadrature, noise)
    return [LogTerm(factor.term, factor.names) for factor in factors], removals


def _eliminated(
    factors: list[Factor], unknowns: list[Unknown], quadrature: Quadrature, noise: Noise | None
) -> tuple[list[Factor], list[elimination.Removal]]:
    steps = elimination.plan(factors, unknowns, quadrature)
    budget = quadrature.integration.budget
    # The cap is that of the unrefined rule. A lower one would undo the refinement.
    unrefined = [replace(step, rule=quadrature.unrefined.rule_for(step.unknowns)) for step in steps]
    sizes = (elimination.joint_states(each).values() for each in (steps, unrefined))
    for step, states, at_first in zip(steps, *sizes, strict=True):
        is_approximate = any(u.order or u.kind != "states" for u in step.clique)
        is_slow = at_first > quadrature.limit * prod(map(quadrature.growth, step.clique))
        if states > budget or (is_approximate and is_slow):
            raise _over_budget(step, states, budget, is_approximate=is_approximate)
    return elimination.eliminate(factors, steps, noise)


def _over_budget(
    step: elimination.Step, states: int, budget: int, *, is_approximate: bool
) -> OverBudget:
    names = ", ".join(sorted({f'"{unknown.name}"' for unknown in step.clique}))
    remedy = (
        'Lower order=, or pass integration="monte_carlo", which is approximate and has no '
        "gradient, so it suits prediction and Metropolis."
        if is_approximate
        else "Let each variable depend on fewer latents, or on one Categorical latent."
    )
    return OverBudget(
        f"Removing the unknowns of a row needs {states:,} joint states of {names}, and the budget "
        f"is {budget:,}. {remedy}"
    )
