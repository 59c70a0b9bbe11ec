"""One reading of a model, its draws and some rows, with the options that every query takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypedDict

import numpy as np

from pymc_discpost.analysis.analyse import Analysis
from pymc_discpost.analysis.target import Target
from pymc_discpost.errors import DataError, IntegrationWarning, ModelError, warn
from pymc_discpost.joint.integration_error import accurate_joint
from pymc_discpost.joint.log_probabilities import LogProbabilities, log_probabilities
from pymc_discpost.joint.marginals.integration import Integration, Method
from pymc_discpost.joint.matrix import Joint, with_target
from pymc_discpost.memory import require_memory
from pymc_discpost.queries.group_names import with_group_codes
from pymc_discpost.queries.new_groups import split_group_data, with_new_groups
from pymc_discpost.queries.prevalence import at_prevalence
from pymc_discpost.queries.sequences import for_sequences
from pymc_discpost.rewriting.coupling import margin_name
from pymc_discpost.rewriting.record import Rewrite
from pymc_discpost.rows.draws import Draws, posterior_of
from pymc_discpost.rows.hiding import hidden, in_every_way, read_masks
from pymc_discpost.rows.screening import screen_new_rows
from pymc_discpost.rows.table import Table
from pymc_discpost.rows.visits import by_variable
from pymc_discpost.types import Fit, Masks, Prevalence, RowData


class Options(TypedDict, total=False):
    """What every query takes. `predict_proba` describes them."""

    hide: Masks | None
    new_groups: bool
    prevalence: Prevalence | None
    order: int | None
    integration: Method | None
    progressbar: bool | None


@dataclass(frozen=True, eq=False)
class Request:
    """All that L needs: the model of a row as the options have changed it, the rows and the draws.

    Attributes
    ----------
    integration
        The rule to start from; `rule` is the one that proved accurate.
    prevalence
        The classes' probabilities in the population of the rows, if they were given or estimated.
    checks_margin
        Whether the rule must be accurate for p(x) too, as it must to draw latents and gaps.
    """

    analysis: Analysis
    table: Table
    draws: Draws
    integration: Integration
    prevalence: np.ndarray | None = None
    progressbar: bool | None = False
    checks_margin: bool = False

    @property
    def target(self) -> Target:
        return self.analysis.target

    @property
    def rule(self) -> Integration:
        """The first rule that is accurate for these rows and draws."""
        return self._accurate[0]

    @property
    def joint(self) -> Joint:
        """The graph of L, by that rule."""
        return self._accurate[1]

    @cached_property
    def _accurate(self) -> tuple[Integration, Joint]:
        rule, joint = accurate_joint(
            self.analysis,
            self.table,
            self.integration,
            self.draws,
            "for these rows",
            weight=float(self.checks_margin),
        )
        if joint.is_monte_carlo:
            message = "These results are approximate: they rest on Monte Carlo integration."
            warn(message, IntegrationWarning)
        return rule, joint

    def blocks(self, *, margin: bool = False) -> Iterator[LogProbabilities]:
        """log p(c | x), and with `margin` log p(x), for a few draws and rows at a time."""
        if len(self.table):
            yield from log_probabilities(
                self.joint, self.draws, margin=margin, progressbar=self.progressbar
            )

    def log_conditional(self) -> np.ndarray:
        """log p(c | x) as one array, of shape (columns of L, draws, rows)."""
        result = self.zeros(self.target.n_columns, len(self.draws), len(self.table))
        for block in self.blocks():
            result[:, block.draws, block.rows] = block.log_conditional
        return result

    def log_margin(self) -> np.ndarray:
        """log p(x) as one array, of shape (draws, rows)."""
        result = self.zeros(len(self.draws), len(self.table))
        for block in self.blocks(margin=True):
            result[block.draws, block.rows] = block.log_margin
        return result

    def zeros(self, *shape: int, dtype: str = "float64") -> np.ndarray:
        """Room for a result, or a refusal if it would not fit in memory."""
        require_memory(
            np.prod(shape, dtype=float),
            f"The result for {len(self.table):,} rows under {len(self.draws):,} draws",
            "Thin the draws, pass fewer rows at a time, or leave keep_draws off.",
            DataError,
        )
        return np.zeros(shape, dtype)

    def with_table(self, table: Table) -> Self:
        """The same request, for other rows."""
        return replace(self, analysis=self.analysis.for_table(table), table=table)

    def take(self, rows: np.ndarray | slice) -> Self:
        """The same request, for some of the rows."""
        return replace(self, table=self.table.take(rows))

    def with_draws_of_fit(self) -> Self:
        """The same request, without the further draws that it took to be `averaged`."""
        return replace(self, draws=self.draws.unrepeated())

    def without_labels(self) -> Self:
        """The same request, with nothing known of any row's target."""
        target = self.analysis.row.target
        table = with_target(self.analysis, self.table)
        values = np.asarray(table.values[target.value])
        table = table.with_array(target, values, np.ones(values.shape, bool))
        return self.with_table(replace(table, within=None))

    def hiding(self, masks: Mapping[str, np.ndarray]) -> Self:
        """The same request, without the cells in a result of `read_masks`."""
        table = hidden(self.analysis.row, self.table, masks)
        self.analysis.check(table)
        return replace(self, table=table)


