"""What the rewrite finds in a model, for a person to check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np
import pymc as pm

from pymc_discpost.graph.edit import free_inputs, reads
from pymc_discpost.joint.marginals.integration import Integration, Method
from pymc_discpost.joint.matrix import build_joint
from pymc_discpost.rewriting.record import Rewrite, known_target, read_plain, rewrite_of
from pymc_discpost.rows.structure import RowArray
from pymc_discpost.rows.table import Table


class Finding(NamedTuple):
    """One line of an :class:`Explanation`."""

    role: str
    name: str
    description: str
    treatment: str


@dataclass(frozen=True)
class Explanation:
    """The result of :func:`explain`: a table, as text or in a notebook.

    Attributes
    ----------
    findings : list of (role, name, description, treatment)
    """

    findings: list[Finding]

    def __str__(self) -> str:
        lines = [Finding._fields, *self.findings]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Iterable[str]) -> str:
            tags = (f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(tags)}</tr>"

        body = "".join(line("td", finding) for finding in self.findings)
        return f"<table><thead>{line('th', Finding._fields)}</thead><tbody>{body}</tbody></table>"


def explain(
    model: pm.Model,
    target: str | None = None,
    *,
    latents: Iterable[str] | None = None,
    order: int | None = None,
    integration: Method = "quadrature",
) -> Explanation:
    """List each variable's role, and how the rewrite computes or removes it.

    Parameters
    ----------
    model, target, latents, order, integration
        As in :func:`discriminative`. A rewritten model needs none but itself.

    Returns
    -------
    Explanation
        It shows as a table at a prompt or in a notebook; in a script, ``print`` it.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", shape=(2, 2))
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     z = pm.Bernoulli("z", 0.5, shape=3)
    ...     x = pm.Normal("x", mu[c, z], 1, observed=[-1.2, 0.1, 0.8])
    >>> explain(model, "c")
    role       name  description        treatment
    target     c     Bernoulli, 3 rows  classes 0, 1
    feature    x     Normal             matrix product
    latent     z     Bernoulli          summed over 2 values
    parameter  mu    shape (2, 2)       sampled
    """
    if target is None or known_target(model):
        rewrite = rewrite_of(model, target, latents)
    else:
        rewrite = read_plain(model, target, latents, Integration(integration, order))
    return Explanation(list(_findings(rewrite)))


def _findings(rewrite: Rewrite) -> Iterator[Finding]:
    table = rewrite.table()
    joint = build_joint(rewrite.analysis, table, rewrite.integration)
    row = joint.analysis.row
    removals = joint.removals
    target = row.target
    how = f"classes {', '.join(map(str, joint.analysis.target.class_names))}"
    how = how if joint.analysis.target.classes else f"for p(x), {removals.pop(target.name)}"
    yield Finding("target", target.name, f"{target.distribution.name}, {len(table)} rows", how)
    for site in row.features:
        description = site.distribution.name + _cells(site, table)
        yield Finding("feature", site.name, description, joint.paths[site.name])
    for name in dict.fromkeys(term.name for term in row.potentials):
        yield Finding("feature", name, "Potential", "general path")
    indices = set(
        free_inputs(
            observations.owner for observations in row.observations if not observations.by_mask
        )
    )
    for column in row.covariates:
        how = "ties each observation to its row" if column.value in indices else "conditioned on"
        yield Finding("covariate", column.name, "pm.Data" + _cells(column, table), how)
    numbers = [row.row_number, *(observations.number for observations in row.observations)]
    for term in row.terms:
        if reads(term.graph, numbers) or (
            term.observations and reads(term.observations.owner, numbers)
        ):
            yield Finding("covariate", f"in {term.name}", "plain array", "training rows only")
    for site in row.latents:
        yield Finding(
            "latent", site.name, site.distribution.name + _cells(site, table), removals[site.name]
        )
    for site in [target, *row.features]:
        if (gaps := table.gaps_of(site)).any():
            how = removals.get(site.name, "unlabelled: only their margin counts")
            yield Finding("gaps", site.name, f"{gaps.sum()} of {gaps.size} cells", how)
    is_bounded = np.isnan(joint.analysis.labels(table)) & joint.analysis.is_informed(table)
    if n_bounded := is_bounded.sum():
        yield Finding("bounds", target.name, f"{n_bounded} rows", "their probability counts")
    for name in dict.fromkeys(name for way in rewrite.hide for name in way):
        yield Finding("hidden", name, f"{table.n_ways} ways in all", "each row's terms averaged")
    cancelling = joint.inputs(margin=True) - joint.inputs(margin=False)
    free = {rv.name for rv in rewrite.model.free_RVs}
    for name, placeholder in row.parameters.items():
        if name in free:
            how = "sampled; cancels from p(c | x)" if placeholder in cancelling else "sampled"
            yield Finding("parameter", name, f"shape {placeholder.type.shape}", how)
    for rv in rewrite.model.observed_RVs:
        if rv.name not in rewrite.replaced:
            yield Finding("prior", rv.name, "observed, but of no row", "kept")
    for name in rewrite.prior_potentials:
        yield Finding("prior", name, "Potential", "kept")


def _cells(column: RowArray, table: Table) -> str:
    shape = [n for axis, n in enumerate(column.value.type.shape) if axis != column.axis or n > 1]
    cells = (
        f", {' × '.join(map(str, shape))} {'an observation' if column.observations else 'a row'}"
        if shape
        else ""
    )
    return f"{cells}, {len(table.holder(column))} observations" if column.observations else cells
