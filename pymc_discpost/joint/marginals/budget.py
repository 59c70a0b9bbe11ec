"""How many states a row may cost, and the order of integration that fits."""

from pymc_discpost.errors import ModelError
from pymc_discpost.joint.marginals.elimination import Step, size

BUDGET = 1_000_000
# The most nodes for each integral, and the joint states at which that many are still quick.
_LADDER = ((None, 5_000), (48, 20_000), (24, 60_000), (16, 100_000), (12, 300_000), (8, BUDGET))
_FEWEST_NODES = 6


def fitting_cap(steps: list[Step]) -> int | None:
    """The highest order that nested integrals can afford; None if each can have its default."""
    integrals = [step.clique for step in steps if any(u.order for u in step.clique)]
    for cap, limit in _LADDER:
        if all(size(clique, cap) <= limit for clique in integrals):
            return cap
    return _FEWEST_NODES


def check_budget(steps: list[Step], cap: int | None = None, budget: int = BUDGET) -> None:
    """Refuse a plan with a step that is too large."""
    for step in steps:
        if (states := size(step.clique, cap)) > budget:
            names = ", ".join(sorted({f'"{unknown.name}"' for unknown in step.clique}))
            remedy = (
                'Lower order=, or pass integration="monte_carlo", which is approximate and has no '
                "gradient, so it suits prediction and Metropolis."
                if any(unknown.order for unknown in step.clique)
                else "Let each variable depend on fewer latents, or on one Categorical latent."
            )
            raise ModelError(
                f"Removing the unknowns of a row needs {states:,} joint states of {names}, and "
                f"the budget is {budget:,}. {remedy}"
            )
