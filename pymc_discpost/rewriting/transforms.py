"""A generative model in, a new model out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pymc as pm

from pymc_discpost.errors import DataError, ModelError
from pymc_discpost.joint.integration_error import accurate_joint
from pymc_discpost.joint.marginals.integration import Integration, Method
from pymc_discpost.rewriting.assemble import assemble
from pymc_discpost.rewriting.bounds import Within, read_bounds, warn_of_censored_target
from pymc_discpost.rewriting.record import Rewrite, read_plain
from pymc_discpost.rows.alignment import for_each_row
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.hiding import in_every_way, read_masks
from pymc_discpost.rows.screening import screen_training
from pymc_discpost.types import Masks, Values


def discriminative(
    model: pm.Model,
    target: str,
    *,
    latents: Iterable[str] | None = None,
    generative_weight: float = 0.0,
    as_potential: bool = False,
    order: int | None = None,
    integration: Method = "quadrature",
    weights: Values | None = None,
    hide: Sequence[Masks] | None = None,
    within: Within | None = None,
) -> pm.Model:
    """Rewrite a generative model so that its likelihood is p(c | x, θ).

    Per-row latents and missing cells are summed or integrated out of the numerator and the
    denominator alike. A row without a label adds nothing to the conditional.

    Parameters
    ----------
    model : pm.Model
        A model of the classes and the features together. It is left untouched.
    target : str
        The name of the observed variable to predict: classes, a count, or a continuous scalar.
    latents : list of str, optional
        The per-row latents. By default they are found; with a list, any other unobserved
        variable stays a global parameter.
    generative_weight : float, default 0
        The power of the margin p(x | θ) in the likelihood, from 0 to 1. At 1 this is
        :func:`generative`.
    as_potential : bool, default False
        Add the conditional as a ``pm.Potential``, not as an observed variable.
    order : int, optional
        The number of nodes for each unknown that has no closed form; 1 is Laplace's method. By
        default it is raised until the error is small. See :func:`integration_error`.
    integration : {"quadrature", "monte_carlo"}
        Monte Carlo integration is approximate and has no gradient. It is for models in which
        no quadrature rule fits the budget.
    weights : array-like of shape (rows,), optional
        The power of each row's likelihood, so that 2 counts the row twice. A Series is matched to
        the rows' coords.
    hide : list of dict, optional
        Ways in which rows will later be incomplete, each a mask for some features by name, as in
        :func:`predict_proba`. A row's term is the mean of its terms as it is and under each way.
    within : (lower, upper), or boolean array of shape (rows, classes), optional
        Where the target is missing, it is known to lie within these bounds, inclusive, or to be one
        of these classes. The row's term is then their probability. NaN, None or an infinity is an
        open end. A bound is a number, an array-like matched as `weights` is, or a ``pm.Data`` of
        the model, which ``pm.set_data`` can then replace.

    Returns
    -------
    pm.Model
        Its free variables are the global parameters, with their own names, dims, transforms and
        initial values. The margin, if it has any weight, is the Potential "<target>_margin".

    Raises
    ------
    ModelError
        If a row has no class probability of its own, or an unknown cannot be removed.
    DataError
        For fractional or out-of-range labels, and infinite features.

    Warns
    -----
    DataWarning
        For values far from all the others, gaps that follow the class, and the like.
    IntegrationWarning
        If no affordable rule of quadrature is accurate, at a random value of the parameters.

    References
    ----------
    Salojärvi, Puolamäki, Savia and Kaski (2008). Inference with discriminative posterior.
    arXiv:0807.3470.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", shape=2)
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     x = pm.Normal("x", mu[c], 1, observed=[-1.2, 0.1, 0.8])
    >>> discriminative(model, "c").observed_RVs
    [c]
    """
    if not 0 <= generative_weight <= 1:
        raise ModelError(f"generative_weight is {generative_weight}; use a number from 0 to 1.")
    rewrite = read_plain(model, target, latents, Integration(integration, order))
    return _rewritten(
        replace(rewrite, weight=generative_weight, as_potential=as_potential), weights, hide, within
    )


def generative(
    model: pm.Model,
    target: str,
    *,
    latents: Iterable[str] | None = None,
    order: int | None = None,
    integration: Method = "quadrature",
    weights: Values | None = None,
    hide: Sequence[Masks] | None = None,
    within: Within | None = None,
) -> pm.Model:
    """Keep the likelihood p(c, x | θ), with per-row latents and missing cells removed.

    This is the standard posterior. A row without a label adds p(x | θ).

    Parameters
    ----------
    model, target, latents, order, integration, weights, hide, within
        As in :func:`discriminative`.

    Returns
    -------
    pm.Model
        The target's logp is p(c | x, θ), and the Potential "<target>_margin" is p(x | θ).

    Examples
    --------
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", shape=(2, 2))
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     z = pm.Bernoulli("z", 0.5, shape=3)
    ...     x = pm.Normal("x", mu[c, z], 1, observed=[-1.2, 0.1, 0.8])
    >>> generative(model, "c").free_RVs
    [mu]
    """
    return _rewritten(
        read_plain(model, target, latents, Integration(integration, order)), weights, hide, within
    )


def coupled(
    model: pm.Model,
    target: str,
    *,
    scale: float,
    latents: Iterable[str] | None = None,
    order: int | None = None,
    integration: Method = "quadrature",
    weights: Values | None = None,
    hide: Sequence[Masks] | None = None,
    within: Within | None = None,
) -> pm.Model:
    """Give the likelihood p(c | x, θ) p(x | θ′), with a prior that ties θ′ to θ.

    θ keeps the model's prior. θ′ has no prior but the tie: on the sampler's unconstrained scale,
    each of its entries is Normal about that of θ. So a tight tie gives the standard posterior
    and a loose one the discriminative. Unlabelled rows inform θ′, and through the tie θ.

    Parameters
    ----------
    model, target, latents, order, integration, weights, hide, within
        As in :func:`discriminative`.
    scale : float
        The standard deviation of the tie. It is the same for every parameter, so they should be
        on comparable scales.

    Returns
    -------
    pm.Model
        θ keeps its names, and is what :func:`predict_proba` uses. For each parameter that the
        likelihood reads, θ′ is the Deterministic "<name>_margin", which is sampled through the
        free variable "<name>_tie".

    References
    ----------
    Salojärvi, Puolamäki, Savia and Kaski (2008), section 6.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", shape=2)
    ...     c = pm.Bernoulli("c", 0.5, observed=[0, 0, 1])
    ...     x = pm.Normal("x", mu[c], 1, observed=[-1.2, 0.1, 0.8])
    >>> coupled(model, "c", scale=0.3).deterministics
    [mu_margin]
    """
    if not 0 < scale < np.inf:
        raise ModelError(
            f"scale is {scale}; use a positive, finite number. Its limits are generative and "
            "discriminative."
        )
    rewrite = read_plain(model, target, latents, Integration(integration, order))
    return _rewritten(replace(rewrite, tie=float(scale)), weights, hide, within)


def _rewritten(
    rewrite: Rewrite, weights: Values | None, hide: Sequence[Masks] | None, within: Within | None
) -> pm.Model:
    rewrite = rewrite if weights is None else with_weights(rewrite, weights)
    analysis = rewrite.analysis
    table = rewrite.table()
    ways = [hide] if isinstance(hide, Mapping) else hide or []
    rewrite = replace(
        rewrite,
        hide=tuple(read_masks(analysis.row, table, way) for way in ways),
        within=None if within is None else read_bounds(rewrite.model, analysis, table, within),
    )
    if rewrite.table().is_stale and not table.is_stale:
        raise DataError(f"The pm.Data in within must have one entry for each of {len(table)} rows.")
    warn_of_censored_target(analysis, table)
    screen_training(analysis.row, table, analysis.label_codes(table), analysis.target.class_names)
    return assemble(rewrite.model, with_accurate_rule(rewrite))


def with_accurate_rule(rewrite: Rewrite) -> Rewrite:
    """The rewrite with the first rule of quadrature that is accurate for its rows."""
    integration, _ = accurate_joint(
        rewrite.analysis,
        in_every_way(rewrite.analysis.row, rewrite.table()),
        rewrite.integration,
        Draws.at(rewrite.analysis.row.probe),
        "at a random value of the parameters",
        weight=rewrite.weight,
    )
    return replace(rewrite, integration=integration)


def with_weights(rewrite: Rewrite, weights: Values) -> Rewrite:
    """The rewrite in which each row's likelihood is raised to its weight."""
    powers = for_each_row(
        "weights", weights, rewrite.table().index, is_named=rewrite.table().is_named
    )
    if (unusable := ~(np.isfinite(powers) & (powers >= 0))).any() or not powers.any():
        found = powers[unusable][0] if unusable.any() else "only zeros"
        raise DataError(f"weights holds {found}. Pass finite numbers of 0 or more, not all zero.")
    table = replace(rewrite.analysis.table, weights=powers)
    return replace(rewrite, analysis=replace(rewrite.analysis, table=table))
