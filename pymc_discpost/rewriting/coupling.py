"""A second copy θ′ of the parameters, tied to θ on the unconstrained scale."""

from collections.abc import Collection

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import reapply, rebuild


def margin_name(parameter: str) -> str:
    """The name of a parameter's copy in the margin."""
    return f"{parameter}_margin"


def tie_name(parameter: str) -> str:
    """The name of the free variable behind that copy."""
    return f"{parameter}_tie"


def tied_copies(
    model: pm.Model, names: Collection[str], scale: float, n_rows: int
) -> dict[Variable, Variable]:
    """Add θ′ with T(θ′) ~ Normal(T(θ), scale) for these parameters; the rest are not copied.

    The free variable is centred on θ to the degree that the rows, and not the tie, decide θ′.
    That leaves the prior as it is, and suits NUTS at both a tight tie and a loose one.
    """
    centring = scale**2 / (scale**2 + 1 / n_rows)
    width = min(scale, 1.0)
    originals = list(model.free_RVs)
    copies: dict[Variable, Variable] = {}
    for rv in originals:
        if rv.name not in names:
            continue
        if tie_name(rv.name) in model.named_vars and margin_name(rv.name) in model.named_vars:
            copies[rv] = model[margin_name(rv.name)]
            continue
        if not rv.dtype.startswith("float") or hasattr(rv.type, "dims"):
            kind = "is discrete" if not rv.dtype.startswith("float") else "comes from pymc.dims"
            raise ModelError(
                f'"{rv.name}" {kind}, so it has no unconstrained scale on which to tie a copy. '
                "Use discriminative(..., generative_weight=w) to blend the two posteriors instead."
            )
        transform = model.rvs_to_transforms[rv]
        operands = rv.owner.inputs
        free = rv if transform is None else transform.forward(rv, *operands)
        tie = pm.Normal.dist(centring * free / width, np.float64(scale / width))
        tied = (1 - centring) * free + width * model.register_rv(tie, tie_name(rv.name))
        if transform is not None:
            # Bounds that depend on other parameters follow their copies.
            kept = {other: other for other in originals if other in set(ancestors(operands))}
            tied = transform.backward(tied, *rebuild(operands, kept | copies, reapply))
        dims = model.named_vars_to_dims.get(rv.name)
        copies[rv] = pm.Deterministic(margin_name(rv.name), tied, model, dims)
    return copies
