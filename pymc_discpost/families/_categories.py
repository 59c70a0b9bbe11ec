"""All of a table's categories as one observed variable, so the graph does not grow with them."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_discpost.families._inputs import COLUMN_DIMS, whole_numbers
from pymc_discpost.tables.columns import Column

# A Categorical holds this many probabilities for every cell. Past it, each cell's is looked up.
_MOST_PADDED_LEVELS = 64


def add_levels(columns: Sequence[Column]) -> None:
    """Add the dim "level", which runs through each column's levels in turn."""
    names = [f"{column.name}={level}" for column in columns for level in column.levels]
    pm.modelcontext(None).add_coord("level", names)


def observe_categories(
    name: str,
    logits: TensorVariable,
    group: TensorVariable,
    sizes: Sequence[int],
    codes: np.ndarray,
) -> None:
    """Observe the block `name`, given `logits` of shape (groups, levels) and each row's `group`."""
    is_level = np.arange(max(sizes)) < np.array(sizes)[:, None]
    position = np.zeros(is_level.shape, dtype=np.int64)
    position[is_level] = np.arange(sum(sizes))
    padded = logits[:, position] + np.where(is_level, 0.0, -np.inf)
    observation = {"observed": whole_numbers(codes), "dims": ("row", COLUMN_DIMS[name])}
    if max(sizes) <= _MOST_PADDED_LEVELS:
        pm.Categorical(name, pt.special.softmax(padded, axis=-1)[group], **observation)
        return
    pm.CustomDist(
        name,
        pt.special.log_softmax(padded, axis=-1),
        group[:, None],
        np.arange(len(sizes)),
        logp=_look_up,
        random=_draw_levels,
        signature="(g,f,l),(),()->()",
        dtype="int64",
        **observation,
    )


def _look_up(
    value: TensorVariable, log_p: TensorVariable, group: TensorVariable, column: TensorVariable
) -> TensorVariable:
    log_p = log_p[(0,) * (log_p.ndim - 3)]
    level = pt.clip(value, 0, log_p.shape[-1] - 1)
    return pt.switch(pt.eq(value, level), log_p[group, column, level], -np.inf)


def _draw_levels(
    log_p: np.ndarray,
    group: np.ndarray,
    column: np.ndarray,
    rng: np.random.Generator,
    size: tuple[int, ...] | None,
) -> np.ndarray:
    _, columns, levels = log_p.shape[-3:]
    # Each distribution sums to 1, so in one running sum the i-th takes up the stretch i to i + 1.
    running = np.exp(log_p[(0,) * (log_p.ndim - 3)]).cumsum()
    which = group * columns + column
    uniform = rng.random(which.shape if size is None else size)
    return np.searchsorted(running, which + uniform) - which * levels
