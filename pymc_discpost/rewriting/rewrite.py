"""What a rewritten model remembers, and how it is put together."""

from dataclasses import dataclass, replace
from typing import Any

import pymc as pm

from pymc_discpost.analysis.analyse import Analysis, analyse
from pymc_discpost.analysis.variables import as_plain_tensor
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.edit import free_inputs, with_shape
from pymc_discpost.joint.matrix import Integration
from pymc_discpost.rewriting.class_given_row import ClassGivenRow, ClassGivenRowRV, log_conditional
from pymc_discpost.rewriting.copying import Copier
from pymc_discpost.rewriting.coupling import tied_copies
from pymc_discpost.rewriting.likelihood import Likelihood
from pymc_discpost.rewriting.live import LiveData, can_be_live
from pymc_discpost.rows.reading import training_table
from pymc_discpost.rows.table import Table

_ATTRIBUTE = "_discpost_rewrite"


@dataclass(frozen=True, eq=False)
class Rewrite:
    """A likelihood p(c | x, θ) p(x | θ′) ** weight, where θ′ is θ unless there is a `tie`.

    `is_live` says that its rows follow their containers, and `reusable` is as in `Inputs`.
    """

    analysis: Analysis
    prior_potentials: tuple[str, ...]
    integration: Integration
    weight: float = 1.0
    tie: float | None = None
    as_potential: bool = False
    is_live: bool = True
    reusable: bool = False

    def table(self) -> Table:
        """The training rows as they are now, which `pm.set_data` may have changed."""
        analysis = self.analysis
        if not analysis.row.containers:
            return analysis.table
        if self.is_live:
            return training_table(analysis.row)
        return replace(analysis.table, settings=training_table(analysis.row).settings)


def read_plain(
    model: pm.Model, target: str, latents: Any = None, integration: Integration | None = None
) -> Rewrite:
    """A model as the user wrote it, whose own posterior is the standard one."""
    variables = getattr(model, "observed_RVs", ())
    if hasattr(model, _ATTRIBUTE) or any(
        isinstance(v.owner.op, ClassGivenRowRV) for v in variables
    ):
        raise ModelError(
            "This model has been rewritten already, and no longer holds the features' "
            "distributions. Pass the generative model; for predictions, pass the very model that "
            "the rewrite returned, not a copy."
        )
    analysis = analyse(model, target, latents)
    priors = tuple(p.name for p in model.potentials if p.name not in analysis.row.potentials)
    return Rewrite(analysis, priors, integration or Integration())


def rewrite_of(model: pm.Model, target: str | None = None, latents: Any = None) -> Rewrite:
    """The record of a rewritten model, or a plain model read with this target."""
    rewrite: Rewrite | None = getattr(model, _ATTRIBUTE, None)
    if rewrite is None:
        observed = [rv.name.removesuffix("_observed") for rv in getattr(model, "observed_RVs", ())]
        if target is None and len(observed) > 1:
            raise ModelError(
                f"This model has not been rewritten, so its target is not known. Pass target=, "
                f"one of {observed}."
            )
        return read_plain(model, target or next(iter(observed), ""), latents)
    own = rewrite.analysis.row.target.name
    if getattr(target, "name", target) not in (None, own):
        raise ModelError(f'This model was rewritten for "{own}", not for "{target}".')
    return rewrite


def known_target(model: pm.Model) -> str | None:
    """The target of a rewritten model."""
    rewrite = getattr(model, _ATTRIBUTE, None)
    return rewrite and rewrite.analysis.row.target.name


def assemble(source: pm.Model, rewrite: Rewrite, rows: Table | None = None) -> pm.Model:
    """A new model with the prior of `source` and the likelihood of `rewrite`, or of some rows."""
    analysis, copy = rewrite.analysis, Copier(source)
    row, name = analysis.row, analysis.row.target.name
    is_live = rows is None and can_be_live(analysis)
    exposed = [
        c.name or "" for p, c in row.containers.items() if is_live or p not in row.data_columns
    ]
    model = copy.prior_model(row.parameters, rewrite.prior_potentials, exposed)
    live = LiveData(row, copy, is_live)
    table = analysis.table if rows is None else rows
    likelihood = Likelihood(
        analysis, table, rewrite.integration, live, rewrite.reusable or rows is not None
    )

    def tensors(variables: Any) -> dict[str, Any]:
        return {
            name: with_shape(as_plain_tensor(variables[name]), placeholder.type.shape)
            for name, placeholder in row.parameters.items()
        }

    log_joint, margin = likelihood(tensors(model))
    if rewrite.tie is not None:
        read = set(free_inputs(row.terms.values()))
        needed = [name for name, placeholder in row.parameters.items() if placeholder in read]
        _, margin = likelihood(tensors(tied_copies(model, needed, rewrite.tie, len(table))))

    labels, first = likelihood.labels, analysis.classes.start
    dims = source.named_vars_to_dims.get(name, (None,))[:1] if rows is None else (None,)
    dims = None if dims[0] is None else dims
    total_size = row.total_size if rows is None else None
    scale = total_size / labels.shape[0] if total_size else 1.0
    if rewrite.as_potential:
        pm.Potential(name, scale * log_conditional(labels, log_joint, first), model, dims)
    else:
        target = ClassGivenRow.dist(log_joint, first)
        target.name = name
        # Not through register_rv, which refuses labels that are computed from a minibatch.
        model.make_obs_var(target, labels, dims, None, None, total_size)
    if rewrite.weight:
        if f"{name}_margin" in model.named_vars:
            raise ModelError(f'The rewrite needs the name "{name}_margin". Rename that variable.')
        pm.Potential(f"{name}_margin", rewrite.weight * scale * margin, model, dims)

    containers = {
        placeholder: replace(container, live=copy(container.live), whole=copy(container.whole))
        for placeholder, container in row.containers.items()
    }
    analysis = replace(analysis, row=replace(row, containers=containers), table=table)
    setattr(model, _ATTRIBUTE, replace(rewrite, analysis=analysis, is_live=is_live))
    return model
