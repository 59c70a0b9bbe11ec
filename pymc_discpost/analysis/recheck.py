"""A numeric second opinion on the analysis, at random labels and parameters."""

from contextlib import suppress

import numpy as np
from pymc.logprob.utils import ParameterValueError
from pytensor.graph.basic import Variable
from pytensor.tensor.variable import TensorVariable

from pymc_discpost.analysis.discover import Discovery, coupled
from pymc_discpost.analysis.slicer import rows_first
from pymc_discpost.errors import ModelError
from pymc_discpost.graph.batch import batch, stack_of
from pymc_discpost.graph.edit import free_inputs
from pymc_discpost.graph.interpret import Interpreter

# Loose enough for single precision.
_TOLERANCE = 1e-3
# Below this, a density as written has often lost the digits that its normal form keeps.
_SATURATED = -7.0


def check_at_probe(
    found: Discovery, terms: dict[str, TensorVariable], one_row: dict[Variable, Variable]
) -> None:
    """The normal form must equal the model as written, and the rows must add up to it."""
    slicer, whole = found.slicer, found.normalise.evaluate
    arrays = {slicer.row_number: np.arange(found.n)}
    for placeholder, value in one_row.items():
        axis = slicer.inputs[placeholder]
        arrays[value] = rows_first(whole(placeholder), axis, value.type.shape[axis])
    stacks = {value: stack_of(value) for value in arrays}
    shared = {leaf: whole(leaf) for leaf in free_inputs(terms.values()) if leaf not in arrays}
    by_row = Interpreter(shared | {stacks[value]: array for value, array in arrays.items()})
    as_written = Interpreter(found.probe)
    for name, term in terms.items():
        with suppress(ParameterValueError):
            written = found.written[name]
            _check_normal_form(name, as_written(written), whole(found.normalise(written)))
        expected = sum(np.sum(whole(piece)) for piece in found.pieces[name])
        if np.isfinite(expected):
            cells = by_row(batch(term, stacks))
            cells = np.broadcast_to(cells, (found.n, *cells.shape[1:]))
            if (
                not abs(cells.sum() - expected)
                <= _TOLERANCE
                + np.finfo(np.result_type(cells, np.float32)).eps ** 0.5 * np.abs(cells).sum()
            ):
                raise coupled(name, "its density is not the sum of its rows' densities")


def _check_normal_form(name: str, written: np.ndarray, normal: np.ndarray) -> None:
    is_sound = np.isfinite(written) & (written > _SATURATED)
    if np.shape(written) != np.shape(normal) or not np.allclose(
        np.asarray(normal)[is_sound], np.asarray(written)[is_sound], _TOLERANCE, _TOLERANCE
    ):
        raise ModelError(
            f'The density of "{name}" changed when it was simplified, so the rewrite cannot be '
            "trusted with it. Write it with plainer operations, and please report this."
        )
