"""From the terms of a row's density to factors that are free of its unknowns."""

from collections.abc import Sequence
from dataclasses import dataclass

from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import reapply, rebuild
from pymc_discpost.joint.inputs import Inputs
from pymc_discpost.joint.marginals import elimination
from pymc_discpost.joint.marginals.adaptive import Noise
from pymc_discpost.joint.marginals.gaussian import Gaussian, collapse
from pymc_discpost.joint.marginals.plates import Factor, as_factors
from pymc_discpost.joint.marginals.quadrature import Quadrature
from pymc_discpost.joint.marginals.unknown import LogTerm, Unknown


class OverBudget(ModelError):
    """A step would combine too many states."""


@dataclass(frozen=True)
class Reduction:
    """The `factors` that are left, and how each unknown went.

    `joins` put an unknown that was taken apart together again, and `largest` counts the joint
    states of the largest step.
    """

    factors: list[Factor]
    gaussians: list[Gaussian]
    removals: list[elimination.Removal]
    joins: list[dict[Variable, Variable]]
    largest: int

    @property
    def methods(self) -> dict[str, str]:
        """In words, for each variable whose method was left to the reduction."""
        exact = {u.name: "integrated in closed form" for g in self.gaussians for u in g.group}
        steps = [removal.step for removal in self.removals if removal.step.rule]
        return exact | {u.name: str(step.rule) for step in steps for u in step.unknowns}

    @property
    def orders(self) -> dict[str, int]:
        """The nodes of each variable that is removed approximately."""
        steps = [removal.step for removal in self.removals]
        orders = {
            u.name: step.rule.order if step.rule else u.order
            for step in steps
            for u in step.unknowns
        }
        return {name: order for name, order in orders.items() if order}

    def drawn(self, graphs: Sequence[TensorVariable], noise: Noise) -> list[TensorVariable]:
        """The graphs at a draw of all the unknowns from their posterior.

        Each is drawn given those that were removed after it.
        """
        values: dict[Variable, Variable] = {}
        stages = [removal.draw(noise) for removal in reversed(self.removals)]
        stages += reversed(self.joins)
        stages += [each.draw(noise(each.mode.type.shape)) for each in reversed(self.gaussians)]
        for stage in stages:
            values |= zip(stage, rebuild(list(stage.values()), dict(values), reapply), strict=True)
        return rebuild(graphs, values, reapply)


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
        raise no_margin(stuck[0])
    factors, left, joins = as_factors(terms, left, inputs)
    steps = elimination.plan(factors, [u for u in left if u not in kept], quadrature)
    sizes = elimination.joint_states(steps)
    for step, states in sizes.items():
        is_approximate = any(u.order or u.kind != "states" for u in step.clique)
        if states > (quadrature.limit if is_approximate else quadrature.integration.budget):
            raise _over_budget(
                step, states, quadrature.integration.budget, is_approximate=is_approximate
            )
    factors, removals = elimination.eliminate(factors, steps, noise)
    return Reduction(factors, gaussians, removals, joins, max(sizes.values(), default=1))


def no_margin(name: str) -> ModelError:
    """The refusal of gaps in a vector whose other cells have no known density."""
    return ModelError(
        f'"{name}" has gaps in part of a row whose cells depend on each other, and no exact margin '
        "is known for the rest. Mark the whole row of it as missing, or use independent cells, "
        "MvStudentT or any Gaussian distribution. A Multinomial needs its n as one number or in "
        "pm.Data, and gaps in training too."
    )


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
