"""From blocks of L to log p(c | x) and log p(x)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rich.progress import Progress

from pymc_discpost.errors import DataError
from pymc_discpost.joint.blocks import in_blocks
from pymc_discpost.joint.matrix import Joint
from pymc_discpost.rows.draws import Draws
from pymc_discpost.rows.table import Table

# Below this many pairs of a draw and a row, the work is over before a bar could be read.
_WORTH_A_BAR = 20_000_000


@dataclass(frozen=True)
class LogProbabilities:
    """For some draws and rows: log p(c | x), with the classes first, and log p(x) if asked for.

    A target without classes has one entry, which is the log density at the row's own value.
    """

    draws: slice
    rows: np.ndarray
    log_conditional: np.ndarray
    log_margin: np.ndarray | None


def all_log_probabilities(joint: Joint, draws: Draws) -> np.ndarray:
    """log p(c | x) as one array of shape (classes, draws, rows)."""
    result = np.empty((joint.analysis.target.n_columns, len(draws), len(joint.table)))
    for block in log_probabilities(joint, draws):
        result[:, block.draws, block.rows] = block.log_conditional
    return result


def log_probabilities(
    joint: Joint, draws: Draws, *, margin: bool = False, progressbar: bool | None = False
) -> Iterator[LogProbabilities]:
    """Normalise L block by block, refusing a row that no class could have given."""
    total = len(draws) * len(joint.table)
    show = total >= _WORTH_A_BAR if progressbar is None else progressbar
    with Progress(disable=not show, transient=True) as progress:
        task = progress.add_task("Predicting", total=total)
        for block in in_blocks(joint.parts, draws, slice(1 + margin)):
            # NumPy reduces far faster over a leading axis than over a short last one.
            log_joint = np.array(np.moveaxis(block.outputs[0], -1, 0), order="C")
            log_total = joint.analysis.target.normalise(log_joint)
            refuse_impossible(joint.table, block.rows, log_total)
            log_margin = log_total + block.outputs[1] if margin else None
            yield LogProbabilities(block.draws, block.rows, log_joint, log_margin)
            progress.advance(task, log_total.size)


def refuse_impossible(table: Table, rows: np.ndarray, log_densities: np.ndarray) -> None:
    """Raise unless these rows' densities, of shape (draws, rows), are all finite."""
    if not np.isfinite(log_densities).all():
        row = rows[np.argwhere(~np.isfinite(log_densities))[0, 1]]
        raise DataError(
            f"Row {table.name_of(row)} has no class probabilities: for some draw, its density is "
            "zero under every class, or is not finite. Check that its values are ones that the "
            "model can give, and write NaN for any that are not."
        )