def read_request(
    rewrite: Rewrite,
    fit: Fit,
    data: RowData | None = None,
    options: Options | None = None,
    *,
    with_labels: bool = False,
    of_features: bool = False,
    averaged: bool = False,
) -> Request:
    """Read the arguments of a query.

    Parameters
    ----------
    with_labels
        Read any labels among the data.
    of_features
        Use the draws that describe x, which in a coupled fit are those of the margin.
    averaged
        Only a mean over the draws is wanted, so there may be more draws than the fit has.
    """
    options = options or {}
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"There is no option {unknown.pop()}=; use {[*Options.__annotations__]}.")
    stored_as = _draws_of_features(rewrite) if of_features else str
    posterior = posterior_of(fit)
    new_groups = options.get("new_groups", False)
    if new_groups and not rewrite.has_fitted_prior:
        rewrite.require_training_rows("This model's prior depends on its rows, so new_groups=True")
    if data is not None:
        rewrite, data = for_sequences(rewrite, by_variable(rewrite.analysis.row, data))
    analysis = rewrite.analysis
    draws = rewrite.draws(posterior, stored_as)
    if data is None:
        table = rewrite.table()
    else:
        data, names = with_group_codes(rewrite, data, new_groups=new_groups)
        data, of_groups = split_group_data(rewrite, data, names) if new_groups else (data, {})
        table = rewrite.new_table(data, with_labels=with_labels)
        if new_groups:
            analysis, table, draws = with_new_groups(
                rewrite, posterior, table, of_groups, stored_as, averaged=averaged
            )
        analysis.check(table)

    request = Request(
        analysis.for_table(table),
        table,
        draws,
        _integration(rewrite.integration, options),
        progressbar=options.get("progressbar"),
        checks_margin=of_features,
    )
    if (hide := options.get("hide")) is not None:
        request = request.hiding(read_masks(analysis.row, table, hide, labels_too=with_labels))
    if rewrite.has_training_rows and (data is not None or hide is not None):
        screen_new_rows(
            rewrite.analysis.row,
            in_every_way(rewrite.analysis.row, rewrite.analysis.table),
            request.table,
            purely_discriminative=rewrite.weight == 0,
        )
    if (prevalence := options.get("prevalence")) is not None:
        request = at_prevalence(request, rewrite, prevalence)
    return request


def _draws_of_features(rewrite: Rewrite) -> Callable[[str], str]:
    """From a parameter's name to that of its draws in the model of x."""
    if rewrite.weight == 0:
        raise ModelError(
            "This query needs a model of the features, and a purely discriminative fit has none. "
            "Fit with generative_weight above 0, or use generative or coupled."
        )
    return str if rewrite.tie is None else margin_name


def _integration(of_fit: Integration, options: Options) -> Integration:
    method = options.get("integration")
    order = options.get("order")
    if method is None and order is None:
        return of_fit
    return Integration(method or of_fit.method, of_fit.order if order is None else order)
