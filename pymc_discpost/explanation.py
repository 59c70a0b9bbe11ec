"""What the rewrite finds in a model, for a person to check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import pymc as pm

from pymc_discpost.graph.edit import free_inputs, reads
from pymc_discpost.joint.matrix import Integration, Method, build_joint
from pymc_discpost.rewriting.rewrite import Rewrite, known_target, read_plain, rewrite_of
from pymc_discpost.rows.reading import covariates
from pymc_discpost.rows.structure import RowArray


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
    analysis, table = rewrite.analysis, rewrite.table()
    row, joint = analysis.row, build_joint(analysis, table, rewrite.integration)
    target, classes = row.target, ", ".join(map(str, analysis.class_names))
    yield Finding(
        "target",
        target.name,
        f"{target.distribution.name}, {len(table)} rows",
        f"classes {classes}",
    )
    for site in row.features:
        yield Finding(
            "feature", site.name, site.distribution.name + _cells(site), joint.paths[site.name]
        )
    for name in row.potentials:
        yield Finding("feature", name, "Potential", "general path")
    for column in covariates(row):
        yield Finding("covariate", column.name, "pm.Data" + _cells(column), "conditioned on")
    for name, term in row.terms.items():
        if reads(term, [row.row_number]):
            yield Finding("covariate", f"in {name}", "plain array", "training rows only")
    for site in row.latents:
        yield Finding(
            "latent", site.name, site.distribution.name + _cells(site), joint.removals[site.name]
        )
    for site in row.sites:
        if (gaps := table.gaps.get(site.value)) is not None:
            how = joint.removals.get(site.name, "unlabelled: only their margin counts")
            yield Finding("gaps", site.name, f"{gaps.sum()} of {gaps.size} cells", how)
    in_conditional = set(free_inputs([joint.varying]))
    in_margin = set(free_inputs([joint.common]))
    for name, placeholder in row.parameters.items():
        cancels = placeholder in in_margin - in_conditional
        how = "sampled; cancels from p(c | x)" if cancels else "sampled"
        yield Finding("parameter", name, f"shape {placeholder.type.shape}", how)
    for name in rewrite.prior_potentials:
        yield Finding("prior", name, "Potential", "kept")


def _cells(column: RowArray) -> str:
    shape = [n for axis, n in enumerate(column.value.type.shape) if axis != column.axis or n > 1]
    return f", {' × '.join(map(str, shape))} a row" if shape else ""
