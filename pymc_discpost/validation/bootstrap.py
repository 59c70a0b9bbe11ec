"""Percentile intervals for any scores of weighted rows."""

import numbers
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pymc_discpost.errors import DataError
from pymc_discpost.types import Seed


def with_intervals(
    scores: Callable[[np.ndarray], ArrayLike],
    weights: np.ndarray,
    keys: Sequence[np.ndarray],
    level: float,
    resamples: int,
    seed: Seed,
) -> dict[str, np.ndarray]:
    """The "value", "lower" and "upper" of each of the `scores`, a function of the rows' weights.

    The rows are resampled in the order of their `keys`, so that their given order changes nothing.
    """
    if not (0 < level < 1 and isinstance(resamples, numbers.Integral) and resamples > 0):
        raise DataError(
            f"level is {level} and resamples is {resamples}. Use a number between 0 and 1, and a "
            "positive integer."
        )
    rng = np.random.default_rng(seed)
    rows = np.lexsort(keys)
    n = len(weights)
    weights = weights / weights.mean()
    again = [
        scores(weights * np.bincount(rng.choice(rows, n), minlength=n)) for _ in range(resamples)
    ]
    lower, upper = np.transpose([_percentiles(values, level) for values in np.transpose(again)])
    return {"value": np.asarray(scores(weights)), "lower": lower, "upper": upper}


def _percentiles(values: np.ndarray, level: float) -> np.ndarray:
    # Without interpolation, since a score can be infinite.
    defined = values[~np.isnan(values)] if not np.isnan(values).all() else values
    return np.quantile(defined, [0.5 - level / 2, 0.5 + level / 2], method="inverted_cdf")
