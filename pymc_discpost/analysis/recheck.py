"""A numeric second opinion on the analysis, at random labels and parameters."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from pymc.logprob.utils import ParameterValueError
from pytensor.graph.basic import Variable

from pymc_discpost.analysis.discover import Discovery, coupled
from pymc_discpost.analysis.slicer import RowSlicer
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.axes import rows_first
from pymc_discpost.graph.interpret import Interpreter
from pymc_discpost.rows.structure import Observations, RowArray, Term
from pymc_discpost.rows.table import Table

# Loose enough for single precision.
_TOLERANCE = 1e-3
# Below this, a density as written has often lost the digits that its normal form keeps.
_SATURATED = -7.0


def check_at_probe(found: Discovery, terms: list[Term], arrays: dict[Variable, RowArray]) -> None:
    """The normal form must equal the model as written, and the rows must add up to it."""
    whole = found.normalise.evaluate
    table = _probe_table(found, arrays)
    as_written = Interpreter(found.probe)
    for name, pieces in found.pieces.items():
        with suppress(ParameterValueError):
            written = found.written[name]
            _check_normal_form(name, as_written(written), whole(found.normalise(written)))
        expected = sum(np.sum(whole(piece.graph)) for piece in pieces)
        if np.isfinite(expected):
            by_row = [
                table.by_observation(x.observations).evaluate(x.graph)
                for x in terms
                if x.name == name
            ]
            cells = np.concatenate([np.asarray(each).ravel() for each in by_row])
            rounding = np.finfo(np.result_type(cells, np.float32)).eps ** 0.5 * np.abs(cells).sum()
            if not abs(cells.sum() - expected) <= _TOLERANCE + rounding:
                raise coupled(name, "its density is not the sum of its rows' densities")


def _probe_table(found: Discovery, arrays: dict[Variable, RowArray]) -> Table:
    whole = found.normalise.evaluate

    def level(observations: Observations | None, slicer: RowSlicer) -> Table:
        values = {
            array.value: rows_first(whole(x), array.axis, array.value.type.shape[array.axis])
            for x, array in arrays.items()
            if array.observations is observations
        }
        return Table(pd.RangeIndex(slicer.n), values | {slicer.row_number: np.arange(slicer.n)})

    table = replace(
        level(None, found.slicer),
        settings={x: whole(x) for x in [*found.values.values(), *found.containers]},
    )
    for each in found.observation_sets:
        count = each.parent.slicer.n if each.parent else found.n
        observed = level(each.observations, each.slicer)
        table = table.with_observations(each.observations, each.owners % count, observed)
    return table


def _check_normal_form(name: str, written: np.ndarray, normal: np.ndarray) -> None:
    is_sound = np.isfinite(written) & (written > _SATURATED)
    if np.shape(written) != np.shape(normal) or not np.allclose(
        np.asarray(normal)[is_sound], np.asarray(written)[is_sound], _TOLERANCE, _TOLERANCE
    ):
        raise ModelError(
            f'The density of "{name}" changed when it was simplified, so the rewrite cannot be '
            "trusted with it. Write it with plainer operations, and please report this."
        )
