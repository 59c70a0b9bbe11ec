"""Sum a discrete variable over its values."""

from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import substitute
from pymc_discpost.joint.marginals.unknown import Choice, Unknown, new_index
from pymc_discpost.rows.structure import Site
from pymc_discpost.rows.support import Known, finite_support


def enumerate_values(site: Site, known: Known) -> Choice:
    """One state for each value."""
    values = finite_support(site.distribution, known) if site.is_cellwise else None
    if values is None:
        what = "is a latent" if site.observed is None else "has gaps that other variables read"
        raise ModelError(
            f'"{site.name}" {what}, but the values of its {site.distribution.name} distribution '
            "cannot be listed, so it cannot be summed out. Give it fixed bounds with pm.Truncated, "
            "or write it with Categorical variables."
        )
    unknown = Unknown(site.name, len(values), new_index(site.value.type.shape))
    value = unknown.index + values.start if values.start else unknown.index
    value = value.astype(site.value.dtype)
    log_weight = substitute(site.logp, {site.value: value})
    return Choice(value, log_weight, f"summed over {len(values)} values", [unknown])
